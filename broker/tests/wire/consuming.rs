use std::time::Duration;

use gantry_broker::Role;
use gantry_protocol::Command;
use gantry_protocol::code::{reply, request};

use crate::cluster::*;

pub fn heartbeat(client_id: &str, tags: &str) -> Request {
    let subscription = format!(r#"{{"topic":"T","subString":"{tags}","subVersion":1}}"#);
    let consumer = format!(r#"{{"groupName":"g","messageModel":"CLUSTERING","subscriptionDataSet":[{subscription}]}}"#);
    let body = format!(r#"{{"clientID":"{client_id}","consumerDataSet":[{consumer}]}}"#);
    Command::new(request::HEART_BEAT).with_body(body.into_bytes())
}

#[tokio::test]
async fn a_held_pull_sleeps_through_other_tags_and_wakes_for_its_own() {
    let (_cluster, _broker, client) = single().await;
    client.ok(put_topic("T", 1, 6)).await;
    let held = client.ask(pull(0, "Aa", PATIENCE));
    client.ok(tagged("other", "Other")).await;
    client.ok(tagged("same hash", "BB")).await;
    client.ok(tagged("wanted", "Aa")).await;
    let held = held.await;
    assert_eq!((bodies(&held), held.fields.required("nextBeginOffset")), (vec!["wanted".to_owned()], Ok(3)));
    assert_eq!(bodies(&client.ask(pull(0, "Aa || Other", Duration::ZERO)).await), ["other", "wanted"]);
}

#[tokio::test]
async fn a_pull_that_finds_nothing_says_where_to_go_on() {
    let (_cluster, _broker, client) = single().await;
    client.ok(send("x")).await;
    for (from, tags, code) in [
        (1, "*", reply::PULL_NOT_FOUND),
        (0, "none", reply::PULL_RETRY_IMMEDIATELY),
        (9, "*", reply::PULL_OFFSET_MOVED),
    ] {
        let reply = client.ask(pull(from, tags, Duration::from_millis(20))).await;
        let fields = ["nextBeginOffset", "minOffset", "maxOffset", "suggestWhichBrokerId"].map(|f| reply.fields.get(f));
        assert_eq!((reply.code, fields), (code, ["1", "0", "1", "0"].map(Some)));
    }
}

#[tokio::test]
async fn a_heartbeat_brings_the_subscription_the_retry_topic_and_membership() {
    let (cluster, broker, client) = single().await;
    client.ok(tagged("a", "A")).await;
    client.ok(tagged("b", "B")).await;
    assert_eq!(client.ask(pull_with_flags(0, 0)).await.code, reply::SUBSCRIPTION_NOT_EXIST);
    client.ok(heartbeat("one", "B")).await;
    assert_eq!(bodies(&client.ok(pull_with_flags(0, 0)).await), ["b"]);
    eventually(async || cluster.route("%RETRY%g").await.is_some()).await;

    let members = async || client.ok(about_queue(request::GET_CONSUMER_LIST_BY_GROUP)).await.body;
    let other = Client::connect(&broker.identity().address).await;
    other.ok(heartbeat("two", "B")).await;
    assert_eq!(*members().await, *br#"{"consumerIdList":["one","two"]}"#);
    drop(other);
    eventually(async || *members().await == *br#"{"consumerIdList":["one"]}"#).await;
}

#[tokio::test]
async fn offsets_move_both_ways_and_survive_a_restart() {
    let (cluster, broker, client) = single().await;
    client.ok(send("x")).await;
    client.ok(send("y")).await;
    assert_eq!(client.offset().await, 0);
    let strict = about_queue(request::QUERY_CONSUMER_OFFSET).with("setZeroIfNotFound", false);
    assert_eq!(client.ask(strict).await.code, reply::QUERY_NOT_FOUND);
    client.ok(commit(2)).await;
    assert_eq!(client.offset().await, 2);
    client.ok(pull_with_flags(0, 5).with("commitOffset", 1)).await;
    assert_eq!(client.offset().await, 1);
    broker.stop().await.unwrap();
    let (_broker, client) = cluster.start(0, Role::AsyncMaster).await;
    assert_eq!(client.offset().await, 1);
}

#[tokio::test]
async fn without_auto_creation_a_group_must_be_made_and_can_be_turned_off() {
    let cluster = Cluster::new();
    let mut config = cluster.config(0, Role::AsyncMaster);
    config.auto_create_groups = false;
    let (_broker, client) = start(config).await;
    client.ok(send("x")).await;
    let code = async || client.ask(pull(0, "*", Duration::ZERO)).await.code;
    assert_eq!(code().await, reply::SUBSCRIPTION_GROUP_NOT_EXIST);
    for (enabled, expected) in [(true, reply::SUCCESS), (false, reply::NO_PERMISSION)] {
        let body = format!(r#"{{"groupName":"g","consumeEnable":{enabled}}}"#).into_bytes();
        client.ok(Command::new(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(body)).await;
        assert_eq!(code().await, expected);
    }
    client.ok(Command::new(request::DELETE_SUBSCRIPTIONGROUP).with("groupName", "g")).await;
    assert_eq!(code().await, reply::SUBSCRIPTION_GROUP_NOT_EXIST);
}

#[tokio::test]
async fn a_stopping_broker_answers_held_pulls_and_leaves_the_routes() {
    let (cluster, broker, client) = single().await;
    client.ok(put_topic("T", 1, 6)).await;
    let held = client.ask(pull(0, "*", PATIENCE));
    client.offset().await;
    broker.stop().await.unwrap();
    assert_eq!(held.await.code, reply::SERVICE_NOT_AVAILABLE);
    assert_eq!(cluster.route("T").await, None);
}

#[tokio::test]
async fn messages_are_found_by_key_and_by_time() {
    let (_cluster, _broker, client) = single().await;
    client.ok(send("one").with("i", "KEYS\u{1}k1 k2\u{2}UNIQ_KEY\u{1}ID1")).await;
    client.ok(send("two").with("i", "KEYS\u{1}k2\u{2}UNIQ_KEY\u{1}ID2")).await;
    let find = async |key, by_id| {
        let request = about_queue(request::QUERY_MESSAGE).with("key", key).with("_UNIQUE_KEY_QUERY", by_id);
        let request = request.with("maxNum", 32).with("beginTimestamp", -1).with("endTimestamp", i64::MAX);
        let mut found = bodies(&client.ask(request).await);
        found.sort();
        found
    };
    assert_eq!(find("k2", false).await, ["one", "two"]);
    assert_eq!(find("ID2", true).await, ["two"]);
    assert!(find("k", false).await.is_empty());
    for (time, boundary, offset) in [(0, "LOWER", 0), (i64::MAX, "LOWER", 2), (i64::MAX, "upper", 1), (0, "UPPER", 0)] {
        let request = about_queue(request::SEARCH_OFFSET_BY_TIMESTAMP).with("timestamp", time);
        assert_eq!(client.ok(request.with("boundaryType", boundary)).await.fields.required("offset"), Ok(offset));
    }
}

#[tokio::test]
async fn a_queue_lock_has_one_holder_across_a_restart_until_it_is_released() {
    let (cluster, broker, client) = single().await;
    client.ok(put_topic("T", 1, 6)).await;
    let request = |code, client_id| {
        let queues = r#"[{"topic":"T","brokerName":"broker-a","queueId":0}]"#;
        Command::new(code)
            .with_body(format!(r#"{{"consumerGroup":"g","clientId":"{client_id}","mqSet":{queues}}}"#).into_bytes())
    };
    let granted = async |client: &Client, client_id| {
        *client.lock(request(request::LOCK_BATCH_MQ, client_id)).await.body != *br#"{"lockOKMQSet":[]}"#
    };
    assert!(granted(&client, "a").await);
    broker.stop().await.unwrap();

    let (_broker, client) = cluster.start(0, Role::AsyncMaster).await;
    client.ok(request(request::UNLOCK_BATCH_MQ, "b")).await;
    assert!(!granted(&client, "b").await && granted(&client, "a").await);
    client.ok(request(request::UNLOCK_BATCH_MQ, "a")).await;
    assert!(granted(&client, "b").await);
}

#[tokio::test]
async fn a_reset_moves_a_held_pull_and_one_outside_the_queue_changes_nothing() {
    let (_cluster, _broker, client) = single().await;
    for body in ["a", "b", "c"] {
        client.ok(send(body)).await;
    }
    client.ok(commit(3)).await;
    let held = client.ask(pull(3, "*", PATIENCE));
    let reset = || about_queue(request::INVOKE_BROKER_TO_RESET_OFFSET).with("group", "g").with("timestamp", 0);
    assert_eq!(client.ask(reset().with("offset", 4)).await.code, reply::INVALID_PARAMETER);
    assert_eq!(client.offset().await, 3);

    let table = client.ok(reset().with("offset", 1)).await.body;
    assert_eq!(*table, *br#"{"offsetTable":{{"topic":"T","brokerName":"broker-a","queueId":0}:1}}"#);
    let held = held.await;
    assert_eq!((held.code, held.fields.required("nextBeginOffset")), (reply::PULL_OFFSET_MOVED, Ok(1)));
    client.ok(reset().with("offset", -1)).await;
    client.ok(commit(3)).await;
    assert_eq!(client.offset().await, 0);
}

/// A module that takes the bodies of one byte, and traps on those of two.
const MODULE: &str = r#"(module
  (memory (export "memory") 1)
  (func (export "alloc") (param i32) (result i32) (i32.const 8))
  (func (export "selects") (param i32 i32 i32) (param $body_bytes i32) (result i32)
    (if (i32.eq (local.get $body_bytes) (i32.const 2)) (then unreachable))
    (i32.eq (local.get $body_bytes) (i32.const 1))))"#;

#[tokio::test]
async fn a_module_filters_on_top_of_sql_and_lets_through_what_it_traps_on() {
    let (_cluster, _broker, client) = single().await;
    for (body, n) in [("a", 1), ("b", 9), ("cc", 9), ("ddd", 9)] {
        client.ok(send(body).with("i", format_args!("n\u{1}{n}"))).await;
    }
    let selected = async |sql| client.ask(pull(0, sql, Duration::ZERO).with("expressionType", "SQL92")).await;
    let put = |module: &'static str| client.ask(about_queue(request::PUT_FILTER_MODULE).with_body(module.as_bytes()));
    assert_eq!(selected("n >").await.code, reply::SUBSCRIPTION_PARSE_FAILED);
    assert_eq!(put(MODULE).await.code, reply::SUCCESS);
    assert_eq!(put("(module)").await.code, reply::INVALID_PARAMETER);
    assert_eq!(bodies(&selected("n > 5").await), ["b", "cc"]);
    assert_eq!(put("").await.code, reply::SUCCESS);
    assert_eq!(bodies(&selected("n > 5").await), ["b", "cc", "ddd"]);
}

#[tokio::test]
async fn a_consumer_that_is_segments_behind_reads_everything_while_sends_go_on() {
    let cluster = Cluster::new();
    let mut config = cluster.config(0, Role::AsyncMaster);
    config.store.segment_bytes = Some(4096);
    let (_broker, client) = start(config).await;
    for number in 0..200 {
        client.ok(send(&number.to_string())).await;
    }
    for number in 0..200 {
        client.ok(send("more")).await;
        assert_eq!(bodies(&client.ok(pull(number, "*", Duration::ZERO)).await)[0], number.to_string());
    }
}
