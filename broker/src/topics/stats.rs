//! What admin tools are told of a topic's queues.

use gantry_protocol::consumer::MessageQueue;
use gantry_protocol::record::Record;
use gantry_protocol::stats::{ByQueue, QueueStats, TopicStats};
use gantry_protocol::{Command, Fields, Refused, properties};
use gantry_store::{Bounds, Io, QueueOffset, Read, Refusal, Store};
use serde_json::json;

use crate::answer::Answer;
use crate::disk_reads::DiskReads;
use crate::peer::Peer;
use crate::traffic::{Of, Traffic, Window};
use crate::{gate, lag};

const ENTRIES_MAX: u64 = 1024;
/// A listing of entries ends once it has read this much.
const ENTRY_BYTES_MAX: usize = 64 << 20;

pub struct TopicReports {
    pub store: Store,
    pub disk: DiskReads,
    pub traffic: Traffic,
    pub broker_name: String,
}

impl TopicReports {
    pub fn stats(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (topic, log): (String, _) = (fields.required("topic")?, self.store.lock());
        let config = log.topic(&topic).ok_or_else(|| gate::refused(Refusal::NoTopic, &topic))?;
        let queues = 0..config.read_queues.max(config.write_queues);
        let queues: Vec<_> = queues.filter_map(|queue| Some((queue, log.bounds(&topic, queue)?))).collect();
        drop(log);
        let topic_put_tps = self.traffic.sum(Of::Topic(&topic), Window::Minute).messages_per_second();
        let broker_name = self.broker_name.clone();
        Ok(Answer::later(self.disk.run(peer, move |store| {
            let rows = queues.into_iter().map(|(queue_id, Bounds { min, max, .. })| {
                let last_ms =
                    max.0.checked_sub(1).and_then(|it| lag::stored_ms(store, &topic, queue_id, QueueOffset(it)));
                let last_update_timestamp = last_ms.unwrap_or(0).cast_signed();
                let queue = MessageQueue { topic: topic.clone(), broker_name: broker_name.clone(), queue_id };
                (queue, QueueStats { min_offset: min.0, max_offset: max.0, last_update_timestamp })
            });
            Ok(Command::success().with_json(&TopicStats { offset_table: ByQueue(rows.collect()), topic_put_tps }))
        })))
    }

    /// When the oldest message of a queue was stored, or -1.
    pub fn earliest(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (topic, queue): (String, u32) = (fields.required("topic")?, fields.required("queueId")?);
        Ok(Answer::later(self.disk.run(peer, move |store| {
            let bounds = store.lock().bounds(&topic, queue);
            let stored_ms = bounds.and_then(|bounds| lag::stored_ms(store, &topic, queue, bounds.min));
            Ok(Command::success().with("timestamp", stored_ms.map_or(-1, u64::cast_signed)))
        })))
    }

    /// Where a stretch of a queue's messages lies in the log.
    pub fn entries(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (topic, queue): (String, u32) = (fields.required("topic")?, fields.required("queueId")?);
        let (first, count): (u64, u64) = (fields.required("index")?, fields.required("count")?);
        let bounds = self.store.lock().bounds(&topic, queue).ok_or_else(|| gate::refused(Refusal::NoQueue, &topic))?;
        Ok(Answer::later(self.disk.run(peer, move |store| {
            let (mut entries, mut bytes, mut total) = (Vec::new(), Vec::new(), 0);
            for offset in first..first.saturating_add(count.min(ENTRIES_MAX)) {
                bytes.clear();
                let read = Read { topic: &topic, queue, from: QueueOffset(offset), messages_max: 1, bytes_max: 1 };
                store.read(&read, |_| true, Io::MayBlock, &mut bytes)?;
                // The tools number the entries themselves, so the list ends at a gap.
                let record = Record::parse(&bytes).ok().filter(|record| record.placement.queue_offset == offset);
                let Some(Record { message, placement }) = record.filter(|_| total < ENTRY_BYTES_MAX) else { break };
                total += bytes.len();
                let tag_hash = properties::get(message.properties, properties::TAGS).map_or(0, properties::tag_hash);
                let position = placement.physical_offset;
                entries.push(json!({"physicOffset": position, "physicSize": bytes.len(), "tagsCode": tag_hash}));
            }
            let body = json!({"minQueueIndex": bounds.min, "maxQueueIndex": bounds.max, "queueData": entries});
            Ok(Command::success().with_json(&body))
        })))
    }
}
