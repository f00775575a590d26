//! What a group still owes its clients. It counts what is appended, so a check under the log's lock misses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

use gantry_protocol::names::{TRACE_TOPIC, is_of_group};
use gantry_protocol::route::{PINNED, perm};
use gantry_protocol::scaling::Hold;
use gantry_store::{Log, QueueOffset};

use crate::lag::{MOVED, is_reader};

/// The consumer groups that have an offset or a filter in each topic. A lock alone may be a dead consumer's.
pub type Readers = BTreeMap<String, BTreeSet<String>>;

pub fn readers(log: &Log<'_>) -> Readers {
    let mut readers = Readers::new();
    let reads = |&(group, topic): &(&str, &str)| {
        log.filter(group, topic).is_some() || queues(log, topic).any(|queue| log.offset(group, topic, queue).is_some())
    };
    for (group, topic) in log.subscriptions().filter(|(group, topic)| is_reader(group, topic)).filter(reads) {
        readers.entry(topic.into()).or_default().insert(group.into());
    }
    readers
}

pub fn add_readers(readers: &mut Readers, more: &Readers) {
    for (topic, groups) in more {
        readers.entry(topic.clone()).or_default().extend(groups.iter().cloned());
    }
}

/// Whether the topic's messages go to another group, rather than being waited for.
pub fn is_moved(topic: &str) -> bool {
    is_of_group(topic)
}

/// The messages of a queue that `group` has not consumed and that have not been moved.
fn unconsumed_by(log: &Log<'_>, group: &str, topic: &str, queue: u32) -> Range<QueueOffset> {
    let Some(bounds) = log.bounds(topic, queue) else { return QueueOffset(0)..QueueOffset(0) };
    let done = log.offset(group, topic, queue).max(log.offset(MOVED, topic, queue));
    done.unwrap_or(bounds.min).clamp(bounds.min, bounds.end)..bounds.end
}

/// The same for the slowest reader. Where there is none, nothing has been consumed.
pub fn unconsumed(log: &Log<'_>, readers: &Readers, topic: &str, queue: u32) -> Range<QueueOffset> {
    let each = readers.get(topic).into_iter().flatten().map(|group| unconsumed_by(log, group, topic, queue));
    each.min_by_key(|range| range.start).unwrap_or_else(|| unconsumed_by(log, MOVED, topic, queue))
}

pub fn queues(log: &Log<'_>, topic: &str) -> Range<u32> {
    0..log.topic(topic).map_or(0, |topic| topic.read_queues.max(topic.write_queues))
}

fn count(log: &Log<'_>, topic: &str, of_queue: impl Fn(u32) -> Range<QueueOffset>) -> u64 {
    queues(log, topic).map(of_queue).map(|range| range.end.0 - range.start.0).sum()
}

pub fn has_any(log: &Log<'_>, readers: &Readers, topic: &str) -> bool {
    count(log, topic, |queue| unconsumed(log, readers, topic, queue)) > 0
}

/// The topics that cannot leave this group's write routes.
pub fn anchors(log: &Log<'_>) -> Vec<Hold> {
    let writable = log.topics().filter(|(_, topic)| topic.write_queues > 0 && topic.perm & perm::WRITE != 0);
    let holds = writable.filter_map(|(name, topic)| match topic.attributes.contains_key(PINNED) {
        _ if topic.ordered => Some(Hold::Ordered { topic: name.into() }),
        pinned => pinned.then(|| Hold::Pinned { topic: name.into() }),
    });
    holds.collect()
}

/// The open transactions, and the messages that consumers have yet to take. `elsewhere` are other groups' readers,
/// which may never have come here.
pub fn debts(log: &Log<'_>, elsewhere: &Readers) -> Vec<Hold> {
    let mut open = BTreeMap::<&str, u64>::new();
    log.transactions(Bound::Unbounded).for_each(|(_, transaction)| *open.entry(&transaction.group).or_default() += 1);
    let mut holds: Vec<_> =
        open.into_iter().map(|(group, count)| Hold::Transactions { producer_group: group.into(), count }).collect();

    let mut readers = readers(log);
    add_readers(&mut readers, elsewhere);
    for (topic, _) in log.topics().filter(|(topic, _)| !is_moved(topic)) {
        let lag =
            |group| Some(count(log, topic, |queue| unconsumed_by(log, group, topic, queue))).filter(|&lag| lag > 0);
        match readers.get(topic) {
            Some(groups) => holds.extend(groups.iter().filter_map(|group| {
                Some(Hold::Lag { messages: lag(group)?, group: group.clone(), topic: topic.into() })
            })),
            // Traces are there to be looked up, and nobody consumes them.
            None if topic == TRACE_TOPIC => {}
            None => holds.extend(lag(MOVED).map(|messages| Hold::Unread { topic: topic.into(), messages })),
        }
    }
    holds
}
