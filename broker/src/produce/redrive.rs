//! Gives dead letters back to their group, and to no other.
//!
//! A group of Remoting's gets a copy in its retry topic. One of gRPC's reads no such topic, and is lent the message
//! itself again. That and the record that it is done are appended under one lock, in this order. So a client that is
//! interrupted neither loses nor repeats one, and a log that a crash cuts between the two only repeats.

use std::ops::Range;

use gantry_protocol::names::{self, DEAD_LETTER_PREFIX, RETRY_PREFIX};
use gantry_protocol::record::{Message, Record};
use gantry_protocol::survey::Redriven;
use gantry_protocol::{Command, Fields, Refused, message_id, properties};
use gantry_store::{Change, Io, Log, LogOffset, QueueOffset, Read, ReadError, Refusal, Store};

use super::Retries;
use crate::answer::Answer;
use crate::lag::{self, MOVED};
use crate::peer::Peer;
use crate::{gate, scaling};

/// On a dead letter of a group that pops: the offset id of the message that it was lent.
pub const POPPED_ID: &str = "POPPED_MESSAGE_ID";

const BATCH_MESSAGES_MAX: usize = 256;
const BATCH_BYTES_MAX: usize = 512 << 10;

/// The offsets of a group's dead letters that have been neither redriven nor moved to another broker.
pub fn dead_letters(log: &Log<'_>, group: &str) -> Range<u64> {
    let left = lag::of_queue(log, MOVED, &format!("{DEAD_LETTER_PREFIX}{group}"), 0);
    left.oldest.0..left.oldest.0 + left.messages
}

struct Batch {
    offsets: Range<u64>,
    records: Vec<u8>,
    /// For each record, the message that it is a copy of, if that is still here.
    sources: Vec<Option<Source>>,
}

struct Source {
    topic: String,
    queue: u32,
    offset: QueueOffset,
}

impl Retries {
    /// Redrives a batch of the oldest dead letters, from those before the offset in the field `until`.
    pub fn redrive(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (group, until): (String, u64) = (fields.required("group")?, fields.required("until")?);
        names::check_group(&group)?;
        let (topic, from) = (format!("{DEAD_LETTER_PREFIX}{group}"), dead_letters(&self.store.lock(), &group).start);
        let (retries, batch) = (self.clone(), self.disk.run(peer, move |store| read(store, &topic, from..until)));
        Ok(Answer::later(async move {
            let (redriven, committed) = retries.give_back(&group, &batch.await?)?;
            committed.await?;
            Ok(Command::success().with_json(&redriven))
        }))
    }

    fn give_back(
        &self,
        group: &str,
        batch: &Batch,
    ) -> Result<(Redriven, impl Future<Output = Result<(), Refused>> + use<>), Refused> {
        self.gate.check()?;
        let has_members = !self.groups.client_ids(group).is_empty();
        let (mut log, refused) = (self.store.lock(), |refusal| gate::refused(refusal, group));
        scaling::check_send_backs(&log)?;
        let (mut count, mut kept) = (0, 0);
        // Otherwise another request has taken these meanwhile.
        if dead_letters(&log, group).start == batch.offsets.start {
            for (letter, source) in Record::parse_all(&batch.records).flatten().zip(&batch.sources) {
                let is_given = self.give(&mut log, group, &letter.message, source.as_ref(), has_members)?;
                *if is_given { &mut count } else { &mut kept } += 1;
                pass(&mut log, group, letter.placement.queue_offset + 1).map_err(refused)?;
            }
            // Past any that were lost to damage.
            pass(&mut log, group, batch.offsets.end).map_err(refused)?;
        }
        Ok((Redriven { count, kept, next: dead_letters(&log, group).start }, self.gate.committed(log.ticket())))
    }

    /// A letter that its group could not get goes to the end of the dead letters, and this returns `false`.
    fn give(
        &self,
        log: &mut Log<'_>,
        group: &str,
        letter: &Message<'_>,
        source: Option<&Source>,
        has_members: bool,
    ) -> Result<bool, Refused> {
        let (now_ms, refused) = (gantry_service::now_ms(), |refusal| gate::refused(refusal, group));
        // A letter whose properties had no room for more does not say where it came from.
        let may_pop = text(letter, properties::RETRY_TOPIC).is_none_or(|first_topic| log.pops(group, first_topic));
        // Remoting's members read the retry topic, whether they pop or not. The log may still say that a group pops
        // once it pulls, and after a reset it does not say so until the next pop.
        if has_members || !may_pop && text(letter, POPPED_ID).is_none() {
            let topic = format!("{RETRY_PREFIX}{group}");
            self.topics.ensure(log, &topic)?;
            log.append(&Message { topic: &topic, reconsume_times: 0, ..*letter }, now_ms).map_err(refused)?;
            return Ok(true);
        }
        match source.map(|it| log.lend_again(group, &it.topic, it.queue, it.offset)) {
            None | Some(Err(Refusal::NoQueue)) => log.append(letter, now_ms).map(|_| false).map_err(refused),
            Some(lent) => lent.map(|()| true).map_err(refused),
        }
    }
}

fn text<'a>(message: &Message<'a>, name: &str) -> Option<&'a str> {
    str::from_utf8(properties::get(message.properties, name)?).ok()
}

fn read(store: &Store, topic: &str, offsets: Range<u64>) -> Result<Batch, ReadError> {
    let messages_max = BATCH_MESSAGES_MAX.min(offsets.end.saturating_sub(offsets.start) as usize);
    let read = Read { topic, queue: 0, from: QueueOffset(offsets.start), messages_max, bytes_max: BATCH_BYTES_MAX };
    let mut records = Vec::new();
    let end = store.read(&read, |_| true, Io::MayBlock, &mut records)?.next.0;
    let sources = Record::parse_all(&records).flatten().map(|letter| source(store, &letter.message)).collect();
    Ok(Batch { offsets: offsets.start..end, records, sources })
}

fn source(store: &Store, letter: &Message<'_>) -> Option<Source> {
    let id = text(letter, POPPED_ID).or_else(|| text(letter, properties::ORIGIN_MESSAGE_ID))?;
    let bytes = store.record_at(LogOffset(message_id::position(id)?), Io::MayBlock).ok()??;
    let is_it = |it: &Record<'_>| !it.is_held() && it.offset_id() == id && it.message.body == letter.body;
    let Record { message, placement } = Record::parse(&bytes).ok().filter(is_it)?;
    Some(Source {
        topic: message.topic.to_owned(),
        queue: message.queue_id,
        offset: QueueOffset(placement.queue_offset),
    })
}

fn pass(log: &mut Log<'_>, group: &str, next: u64) -> Result<(), Refusal> {
    let topic = format!("{DEAD_LETTER_PREFIX}{group}");
    log.change(Change::Offset { group: MOVED.to_owned(), topic, queue: 0, offset: QueueOffset(next) })
}
