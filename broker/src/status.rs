//! What admin tools are told of the broker as a whole, under Apache's names. `docs/mqadmin.md` explains each figure.

use std::sync::Arc;

use gantry_protocol::code::reply;
use gantry_protocol::stats::KvTable;
use gantry_protocol::{Command, Fields, Refused, VERSION, VERSION_NAME};
use gantry_store::{ReadError, Store};
use jiff::Zoned;
use jiff::civil::Date;
use parking_lot::Mutex;
use serde_json::json;

use crate::answer::Answer;
use crate::disk_reads::DiskReads;
use crate::gate::Gate;
use crate::live::Live;
use crate::peer::Peer;
use crate::traffic::{Amount, Of, Traffic, Window};

/// Pending timers are counted for each request, so the count has an end.
pub const TIMERS_COUNTED_MAX: usize = 1_000_000;
/// They describe queues in front of thread pools, and a lock around a mapped file. `mqadmin clusterList` prints each,
/// and itself prints `N` for a pool that a broker lacks.
const NOT_APPLICABLE: [&str; 5] = [
    "sendThreadPoolQueueSize",
    "sendThreadPoolQueueHeadWaitTimeMills",
    "pullThreadPoolQueueSize",
    "pullThreadPoolQueueHeadWaitTimeMills",
    "pageCacheLockTimeMills",
];

#[derive(Clone)]
pub struct Status {
    store: Store,
    disk: DiskReads,
    gate: Gate,
    live: Live,
    traffic: Traffic,
    started_ms: u64,
    mornings: Arc<Mutex<Mornings>>,
}

/// How many messages had come in and gone out when today began, and when yesterday did.
#[derive(Clone, Copy, Default)]
struct Mornings {
    day: Date,
    today: [u64; 2],
    yesterday: [u64; 2],
}

impl Mornings {
    fn note(&mut self, day: Date, totals: [u64; 2]) {
        if day > self.day {
            *self = Self { day, today: totals, yesterday: self.today };
        }
    }
}

impl Status {
    pub fn new(store: Store, disk: DiskReads, gate: Gate, live: Live, traffic: Traffic) -> Self {
        let mornings = Arc::new(Mutex::new(Mornings { day: Zoned::now().date(), ..Mornings::default() }));
        Self { store, disk, gate, live, traffic, started_ms: gantry_service::now_ms(), mornings }
    }

    pub fn tick(&self) {
        let totals = [Of::AllIn, Of::AllOut].map(|of| self.traffic.total(of).messages);
        self.mornings.lock().note(Zoned::now().date(), totals);
    }

    pub fn runtime(&self, peer: &Peer) -> Answer {
        let status = self.clone();
        Answer::later(self.disk.run(peer, move |_| Ok(Command::success().with_json(&status.figures()?))))
    }

    /// Blocks.
    fn figures(&self) -> Result<KvTable, ReadError> {
        self.traffic.gather();
        let (taken, given) = (self.traffic.total(Of::AllIn), self.traffic.total(Of::AllOut));
        let (mornings, progress) = (*self.mornings.lock(), *self.store.progress().borrow());
        let (space, vitals, now_ms) = (self.store.space()?, self.store.vitals(), gantry_service::now_ms());
        let used = 1.0 - space.free_bytes as f64 / space.total_bytes.max(1) as f64;
        let overdue_ms = vitals.next_timer_ms.map_or(0, |due_ms| now_ms.saturating_sub(due_ms));
        let figures = [
            ("brokerVersion", VERSION.to_string()),
            ("brokerVersionDesc", VERSION_NAME.to_owned()),
            ("gantryVersion", env!("CARGO_PKG_VERSION").to_owned()),
            ("brokerActive", self.gate.is_master().to_string()),
            ("bootTimestamp", self.started_ms.to_string()),
            ("putTps", self.rates(Of::AllIn, |amount| amount.messages)),
            ("getTransferredTps", self.rates(Of::AllOut, |amount| amount.messages)),
            // Its spelling up to release 4.9.
            ("getTransferedTps", self.rates(Of::AllOut, |amount| amount.messages)),
            ("getTotalTps", self.rates(Of::AllOut, |amount| amount.requests)),
            ("putMessageTimesTotal", taken.messages.to_string()),
            ("putMessageSizeTotal", taken.bytes.to_string()),
            ("putMessageAverageSize", format!("{:.1}", taken.bytes as f64 / taken.messages.max(1) as f64)),
            ("msgPutTotalTodayNow", taken.messages.to_string()),
            ("msgPutTotalTodayMorning", mornings.today[0].to_string()),
            ("msgPutTotalYesterdayMorning", mornings.yesterday[0].to_string()),
            ("msgGetTotalTodayNow", given.messages.to_string()),
            ("msgGetTotalTodayMorning", mornings.today[1].to_string()),
            ("msgGetTotalYesterdayMorning", mornings.yesterday[1].to_string()),
            ("commitLogMinOffset", progress.start.to_string()),
            ("commitLogMaxOffset", progress.written.to_string()),
            ("commitLogDiskRatio", format!("{used:.4}")),
            // Indexes lie beside the log.
            ("consumeQueueDiskRatio", format!("{used:.4}")),
            ("commitLogDirCapacity", format!("Total : {} B, Free : {} B.", space.total_bytes, space.free_bytes)),
            ("remainHowManyDataToFlush", format!("{} B", vitals.unsynced_bytes)),
            ("dispatchBehindBytes", progress.written.0.saturating_sub(progress.committed.0).to_string()),
            ("timerReadBehind", (overdue_ms / 1000).to_string()),
            // A timer is indexed as it is appended. `clusterList` reads no later figure if this one is missing.
            ("timerOffsetBehind", 0.to_string()),
            ("timerCongestNum", self.store.count_timers(TIMERS_COUNTED_MAX)?.to_string()),
        ];
        let earliest = self.store.oldest_ms().map(|ms| ("earliestMessageTimeStamp", ms.to_string()));
        let figures = figures.into_iter().chain(earliest).chain(NOT_APPLICABLE.map(|name| (name, "N".to_owned())));
        Ok(KvTable { table: figures.map(|(name, value)| (name.to_owned(), value)).collect() })
    }

    fn rates(&self, of: Of<'_>, pick: fn(Amount) -> u64) -> String {
        let sums = [Window::Recent, Window::Minute, Window::TenMinutes].map(|window| self.traffic.sum(of, window));
        sums.map(|sum| format!("{:.2}", per(pick(sum.amount), sum.seconds))).join(" ")
    }

    /// One count, over the last minute, hour and day.
    pub fn statistic(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (name, key) = (fields.text("statsName")?, fields.text("statsKey")?);
        let unknown = || {
            let known = "TOPIC_PUT, GROUP_GET (by topic@group), BROKER_PUT and BROKER_GET, each with _NUMS or _SIZE";
            Refused::new(reply::SYSTEM_ERROR, format!("{name:.64} of {key:.255} is not supported; these are: {known}"))
        };
        let (subject, unit) =
            name.rsplit_once('_').filter(|(_, unit)| ["NUMS", "SIZE"].contains(unit)).ok_or_else(unknown)?;
        let of = match (subject, key.split_once('@')) {
            ("TOPIC_PUT", _) => Of::Topic(key),
            ("GROUP_GET", Some((topic, group))) => Of::Group { group, topic },
            ("BROKER_PUT", _) => Of::AllIn,
            ("BROKER_GET", _) => Of::AllOut,
            _ => return Err(unknown()),
        };
        let [minute, hour, day] = [Window::Minute, Window::Hour, Window::Day].map(|window| {
            let sum = self.traffic.sum(of, window);
            let count = if unit == "NUMS" { sum.amount.messages } else { sum.amount.bytes };
            json!({"sum": count, "tps": per(count, sum.seconds), "avgpt": per(count, sum.amount.requests as f64)})
        });
        Ok(Command::success().with_json(&json!({"statsMinute": minute, "statsHour": hour, "statsDay": day})).into())
    }

    /// Where each master's part of the log starts and ends.
    pub fn epochs(&self) -> Answer {
        let (history, config) = (self.store.history(), &self.live.get().config);
        let ends = history.epochs.iter().skip(1).map(|next| next.start).chain([history.end]);
        let epochs = history.epochs.iter().zip(ends);
        let epochs = epochs.map(|(it, end)| json!({"epoch": it.number, "startOffset": it.start, "endOffset": end}));
        let body = json!({
            "clusterName": config.cluster,
            "brokerName": config.name,
            "brokerId": config.id,
            "epochList": epochs.collect::<Vec<_>>(),
            "maxOffset": history.end,
        });
        Command::success().with_json(&body).into()
    }

    pub fn delete_expired(&self, peer: &Peer) -> Answer {
        Answer::once(self.disk.run(peer, |store| Ok(store.delete_expired(gantry_service::now_ms())?)))
    }
}

fn per(count: u64, whole: f64) -> f64 {
    if whole > 0.0 { count as f64 / whole } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn the_totals_are_noted_at_each_midnight() {
        let mut mornings = Mornings { day: date(2030, 1, 1), ..Mornings::default() };
        for (day, total, expected) in [(1, 5, (0, 0)), (2, 7, (0, 7)), (2, 8, (0, 7)), (1, 9, (0, 7)), (3, 20, (7, 20))]
        {
            mornings.note(date(2030, 1, day), [total, 0]);
            assert_eq!((mornings.yesterday[0], mornings.today[0]), expected, "at {total}");
        }
    }
}
