use std::sync::Arc;

use gantry_protocol::record::Message;
use gantry_store::disk::FakeDisk;
use gantry_store::{Io, LogOffset, Options, PopState, QueueOffset, Selector, Store, Take, Topic};

use super::*;

struct All;

impl Selector for All {
    fn may_select(&self, _: i32) -> bool {
        true
    }

    fn selects(&mut self, _: &Message<'_>) -> Option<bool> {
        Some(true)
    }
}

/// A leader with three messages that group `g` has yet to pop.
fn store() -> Store {
    let store = Store::open_stepped(Arc::new(FakeDisk::new(1 << 30, 1)), Options::new(""), 1).unwrap();
    store.lead(1);
    store.set_commit_limit(LogOffset::MAX);
    let (mut log, host) = (store.lock(), ([127, 0, 0, 1], 1).into());
    let topic = Topic { read_queues: 1, write_queues: 1, perm: 6, ..Topic::default() };
    log.change(Change::PutTopic { name: "T".into(), topic }).unwrap();
    log.change(Change::Offset { group: "g".into(), topic: "T".into(), queue: 0, offset: QueueOffset(0) }).unwrap();
    let message = Message {
        topic: "T",
        queue_id: 0,
        flag: 0,
        sys_flag: 0,
        born_ms: 0,
        born_host: host,
        store_host: host,
        reconsume_times: 0,
        body: b"",
        body_crc: 0,
        properties: b"",
    };
    log.append_all(&[message; 3], 0, drop).unwrap();
    drop(log);
    store.write().and_then(|()| store.sync()).unwrap();
    store
}

/// Lends the next message to `holder`, as of `now_ms`.
fn hold(store: &Store, holders: &mut Holders, holder: u64, now: Instant, now_ms: u64) {
    holders.inherit(&mut store.lock(), now).unwrap();
    assert!(holders.enrol("g", holder, now));
    let take = Take {
        group: "g",
        topic: "T",
        queues: 0..1,
        turn: 0,
        messages_max: 1,
        bytes_max: 1,
        now_ms,
        until_ms: now_ms + HOLD_MAX.as_millis() as u64,
        holder,
        ordered: false,
        attempt_id: 0,
        attempts_max: 1,
    };
    assert_eq!(store.take(&take, &mut All, Io::MayBlock).unwrap().lent.terms.len(), 1);
    holders.unanswered_ms = Some(now_ms);
}

fn state(store: &Store, offset: u64) -> &'static str {
    match store.lock().pop_state("g", "T", 0, QueueOffset(offset)) {
        Some(PopState::InFlight { is_held: true, .. }) => "held",
        Some(PopState::InFlight { until_ms, .. }) if until_ms <= gantry_service::now_ms() => "visible",
        Some(PopState::InFlight { until_ms, .. }) if until_ms <= gantry_service::now_ms() + DOUBT_MS => "in doubt",
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_silent_holder_loses_its_messages_and_one_that_renews_keeps_them() {
    let (store, mut holders, start) = (store(), Holders::default(), Instant::now());
    [7, 8].into_iter().for_each(|holder| hold(&store, &mut holders, holder, start, gantry_service::now_ms() - 1000));
    assert!(holders.set_lapse("g", 8, start + 2 * SILENCE_MAX));
    assert!(!holders.release_gone(&mut store.lock(), "g", start + SILENCE_MAX / 2));
    assert!(holders.release_gone(&mut store.lock(), "g", start + SILENCE_MAX));
    assert_eq!(([0, 1].map(|offset| state(&store, offset)), holders.count), (["visible", "held"], 1));
}

#[test]
fn a_new_master_keeps_the_holds_that_were_answered_until_their_holders_lapse() {
    let (store, mut holders, start) = (store(), Holders::default(), Instant::now());
    hold(&store, &mut holders, 7, start, gantry_service::now_ms() - 1000);
    for is_committed in [None, Some(false), Some(false), Some(true)] {
        holders.note_answered(&mut store.lock(), is_committed);
        assert_eq!(store.lock().entry(ANSWERED_TABLE, ""), None);
    }
    holders.note_answered(&mut store.lock(), Some(true));
    let quiet = store.lock().ticket();
    holders.note_answered(&mut store.lock(), Some(true));
    assert_eq!(store.lock().ticket(), quiet);
    hold(&store, &mut holders, 7, start, gantry_service::now_ms());

    store.lead(2);
    let (mut successor, later) = (Holders::default(), start + 10 * SILENCE_MAX);
    successor.inherit(&mut store.lock(), later).unwrap();
    assert!(!successor.release_gone(&mut store.lock(), "g", later));
    assert_eq!([0, 1].map(|offset| state(&store, offset)), ["held", "in doubt"]);
    assert!(successor.release_gone(&mut store.lock(), "g", later + SILENCE_MAX));
    assert_eq!(state(&store, 0), "visible");
}
