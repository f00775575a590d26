//! POP consumption, for any protocol: the consumers of a group share its queues, and acknowledge message by message.
//!
//! The store decides what is lent, and keeps that in the log. This part adds the clock, the long polls, the wait for
//! each commit, and who is still alive. Whoever calls it has checked the caller's rights. See `docs/pop.md`.

mod assignment;
mod desks;
mod holders;
mod receive;
mod remoting;
mod settle;
mod taking;

use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::record::Record;
use gantry_protocol::{Refused, names};
use gantry_store::{Group, Loans, Store};
pub use gantry_store::{Handle, Outcome};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::assignment::Assigner;
use self::desks::Desks;
use self::holders::Holders;
use crate::consume::{ChargedFilter, Groups, Modules, Offsets};
use crate::disk_reads::DiskReads;
use crate::gate::Gate;
use crate::live::Live;
use crate::peer::{Allowance, Charge};
use crate::produce::Retries;
use crate::topics::Topics;
use crate::traffic::Traffic;

/// The longest that one request can make a message invisible.
pub const INVISIBLE_MAX: Duration = Duration::from_hours(12);

#[derive(Clone)]
pub struct Pop(Arc<Engine>);

struct Engine {
    parts: Parts,
    desks: Desks,
    /// Locked before the store, never after it.
    holders: Mutex<Holders>,
}

/// What the engine uses.
pub struct Parts {
    pub store: Store,
    pub gate: Gate,
    pub disk: DiskReads,
    pub topics: Topics,
    pub groups: Groups,
    pub offsets: Offsets,
    pub modules: Modules,
    pub retries: Retries,
    pub live: Live,
    pub traffic: Traffic,
    pub stopping: CancellationToken,
}

/// A request for messages.
pub struct Receive {
    pub group: String,
    pub topic: String,
    /// `None` for all of them.
    pub queue: Option<u32>,
    pub messages_max: usize,
    pub invisible: Invisible,
    /// How long to wait for a first message.
    pub wait: Duration,
    pub filter: Arc<ChargedFilter>,
    pub start: Start,
    /// Keeps the order of each message group, even if the group's settings do not ask for that.
    pub ordered: bool,
    /// An ordered request with the id of an earlier one gets the same messages again.
    pub attempt_id: Option<String>,
    /// Pays for the messages until they are dropped. Nothing is taken while it is at its limit.
    pub allowance: Allowance,
}

/// How long other consumers do not get the messages.
pub enum Invisible {
    For(Duration),
    /// While the client goes on receiving or calling [`Pop::renew`], for up to three hours.
    WhileHeld {
        client_id: String,
    },
}

/// Where a group begins in a queue in which it has no offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Oldest,
    /// Unless the queue is young, as for a pull.
    Newest,
}

#[derive(Default)]
pub struct Received {
    loans: Loans,
    _charge: Option<Charge>,
}

pub struct Delivery<'a> {
    pub record: Record<'a>,
    pub handle: Handle,
    /// From 1.
    pub attempt: u32,
}

impl Received {
    pub fn len(&self) -> usize {
        self.loans.terms.len()
    }

    /// All have the same [`Handle::taken_ms`].
    pub fn iter(&self) -> impl Iterator<Item = Delivery<'_>> {
        deliveries(&self.loans)
    }
}

fn deliveries(loans: &Loans) -> impl Iterator<Item = Delivery<'_>> {
    let records = Record::parse_all(&loans.records).flatten();
    records.zip(&loans.terms).map(|(record, &(handle, attempt))| Delivery { record, handle, attempt })
}

/// How a group wants its failed messages treated. Consumers apply the delays themselves.
pub struct Policy {
    pub ordered: bool,
    pub attempts_max: u32,
    /// After the first attempt, the second and so on. The last repeats, and there is at least one.
    pub delays_ms: Vec<u64>,
}

impl Pop {
    pub fn new(parts: Parts) -> Self {
        Self(Arc::new(Engine { parts, desks: Desks::default(), holders: Mutex::default() }))
    }

    /// The first use of a group creates it, if that is allowed.
    pub fn policy(&self, group: &str) -> Result<Policy, Refused> {
        let Parts { store, groups, live, .. } = &self.0.parts;
        names::check_group(group)?;
        let settings = groups.settings(&mut store.lock(), group)?;
        let (ordered, attempts_max, mut delays_ms) =
            (settings.ordered, attempts_max(&settings), settings.retry_delays_ms);
        if delays_ms.is_empty() {
            delays_ms.extend(live.get().config.delay_levels.iter().map(|level| level.as_millis() as u64));
        }
        Ok(Policy { ordered, attempts_max, delays_ms })
    }

    /// The work that time alone makes due. Call it every second.
    pub fn tick(&self, now: std::time::Instant) {
        self.0.tend_holders(now);
        if self.0.desks.tidy(now) && self.0.parts.gate.check().is_ok() {
            // What the log will not take now is found again the next time.
            let _ = self.0.parts.store.lock().drop_expired_flights();
        }
    }
}

fn attempts_max(group: &Group) -> u32 {
    group.retries_max.saturating_add(1)
}

fn invisible_ms(time: Duration) -> Result<u64, Refused> {
    if time > INVISIBLE_MAX {
        return Err(Refused::invalid("a message can be made invisible for at most 12 hours"));
    }
    Ok(time.as_millis() as u64)
}
