//! Queue locks, by which orderly consumers make sure that only one of a group works on a queue.
//!
//! They are records in the log, so that a restarted broker does not give away a lock that its holder still trusts.
//! A lock belongs to a client id, not to a connection, so it outlasts a reconnect too.

use std::time::Duration;

use gantry_access::Caller;
use gantry_protocol::consumer::{LockRequest, LocksGranted};
use gantry_protocol::{Command, Refused, names};
use gantry_store::{Change, Lock, Store};
use tokio::time::timeout;

use super::groups::Groups;
use crate::answer::Answer;
use crate::gate::Gate;

/// Clients trust a lock for 30 s, and ask for it again before or at the end of that.
const TERM_MS: u64 = 60_000;
/// Clients wait 1 s. After an error Java keeps its locks. After a timeout it closes its connection, which takes it out
/// of its groups.
const COMMIT_WAIT_MAX: Duration = Duration::from_millis(800);

pub struct Locks {
    pub store: Store,
    pub gate: Gate,
    pub groups: Groups,
}

impl Locks {
    /// Gives or renews each lock that no other client holds, as far as the quota of `payer` goes.
    pub fn grant(&self, payer: &Caller, request: LockRequest, now_ms: u64) -> Result<Answer, Refused> {
        let LockRequest { consumer_group: group, client_id, mut queues } = request;
        names::check_client_id(&client_id)?;
        if self.gate.is_elected() {
            // A grant that cannot commit must not stand in the next client's way either.
            self.gate.check()?;
        }
        let mut log = self.store.lock();
        self.groups.settings(&mut log, &group)?;
        queues.retain(|queue| {
            let lock = Some(Lock { client_id: client_id.clone(), until_ms: now_ms + TERM_MS });
            let change = Change::Lock { group: group.clone(), topic: queue.topic.clone(), queue: queue.queue_id, lock };
            is_free_for(log.lock(&group, &queue.topic, queue.queue_id), &client_id, now_ms)
                && payer.spend_on_upkeep(group.len() + queue.topic.len() + client_id.len())
                && log.change(change).is_ok()
        });
        let settled = timeout(COMMIT_WAIT_MAX, self.gate.settled(log.ticket()));
        Ok(Answer::later(async move {
            settled.await.map_err(|_| Refused::unavailable("the locks have not committed yet: ask again"))??;
            Ok(Command::success().with_json(&LocksGranted { queues }))
        }))
    }

    pub fn release(&self, LockRequest { consumer_group: group, client_id, queues }: LockRequest) -> Answer {
        let mut log = self.store.lock();
        for queue in queues {
            if log.lock(&group, &queue.topic, queue.queue_id).is_some_and(|lock| lock.client_id == client_id) {
                // A lock that cannot be released lapses.
                let _ = log.change(Change::Lock {
                    group: group.clone(),
                    topic: queue.topic,
                    queue: queue.queue_id,
                    lock: None,
                });
            }
        }
        Command::success().into()
    }
}

fn is_free_for(lock: Option<&Lock>, client_id: &str, now_ms: u64) -> bool {
    lock.is_none_or(|lock| lock.client_id == client_id || lock.until_ms <= now_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_its_holders_until_it_lapses() {
        let lock = Lock { client_id: "a".into(), until_ms: 100 };
        assert!(is_free_for(None, "b", 0) && is_free_for(Some(&lock), "a", 99));
        assert!(!is_free_for(Some(&lock), "b", 99));
        assert!(is_free_for(Some(&lock), "b", 100));
    }
}
