//! Automatic renewal. The log says who holds a message, and only the master's memory says who is alive, so keeping a
//! message invisible costs no record until its holder goes.
//!
//! A master can end between the commit of a delivery and its reply. The client then lives on without the messages that
//! it holds. So the log also says up to when deliveries have been answered, and a new master ends the later holds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gantry_store::{Change, Log, Refusal, Ticket, name_hash};

use super::{Engine, Pop};

/// Two heartbeats of the SDK that sends the fewest.
pub const SILENCE_MAX: Duration = Duration::from_secs(60);
pub const HOLD_MAX: Duration = Duration::from_hours(3);
/// The time that a client has for a message which it may never have got.
const DOUBT_MS: u64 = 15_000;
/// Further clients hold nothing: their messages are invisible for [`SILENCE_MAX`].
const HOLDERS_MAX: usize = 200_000;
/// Its one entry is the time before which every delivery has been answered.
const ANSWERED_TABLE: &str = "local/answered";

#[derive(Default)]
pub struct Holders {
    /// The epoch for which the rest is true.
    epoch: u64,
    /// By group and holder: when it counts as gone.
    lapses: HashMap<String, HashMap<u64, Instant>>,
    count: usize,
    /// The time of the last delivery to a holder, until the log says that it was answered.
    unanswered_ms: Option<u64>,
    /// The deliveries before this time are within this ticket.
    appended: Option<(u64, Ticket)>,
    /// Those before this time had committed at the last tick.
    committed_ms: Option<u64>,
}

impl Holders {
    /// In a new epoch, starts afresh from the holders that the log knows.
    fn inherit(&mut self, log: &mut Log<'_>, now: Instant) -> Result<(), Refusal> {
        if self.epoch == log.newest_epoch() {
            return Ok(());
        }
        let answered = log.entry(ANSWERED_TABLE, "").and_then(|bytes| (**bytes).try_into().ok());
        let mut next = Self::default();
        for (group, holders) in log.holders() {
            log.release(
                &group,
                holders.clone(),
                answered.map_or(0, u64::from_be_bytes),
                gantry_service::now_ms() + DOUBT_MS,
            )?;
            next.count += holders.len();
            next.lapses.insert(group, holders.into_iter().map(|holder| (holder, now + SILENCE_MAX)).collect());
        }
        *self = Self { epoch: log.newest_epoch(), ..next };
        Ok(())
    }

    /// Returns whether there is room for the holder.
    fn enrol(&mut self, group: &str, holder: u64, now: Instant) -> bool {
        if !self.set_lapse(group, holder, now + SILENCE_MAX) {
            if self.count >= HOLDERS_MAX {
                return false;
            }
            self.lapses.entry(group.into()).or_default().insert(holder, now + SILENCE_MAX);
            self.count += 1;
        }
        true
    }

    /// Returns whether the holder is known.
    fn set_lapse(&mut self, group: &str, holder: u64, lapse: Instant) -> bool {
        self.lapses.get_mut(group).and_then(|holders| holders.get_mut(&holder)).map(|known| *known = lapse).is_some()
    }

    /// Frees what the group's holders that have gone held, and returns whether there were any.
    fn release_gone(&mut self, log: &mut Log<'_>, group: &str, now: Instant) -> bool {
        let Some(holders) = self.lapses.get_mut(group) else { return false };
        let gone: Vec<_> = holders.iter().filter(|(_, lapse)| **lapse <= now).map(|(&holder, _)| holder).collect();
        let count = gone.len();
        if count == 0 || log.release(group, gone, 0, gantry_service::now_ms()).is_err() {
            return false;
        }
        self.count -= count;
        holders.retain(|_, lapse| *lapse > now);
        if holders.is_empty() {
            self.lapses.remove(group);
        }
        true
    }

    /// A reply follows its commit at once, so a tick later it has surely left. `is_committed` is about `appended`.
    fn note_answered(&mut self, log: &mut Log<'_>, is_committed: Option<bool>) {
        let Some(unanswered_ms) = self.unanswered_ms else { return };
        if let Some(answered_ms) = self.committed_ms.take() {
            let (table, value) = (ANSWERED_TABLE.to_owned(), Some(answered_ms.to_be_bytes().into()));
            if log.change(Change::Entry { table, key: String::new(), value }).is_ok() && unanswered_ms < answered_ms {
                self.unanswered_ms = None;
            }
        }
        match self.appended.map(|(before_ms, _)| before_ms).zip(is_committed) {
            Some((_, false)) => return,
            Some((before_ms, true)) => self.committed_ms = Some(before_ms),
            None => {}
        }
        self.appended = Some((gantry_service::now_ms(), log.ticket()));
    }
}

impl Pop {
    /// The client is alive, and keeps what it holds.
    pub fn renew(&self, group: &str, client_id: &str) {
        self.0.holders.lock().set_lapse(group, name_hash(client_id.as_bytes()), Instant::now() + SILENCE_MAX);
    }

    /// The client has gone, and what it holds is visible at once.
    pub fn release(&self, group: &str, client_id: &str) {
        let (Engine { parts, desks, holders }, now) = (&*self.0, Instant::now());
        let (mut holders, mut log) = (holders.lock(), parts.store.lock());
        if holders.inherit(&mut log, now).is_ok()
            && holders.set_lapse(group, name_hash(client_id.as_bytes()), now)
            && holders.release_gone(&mut log, group, now)
        {
            desks.ring(group, None);
        }
    }

    /// The client may never have got what was taken for it from `taken_ms` on, so that is no longer held.
    pub fn doubt(&self, group: &str, client_id: &str, taken_ms: u64) {
        let holders = vec![name_hash(client_id.as_bytes())];
        // If the log will not take this, they come back when the client goes, or at the end of the hold.
        let _ = self.0.parts.store.lock().release(group, holders, taken_ms, gantry_service::now_ms() + DOUBT_MS);
    }
}

impl Engine {
    /// Notes that the client is alive, and gives the name under which it holds messages, if there is room for it.
    pub(super) fn enrol(&self, group: &str, client_id: &str) -> Result<Option<u64>, Refusal> {
        let (mut holders, holder, now) = (self.holders.lock(), name_hash(client_id.as_bytes()), Instant::now());
        holders.inherit(&mut self.parts.store.lock(), now)?;
        Ok(holders.enrol(group, holder, now).then_some(holder))
    }

    pub(super) fn note_held(&self, taken_ms: u64) {
        let unanswered_ms = &mut self.holders.lock().unanswered_ms;
        *unanswered_ms = Some(taken_ms).max(*unanswered_ms);
    }

    pub(super) fn tend_holders(&self, now: Instant) {
        let (store, gate) = (&self.parts.store, &self.parts.gate);
        if !gate.is_master() || gate.check().is_err() {
            return;
        }
        let mut holders = self.holders.lock();
        if holders.inherit(&mut store.lock(), now).is_err() {
            return;
        }
        let is_committed = holders.appended.and_then(|(_, ticket)| store.is_committed(ticket).ok());
        holders.note_answered(&mut store.lock(), is_committed);
        let lapsed = holders.lapses.iter().filter(|(_, holders)| holders.values().any(|&lapse| lapse <= now));
        for group in lapsed.map(|(group, _)| group.clone()).collect::<Vec<_>>() {
            if holders.release_gone(&mut store.lock(), &group, now) {
                self.desks.ring(&group, None);
            }
        }
    }
}

#[cfg(test)]
mod tests;
