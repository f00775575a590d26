//! `gantry dead-letter`.

use gantry_protocol::Command;
use gantry_protocol::code::request;
use serde_json::{Value, json};

use crate::harness::{Cluster, columns};

/// What a consumer of `group` sends when it fails a message that a command has shown. At level -1 it gives up.
pub fn send_back(message: &Value, group: &str, level: i32) -> Command<'static> {
    let position = gantry_protocol::message_id::position(message["offsetId"].as_str().unwrap()).unwrap();
    Command::new(request::CONSUMER_SEND_MSG_BACK)
        .with("group", group)
        .with("offset", position)
        .with("delayLevel", level)
}

/// Two masters, on which `billing` has given up on each of `count` messages. Also gives their bodies.
fn with_dead_letters(count: usize) -> (Cluster, Vec<String>) {
    let cluster = Cluster::with_two_masters();
    cluster.run("topic create orders --queues 1").success();
    let sent = cluster.send_numbers("orders", count);
    let lines = cluster.run(&format!("consume orders --count {count} --json")).success();
    let messages: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    for broker in ["broker-a", "broker-b"] {
        let own: Vec<_> = messages.iter().filter(|message| message["broker"] == broker).collect();
        for some in own.chunks(200) {
            cluster.call(&format!("{broker}-0"), some.iter().map(|message| send_back(message, "billing", -1)));
        }
    }
    (cluster, sent)
}

fn stored(cluster: &Cluster, topic: &str) -> u64 {
    let topics = cluster.json("topic list --all");
    topics.as_array().unwrap().iter().find(|it| it["name"] == topic).map_or(0, |it| it["messages"].as_u64().unwrap())
}

#[test]
fn dead_letters_are_listed_shown_and_given_to_their_group_alone_once() {
    let (cluster, sent) = with_dead_letters(6);
    assert_eq!(cluster.text("dead-letter list"), ["GROUP DEAD", "billing 6"]);
    let letters = cluster.json("dead-letter list billing");
    let mut bodies = columns(&letters, "body");
    bodies.sort();
    assert_eq!(bodies, sent);
    assert_eq!(cluster.run("dlq list billing --limit 2").exits_with(0, "These are 2 of 6").len(), 3);
    let shown = cluster.text(&format!("dead-letter show billing {}", letters[0]["id"].as_str().unwrap()));
    assert!(
        shown.contains(&"RETRY_TOPIC = orders".into()) && shown[shown.len() - 1] == letters[0]["body"],
        "{shown:?}"
    );

    cluster.run("dead-letter redrive billing").exits_with(7, "Give billing 6 dead letters again?");
    assert_eq!(cluster.json("dead-letter redrive billing --count 4 --yes")["redriven"], 4);
    assert_eq!(columns(&cluster.json("dead-letter list billing"), "id").len(), 2);
    let cluster = cluster.restart();
    for left in [2, 0] {
        assert_eq!(cluster.json("dead-letter redrive billing --yes")["redriven"], left);
    }
    assert_eq!(cluster.run("consume %RETRY%billing --count 6").success(), sent);
    assert_eq!(["%RETRY%billing", "orders"].map(|topic| stored(&cluster, topic)), [6, 6]);
    assert_eq!(cluster.text("dead-letter list"), ["GROUP DEAD"]);
    cluster.run("dead-letter redrive nobody --yes").exits_with(3, "group nobody does not exist");
}

#[test]
fn redrives_that_are_cut_short_or_run_side_by_side_neither_lose_nor_repeat() {
    const COUNT: usize = 3000;
    let (cluster, sent) = with_dead_letters(COUNT);
    // What a command that is killed leaves behind: some batches are done, and the rest are not.
    let batch = Command::new(request::REDRIVE).with("group", "billing").with("until", COUNT / 2);
    for master in ["broker-a-0", "broker-b-0"] {
        cluster.call(master, [batch.clone(), batch.clone()]);
    }
    assert!((1..COUNT as u64).contains(&stored(&cluster, "%RETRY%billing")));

    for mut run in [(); 2].map(|()| cluster.spawn("dead-letter redrive billing --yes")) {
        run.wait().success();
    }
    assert_eq!(stored(&cluster, "%RETRY%billing"), COUNT as u64);
    assert_eq!(cluster.run(&format!("consume %RETRY%billing --count {COUNT}")).success(), sent);
}

#[test]
fn a_group_that_once_popped_and_now_pulls_gets_a_copy() {
    let cluster = Cluster::start();
    cluster.run("topic create orders --queues 1").success();
    let sent = cluster.json("send orders failed");
    let pop = Command::new(request::POP_MESSAGE).with("consumerGroup", "g").with("topic", "orders").with("queueId", 0);
    let pop = pop.with("maxMsgNums", 1).with("initMode", 0).with("invisibleTime", 3_600_000).with("pollTime", 0);
    cluster.call("broker-a-0", [pop, send_back(&sent, "g", -1)]);

    let member = json!({ "clientID": "c", "consumerDataSet": [{ "groupName": "g", "subscriptionDataSet": [] }] });
    let redrive = Command::new(request::REDRIVE).with("group", "g").with("until", 1);
    cluster.call("broker-a-0", [Command::new(request::HEART_BEAT).with_json(&member), redrive]);
    assert_eq!(stored(&cluster, "%RETRY%g"), 1);
}

#[test]
fn a_letter_that_a_popping_group_could_not_get_stays_dead() {
    let cluster = Cluster::start();
    for command in ["group set g", "topic create %DLQ%g --queues 1"] {
        cluster.run(command).success();
    }
    // As a drain leaves it: its message is on another broker.
    let elsewhere = "--property RETRY_TOPIC=orders --property POPPED_MESSAGE_ID=C000020100002A9F0000000000001000";
    cluster.run(&format!("send %DLQ%g moved {elsewhere}")).success();
    // As one whose properties were at their limit is buried.
    cluster.run("send %DLQ%g unmarked").success();

    cluster.run("dead-letter redrive g --yes").exits_with(1, "2 stay dead");
    assert_eq!(columns(&cluster.json("dead-letter list g"), "body"), ["moved", "unmarked"]);
}
