//! The admin requests that concern a member's part in its group.

use std::time::{Duration, Instant};

use gantry_protocol::code::reply;
use gantry_protocol::{Command, Fields, Refused};
use gantry_store::{LogOffset, Store};
use serde_json::json;

use super::Replication;
use crate::answer::Answer;

const RATE_SPAN: Duration = Duration::from_millis(250);

impl Replication {
    pub fn answer_standing(&self) -> Answer {
        Command::success().with_json(&*self.standing.borrow()).into()
    }

    /// How far the slaves have come, or on a slave how far it has. Rates are measured while the caller waits.
    pub fn answer_links(&self, store: &Store) -> Answer {
        let (replication, progress) = (self.clone(), store.progress());
        Answer::later(async move {
            let links = async || replication.ask(|it| (it.slave_links(), it.source_link())).await.map_err(refuse);
            let (start, (earlier, _), written) = (Instant::now(), links().await?, { progress.borrow().written });
            tokio::time::sleep(RATE_SPAN).await;
            let (slaves, source) = links().await?;
            let (progress, standing) = (*progress.borrow(), replication.standing.borrow().clone());
            let rate = |from: LogOffset, to: LogOffset| {
                (to.0.saturating_sub(from.0) as f64 / start.elapsed().as_secs_f64()) as u64
            };
            let slaves = slaves.iter().map(|slave| {
                let before = earlier.iter().find(|it| it.contact == slave.contact).unwrap_or(slave);
                json!({
                    "addr": slave.contact.client_address,
                    "slaveAckOffset": slave.held,
                    "diff": progress.written.0.saturating_sub(slave.held.0),
                    "inSync": standing.in_sync.contains(&slave.contact.id),
                    "transferredByteInSecond": rate(before.sent, slave.sent),
                    "transferFromWhere": slave.sent,
                })
            });
            let ago = |time: Duration| gantry_service::now_ms() - time.as_millis() as u64;
            let following = source.map_or(json!({"maxOffset": progress.written}), |source| {
                json!({
                    "masterAddr": source.address,
                    "maxOffset": progress.written,
                    "transferredByteInSecond": rate(written, progress.written),
                    "lastReadTimestamp": ago(source.since_heard),
                    "lastWriteTimestamp": ago(source.since_told),
                    "masterFlushOffset": progress.committed,
                })
            });
            Ok(Command::success().with_json(&json!({
                "master": standing.role.is_master(),
                "masterCommitLogMaxOffset": progress.written,
                "inSyncSlaveNums": standing.in_sync.len().saturating_sub(1),
                "haConnectionInfo": slaves.collect::<Vec<_>>(),
                "haClientRuntimeInfo": following,
            })))
        })
    }

    pub fn answer_hand_over(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (replication, to) = (self.clone(), fields.optional("to")?);
        Ok(Answer::later(
            async move { Ok(Command::success().with("to", replication.hand_over(to).await.map_err(refuse)?)) },
        ))
    }

    pub fn answer_promote(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (replication, confirmed) = (self.clone(), fields.optional("confirmed")?.unwrap_or(false));
        Ok(Answer::later(async move {
            Ok(Command { remark: replication.promote(confirmed).await.map_err(refuse)?.into(), ..Command::success() })
        }))
    }
}

fn refuse(reason: String) -> Refused {
    Refused::new(reply::ILLEGAL_OPERATION, reason)
}
