//! Moves timers, retries and dead letters to the groups that stay.
//!
//! The heir commits each before this group gives it up, so a crash in between repeats a batch and loses nothing.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use gantry_protocol::Command;
use gantry_protocol::code::request;
use gantry_protocol::record::{Message, Record, sys_flag};
use gantry_protocol::route::perm;
use gantry_protocol::scaling::Hold;
use gantry_store::{Change, Io, Log, QueueOffset, Read, Refusal, TimerKey};

use super::Scaling;
use super::backlog;
use super::catalog::Catalog;
use super::neighbours::{Neighbour, Neighbours};
use crate::lag::MOVED;

/// A timer this near its time fires here, since it might do so while the heir is taking it.
const DUE_SOON_MS: u64 = 5000;
/// One request carries this many bytes of records, or one record.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_MESSAGES_MAX: usize = 1024;

pub struct Mover<'a> {
    scaling: &'a Scaling,
    neighbours: &'a Neighbours,
}

impl<'a> Mover<'a> {
    pub fn new(scaling: &'a Scaling, neighbours: &'a Neighbours) -> Self {
        Self { scaling, neighbours }
    }

    /// Has every heir add what it lacks of `catalog`.
    pub async fn catalog(&self, catalog: &Catalog) -> anyhow::Result<()> {
        let request = Command::new(request::ADOPT_CATALOG).with_body(postcard::to_stdvec(catalog)?);
        for (name, heir) in self.neighbours.heirs() {
            heir.call(request.clone()).await.with_context(|| format!("{name} does not take this group's topics"))?;
        }
        Ok(())
    }

    /// Moves the pending timers, retries that wait for their pause among them. Tells of any that stay.
    pub async fn timers(&self) -> anyhow::Result<Vec<Hold>> {
        let (mut any_stay, mut next) = (false, Some(TimerKey::MIN));
        while let Some(after) = next {
            let page = self.scaling.blocking(move |store| store.pending_timers(after)).await?;
            let soon_ms = gantry_service::now_ms() + DUE_SOON_MS;
            let mut by_heir = BTreeMap::<_, Vec<_>>::new();
            for (key, record) in &page.timers {
                if key.due_ms < soon_ms {
                    any_stay = true;
                } else {
                    let topic = Record::parse(record)?.message.topic;
                    by_heir.entry(self.heir_of(topic)?).or_default().push((*key, record.as_slice()));
                }
            }
            for (heir, timers) in by_heir {
                self.hand(heir, &timers, |log, key| match log.dismiss_timer(key) {
                    Err(Refusal::NotPending) => Ok(()),
                    outcome => outcome,
                })
                .await?;
            }
            next = page.next;
        }
        Ok(any_stay.then_some(Hold::TimersDue).into_iter().collect())
    }

    /// Moves the retries that are due and the dead letters, from where their slowest reader is.
    pub async fn queues(&self) -> anyhow::Result<()> {
        let mut queues = Vec::new();
        {
            let log = self.scaling.store.lock();
            let readers = backlog::readers(&log);
            for (name, _) in log.topics().filter(|(name, _)| backlog::is_moved(name)) {
                for queue in backlog::queues(&log, name) {
                    let left = backlog::unconsumed(&log, &readers, name, queue);
                    queues.extend((left.start < left.end).then(|| (name.to_owned(), queue, left.start)));
                }
            }
        }
        for (topic, queue, from) in queues {
            self.queue(&topic, queue, from).await?;
        }
        Ok(())
    }

    async fn queue(&self, topic: &str, queue: u32, mut from: QueueOffset) -> anyhow::Result<()> {
        let passed = |log: &mut Log<'_>, offset| {
            log.change(Change::Offset { group: MOVED.into(), topic: topic.into(), queue, offset })
        };
        loop {
            let name = topic.to_owned();
            let (found, bytes) = self
                .scaling
                .blocking(move |store| {
                    let read =
                        Read { topic: &name, queue, from, messages_max: BATCH_MESSAGES_MAX, bytes_max: BATCH_BYTES };
                    let mut bytes = Vec::new();
                    Ok((store.read(&read, |_| true, Io::MayBlock, &mut bytes)?, bytes))
                })
                .await?;
            if found.next == from {
                return Ok(());
            }
            let (mut records, mut rest) = (Vec::new(), bytes.as_slice());
            while !rest.is_empty() {
                let Record { message, placement } = Record::parse(rest)?;
                let record;
                (record, rest) = rest.split_at(message.size());
                records.push((QueueOffset(placement.queue_offset + 1), record));
            }
            self.hand(self.heir_of(topic)?, &records, passed).await?;
            from = found.next;
            self.scaling.write(|log| passed(log, from)).await?;
        }
    }

    /// Picks the same heir for all of a topic, and spreads the topics.
    fn heir_of(&self, topic: &str) -> anyhow::Result<&'a str> {
        let takes = |heir: &Neighbour| match heir.catalog.topics.get(topic) {
            Some(topic) => topic.write_queues > 0 && topic.perm & perm::WRITE != 0,
            None => backlog::is_moved(topic),
        };
        let heirs: Vec<_> = self.neighbours.heirs().filter(|(_, heir)| takes(heir)).collect();
        ensure!(!heirs.is_empty(), "topic {topic} has pending messages, and no active group takes sends to it");
        Ok(heirs[gantry_protocol::record::body_crc(topic.as_bytes()) as usize % heirs.len()].0)
    }

    /// Sends the records, and logs `give_up` of each one that the heir has committed.
    async fn hand<K: Copy>(
        &self,
        heir: &str,
        mut records: &[(K, &[u8])],
        give_up: impl Fn(&mut Log<'_>, K) -> Result<(), Refusal>,
    ) -> anyhow::Result<()> {
        while !records.is_empty() {
            let mut body = Vec::new();
            for (_, record) in records {
                if !body.is_empty() && body.len() + record.len() > BATCH_BYTES {
                    break;
                }
                body.extend_from_slice(record);
            }
            let reply = self.neighbours.found[heir].call(Command::new(request::ADOPT_MESSAGES).with_body(body)).await;
            let count = reply.with_context(|| format!("{heir} does not take messages"))?.fields.required("count")?;
            let taken;
            (taken, records) = records.split_at_checked(count).filter(|_| count > 0).context("a wrong count")?;
            self.scaling.write(|log| taken.iter().try_for_each(|&(key, _)| give_up(log, key))).await?;
        }
        Ok(())
    }
}

/// Appends another group's record. It keeps all but its place: a timer its due time, and each its id and retry count.
pub fn adopt(log: &mut Log<'_>, record: &Record<'_>, store_host: SocketAddr, now_ms: u64) -> Result<(), Refusal> {
    let Record { message, placement } = *record;
    let queue_id = message.queue_id % log.topic(message.topic).ok_or(Refusal::NoTopic)?.write_queues.max(1);
    let message = Message { queue_id, store_host, sys_flag: message.sys_flag & sys_flag::OF_PRODUCER, ..message };
    // A held record has its due time in place of a queue offset.
    match record.is_held() {
        true => log.append_timer(&message, placement.queue_offset, now_ms).map(drop),
        false => log.append(&message, now_ms).map(drop),
    }
}
