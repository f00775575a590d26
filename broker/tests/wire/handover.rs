//! What clients see of an automatic group while its master changes, or cannot commit.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use gantry_broker::{Broker, Config, Role, RosterPlace};
use gantry_protocol::code::{reply, request};
use gantry_protocol::roster::{self, Standing};
use gantry_protocol::{Command, Kind};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::cluster::*;
use crate::consuming::heartbeat;
use crate::popping::pop;
use crate::sockets::Socket;

const JAVA_4: (&str, i32) = ("JAVA", 409);
const JAVA_5: (&str, i32) = ("JAVA", 479);
const GO: (&str, i32) = ("GO", 317);

/// Two members, of which the first is the master at the start.
pub struct Group {
    pub cluster: Cluster,
    port: u16,
    members: Vec<Broker>,
}

impl Group {
    async fn start(in_sync_min: usize) -> Self {
        Self::with(in_sync_min, |_| {}).await
    }

    pub async fn with(in_sync_min: usize, adjust: impl Fn(&mut Config)) -> Self {
        let is_free =
            |port: &u16| (port - 2..=port + 21).all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok());
        let port = std::iter::repeat_with(|| fastrand::u16(400..1000) * 30).find(is_free).unwrap();
        let mut group = Self { cluster: Cluster::new(), port, members: Vec::new() };
        for id in 0..2 {
            let mut config = group.cluster.config(id, Role::Elected { in_sync_min });
            config.roster = Some(RosterPlace::File(group.cluster.dir.path().join("roster")));
            (config.slaves, config.group_port, config.group_grpc_port) = (1, Some(port), Some(port + 1));
            adjust(&mut config);
            group.members.push(Broker::start(config).await.unwrap());
        }
        eventually(async || group.members.iter().all(|member| member.readiness().is_ok())).await;
        eventually(async || group.cluster.route("TBW102").await.is_some()).await;
        group.client().await.ok(send("first")).await;
        group
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn grpc_port(&self) -> u16 {
        self.port + 1
    }

    pub fn members(&self) -> &[Broker] {
        &self.members
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.address()).await
    }

    /// A connection that the present master has accepted.
    async fn socket(&self) -> Socket {
        let mut socket = Socket::connect(&self.address()).await;
        socket.write(Kind::Request, about_queue(request::GET_MAX_OFFSET)).await;
        socket.read().await.unwrap();
        socket
    }

    /// Stops the slave, which the master cannot drop while the roster's lock that this gives is kept.
    pub async fn stall(&mut self) -> File {
        let roster = File::create(self.cluster.dir.path().join("roster.lock")).unwrap();
        // On a busy machine, the master may have dropped it already.
        eventually(async || {
            roster.lock().unwrap();
            let standing: Standing = self.client().await.ok(Command::new(request::GET_STANDING)).await.json().unwrap();
            standing.in_sync.len() == 2 || roster.unlock().is_err()
        })
        .await;
        self.members.pop().unwrap().stop().await.unwrap();
        roster
    }

    /// Stops the master, and connects to its successor.
    pub async fn replace_master(&mut self) -> Client {
        self.members.remove(0).stop().await.unwrap();
        self.client().await
    }
}

/// Writes `request` as that stock client would.
async fn write_as(socket: &mut Socket, (language, version): (&str, i32), request: Request) {
    let fields: serde_json::Map<_, _> =
        request.fields.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let header =
        json!({"code": request.code, "language": language, "version": version, "extFields": fields}).to_string();
    let lengths = [4 + header.len() + request.body.len(), header.len()].map(|length| (length as u32).to_be_bytes());
    // After a reset this fails, and the next read says so.
    let _ = socket.stream.write_all(&[&lengths.concat(), header.as_bytes(), &request.body].concat()).await;
}

/// Repeats `request` until it is refused, and gives the codes of all replies before the connection ends.
async fn repeat_as(mut socket: Socket, client: (&str, i32), request: Request) -> Vec<i32> {
    let mut codes = Vec::new();
    loop {
        if matches!(codes.last(), None | Some(&(reply::SUCCESS | reply::PULL_NOT_FOUND | reply::POLLING_TIMEOUT))) {
            write_as(&mut socket, client, request.clone()).await;
        }
        match socket.read().await {
            Some((_, reply)) => codes.push(reply.code),
            None => return codes,
        }
    }
}

fn lock_request() -> Request {
    let body = json!({"consumerGroup": "g", "clientId": "one", "mqSet": [{"topic": "T", "brokerName": "broker-a", "queueId": 0}]});
    Command::new(request::LOCK_BATCH_MQ).with_json(&body)
}

async fn members(client: &Client) -> String {
    String::from_utf8_lossy(&client.ask(about_queue(request::GET_CONSUMER_LIST_BY_GROUP)).await.body).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handover_refuses_no_send_and_stores_each_once() {
    let mut group = Group::start(1).await;
    let old = tokio::spawn(repeat_as(group.socket().await, JAVA_4, send("old")));
    let new = tokio::spawn(repeat_as(group.socket().await, JAVA_5, send("new")));
    let client = group.replace_master().await;
    let (old, mut new) = (old.await.unwrap(), new.await.unwrap());
    assert_eq!(new.pop(), Some(reply::GO_AWAY));
    assert_eq!(old.iter().chain(&new).find(|&&code| code != reply::SUCCESS), None);
    let stored = client.ok(about_queue(request::GET_MAX_OFFSET)).await.fields.required("offset");
    assert_eq!(stored, Ok(1 + old.len() + new.len()));
}

#[tokio::test]
async fn every_pull_is_answered_before_the_reset_in_a_way_that_keeps_its_client_off_the_connection() {
    let mut group = Group::start(1).await;
    let mut consumers = Vec::new();
    for (client, code) in
        [(JAVA_4, reply::SERVICE_NOT_AVAILABLE), (GO, reply::SERVICE_NOT_AVAILABLE), (JAVA_5, reply::GO_AWAY)]
    {
        consumers.push((tokio::spawn(repeat_as(group.socket().await, client, pull(1, "*", PATIENCE))), code));
    }
    group.replace_master().await;
    for (codes, last) in consumers {
        let mut codes = codes.await.unwrap();
        assert_eq!(codes.pop(), Some(last));
        assert!(codes.iter().all(|&code| code == reply::PULL_NOT_FOUND), "{codes:?}");
    }
}

#[tokio::test]
async fn every_pop_is_answered_before_the_reset_too() {
    let mut group = Group::start(1).await;
    group.client().await.ok(pop(PATIENCE)).await;
    let mut consumers = Vec::new();
    for (client, code) in [(JAVA_4, reply::SERVICE_NOT_AVAILABLE), (JAVA_5, reply::GO_AWAY)] {
        consumers.push((tokio::spawn(repeat_as(group.socket().await, client, pop(PATIENCE))), code));
    }
    group.replace_master().await;
    for (codes, last) in consumers {
        let mut codes = codes.await.unwrap();
        assert_eq!(codes.pop(), Some(last));
        assert!(codes.iter().all(|&code| code == reply::POLLING_TIMEOUT), "{codes:?}");
    }
}

#[tokio::test]
async fn the_route_and_message_ids_keep_the_groups_address_until_the_last_member_stops() {
    let mut group = Group::start(1).await;
    eventually(async || group.cluster.route("T").await.is_some()).await;
    let sent = group.replace_master().await.ok(send("second")).await;
    assert!(sent.fields.text("msgId").unwrap().starts_with(&format!("7F000001{:08X}", group.port)));
    let route = group.cluster.route("T").await.unwrap();
    assert_eq!(route.broker_datas[0].broker_addrs, [(0, group.address())].into());
    group.client().await.ok(put_topic("later", 1, 6)).await;
    eventually(async || group.cluster.route("later").await.is_some()).await;
    group.members.remove(0).stop().await.unwrap();
    assert_eq!(group.cluster.route("T").await, None);
}

#[tokio::test]
async fn a_slave_answers_for_itself_and_relays_the_rest() {
    let mut group = Group::start(1).await;
    let slave = Client::connect(&group.members[1].identity().address).await;
    let standing: Standing = slave.ok(Command::new(request::GET_STANDING)).await.json().unwrap();
    assert_eq!(standing.role, roster::Role::Slave);
    slave.ok(heartbeat("one", "*")).await;
    slave.ok(send("relayed")).await;
    let master = group.client().await;
    assert_eq!(master.all().await, ["first", "relayed"]);
    group.members.pop().unwrap().stop().await.unwrap();
    assert_eq!(members(&master).await, r#"{"consumerIdList":["one"]}"#);
}

#[tokio::test]
async fn the_successor_knows_members_subscriptions_offsets_and_resets() {
    let mut group = Group::start(1).await;
    let (one, two) = (group.client().await, group.client().await);
    one.ok(tagged("wanted", "B")).await;
    one.ok(heartbeat("one", "B")).await;
    two.ok(heartbeat("two", "B")).await;
    let reset = Command::new(request::INVOKE_BROKER_TO_RESET_OFFSET).with("group", "g").with("topic", "T");
    one.ok(reset.with("queueId", 0).with("offset", 0)).await;

    let client = group.replace_master().await;
    assert_eq!(members(&client).await, r#"{"consumerIdList":["one","two"]}"#);
    let moved = client.ask(pull_with_flags(2, 0)).await;
    assert_eq!((moved.code, moved.fields.get("nextBeginOffset")), (reply::PULL_OFFSET_MOVED, Some("0")));
    assert_eq!(bodies(&client.ok(pull_with_flags(0, 0)).await), ["wanted"]);
    client.ok(Command::new(request::UNREGISTER_CLIENT).with("clientID", "two").with("consumerGroup", "g")).await;
    assert_eq!(members(&client).await, r#"{"consumerIdList":["one"]}"#);
}

#[tokio::test]
async fn members_outlast_a_plain_restart_unless_they_had_left() {
    let (cluster, broker, client) = single().await;
    let other = Client::connect(&broker.identity().address).await;
    client.ok(heartbeat("one", "*")).await;
    other.ok(heartbeat("two", "*")).await;
    drop(other);
    eventually(async || !members(&client).await.contains("two")).await;
    broker.stop().await.unwrap();
    let (_broker, client) = cluster.start(0, Role::AsyncMaster).await;
    assert_eq!(members(&client).await, r#"{"consumerIdList":["one"]}"#);
}

#[tokio::test]
async fn go_gets_no_list_of_members_rather_than_an_empty_one() {
    let (_cluster, broker, _client) = single().await;
    let mut socket = Socket::connect(&broker.identity().address).await;
    write_as(&mut socket, GO, about_queue(request::GET_CONSUMER_LIST_BY_GROUP)).await;
    write_as(&mut socket, GO, send("after")).await;
    assert_eq!(socket.read().await.unwrap().1.code, reply::SUCCESS);
}

#[tokio::test]
async fn with_too_few_in_sync_reads_go_on_and_nothing_uncommitted_is_promised() {
    let mut group = Group::start(2).await;
    let client = group.client().await;
    client.ok(send("second")).await;
    client.ok(commit(1)).await;
    group.members.pop().unwrap().stop().await.unwrap();
    for request in [commit(2), send("refused"), lock_request()] {
        assert_eq!(client.ask(request).await.code, reply::SERVICE_NOT_AVAILABLE);
    }
    assert_eq!(client.offset().await, 1);
    assert_eq!(client.ask(pull(9, "*", Duration::ZERO)).await.code, reply::PULL_NOT_FOUND);
    assert_eq!(client.all().await, ["first", "second"]);
}

#[tokio::test]
async fn a_master_that_cannot_commit_refuses_what_waits_and_resets_its_clients() {
    let mut group = Group::start(1).await;
    let mut socket = group.socket().await;
    let roster = group.stall().await;
    socket.write(Kind::Request, send("stuck")).await;
    assert_eq!(socket.read().await.unwrap().1.code, reply::SERVICE_NOT_AVAILABLE);
    assert_eq!(socket.read().await, None);
    drop(roster);
    eventually(async || group.members[0].readiness().is_ok()).await;
    group.client().await.ok(send("again")).await;
}

#[tokio::test]
async fn a_lock_that_is_slow_to_commit_is_refused_before_the_master_gives_up() {
    let mut group = Group::start(1).await;
    let client = group.client().await;
    let _roster = group.stall().await;
    let reply = client.ask(lock_request()).await;
    assert_eq!((reply.code, &*reply.remark), (reply::SERVICE_NOT_AVAILABLE, SLOW_LOCK));
}
