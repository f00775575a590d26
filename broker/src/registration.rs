//! Keeps this broker and its topics known to every name server.
//!
//! Name servers do not talk to each other, so each gets a connection and a task of its own (a [`link`]), and a dead
//! one delays no other. A host name stands for all its addresses, which is how a headless Service lists its pods.
//!
//! Callers never talk to a link. They raise a counter of *rounds*, each link registers once for however many rounds
//! are due, and notes the last one it has answered on a [`Board`] that the callers watch. Links to another
//! cluster's name servers have a board that nobody watches, so they hold nothing up.

mod external;
mod link;
mod lookup;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::Dialer;
use gantry_protocol::listeners::Listeners;
use gantry_protocol::route::{Identity, TopicConfig};
use tokio::sync::watch;
use tracing::warn;

use crate::config::External;
use link::Link;
pub use lookup::{groups, local_address, members, resolve, resolve_all};

/// How often host names are resolved again, and how often while one has never resolved.
const RESOLVE_PERIOD: Duration = Duration::from_secs(2);
const RESOLVE_RETRY: Duration = Duration::from_millis(250);

/// The longest that a caller waits for a round.
const ROUND_TIMEOUT: Duration = Duration::from_secs(1);

/// Lists the broker's topics: those changed since the given version, or all.
pub type ListTopics = Arc<dyn Fn(Option<u64>) -> Listing + Send + Sync>;

pub struct Listing {
    /// What to ask for changes since, next time.
    pub version: u64,
    pub topics: Vec<TopicConfig>,
    /// These are all the topics, and not only the changed ones.
    pub complete: bool,
    pub listeners: Listeners,
    /// Each port at which this member may be registered as a master, and the gRPC port that goes with it.
    pub grpc_ports: Vec<(u16, u16)>,
}

/// The broker's presence at the name servers. Dropping the last clone unregisters too, but does not wait.
#[derive(Clone)]
pub struct Registrar {
    identity: watch::Sender<Option<Arc<Identity>>>,
    rounds: watch::Sender<u64>,
    board: watch::Receiver<Board>,
    /// Every task holds a receiver until it has ended.
    stopping: watch::Sender<bool>,
}

/// What the tasks share with each other and with the [`Registrar`].
#[derive(Clone)]
struct Context {
    /// `None` while this broker is not to be in the routes.
    identity: watch::Receiver<Option<Arc<Identity>>>,
    dialer: Dialer,
    audience: Audience,
    period: Duration,
    topics: ListTopics,
    rounds: watch::Receiver<u64>,
    board: watch::Sender<Board>,
    stopping: watch::Receiver<bool>,
}

/// Whose name servers they are.
#[derive(Clone)]
enum Audience {
    Own,
    External { listener: Option<String> },
}

/// How each link stands.
#[derive(Default)]
struct Board {
    links: BTreeMap<LinkId, Standing>,
    ever_registered: bool,
}

/// A name server's address, and the index of the configured name that led to it.
type LinkId = (usize, SocketAddr);

#[derive(Default)]
struct Standing {
    /// The name no longer resolves to this address, so the link ends at its next failure.
    delisted: bool,
    /// Why the last attempt failed. Nobody waits for such a link.
    failure: Option<String>,
    answered_round: u64,
    /// The master's replication address, as of `answered_round`.
    master: Option<String>,
}

impl Board {
    fn has_answered(&self, round: u64) -> bool {
        !self.links.is_empty() && self.links.values().all(|link| link.failure.is_some() || link.answered_round >= round)
    }

    fn master(&self, round: u64) -> Option<&String> {
        self.links.values().filter(|link| link.answered_round >= round).find_map(|link| link.master.as_ref())
    }
}

impl Registrar {
    /// Registers now, every `period`, when told that the topics have changed, and after a lost connection.
    pub fn start(
        identity: impl Into<Option<Identity>>,
        dialer: Dialer,
        namesrv_addrs: &[String],
        period: Duration,
        topics: ListTopics,
        external: &External,
    ) -> Self {
        let (rounds, stopping) = (watch::Sender::new(0), watch::Sender::new(false));
        let identity = watch::Sender::new(identity.into().map(Arc::new));
        let context = Context {
            identity: identity.subscribe(),
            dialer,
            audience: Audience::Own,
            period,
            topics,
            rounds: rounds.subscribe(),
            board: watch::Sender::default(),
            stopping: stopping.subscribe(),
        };
        let own = namesrv_addrs.iter().map(|name| (name.clone(), context.clone()));
        let others = external.name_servers.iter().cloned().map(|(name, dialer)| {
            let audience = Audience::External { listener: external.listener.clone() };
            (name, Context { dialer, audience, board: watch::Sender::default(), ..context.clone() })
        });
        for (index, (name, context)) in own.chain(others).enumerate() {
            tokio::spawn(async move { context.until_stopped(follow_name(index, &name, &context)).await });
        }
        Self { identity, rounds, board: context.board.subscribe(), stopping }
    }

    /// Registers under another identity from now on, or not at all. The old one is left to the name servers, which keep
    /// an elected master until its successor comes.
    pub fn register_as(&self, identity: Option<Identity>) {
        let identity = identity.map(Arc::new);
        self.identity.send_if_modified(|known| std::mem::replace(known, identity.clone()) != identity);
    }

    /// Whether any name server has ever accepted this broker. Clients keep their routes, so a later outage is no
    /// reason to turn unready. Neither is having nothing to register.
    pub fn is_registered(&self) -> bool {
        self.board.borrow().ever_registered || self.identity.borrow().is_none()
    }

    /// Has the topics that changed registered soon.
    pub fn announce(&self) {
        self.rounds.send_modify(|round| *round += 1);
    }

    /// Waits until the present topics have reached every name server that is reachable, or for about a second.
    pub async fn flush(&self) {
        self.run_round(Board::has_answered).await;
    }

    /// Where this group's master takes slaves, asked afresh. Name servers tell only slaves.
    pub async fn master_replication_address(&self) -> Option<String> {
        let round = self.run_round(|board, round| board.master(round).is_some() || board.has_answered(round)).await;
        self.board.borrow().master(round).cloned()
    }

    /// Unregisters from the name servers that are reachable.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }

    async fn run_round(&self, is_done: impl Fn(&Board, u64) -> bool) -> u64 {
        self.announce();
        let round = *self.rounds.borrow();
        let mut board = self.board.clone();
        // A name server that is late catches up by itself, and the caller has no better choice than to go on.
        let _ = tokio::time::timeout(ROUND_TIMEOUT, board.wait_for(|board| is_done(board, round))).await;
        round
    }
}

impl Context {
    /// Runs `work` until it ends, or until the [`Registrar`] is stopped or dropped.
    async fn until_stopped(&self, work: impl Future<Output = ()>) {
        let mut stopping = self.stopping.clone();
        tokio::select! {
            () = work => {}
            _ = stopping.wait_for(|&stopping| stopping) => {}
        }
    }
}

/// Starts a link to each address that `name` comes to have.
///
/// An address that leaves the list keeps its link while it works: closing the connection would take this broker's
/// routes from a name server that may still have clients.
async fn follow_name(index: usize, name: &str, context: &Context) {
    let mut pause = RESOLVE_RETRY;
    let mut failing = false;
    loop {
        let resolved = lookup::resolve(name).await;
        match &resolved {
            Ok(addresses) => {
                pause = RESOLVE_PERIOD;
                context.board.send_modify(|board| {
                    for ((_, address), link) in board.links.iter_mut().filter(|((of, _), _)| *of == index) {
                        link.delisted = !addresses.contains(address);
                    }
                    for id in addresses.iter().map(|&address| (index, address)) {
                        board.links.entry(id).or_insert_with(|| {
                            tokio::spawn(Link::new(id, context.clone()).run());
                            Standing::default()
                        });
                    }
                });
            }
            Err(error) if !failing => warn!(name, %error, "cannot resolve a name server's name; trying again"),
            Err(_) => {}
        }
        failing = resolved.is_err();
        tokio::time::sleep(pause).await;
    }
}

#[cfg(test)]
mod tests;
