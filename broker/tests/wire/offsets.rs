//! Offsets that an admin moves, and what is reported of them afterwards.

use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::{reply, request};
use gantry_protocol::stats::{BrokerConsumeStats, ConsumeStats};
use gantry_protocol::survey::{LagRow, Page};

use crate::cluster::*;

fn reset() -> Request {
    Command::new(request::INVOKE_BROKER_TO_RESET_OFFSET).with("group", "g").with("topic", "T")
}

/// The lag of a group, and how much of that is in flight.
async fn progress(client: &Client, group: &str) -> (u64, u64) {
    let reply = client.ok(Command::new(request::GET_CONSUME_STATS).with("consumerGroup", group)).await;
    let rows = reply.json::<ConsumeStats>().unwrap().offset_table.0;
    rows.iter().fold((0, 0), |sum, (_, row)| (sum.0 + row.lag(), sum.1 + row.in_flight()))
}

#[tokio::test]
async fn a_reset_skips_to_the_end_only_when_it_is_asked_to() {
    let (_cluster, _broker, client) = single().await;
    for body in ["a", "b", "c"] {
        client.ok(send(body)).await;
    }
    client.ok(commit(1)).await;
    let to_end = || reset().with("timestamp", -1);
    for unclear in [reset(), to_end().with("offset", -2), to_end().with("queueId", -2)] {
        assert_eq!(client.ask(unclear).await.code, reply::INVALID_PARAMETER);
        assert_eq!(client.offset().await, 1);
    }
    client.ok(reset().with("timestamp", -3_600_000)).await;
    assert_eq!(client.offset().await, 0);
    client.ok(to_end()).await;
    assert_eq!(client.offset().await, 3);
}

#[tokio::test]
async fn an_offset_beyond_the_end_is_refused_and_skips_nothing() {
    let (_cluster, _broker, client) = single().await;
    for body in ["a", "b", "c"] {
        client.ok(send(body)).await;
    }
    client.ok(commit(1)).await;
    for beyond in [commit(4), reset().with("offset", 4)] {
        assert_eq!(client.ask(beyond).await.code, reply::INVALID_PARAMETER);
        assert_eq!(client.offset().await, 1);
    }
    client.ok(commit(3)).await;
}

#[tokio::test]
async fn an_expired_offset_is_taken_from_a_slow_consumer_but_takes_no_group_back() {
    let (_cluster, _broker, client) = single().await;
    let keep =
        |time| Command::new(request::UPDATE_BROKER_CONFIG).with_body(format!("fileReservedTime={time}").into_bytes());
    client.ok(send("a")).await;
    assert_eq!(client.offset().await, 0, "a young queue is read from its start");
    client.ok(keep("1ms")).await;
    eventually(async || client.ok(about_queue(request::GET_MIN_OFFSET)).await.fields.get("offset") == Some("1")).await;
    client.ok(keep("1h")).await;
    client.ok(send("b")).await;
    assert_eq!(client.ask(about_queue(request::QUERY_CONSUMER_OFFSET)).await.code, reply::QUERY_NOT_FOUND);
    client.ok(commit(0)).await;
    client.ok(commit(2)).await;
    assert_eq!(client.ask(commit(0)).await.code, reply::INVALID_PARAMETER);
    assert_eq!(client.offset().await, 2);
}

#[tokio::test]
async fn nothing_is_in_flight_after_a_reset() {
    let (_cluster, _broker, client) = single().await;
    for body in ["a", "b", "c"] {
        client.ok(send(body)).await;
    }
    client.ok(commit(1)).await;
    client.ok(pull(1, "*", Duration::ZERO)).await;
    eventually(async || progress(&client, "g").await == (2, 2)).await;
    client.ok(reset().with("timestamp", 0)).await;
    assert_eq!(progress(&client, "g").await, (3, 0));
}

#[tokio::test]
async fn a_clone_is_not_behind_in_the_retries_of_its_source() {
    let (_cluster, _broker, client) = single().await;
    client.ok(send("a")).await;
    client.ok(commit(0)).await;
    client.ok(put_topic("%RETRY%g", 1, 6)).await;
    let in_retries = |request: Request| request.with("consumerGroup", "g").with("topic", "%RETRY%g").with("queueId", 0);
    client.ok(in_retries(Command::new(request::UPDATE_CONSUMER_OFFSET)).with("commitOffset", 0)).await;
    client.ok(Command::new(request::CLONE_GROUP_OFFSET).with("srcGroup", "g").with("destGroup", "h")).await;
    client.ok(send("again").with("b", "%RETRY%g")).await;

    assert_eq!([progress(&client, "g").await, progress(&client, "h").await], [(2, 0), (1, 0)]);
    let all: BrokerConsumeStats = client.ok(Command::new(request::GET_BROKER_CONSUME_STATS)).await.json().unwrap();
    assert_eq!(all.total_diff, 3);
    let lags: Page<LagRow> = client.ok(Command::new(request::LIST_LAGS)).await.json().unwrap();
    let pairs: Vec<_> = lags.rows.iter().map(|row| format!("{} {}", row.group, row.topic)).collect();
    assert_eq!(pairs, ["g %RETRY%g", "g T", "h T"]);
}
