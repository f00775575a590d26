//! How far each group is behind in each topic. Those that are furthest behind get series of their own.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gantry_protocol::names::RETRY_PREFIX;
use gantry_store::{Log, QueueOffset, Store};

use super::page::Page;
use super::top::heaviest;
use super::{OTHER, flag, is_system};
use crate::lag::{self, Lag};
use crate::traffic::Traffic;

/// How long a scrape reads messages for their store times. The series that it does not get to are left out.
const READING_MAX: Duration = Duration::from_millis(400);

/// The store times that the last scrape used, so that a group that stands still is read once.
#[derive(Default)]
pub struct StoreTimes {
    topics_version: u64,
    known: HashMap<(String, u32, QueueOffset), u64>,
}

struct Row {
    group: String,
    topic: String,
    messages: u64,
    /// Those that consumers have been given, and have not reported done.
    in_flight: u64,
    /// In each queue that has one, the oldest message that is not consumed, and the oldest that is not given out.
    unconsumed: Vec<(u32, QueueOffset)>,
    ready: Vec<(u32, QueueOffset)>,
}

pub fn write(page: &mut Page, store: &Store, traffic: &Traffic, series_max: usize, times: &mut StoreTimes) {
    let rows = lag::walk(store, look).map(|(group, topic, lag)| Row::new(group, topic, &lag, traffic));
    let mut other = None;
    let mut rows = heaviest(
        rows,
        series_max,
        |row| row.messages,
        |row| {
            let other = other.get_or_insert_with(|| Row::new(OTHER.into(), OTHER.into(), &Lag::default(), traffic));
            other.messages += row.messages;
            other.in_flight += row.in_flight;
        },
    );
    let mut ages = times.ages(store, &rows);
    rows.extend(other);
    ages.resize(rows.len(), [None; 2]);

    let mut write = |name, help, pick: &dyn Fn(usize) -> Option<u64>| {
        let mut family = page.gauge(name, help);
        for (Row { group, topic, .. }, value) in rows.iter().enumerate().filter_map(|(at, row)| Some((row, pick(at)?)))
        {
            let (is_retry, is_system) = (flag(topic.starts_with(RETRY_PREFIX)), is_system(topic, group));
            family.put(
                &[("consumer_group", group), ("topic", topic), ("is_retry", is_retry), ("is_system", is_system)],
                value,
            );
        }
    };
    write("rocketmq_consumer_lag_messages", "Messages that are not consumed", &|at| Some(rows[at].messages));
    write("rocketmq_consumer_inflight_messages", "Those that consumers have", &|at| Some(rows[at].in_flight));
    write("rocketmq_consumer_ready_messages", "The others", &|at| Some(rows[at].messages - rows[at].in_flight));
    write("rocketmq_consumer_lag_latency_milliseconds", "The age of the oldest that is not consumed", &|at| {
        ages[at][0]
    });
    write("rocketmq_consumer_queueing_latency_milliseconds", "That of the oldest that is ready", &|at| ages[at][1]);
}

/// Leaves out a group that has only a lock or a filter in the topic, and a retry topic with nothing in it.
fn look(log: &Log<'_>, group: &str, topic: &str) -> Option<(String, String, Lag)> {
    (0..log.topic(topic)?.read_queues).find_map(|queue| log.offset(group, topic, queue))?;
    let lag = lag::of(log, group, topic);
    (lag.messages > 0 || !topic.starts_with(RETRY_PREFIX)).then(|| (group.to_owned(), topic.to_owned(), lag))
}

impl Row {
    fn new(group: String, topic: String, lag: &Lag, traffic: &Traffic) -> Self {
        let (mut in_flight, mut unconsumed, mut ready) = (0, Vec::new(), Vec::new());
        for &(queue, lag) in &lag.queues {
            let pulled =
                traffic.pull_offset(&group, &topic, queue).map_or(0, |next| next.0.saturating_sub(lag.oldest.0));
            let given = if lag.popped > 0 { lag.popped } else { pulled }.min(lag.messages);
            in_flight += given;
            unconsumed.push((queue, lag.oldest));
            ready.extend((given < lag.messages).then_some((queue, QueueOffset(lag.end.0 - (lag.messages - given)))));
        }
        Self { group, topic, messages: lag.messages, in_flight, unconsumed, ready }
    }
}

impl StoreTimes {
    /// For each row, the milliseconds since its oldest unconsumed and its oldest ready message were stored.
    fn ages(&mut self, store: &Store, rows: &[Row]) -> Vec<[Option<u64>; 2]> {
        let (deadline, version) = (Instant::now() + READING_MAX, store.lock().topics_version());
        let mut earlier = std::mem::take(&mut self.known);
        // A topic that was made again has other messages at the same offsets.
        if std::mem::replace(&mut self.topics_version, version) != version {
            earlier.clear();
        }
        let mut stored_ms = |topic: &str, queue, offset| {
            let key = (topic.to_owned(), queue, offset);
            let read = || (Instant::now() < deadline).then(|| lag::stored_ms(store, topic, queue, offset))?;
            let stored_ms = self.known.get(&key).or_else(|| earlier.get(&key)).copied().or_else(read)?;
            self.known.insert(key, stored_ms);
            Some(stored_ms)
        };
        let now_ms = gantry_service::now_ms();
        let mut age = |topic: &str, places: &[(u32, QueueOffset)]| {
            let known = places.iter().filter_map(|&(queue, offset)| stored_ms(topic, queue, offset));
            known.min().map(|oldest_ms| now_ms.saturating_sub(oldest_ms)).or(places.is_empty().then_some(0))
        };
        rows.iter().map(|row| [age(&row.topic, &row.unconsumed), age(&row.topic, &row.ready)]).collect()
    }
}
