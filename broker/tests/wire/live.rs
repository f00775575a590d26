//! Settings that change while the broker runs.

use std::time::Duration;

use gantry_broker::{Config, Role};
use gantry_protocol::code::{reply, request};
use gantry_protocol::{Command, Kind, live};

use crate::cluster::*;
use crate::sockets::Socket;

fn set(lines: &str) -> Request {
    Command::new(request::UPDATE_BROKER_CONFIG).with_body(lines.as_bytes().to_vec())
}

/// The lines of the dump that have a value.
async fn given(client: &Client) -> Vec<String> {
    let request = Command::new(request::GET_BROKER_CONFIG).with(live::AS_SET, true);
    let dump = String::from_utf8(client.ok(request).await.body.into()).unwrap();
    assert_eq!(dump.lines().count(), live::KEYS.len());
    dump.lines().filter(|line| !line.ends_with('=')).map(Into::into).collect()
}

#[tokio::test]
async fn limits_and_permissions_reach_open_connections_and_routes() {
    let (cluster, _broker, client) = single().await;
    let permission = async || cluster.route("T").await.unwrap().queue_datas[0].perm;
    client.ok(send("four")).await;
    client.ok(set("maxMessageSize=3")).await;
    assert_eq!(client.ask(send("four")).await.code, reply::MESSAGE_ILLEGAL);

    client.ok(set("brokerPermission=4")).await;
    assert_eq!((client.ask(send("1")).await.code, permission().await), (reply::NO_PERMISSION, 4));
    client.ok(set("brokerPermission=2")).await;
    assert_eq!(client.ask(pull(0, "*", Duration::ZERO)).await.code, reply::NO_PERMISSION);
    assert_eq!(given(&client).await, ["brokerPermission=2", "maxMessageSize=3"]);

    client.ok(set("brokerPermission=\nmaxMessageSize=")).await;
    client.ok(send("again")).await;
    assert_eq!((client.all().await, permission().await), (vec!["four".into(), "again".into()], 6));
}

#[tokio::test]
async fn what_is_created_automatically_follows_the_settings() {
    let (cluster, _broker, client) = single().await;
    client.ok(set("autoCreateTopicEnable=false\nautoCreateSubscriptionGroup=false")).await;
    assert_eq!(client.ask(send("x")).await.code, reply::TOPIC_NOT_EXIST);
    assert!(cluster.route("TBW102").await.is_none());

    client.ok(set("autoCreateTopicEnable=true\ndefaultTopicQueueNums=2")).await;
    assert_eq!(cluster.route("TBW102").await.unwrap().queue_datas[0].write_queue_nums, 2);
    client.ok(send("x")).await;
    assert_ne!(client.ask(send("x").with("e", 2)).await.code, reply::SUCCESS);
    assert_eq!(client.ask(pull(0, "*", Duration::ZERO)).await.code, reply::SUBSCRIPTION_GROUP_NOT_EXIST);
    client.ok(set("autoCreateSubscriptionGroup=true")).await;
    assert_eq!(client.all().await, ["x"]);
}

#[tokio::test]
async fn delay_levels_and_retention_change() {
    let (_cluster, _broker, client) = single().await;
    client.ok(set("messageDelayLevel=1ms")).await;
    client.ok(send("two hours by default").with("i", "DELAY\u{1}18\u{2}")).await;
    client.record("T", 0).await;

    client.ok(set("fileReservedTime=1ms")).await;
    eventually(async || client.ok(about_queue(request::GET_MIN_OFFSET)).await.fields.get("offset") == Some("1")).await;
}

#[tokio::test]
async fn transactions_are_checked_by_the_new_settings() {
    let (_cluster, broker, client) = single().await;
    client.ok(set("transactionTimeOut=86400000")).await;
    let half = |body| send(body).with("f", 4).with("i", "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p\u{2}");
    client.ok(half("tomorrow").with("i", "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}other\u{2}")).await;
    client.ok(set("transactionTimeOut=1\ntransactionCheckInterval=10\ntransactionCheckMax=2")).await;
    let mut producer = Socket::connect(&broker.identity().address).await;
    producer.write(Kind::OneWay, half("now")).await;
    eventually(async || {
        let open: Vec<gantry_protocol::admin::OpenTransaction> =
            client.ok(Command::new(request::LIST_TRANSACTIONS)).await.json().unwrap();
        open.iter().map(|open| (open.checks, open.set_aside)).eq([(0, false), (2, true)])
    })
    .await;
}

#[tokio::test]
async fn a_master_takes_a_new_minimum_and_a_slave_answers_for_itself() {
    let cluster = Cluster::new();
    let (_master, to_master) = cluster.start(0, Role::SyncMaster { in_sync_min: 2 }).await;
    assert_eq!(to_master.ask(send("alone")).await.code, reply::SERVICE_NOT_AVAILABLE);
    to_master.ok(set("minInSyncReplicas=1")).await;
    eventually(async || to_master.ask(send("x")).await.code == reply::SUCCESS).await;

    let (_slave, to_slave) = cluster.start(1, Role::Slave).await;
    to_slave.ok(set("deleteWhen=04")).await;
    assert_eq!([given(&to_master).await, given(&to_slave).await], [["minInSyncReplicas=1"], ["deleteWhen=04"]]);
}

#[tokio::test]
async fn a_bad_value_or_another_key_changes_nothing_and_the_dump_has_only_live_keys() {
    let cluster = Cluster::new();
    let file = cluster.dir.path().join("broker.conf");
    std::fs::write(&file, "whenFull=DropOldest\nsomePassword=hunter2\n").unwrap();
    let live_text =
        Config::load(gantry_service::Settings::load(Some(&file)).unwrap(), Some("unused:1")).unwrap().live_text;
    let (_broker, client) = start(Config { live_text, ..cluster.config(0, Role::AsyncMaster) }).await;
    for (line, remark) in [
        ("storePathRootDir=/hunter2", "storePathRootDir cannot change while the broker runs"),
        ("initAuthenticationUser=hunter2", "initAuthenticationUser cannot change"),
        ("MaxMessageSize=1", "MaxMessageSize cannot change"),
        ("deleteWhen=24", "deleteWhen=24: expected hours"),
        ("deleteWhen=4\\nwhenFull=Refuse", "deleteWhen=4\\nwhenFull=Refuse: expected hours"),
        ("totalReplicas=0", "totalReplicas=0: expected a whole number"),
        ("deleteWhen=\\u12", "is not a properties file"),
        (&"#".repeat(70_000), "at most 65536 bytes"),
    ] {
        let refused = client.ask(set(&format!("maxMessageSize=1\n{line}"))).await;
        assert_ne!(refused.code, reply::SUCCESS);
        assert!(refused.remark.contains(remark) && !refused.remark.contains("hunter2"), "{}", refused.remark);
    }
    assert_eq!(given(&client).await, ["whenFull=DropOldest"]);
    client.ok(send("longer than one byte")).await;
}
