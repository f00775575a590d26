use gantry_protocol::route::{ORDER_QUEUES, PINNED};

use super::plan::{Seen, plan};
use super::*;
use crate::applying::fixtures::{at, master, outage, resource};

fn masters(names: &[&str]) -> Vec<Seen> {
    names.iter().map(|name| master(name, Default::default())).collect()
}

/// Plans, and takes the steps as masters with no backlog would. Tells the steps, and then the verdict's reason.
fn pass(seen: &mut [Seen], second: i64, spec: &str) -> String {
    let before = seen.to_vec();
    let plan = match plan(&resource("t", spec), &before, at(second)) {
        Ok(plan) => plan,
        Err(verdict) => return verdict.reason.into(),
    };
    let mut told = String::new();
    for (name, step) in plan.staying.into_iter().chain(plan.leaving) {
        let (verb, topic) = match step {
            Step::Put(topic) => ("put", topic),
            Step::Close(topic) => ("close", topic),
        };
        told += &format!("{verb} {name} {}/{}, ", topic.read_queue_nums, topic.write_queue_nums);
        seen.iter_mut().find(|master| master.name == name).unwrap().has.as_mut().unwrap().insert("t".into(), topic);
    }
    told + Verdict::of(plan.troubles).reason
}

fn on(master: &mut Seen) -> &mut TopicConfig {
    master.has.as_mut().unwrap().get_mut("t").unwrap()
}

#[test]
fn a_master_that_is_new_or_has_drifted_is_told_and_no_other() {
    let mut seen = masters(&["a", "b"]);
    assert_eq!(pass(&mut seen, 0, "messageType: FIFO"), "put a 8/8, put b 8/8, Applied");
    on(&mut seen[0]).attributes.insert("theirs".into(), "kept".into());
    assert_eq!(pass(&mut seen, 1, "messageType: FIFO"), "Applied");

    on(&mut seen[0]).perm = 4;
    seen[1].has = Err(outage());
    seen.extend(masters(&["c"]));
    assert_eq!(pass(&mut seen, 2, "messageType: FIFO"), "put a 8/8, put c 8/8, MasterUnreachable");
    let attributes = put(on(&mut seen[0])).fields.text("attributes").unwrap().to_owned();
    assert_eq!(attributes, "+message.type=FIFO,-order.queues,-gantry.pinned,-gantry.closedAt");
}

#[test]
fn each_permission_reaches_the_masters() {
    let mut seen = masters(&["a"]);
    for (permission, bits) in [("ReadOnly", 4), ("WriteOnly", 2), ("Closed", 0), ("ReadWrite", 6)] {
        assert_eq!(pass(&mut seen, 0, &format!("permission: {permission}")), "put a 8/8, Applied");
        assert_eq!(on(&mut seen[0]).perm, bits);
    }
}

#[test]
fn queues_close_to_writes_and_only_after_the_routes_have_aged_to_reads() {
    let mut seen = masters(&["a"]);
    pass(&mut seen, 0, "");
    assert_eq!(pass(&mut seen, 100, "queuesPerMaster: 4"), "put a 8/4, WaitingForRoutes");
    assert_eq!(pass(&mut seen, 139, "queuesPerMaster: 4"), "WaitingForRoutes");
    // Queues 2 and 3 took writes until now.
    assert_eq!(pass(&mut seen, 139, "queuesPerMaster: 2"), "put a 8/2, WaitingForRoutes");
    assert_eq!(pass(&mut seen, 178, "queuesPerMaster: 2"), "WaitingForRoutes");
    assert_eq!(pass(&mut seen, 179, "queuesPerMaster: 2"), "close a 2/2, Applied");
    assert_eq!(pass(&mut seen, 180, "queuesPerMaster: 2"), "Applied");
}

#[test]
fn raising_the_count_again_cancels_the_closing() {
    let mut seen = masters(&["a"]);
    pass(&mut seen, 0, "");
    pass(&mut seen, 1, "queuesPerMaster: 4");
    assert_eq!(pass(&mut seen, 2, ""), "put a 8/8, Applied");
    assert_eq!(pass(&mut seen, 100, "queuesPerMaster: 4"), "put a 8/4, WaitingForRoutes");
}

#[test]
fn an_ordered_topic_keeps_its_placement() {
    let mut seen = masters(&["a", "b"]);
    pass(&mut seen, 0, "ordered: true");
    seen.extend(masters(&["c"]));
    assert_eq!(pass(&mut seen, 1, "ordered: true"), "Applied");

    seen[0].has = Ok(Default::default());
    assert_eq!(pass(&mut seen, 2, "ordered: true"), "put a 8/8, Applied");
    assert_eq!(on(&mut seen[0]).attributes[ORDER_QUEUES], "a:8;b:8");
    assert_eq!(pass(&mut seen, 3, "ordered: true, queuesPerMaster: 4"), "OrderedQueuesDiffer");

    (seen[0].has, seen[1].has) = (Err(outage()), Err(outage()));
    assert_eq!(pass(&mut seen, 4, "ordered: true"), "MasterUnreachable");
}

#[test]
fn a_pinned_topic_leaves_a_group_only_once_it_is_open_elsewhere() {
    let mut seen = masters(&["a", "b"]);
    assert_eq!(pass(&mut seen, 0, "brokerNames: [a]"), "put a 8/8, Applied");
    assert_eq!(on(&mut seen[0]).attributes[PINNED], "true");
    assert_eq!(pass(&mut seen, 1, "brokerNames: [typo]"), "BrokerNotFound");

    seen[1].has = Err(outage());
    assert_eq!(pass(&mut seen, 2, "brokerNames: [b]"), "MasterUnreachable");
    seen[1].has = Ok(Default::default());
    assert_eq!(pass(&mut seen, 3, "brokerNames: [b]"), "put b 8/8, put a 8/0, WaitingForRoutes");
    assert_eq!(pass(&mut seen, 50, "brokerNames: [b]"), "close a 1/0, Applied");
    assert_eq!(pass(&mut seen, 51, ""), "put a 8/8, put b 8/8, Applied");
}

#[test]
fn a_draining_group_is_left_alone_until_a_topic_is_moved_off_it() {
    let mut seen = masters(&["a", "b"]);
    pass(&mut seen, 0, "ordered: true");
    seen[1].is_draining = true;
    assert_eq!(pass(&mut seen, 1, "ordered: true"), "Applied");
    assert_eq!(pass(&mut seen.clone(), 1, "ordered: false"), "put a 8/8, put b 8/0, WaitingForRoutes");
    assert_eq!(pass(&mut seen, 1, "brokerNames: [b]"), "BrokersDraining");

    assert_eq!(pass(&mut seen, 2, "ordered: true, brokerNames: [a]"), "put a 8/8, put b 8/0, WaitingForRoutes");
    assert_eq!((on(&mut seen[0]).attributes[ORDER_QUEUES].clone(), on(&mut seen[1]).order), ("a:8".into(), false));
}

#[test]
fn an_ordinary_topic_is_neither_changed_nor_created_on_a_draining_group() {
    let mut seen = masters(&["a", "b"]);
    pass(&mut seen, 0, "");
    seen.extend(masters(&["c"]));
    (seen[1].is_draining, seen[2].is_draining) = (true, true);
    assert_eq!(pass(&mut seen, 1, "queuesPerMaster: 9"), "put a 9/9, Applied");
}
