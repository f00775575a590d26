//! The gauges of the member's role, its disk, and the messages that it holds back.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::roster::Role;
use gantry_store::{Store, Vitals};

use super::OTHER;
use super::page::Page;
use super::top::largest;
use crate::config::Config;
use crate::readiness::Readiness;
use crate::replication::Replication;
use crate::status::TIMERS_COUNTED_MAX;

/// Apache's labels for what concerns its store.
pub const STORAGE: [(&str, &str); 2] = [("storage_medium", "disk"), ("storage_type", "local")];

const REPLICATION_TIMEOUT: Duration = Duration::from_millis(250);
const TRANSACTIONS_PER_TURN: usize = 2048;

pub fn role(page: &mut Page, config: &Config, readiness: &Readiness) {
    let standing = readiness.standing.borrow().clone();
    let is_master = standing.role == Role::Master;
    let of_master = |count: usize| if is_master { count as u64 } else { 0 };
    let (topics, groups) = readiness.store.lock().counts();
    for (name, help, value) in [
        ("gantry_ready", "1 while /readyz succeeds", readiness.check().is_ok().into()),
        ("gantry_master", "1 on a master, and 0 on any other member", is_master.into()),
        ("gantry_epoch", "Raised by every start as master", standing.epoch),
        ("gantry_slaves", "On a master, the slaves that it should have", of_master(config.slaves)),
        (
            "gantry_slaves_in_sync",
            "On a master, the slaves that hold all that is committed",
            of_master(standing.in_sync.len().saturating_sub(1)),
        ),
        ("rocketmq_broker_permission", "4 for reads, plus 2 for writes", config.permission.into()),
        ("rocketmq_topic_number", "Topics, those of retries and dead letters included", topics as u64),
        ("rocketmq_consumer_group_number", "Consumer groups", groups as u64),
    ] {
        page.gauge(name, help).put(&[], value);
    }
}

pub fn slaves(page: &mut Page, replication: &Replication) {
    let asking = async { tokio::time::timeout(REPLICATION_TIMEOUT, replication.slaves_behind()).await };
    let mut family = page.gauge("gantry_replication_lag_bytes", "How much of the log each connected slave lacks");
    for (member, bytes) in tokio::runtime::Handle::current().block_on(asking).unwrap_or_default() {
        family.put(&[("member", &member.to_string())], bytes);
    }
}

pub fn storage(page: &mut Page, store: &Store) {
    let (progress, vitals) = (*store.progress().borrow(), store.vitals());
    for (name, help, value) in [
        ("gantry_log_start_bytes", "Position of the oldest byte kept", progress.start.0),
        ("gantry_log_written_bytes", "Position up to which the log is written", progress.written.0),
        ("gantry_log_committed_bytes", "Position up to which consumers see it", progress.committed.0),
        ("gantry_log_room_bytes", "How much more the disk takes of messages", store.usage().room_bytes),
        ("gantry_log_damaged_spans", "Damaged stretches that are known and not mended", vitals.wounds as u64),
    ] {
        page.gauge(name, help).put(&[], value);
    }
    page.counter("gantry_disk_failures_total", "Writes and syncs that failed").put(&[], vitals.failures);
    page.counter("gantry_timers_lost_total", "Timers given up as damaged").put(&[], vitals.timers_lost);
    let mut family = page.histogram("gantry_sync_duration_seconds", "How long each sync of the log took");
    family.put_spread(&[], &vitals.syncs, &Vitals::SYNC_BOUNDS, 1e6);
    page.gauge("rocketmq_storage_flush_behind_bytes", "Appended and not synced").put(&STORAGE, vitals.unsynced_bytes);
    if let Ok(space) = store.space() {
        let used = space.total_bytes.saturating_sub(space.free_bytes);
        page.gauge("rocketmq_storage_size_bytes", "How much of the volume is in use").put(&STORAGE, used);
        page.gauge("gantry_volume_bytes", "The size of the volume").put(&[], space.total_bytes);
    }
    if let Some(oldest_ms) = store.oldest_ms() {
        let mut family = page.gauge("rocketmq_storage_message_reserve_time_milliseconds", "The oldest message's age");
        family.put(&STORAGE, gantry_service::now_ms().saturating_sub(oldest_ms));
    }
}

/// Timers and transactions.
pub fn held(page: &mut Page, store: &Store, series_max: usize) {
    let vitals = store.vitals();
    let late_ms = vitals.next_timer_ms.map_or(0, |due_ms| gantry_service::now_ms().saturating_sub(due_ms));
    page.gauge("rocketmq_timer_dequeue_latency_milliseconds", "How late the next timer is").put(&STORAGE, late_ms);
    if let Ok(count) = store.count_timers(TIMERS_COUNTED_MAX) {
        page.gauge("rocketmq_timing_messages", "Pending timers and retries, up to a million").put(&STORAGE, count);
    }
    page.gauge("gantry_timers_pending_bytes", "At least the size of all pending timers").put(&[], vitals.timer_bytes);

    let (mut open, mut set_aside, mut start) = (BTreeMap::<Arc<str>, u64>::new(), 0, Some(Bound::Unbounded));
    while let Some(after) = start.take() {
        let log = store.lock();
        for (id, transaction) in log.transactions(after).take(TRANSACTIONS_PER_TURN) {
            *open.entry(transaction.topic.clone()).or_default() += 1;
            set_aside += u64::from(transaction.check_ms.is_none());
            start = Some(Bound::Excluded(id));
        }
        log.give_way();
    }
    let mut family = page.gauge("rocketmq_half_messages", "Open transactions");
    largest(open, series_max, OTHER.into()).iter().for_each(|(topic, count)| family.put(&[("topic", topic)], count));
    page.gauge("gantry_transactions_set_aside", "Open transactions that are out of checks").put(&[], set_aside);
}
