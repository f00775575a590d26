//! What admin tools are told of how far groups have come.
//!
//! Each report is made on a thread for disk reads, and locks the store only in short turns.

use std::collections::{BTreeMap, BTreeSet};

use gantry_access::Act;
use gantry_protocol::consumer::MessageQueue;
use gantry_protocol::route::TopicList;
use gantry_protocol::stats::{AllOffsets, BrokerConsumeStats, ByQueue, ConsumeStats, GroupList, Progress};
use gantry_protocol::{Fields, Refused};
use gantry_store::{Bounds, Log, QueueOffset, Refusal, Store};
use serde::Serialize;
use serde_json::json;

use super::groups::Groups;
use super::offsets::{Offsets, Position};
use crate::answer::Answer;
use crate::disk_reads::DiskReads;
use crate::peer::Peer;
use crate::traffic::{Of, Traffic, Window};
use crate::{gate, lag, tables};

#[derive(Clone)]
pub struct GroupReports {
    pub store: Store,
    pub disk: DiskReads,
    pub groups: Groups,
    pub offsets: Offsets,
    pub traffic: Traffic,
    pub broker_name: String,
    pub address: String,
}

/// A group in one queue.
struct Place {
    queue: MessageQueue,
    bounds: Bounds,
    /// The first message that is kept and not consumed.
    next: u64,
    popped: u64,
}

impl GroupReports {
    /// One group, in the topics that are named, or else in all that it has offsets in and the caller may see.
    pub fn of_group(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (group, caller): (String, _) = (fields.required("consumerGroup")?, peer.caller.clone());
        let named = fields.get("topicList").or(fields.get("topic")).unwrap_or_default().split_terminator(';');
        let mut topics: BTreeSet<_> = named.map(str::to_owned).collect();
        topics.iter().try_for_each(|topic| caller.may(Act::Inspect(topic)))?;
        Ok(self.report(peer, move |reports| {
            if topics.is_empty() {
                topics.extend(topics_of(&reports.store.lock(), &group));
                topics.retain(|topic| lag::is_reader(&group, topic) && caller.still_may(Act::Inspect(topic)));
            }
            let mut all = ConsumeStats::default();
            for stats in topics.iter().map(|topic| reports.stats(&group, topic)) {
                all.offset_table.0.extend(stats.offset_table.0);
                all.consume_tps += stats.consume_tps;
            }
            all
        }))
    }

    /// Every group, in every topic or with `isOrder` in the ordered ones.
    pub fn of_all(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let only_ordered = fields.optional("isOrder")?.unwrap_or(false);
        Ok(self.report(peer, move |reports| {
            let mut pairs = Vec::new();
            lag::each(&reports.store, |log, group, topic| {
                if !only_ordered || log.topic(topic).is_some_and(|topic| topic.ordered) {
                    pairs.push((group.to_owned(), topic.to_owned()));
                }
            });
            let mut all = BrokerConsumeStats { broker_addr: reports.address.clone(), ..BrokerConsumeStats::default() };
            for pairs in pairs.chunk_by(|one, next| one.0 == next.0) {
                let stats: Vec<_> = pairs.iter().map(|(group, topic)| reports.stats(group, topic)).collect();
                for (_, progress) in stats.iter().flat_map(|stats| &stats.offset_table.0) {
                    all.total_diff += progress.lag().cast_signed();
                    all.total_inflight_diff += progress.in_flight().cast_signed();
                }
                all.consume_stats_list.push(BTreeMap::from([(pairs[0].0.clone(), stats)]));
            }
            all
        }))
    }

    pub fn all_offsets(&self, peer: &Peer) -> Answer {
        self.report(peer, |reports| {
            let mut all = AllOffsets::default();
            lag::each(&reports.store, |log, group, topic| {
                let offsets = offsets_in(log, group, topic).map(|(queue, offset)| (queue.into(), offset.0));
                all.offset_table.insert(format!("{topic}@{group}"), offsets.collect());
            });
            all.offset_table.retain(|_, offsets| !offsets.is_empty());
            all
        })
    }

    /// The groups that subscribe to a topic now, or have offsets in it.
    pub fn groups_of_topic(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let wanted: String = fields.required("topic")?;
        Ok(self.report(peer, move |reports| {
            let mut group_list = BTreeSet::from_iter(reports.groups.subscribed_to(&wanted));
            lag::each(&reports.store, |_, group, topic| group_list.extend((topic == wanted).then(|| group.to_owned())));
            GroupList { group_list }
        }))
    }

    pub fn topics_of_group(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let group: String = fields.required("group")?;
        Ok(self.report(peer, move |reports| TopicList { topic_list: topics_of(&reports.store.lock(), &group) }))
    }

    /// For each queue, the times of its first and last message and of the last that was consumed, or -1.
    pub fn time_spans(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (group, topic): (String, String) = (fields.required("group")?, fields.required("topic")?);
        self.store.lock().topic(&topic).ok_or_else(|| gate::refused(Refusal::NoTopic, &topic))?;
        Ok(self.report(peer, move |reports| {
            let spans = reports.places(&group, &topic).map(|Place { queue, bounds, next, .. }| {
                let time = |offset| reports.stored_ms(&queue, offset);
                json!({
                    "minTimeStamp": time(Some(bounds.min.0)).unwrap_or(-1),
                    "maxTimeStamp": time(bounds.max.0.checked_sub(1)).unwrap_or(-1),
                    "consumeTimeStamp": time(Some(next.saturating_sub(1).max(bounds.min.0))).unwrap_or(-1),
                    "delayTime": time(Some(next)).map_or(0, |ms| gantry_service::now_ms().cast_signed() - ms),
                    "messageQueue": queue,
                })
            });
            json!({"consumeTimeSpanSet": spans.collect::<Vec<_>>()})
        }))
    }

    fn report<T: Serialize>(&self, peer: &Peer, make: impl FnOnce(&Self) -> T + Send + 'static) -> Answer {
        let reports = self.clone();
        let made = self.disk.run(peer, move |_| {
            // A group's first offsets in a topic may be only in memory.
            reports.offsets.log_pending();
            Ok(tables::whole(&make(&reports)))
        });
        Answer::later(async { made.await? })
    }

    fn stats(&self, group: &str, topic: &str) -> ConsumeStats {
        let rows = self.places(group, topic).map(|Place { queue, bounds, next, popped }| {
            let pulled = self.traffic.pull_offset(group, topic, queue.queue_id).unwrap_or_default().min(bounds.max);
            let progress = Progress {
                broker_offset: bounds.max.0,
                consumer_offset: next,
                pull_offset: pulled.0.max(next + popped),
                last_timestamp: self.stored_ms(&queue, next.checked_sub(1)).unwrap_or(0),
            };
            (queue, progress)
        });
        let consume_tps = self.traffic.sum(Of::Group { group, topic }, Window::Minute).messages_per_second();
        ConsumeStats { offset_table: ByQueue(rows.collect()), consume_tps }
    }

    /// In each queue that can be read.
    fn places(&self, group: &str, topic: &str) -> impl Iterator<Item = Place> {
        let queues = self.store.lock().topic(topic).map_or(0, |topic| topic.read_queues);
        (0..queues).filter_map(move |queue| {
            let (offset, _) = self.offsets.to_show(&Position { group: group.into(), topic: topic.into(), queue });
            let log = self.store.lock();
            let (bounds, popped) = (log.bounds(topic, queue)?, lag::of_queue(&log, group, topic, queue).popped);
            log.give_way();
            let queue = MessageQueue { topic: topic.into(), broker_name: self.broker_name.clone(), queue_id: queue };
            Some(Place { queue, bounds, next: offset.unwrap_or_default().clamp(bounds.min, bounds.max).0, popped })
        })
    }

    fn stored_ms(&self, queue: &MessageQueue, offset: Option<u64>) -> Option<i64> {
        lag::stored_ms(&self.store, &queue.topic, queue.queue_id, QueueOffset(offset?)).map(u64::cast_signed)
    }
}

fn topics_of(log: &Log<'_>, group: &str) -> Vec<String> {
    let own = log.subscriptions_after(group, "").take_while(|(other, _)| *other == group);
    own.map(|(_, topic)| topic.to_owned()).collect()
}

/// A group's logged offsets, in one topic or in all.
pub(super) fn offsets_of(log: &Log<'_>, group: &str, only: Option<&str>) -> Vec<(Position, QueueOffset)> {
    let mut offsets = Vec::new();
    for topic in topics_of(log, group).into_iter().filter(|topic| only.is_none_or(|only| only == topic)) {
        let position = |queue| Position { group: group.to_owned(), topic: topic.clone(), queue };
        offsets.extend(offsets_in(log, group, &topic).map(|(queue, offset)| (position(queue), offset)));
    }
    offsets
}

/// In every queue that the topic has ever had.
fn offsets_in(log: &Log<'_>, group: &str, topic: &str) -> impl Iterator<Item = (u32, QueueOffset)> {
    let queues = (0..).take_while(move |&queue| log.bounds(topic, queue).is_some());
    queues.filter_map(move |queue| Some((queue, log.offset(group, topic, queue)?)))
}
