//! One team cannot reach another's messages, whatever its requests claim.

use std::time::Duration;

use gantry_protocol::code::reply::*;
use gantry_protocol::code::request::*;
use gantry_protocol::names::{TOOLS_GROUP, TRACE_TOPIC};

use super::*;

fn send_to(topic: &str) -> Request {
    Command::new(SEND_MESSAGE).with("topic", topic).with("defaultTopic", "TBW102").with_body(&b"m"[..])
}

fn pull_as(group: &str, topic: &str, flags: u32) -> Request {
    let request = Command::new(PULL_MESSAGE).with("consumerGroup", group).with("topic", topic).with("queueId", 0);
    request.with("queueOffset", 0).with("maxMsgNums", 1).with("sysFlag", 4 | flags).with("commitOffset", 1)
}

fn half(topic: &str, group: &str) -> Request {
    send_to(topic).with("properties", format_args!("TRAN_MSG\u{1}true\u{2}PGROUP\u{1}{group}"))
}

fn heartbeat(fields: &str) -> Request {
    Command::new(HEART_BEAT).with_body(format!("{{{fields}}}").into_bytes())
}

#[tokio::test]
async fn a_second_name_for_the_topic_does_not_get_past_the_check() {
    let legacy = json::from_slice(b"[{topics: ['U'], actions: ['Publish']}]").unwrap();
    let shop = Guarded::with(Cluster::new(), |config| config.access.anonymous = legacy).await;
    for client in [shop.client("rival").await, shop.signing(None).await] {
        for (first, second) in [("topic", "b"), ("b", "topic"), ("b", "b"), ("topic", "topic")] {
            for [one, other] in [["T", "U"], ["U", "T"]] {
                let request = Command::new(SEND_MESSAGE_V2).with(first, one).with(second, other);
                assert_eq!(client.ask(request.with_body(&b"m"[..])).await.code, NO_PERMISSION);
            }
        }
        client.ok(send_to("U")).await;
    }
    assert_eq!([shop.stored("T").await, shop.stored("U").await], [0, 2]);
}

#[tokio::test]
async fn a_position_gives_only_the_messages_of_topics_that_the_caller_may_read() {
    let shop = Guarded::start().await;
    let (app, rival) = (shop.client("app").await, shop.client("rival").await);
    let position = position(&app.ok(send("private")).await);
    let view = Command::new(VIEW_MESSAGE_BY_ID).with("offset", position).with("topic", "U");
    let back = Command::new(CONSUMER_SEND_MSG_BACK).with("offset", position).with("originTopic", "U");
    let back = back.with("delayLevel", -1);

    assert_eq!(rival.ask(view.clone()).await.code, NO_PERMISSION);
    assert_eq!(rival.ask(back.clone().with("group", "h")).await.code, NO_PERMISSION);
    assert_eq!(shop.stored("%DLQ%h").await, 0);

    assert_eq!(bodies(&app.ok(view).await), ["private"]);
    app.ok(back.with("group", "g")).await;
    assert_eq!(bodies(&app.ok(pull_as("g", "%DLQ%g", 0)).await), ["private"]);
    for request in [pull_as("h", "%DLQ%g", 0), pull_as("h", "%RETRY%g", 0), send_to("%RETRY%g"), send_to("%DLQ%g")] {
        assert_eq!(rival.ask(request).await.code, NO_PERMISSION);
    }
}

#[tokio::test]
async fn the_go_client_gets_no_reply_to_a_refused_send_back_as_it_would_drop_the_message() {
    let shop = Guarded::start().await;
    let mut rival = Raw::connect(&address(&shop.broker), key("rival")).await;
    rival.send_as_go(Command::new(CONSUMER_SEND_MSG_BACK).with("offset", 0).with("group", "g")).await;
    for _ in 0..2 {
        assert_eq!(rival.call(Command::new(CHECK_SIGNATURE)).await.code, SUCCESS);
    }
}

#[tokio::test]
async fn traces_are_written_by_all_and_read_by_rule_and_tools_keep_no_offsets() {
    let shop = Guarded::with(Cluster::new(), |config| config.trace_topic = true).await;
    let app = shop.client("app").await;
    shop.admin.ok(put_topic(TRACE_TOPIC, 1, 6)).await;
    for topic in [TRACE_TOPIC, "T"] {
        app.ok(send_to(topic)).await;
    }
    app.ok(pull_as(TOOLS_GROUP, "T", 0)).await;
    for request in [pull_as("g", TRACE_TOPIC, 0), pull_as(TOOLS_GROUP, "T", 1), pull_as(TOOLS_GROUP, "U", 0)] {
        assert_eq!(app.ask(request).await.code, NO_PERMISSION);
    }
}

#[tokio::test]
async fn a_heartbeat_joins_only_the_callers_own_consumer_groups() {
    let shop = Guarded::start().await;
    let rival = shop.client("rival").await;
    let refused = rival.ask(heartbeat("clientID: 'r', consumerDataSet: [{groupName: 'g'}, {groupName: 'h'}]")).await;
    assert_eq!((refused.code, &*refused.remark), (NO_PERMISSION, "the user rival may not consume as group \"g\""));
    for (group, expected) in [("g", SYSTEM_ERROR), ("h", SUCCESS)] {
        let members = Command::new(GET_CONSUMER_LIST_BY_GROUP).with("consumerGroup", group);
        assert_eq!(shop.admin.ask(members).await.code, expected);
    }
    let locks = "{consumerGroup: 'h', clientId: 'r', mqSet: [{topic: 'T', brokerName: 'broker-a', queueId: 0}]}";
    assert_eq!(rival.ask(Command::new(LOCK_BATCH_MQ).with_body(locks.as_bytes())).await.code, NO_PERMISSION);
}

#[tokio::test]
async fn another_team_is_neither_asked_about_a_transaction_nor_heard() {
    let shop = Guarded::with(Cluster::new(), |config| {
        (config.checks.first_after, config.checks.interval) = (Duration::from_millis(1), Duration::from_millis(10));
        config.checks.count_max = 1_000_000;
    })
    .await;
    // This one shares the topic. The group `free` is in nobody's rules.
    shop.admin.ok(put(&put_user("sharer", "rules: [{topics: ['T'], actions: ['Publish']}]"))).await;
    for (name, group) in [("rival", "free"), ("sharer", "g"), ("sharer", "free")] {
        let joins = heartbeat(&format!("clientID: '{name}', producerDataSet: [{{groupName: '{group}'}}]"));
        let mut other = Raw::connect(&address(&shop.broker), key(name)).await;
        assert_eq!(other.call(joins).await.code, SUCCESS);
        let mut app = Raw::connect(&address(&shop.broker), key("app")).await;
        let id = position(&app.call(half("T", group)).await);
        // Check-backs go round the group, so the other would have had some of these.
        for _ in 0..4 {
            assert_eq!(app.answer_next().await.unwrap().code, CHECK_TRANSACTION_STATE);
        }
        let end = Command::new(END_TRANSACTION).with("producerGroup", group).with("commitLogOffset", id);
        assert_eq!(other.call(end.clone().with("commitOrRollback", 8)).await.code, NO_PERMISSION);
        shop.client("app").await.ok(end.with("commitOrRollback", 12)).await;
    }
    assert_eq!(shop.client("rival").await.ask(half("U", "g")).await.code, NO_PERMISSION);
    assert_eq!(shop.stored("T").await, 0);
}

#[tokio::test]
async fn users_whose_rules_name_a_producer_group_share_its_transactions() {
    let shop = Guarded::start().await;
    shop.admin.ok(put(&put_user("partner", "rules: [{topics: ['T'], groups: ['g'], actions: ['Publish']}]"))).await;
    let app = shop.client("app").await;
    for (decider, group) in [("partner", "g"), ("admin", "free")] {
        let end = Command::new(END_TRANSACTION).with("producerGroup", group).with("commitOrRollback", 8);
        let id = position(&app.ok(half("T", group)).await);
        shop.client(decider).await.ok(end.with("commitLogOffset", id)).await;
    }
    assert_eq!(shop.stored("T").await, 2);
    let delivered = app.ok(pull_as("g", "T", 0)).await.body.escape_ascii().to_string();
    assert!(delivered.contains("PGROUP") && !delivered.contains("BEGUN_BY"), "{delivered}");
}

#[tokio::test]
async fn taking_a_requesters_client_id_does_not_divert_its_replies() {
    let shop = Guarded::start().await;
    shop.admin.ok(put(&put_user("sharer", "rules: [{topics: ['T'], actions: ['Publish']}]"))).await;
    let mut connections = Vec::new();
    for name in ["rival", "app", "sharer", "rival"] {
        let mut connection = Raw::connect(&address(&shop.broker), key(name)).await;
        connection.call(heartbeat("clientID: 'asker'")).await;
        connections.push(connection);
    }
    let reply = Command::new(SEND_REPLY_MESSAGE).with("topic", "R").with("properties", "REPLY_TO_CLIENT\u{1}asker");
    let sent = shop.client("app").await.ask(reply.with_body(&b"answer"[..]));
    assert_eq!(&*connections[1].answer_next().await.unwrap().body, b"answer");
    assert_eq!(sent.await.code, SUCCESS);
}

#[tokio::test]
async fn connecting_early_and_claiming_a_client_id_late_does_not_divert_its_replies() {
    let shop = Guarded::start().await;
    shop.admin.ok(put(&put_user("sharer", "rules: [{topics: ['T'], actions: ['Publish']}]"))).await;
    let mut sharer = Raw::connect(&address(&shop.broker), key("sharer")).await;
    sharer.call(heartbeat("clientID: 'early'")).await;
    let mut app = Raw::connect(&address(&shop.broker), key("app")).await;
    app.call(heartbeat("clientID: 'asker'")).await;
    sharer.call(heartbeat("clientID: 'asker'")).await;
    app.call(heartbeat("clientID: 'asker'")).await;
    let reply = Command::new(SEND_REPLY_MESSAGE).with("topic", "R").with("properties", "REPLY_TO_CLIENT\u{1}asker");
    let responder = shop.client("app").await;
    let sent = responder.ask(reply.clone().with_body(&b"first"[..]));
    assert_eq!(&*app.answer_next().await.unwrap().body, b"first");
    assert_eq!(sent.await.code, SUCCESS);

    // The user's next connection carries its claim on.
    let mut next = Raw::connect(&address(&shop.broker), key("app")).await;
    next.call(heartbeat("clientID: 'asker'")).await;
    app.call(heartbeat("clientID: 'other'")).await;
    let sent = responder.ask(reply.with_body(&b"second"[..]));
    assert_eq!(&*next.answer_next().await.unwrap().body, b"second");
    assert_eq!(sent.await.code, SUCCESS);
}

#[tokio::test]
async fn traces_are_immediate_and_unsigned_clients_need_a_rule_to_write_them() {
    let legacy = json::from_slice(b"[{topics: ['U'], actions: ['Publish']}]").unwrap();
    let shop = Guarded::with(Cluster::new(), |config| config.access.anonymous = legacy).await;
    shop.admin.ok(put_topic(TRACE_TOPIC, 1, 6)).await;
    let app = shop.client("app").await;
    let later = ["DELAY\u{1}3", "TIMER_DELAY_SEC\u{1}60"].map(|wish| send_to(TRACE_TOPIC).with("properties", wish));
    for request in later.into_iter().chain([half(TRACE_TOPIC, "free")]) {
        assert_eq!(app.ask(request).await.code, MESSAGE_ILLEGAL);
    }
    assert_eq!(shop.signing(None).await.ask(send_to(TRACE_TOPIC)).await.code, NO_PERMISSION);
    app.ok(send_to(TRACE_TOPIC)).await;
}

#[tokio::test]
async fn committing_an_offset_creates_its_group() {
    let shop = Guarded::start().await;
    shop.client("app").await.ok(commit(0)).await;
    let groups: gantry_protocol::tables::Groups =
        shop.admin.ok(Command::new(GET_ALL_SUBSCRIPTIONGROUP_CONFIG)).await.json().unwrap();
    assert!(groups.subscription_group_table.contains_key("g"));
}

fn joining(version: usize, expression_bytes: usize) -> Request {
    let tag = "x".repeat(expression_bytes);
    let subscription = format!("{{topic: 'T', subString: '{tag}', subVersion: {version}}}");
    heartbeat(&format!("clientID: 'c', consumerDataSet: [{{groupName: 'g', subscriptionDataSet: [{subscription}]}}]"))
}

fn locking() -> Request {
    let locks = "{consumerGroup: 'g', clientId: 'c', mqSet: [{topic: 'T', brokerName: 'broker-a', queueId: 0}]}";
    Command::new(LOCK_BATCH_MQ).with_body(locks.as_bytes())
}

async fn with_byte_quota(rate: u64) -> (Guarded, Client) {
    let shop = Guarded::start().await;
    let rule = "rules: [{topics: ['T'], groups: ['g'], actions: ['Publish', 'Subscribe']}]";
    shop.admin.ok(put(&put_user("app", &format!("{rule}, quotas: {{bytesPerSecond: {rate}}}")))).await;
    let app = shop.client("app").await;
    (shop, app)
}

#[tokio::test]
async fn heartbeats_succeed_but_log_neither_a_large_membership_nor_more_than_the_quota() {
    for (rate, expression_bytes) in [(1 << 30, 30_000), (1, 10_000)] {
        let (shop, app) = with_byte_quota(rate).await;
        let before = position(&shop.admin.ok(send("m")).await);
        for version in 0..10 {
            app.ok(joining(version, expression_bytes)).await;
        }
        let logged = position(&shop.admin.ok(send("m")).await) - before;
        assert!(logged < 20_000, "{logged} bytes at {rate} a second");
        app.ok(Command::new(GET_CONSUMER_LIST_BY_GROUP).with("consumerGroup", "g")).await;
    }
}

#[tokio::test]
async fn locks_count_towards_the_quota_and_sends_cannot_crowd_them_out() {
    let is_granted = async |app: &Client| app.lock(locking()).await.body.escape_ascii().to_string().contains("queueId");
    let (_shop, app) = with_byte_quota(1).await;
    assert!(is_granted(&app).await);
    assert_eq!(app.ask(send("m")).await.code, FLOW_CONTROL);
    assert_ne!([is_granted(&app).await, is_granted(&app).await], [true; 2]);

    let (_shop, app) = with_byte_quota(100).await;
    app.ok(send(&"x".repeat(360_000))).await;
    assert!(is_granted(&app).await);
}

#[tokio::test]
async fn a_topic_name_with_a_slash_a_dot_or_nul_is_refused_and_leaves_no_trace() {
    let shop = Guarded::start().await;
    let before = shop.admin.ok(Command::new(GET_ALL_TOPIC_CONFIG)).await;
    let app = shop.client("app").await;
    for name in ["../escaped", "a/escaped", "a.escaped", "a\0escaped", "%RETRY%../escaped"] {
        for (client, request) in
            [(&app, send_to(name)), (&shop.admin, send_to(name)), (&shop.admin, put_topic(name, 1, 6))]
        {
            assert_eq!(client.ask(request).await.code, INVALID_PARAMETER, "{name:?}");
        }
    }
    assert_eq!(shop.admin.ok(Command::new(GET_ALL_TOPIC_CONFIG)).await, before);
    let mut folders = vec![shop.cluster.dir.path().to_owned()];
    while let Some(path) = folders.pop() {
        assert!(!path.to_string_lossy().contains("escaped"));
        folders.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
    }
}
