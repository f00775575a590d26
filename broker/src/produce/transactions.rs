//! Transactions: the producer's decision, the check-backs when none comes, and the list for admins.
//!
//! The half message is an ordinary send that the log holds outside its queue. Its first position is the
//! transaction's id. Every step after that is a record in the log too, so a restart repeats none of them.

use std::collections::HashSet;
use std::ops::Bound;
use std::time::Duration;

use gantry_access::{Act, Caller};
use gantry_protocol::admin::OpenTransaction;
use gantry_protocol::code::{reply, request};
use gantry_protocol::record::{Message, Record, sys_flag};
use gantry_protocol::{Command, Fields, Frame, Kind, Refused, message_id, properties};
use gantry_store::{Change, Io, Log, LogOffset, ReadError, Refusal, Store, Ticket, Transaction};
use tracing::warn;

use super::directory::Directory;
use crate::answer::Answer;
use crate::config::Checks;
use crate::disk_reads::{self, DiskReads};
use crate::gate::{self, Gate};
use crate::live::Live;
use crate::peer::Peer;

const LISTED_MAX: usize = 1000;
/// The open transactions are looked through this often, or at the check interval if that is shorter.
const SCAN_PERIOD: Duration = Duration::from_secs(1);
/// A producer that takes no check-back in this time is left alone until the next scan.
const TELL_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Transactions {
    pub store: Store,
    pub gate: Gate,
    pub disk: DiskReads,
    pub directory: Directory,
    pub live: Live,
    pub broker_name: String,
}

pub enum Resolution {
    Commit,
    Rollback,
    Unknown,
}

impl Transactions {
    pub fn end(&self, peer: &Peer, frame: &Frame<'_>) -> Result<Answer, Refused> {
        let fields = &frame.command.fields;
        let (id, group) = (LogOffset(fields.required("commitLogOffset")?), fields.text("producerGroup")?);
        let resolution = match fields.required("commitOrRollback")? {
            0 => Resolution::Unknown,
            sys_flag::TRANSACTION_ROLLBACK => Resolution::Rollback,
            sys_flag::TRANSACTION_COMMIT => Resolution::Commit,
            _ => return Err(Refused::invalid("commitOrRollback is 8 to commit, 12 to roll back, or 0 if unknown")),
        };
        self.resolve(peer, id, group, resolution, frame.envelope.kind == Kind::Request)
    }

    /// Takes a decision, from a producer or an admin. The first one counts. If it `is_awaited`, success means that it
    /// has committed.
    pub fn resolve(
        &self,
        peer: &Peer,
        id: LogOffset,
        group: &str,
        resolution: Resolution,
        is_awaited: bool,
    ) -> Result<Answer, Refused> {
        self.gate.check()?;
        let mut log = self.store.lock();
        let transaction = log.transaction(id).filter(|it| &*it.group == group).ok_or_else(|| not_open(id))?;
        peer.caller.may_find(Act::Publish(&transaction.topic))?;
        peer.caller.may(deciding(&peer.caller, transaction))?;
        let ticket = match resolution {
            Resolution::Unknown => return Ok(Command::success().into()),
            Resolution::Rollback => decide(&mut log, id, |log| log.change(Change::Rollback { id }))?,
            Resolution::Commit => {
                drop(log);
                match commit(&self.store, id, Io::CacheOnly) {
                    Err(ReadError::WouldBlock) => return Ok(self.commit_from_disk(peer, id)),
                    outcome => outcome.map_err(disk_reads::failed)??,
                }
            }
        };
        Ok(if is_awaited { Answer::once(self.gate.committed(ticket)) } else { Command::success().into() })
    }

    fn commit_from_disk(&self, peer: &Peer, id: LogOffset) -> Answer {
        let (gate, committing) = (self.gate.clone(), self.disk.run(peer, move |store| commit(store, id, Io::MayBlock)));
        Answer::once(async move { gate.committed(committing.await??).await })
    }

    /// Gives an open transaction all its checks again, the first at once.
    pub fn resume_checks(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let id = message_id::position(fields.text("msgId")?).map(LogOffset);
        let id = id.ok_or_else(|| Refused::invalid("msgId is not an offset message id"))?;
        let change = Change::Check { id, checks: 0, check_ms: Some(gantry_service::now_ms()) };
        Ok(Answer::once(self.gate.change(&format!("transaction {id}"), change)?))
    }

    /// One page of the open transactions, oldest first.
    pub fn list(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let start = fields.optional("after")?.map_or(Bound::Unbounded, |id| Bound::Excluded(LogOffset(id)));
        let page: Vec<_> =
            self.store.lock().transactions(start).take(LISTED_MAX).map(|(id, it)| (id, it.clone())).collect();
        Ok(Answer::later(self.disk.run(peer, move |store| {
            let mut listed = Vec::new();
            for (id, transaction) in page {
                // A message that cannot be read must not hide its transaction, which can still be rolled back.
                let half = store.half(id, Io::MayBlock).ok().flatten().unwrap_or_default();
                listed.push(describe(id, &transaction, Record::parse(&half).ok()));
            }
            Ok(Command::success().with_json(&listed))
        })))
    }

    /// Asks producers about the transactions that are overdue, for as long as it is polled.
    pub async fn check_forever(self) {
        loop {
            tokio::time::sleep(SCAN_PERIOD.min(self.checks().interval)).await;
            let (now_ms, mut unresponsive) = (gantry_service::now_ms(), HashSet::new());
            let is_due = |(_, it): &(_, &Transaction)| it.check_ms.is_some_and(|check_ms| check_ms <= now_ms);
            let due: Vec<_> = self
                .store
                .lock()
                .transactions(Bound::Unbounded)
                .filter(is_due)
                .map(|(id, it)| (id, it.clone()))
                .collect();
            for (id, transaction) in due {
                if self.gate.check().is_ok() {
                    self.check(id, &transaction, &mut unresponsive).await;
                }
            }
        }
    }

    fn checks(&self) -> Checks {
        self.live.get().config.checks
    }

    /// Only a check that reaches a producer is counted, so an outage of the application uses none up.
    async fn check(&self, id: LogOffset, transaction: &Transaction, unresponsive: &mut HashSet<u64>) -> Option<()> {
        let Transaction { group, topic, checks, .. } = transaction;
        if *checks >= self.checks().count_max {
            self.store.lock().change(Change::Check { id, checks: *checks, check_ms: None }).ok()?;
            warn!(%id, %group, %topic, "a transaction is out of checks and set aside; see `gantry transaction list`");
            return Some(());
        }
        let may_decide =
            |caller: &Caller| caller.still_may(Act::Publish(topic)) && caller.still_may(deciding(caller, transaction));
        let peer = self
            .directory
            .of_group(group, may_decide, u64::from(*checks))
            .filter(|peer| !unresponsive.contains(&peer.id))?;
        let ask = async {
            let half = self.disk.run(&peer, move |store| store.half(id, Io::MayBlock)).await;
            Some(peer.tell(self.check_back(id, half.ok()??)?).await)
        };
        let Ok(told) = tokio::time::timeout(TELL_TIMEOUT, ask).await else {
            unresponsive.insert(peer.id);
            return None;
        };
        told??;
        let check_ms = Some(gantry_service::now_ms() + self.checks().interval.as_millis() as u64);
        self.store.lock().change(Change::Check { id, checks: checks + 1, check_ms }).ok()
    }

    fn check_back(&self, id: LogOffset, half: Vec<u8>) -> Option<Command<'static>> {
        let Record { message, .. } = Record::parse(&half).ok()?;
        let client_id = text(message.properties, properties::UNIQ_KEY);
        let offset_id = message_id::text(message.store_host, id.0);
        let request = Command::new(request::CHECK_TRANSACTION_STATE)
            .with("commitLogOffset", id)
            .with("tranStateTableOffset", 0)
            .with("msgId", &client_id)
            .with("transactionId", &client_id)
            .with("offsetMsgId", offset_id)
            .with("topic", message.topic)
            .with("bname", &self.broker_name);
        Some(request.with_body(half))
    }
}

/// Ids can be guessed, and a producer group that no rule names is open to all. So users share a group's transactions
/// only where their rules name it.
fn deciding<'a>(caller: &Caller, Transaction { group, user, .. }: &'a Transaction) -> Act<'a> {
    if user.is_empty() || **user == *caller.name() { Act::ProduceAs(group) } else { Act::DecideForOthers(group) }
}

/// Copies a half message into its queue.
fn commit(store: &Store, id: LogOffset, io: Io) -> Result<Result<Ticket, Refused>, ReadError> {
    let half = store.half(id, io)?.unwrap_or_default();
    let Ok(Record { message, .. }) = Record::parse(&half) else { return Ok(Err(not_open(id))) };
    // With TRAN_MSG left in, a consumer that forwards the message would begin another transaction.
    let keep = |name: &[u8]| name != b"TRAN_MSG" && name != properties::BEGUN_BY.as_bytes();
    let properties = properties::rewrite(message.properties, keep, &[]);
    let (message, now_ms) = (Message { properties: &properties, ..message }, gantry_service::now_ms());
    Ok(decide(&mut store.lock(), id, |log| {
        let committed = log.commit(id, &message, now_ms);
        if let (Err(Refusal::Full), Some(&Transaction { check_ms, .. })) = (committed, log.transaction(id)) {
            // The producer has answered, so its checks must not run out while the disk is at fault.
            log.change(Change::Check { id, checks: 0, check_ms })?;
        }
        committed.map(drop)
    }))
}

fn decide(
    log: &mut Log<'_>,
    id: LogOffset,
    decision: impl FnOnce(&mut Log<'_>) -> Result<(), Refusal>,
) -> Result<Ticket, Refused> {
    decision(log).map_err(|refusal| gate::refused(refusal, &format!("transaction {id}")))?;
    Ok(log.ticket())
}

fn not_open(id: LogOffset) -> Refused {
    Refused::new(reply::ILLEGAL_OPERATION, format!("this producer group has no open transaction {id}"))
}

fn describe(id: LogOffset, transaction: &Transaction, half: Option<Record<'_>>) -> OpenTransaction {
    let all = half.map_or(&[][..], |half| half.message.properties);
    OpenTransaction {
        id: id.0,
        producer_group: transaction.group.to_string(),
        topic: transaction.topic.to_string(),
        client_message_id: text(all, properties::UNIQ_KEY),
        keys: text(all, properties::KEYS).chars().take(255).collect(),
        stored_ms: transaction.stored_ms,
        checks: transaction.checks,
        set_aside: transaction.check_ms.is_none(),
    }
}

fn text(all: &[u8], name: &str) -> String {
    properties::text(all, name).unwrap_or_default().into_owned()
}
