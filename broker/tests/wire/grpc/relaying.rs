//! Any broker as an access point: other groups, slaves, listeners, drains and changes of master.

use std::collections::BTreeSet;

use gantry_protocol::listeners::{GrpcPorts, Listener, Listeners};
use gantry_protocol::scaling::{Phase, Report};

use super::*;
use crate::handover::Group;

const A: &str = "broker-a";
const B: &str = "broker-b";

/// Each queue's group, id, permission and address.
fn listed(route: &QueryRouteResponse) -> Vec<(&str, i32, Permission, String)> {
    let queues = route.message_queues.iter().map(|queue| {
        let broker = queue.broker.as_ref().unwrap();
        let Address { host, port } = &broker.endpoints.as_ref().unwrap().addresses[0];
        (broker.name.as_str(), queue.id, queue.permission(), format!("{host}:{port}"))
    });
    queues.collect()
}

fn local(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

async fn two_groups(queues: [Option<u32>; 2]) -> (Cluster, Master, Master) {
    let cluster = Cluster::new();
    let (a, b) =
        (Master::start(&cluster, A, queues[0], |_| {}).await, Master::start(&cluster, B, queues[1], |_| {}).await);
    (cluster, a, b)
}

async fn all_of(sdk: &Sdk, broker_name: &str) -> Vec<Message> {
    let mut all = Vec::new();
    while let more @ [_, ..] = &sdk.visible(poll(broker_name)).await[..] {
        all.extend_from_slice(more);
    }
    all
}

/// Makes every call that has an owner, where that is `owner`.
async fn does_everything(sdk: &Sdk, owner: &str) {
    let (id, handle) = (sdk.sent(half("1")).await.transaction_id, sdk.sent(timer("never", MINUTE)).await.recall_handle);
    assert_eq!([sdk.end(&id, TransactionResolution::Commit).await, sdk.recall(&handle).await], [Code::Ok; 2]);
    assert_eq!(code(&sdk.try_send(vec![message("2"), message("3"), message("4")]).await.unwrap().status), Code::Ok);
    let got = sdk.gather(pushed(owner), 4).await;
    assert_eq!(texts(&got), ["1", "2", "3", "4"]);
    let codes = [sdk.acknowledge(&got[0]).await, sdk.give_up(&got[1]).await, sdk.hide(&got[2], Duration::ZERO).await];
    assert_eq!((codes, sdk.heartbeat().await), ([Code::Ok; 3], Code::Ok));
    assert_eq!(texts(&sdk.visible(poll(owner)).await), ["3"]);
    assert_eq!(sdk.terminate().await, Code::Ok);
    assert_eq!(texts(&sdk.gather(poll(owner), 1).await), ["4"]);
}

#[tokio::test]
async fn a_group_without_the_topic_is_a_full_access_point() {
    let (_cluster, a, b) = two_groups([None, Some(1)]).await;
    assert_eq!(listed(&a.sdk.route("T").await), [(B, 0, Permission::ReadWrite, local(b.broker.grpc_port()))]);
    does_everything(&a.sdk, B).await;
    assert_eq!(a.sdk.with(header::HOPS, "3").receive(poll(B)).await.0, Code::HaNotAvailable);
}

#[tokio::test]
async fn a_relayed_poll_takes_one_of_the_clients_descriptors() {
    for (descriptors, expected) in [(2, Code::HaNotAvailable), (3, Code::MessageNotFound)] {
        let cluster = Cluster::new();
        let _b = Master::start(&cluster, B, Some(1), |_| {}).await;
        // Its admin and its SDK have one each.
        let a = Master::start(&cluster, A, None, |config| config.door.descriptors_max = descriptors).await;
        let request = ReceiveMessageRequest { long_polling_timeout: time(Duration::ZERO), ..poll(B) };
        assert_eq!(a.sdk.receive(request).await.0, expected);
        a.sdk.sent(message("over the connection that all share")).await;
    }
}

#[tokio::test]
async fn what_was_relayed_to_a_push_consumer_that_was_then_cut_off_returns_though_it_lives_on() {
    let (_cluster, a, b) = two_groups([None, Some(1)]).await;
    b.sdk.sent(message("direct")).await;
    b.sdk.gather(pushed(B), 1).await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    b.sdk.sent(message("relayed")).await;
    let mut cut_off = b.sdk.clone();
    cut_off.channel = Sdk::of(&a.broker).await.channel;
    assert_eq!(texts(&cut_off.gather(pushed(B), 1).await), ["relayed"]);
    drop(cut_off);

    assert_eq!((b.sdk.heartbeat().await, b.sdk.visible(poll(B)).await), (Code::Ok, vec![]));
    let request = ReceiveMessageRequest { long_polling_timeout: time(MINUTE), ..poll(B) };
    assert_eq!(texts(&b.sdk.receive(request).await.1), ["relayed"]);
}

#[tokio::test]
async fn a_slave_is_a_full_access_point_and_in_no_route() {
    let (cluster, master) = Master::alone(1).await;
    let (slave, _) = cluster.start(1, Role::Slave).await;
    eventually(async || cluster.route("T").await.unwrap().broker_datas[0].broker_addrs.len() == 2).await;
    let sdk = Sdk::of(&slave).await;
    assert_eq!(listed(&sdk.route("T").await), [(A, 0, Permission::ReadWrite, local(master.broker.grpc_port()))]);
    sdk.telemetry(consumer()).await.settings().await;
    does_everything(&sdk, A).await;
}

#[tokio::test]
async fn a_key_has_one_group_and_one_queue_whichever_broker_gets_it() {
    let (_cluster, a, b) = two_groups([Some(4), Some(4)]).await;
    let keys: Vec<_> = (0..24).map(|key| key.to_string()).collect();
    for key in &keys {
        a.sdk.sent(keyed("1", key)).await;
        b.sdk.sent(keyed("2", key)).await;
    }
    let batch = a.sdk.try_send(keys.iter().map(|key| keyed("3", key)).collect()).await.unwrap();
    assert_eq!((code(&batch.status), batch.entries.len()), (Code::Ok, 24));
    let (at_a, at_b) = (all_of(&a.sdk, A).await, all_of(&a.sdk, B).await);
    assert!(!at_a.is_empty() && !at_b.is_empty() && at_a.len() + at_b.len() == 72);
    for all in [&at_a, &at_b] {
        for key in all.iter().map(|it| system(it).message_group()) {
            let of_key: Vec<_> = all.iter().filter(|it| system(it).message_group() == key).cloned().collect();
            assert_eq!(texts(&of_key), ["1", "2", "3"]);
            assert_eq!(of_key.iter().map(|it| system(it).queue_id).collect::<BTreeSet<_>>().len(), 1);
        }
    }
    let handles = [&at_a[0], &at_b[0]].map(|it| system(it).receipt_handle());
    assert_eq!(code(&b.sdk.acknowledge_all(&handles).await.status), Code::Ok);

    // A group that has just gone keeps its keys: their sends fail, and do not overtake what it holds.
    b.broker.stop().await.unwrap();
    eventually(async || listed(&a.sdk.route("T").await).iter().all(|it| it.0 == A)).await;
    assert_eq!(a.sdk.send(keyed("4", system(&at_b[0]).message_group())).await, Code::HaNotAvailable);
    assert_eq!(a.sdk.send(keyed("4", system(&at_a[0]).message_group())).await, Code::Ok);
}

#[tokio::test]
async fn nothing_is_confirmed_or_called_stale_for_a_group_that_is_down() {
    let (cluster, a, b) = two_groups([Some(1), Some(1)]).await;
    b.sdk.sent(message("a")).await;
    let held = b.sdk.gather(pushed(B), 1).await.remove(0);
    b.broker.stop().await.unwrap();
    eventually(async || cluster.route("T").await.unwrap().queue_datas.len() == 1).await;
    for sdk in [a.sdk.with(header::LANGUAGE, "RUST"), a.sdk.with(header::LANGUAGE, "JAVA")] {
        let codes = [sdk.acknowledge(&held).await, sdk.hide(&held, MINUTE).await, sdk.give_up(&held).await];
        assert_eq!(codes, [Code::HaNotAvailable; 3]);
    }
}

#[tokio::test]
async fn an_ordered_simple_consumer_is_not_held_at_an_idle_group_while_a_key_has_a_backlog() {
    let (_cluster, a, b) = two_groups([Some(1), Some(1)]).await;
    for master in [&a, &b] {
        master.admin.ok(put_group(true, 16)).await;
    }
    let bodies = ["1", "2", "3", "4"];
    for body in bodies {
        a.sdk.sent(keyed(body, "key")).await;
    }
    for (body, (sdk, name)) in bodies.into_iter().zip([(&a.sdk, A), (&b.sdk, B)].into_iter().cycle()) {
        let got = sdk.gather(poll(name), 1).await;
        assert_eq!((texts(&got), sdk.acknowledge(&got[0]).await), (vec![body], Code::Ok));
    }
}

#[tokio::test]
async fn a_topic_that_a_send_creates_is_on_the_one_group_that_its_route_had_named() {
    let (cluster, a, b) = two_groups([None, None]).await;
    let promised = a.sdk.route("T").await;
    assert_eq!(b.sdk.route("T").await, promised);
    for sdk in [&a.sdk, &b.sdk] {
        sdk.sent(keyed("1", "key")).await;
        sdk.sent(message("2")).await;
    }
    eventually(async || cluster.route("T").await.is_some()).await;
    assert_eq!(a.sdk.route("T").await, promised);
    assert_eq!(all_of(&b.sdk, listed(&promised)[0].0).await.len(), 4);
}

#[tokio::test]
async fn a_draining_group_passes_sends_on_and_retires_once_all_is_acknowledged() {
    let cluster = Cluster::new();
    let brief = |config: &mut Config| config.route_cache = Duration::from_millis(100);
    let (_a, b) = (Master::start(&cluster, A, Some(1), brief).await, Master::start(&cluster, B, Some(1), brief).await);
    b.sdk.sent(message("before")).await;
    let held = b.sdk.gather(poll(B), 1).await;
    let phase = async || b.admin.ok(Command::new(request::GET_PHASE)).await.json::<Report>().unwrap().phase;
    b.admin.ok(Command::new(request::SET_DRAINING).with("draining", true)).await;
    eventually(async || phase().await == Phase::Closed).await;
    let permissions = async || listed(&b.sdk.route("T").await).iter().map(|it| it.2).collect::<Vec<_>>();
    eventually(async || permissions().await == [Permission::ReadWrite, Permission::Read]).await;
    for key in 0..8 {
        b.sdk.sent(message("after")).await;
        b.sdk.sent(keyed("after", &key.to_string())).await;
    }
    assert_eq!((all_of(&b.sdk, A).await.len(), phase().await), (16, Phase::Closed));
    assert_eq!(b.sdk.acknowledge(&held[0]).await, Code::Ok);
    eventually(async || permissions().await == [Permission::ReadWrite]).await;
    b.sdk.sent(message("retired")).await;
}

#[tokio::test]
async fn a_listeners_port_gives_the_addresses_outside() {
    let (_cluster, Master { sdk, admin, broker }) = Master::alone(1).await;
    let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = std::iter::repeat_with(|| fastrand::u16(30_100..32_000)).find(is_free).unwrap();
    let inside = broker.identity().address.rsplit_once(':').unwrap().1.parse().unwrap();
    let grpc = Some(GrpcPorts { port, ports: vec![(inside, 443)] });
    let office = Listener { host: Some("mq.example".into()), ports: Vec::new(), grpc };
    let set = |listeners: Listeners| admin.ok(Command::new(request::SET_LISTENERS).with_json(&listeners));
    let is_open = async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok();
    set([("office".into(), office)].into()).await;
    eventually(is_open).await;
    assert_eq!(listed(&Sdk::at(port).await.route("T").await), [(A, 0, Permission::ReadWrite, "mq.example:443".into())]);
    assert_eq!(listed(&sdk.route("T").await)[0].3, local(broker.grpc_port()));
    set(Listeners::new()).await;
    eventually(async || !is_open().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handover_sends_clients_to_the_same_address_and_loses_nothing() {
    let group = Group::with(1, |_| {}).await;
    let (port, admin) = (group.grpc_port(), group.client().await);
    admin.ok(put_topic("T", 1, 6)).await;
    let sdk = Sdk::at(port).await;
    let route = sdk.route("T").await;
    assert_eq!(listed(&route), [(A, 0, Permission::ReadWrite, local(port))]);
    sdk.sent(message("second")).await;
    let held = sdk.gather(pushed(A), 2).await;
    assert_eq!(sdk.acknowledge(&held[0]).await, Code::Ok);
    let mut stream = sdk.telemetry(consumer()).await;

    let hand_over = async {
        sdk.heartbeat().await;
        admin.ok(Command::new(request::HAND_OVER)).await
    };
    let ((code, _), _) = tokio::join!(biased; sdk.receive(poll(A)), hand_over);
    assert_eq!((code, stream.ending().await.code()), (Code::MessageNotFound, tonic::Code::Unavailable));
    eventually(async || sdk.channel.is_closed()).await;

    let sdk = Sdk::at(port).await;
    assert_eq!(sdk.route("T").await, route);
    assert_eq!(sdk.visible(poll(A)).await, []);
    assert_eq!(sdk.acknowledge(&held[1]).await, Code::Ok);
    // Either member is an access point, and the one that is now the slave keeps such a client.
    for member in group.members() {
        let through = Sdk::of(member).await;
        through.sent(message("third")).await;
        assert_eq!(texts(&through.gather(poll(A), 1).await), ["third"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sends_that_were_answered_with_success_survive_handovers_in_order() {
    let group = Group::with(1, |_| {}).await;
    let port = group.grpc_port();
    let connect = async || Channel::over(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()?).await.ok();
    let (mut sdk, done) = (Sdk::at(port).await, tokio_util::sync::CancellationToken::new());
    let sending = async {
        let mut confirmed = Vec::new();
        for body in (0..).map(|number| format!("{number:06}")).take_while(|_| !done.is_cancelled()) {
            match sdk.try_send(vec![keyed(&body, "key")]).await {
                Ok(reply) if code(&reply.status) == Code::Ok => confirmed.push(body),
                Ok(_) => {}
                Err(_) => sdk.channel = connect().await.unwrap_or(sdk.channel.clone()),
            }
        }
        confirmed
    };
    let handing_over = async {
        for _ in 0..2 {
            eventually(async || group.client().await.ask(Command::new(request::HAND_OVER)).await.code == 0).await;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        done.cancel();
    };
    let (confirmed, ()) = tokio::join!(sending, handing_over);
    let mut stored = all_of(&Sdk::at(port).await, A).await;
    stored.retain(|it| system(it).message_group.is_some());
    assert!(!confirmed.is_empty() && texts(&stored).is_sorted_by(|one, next| one < next));
    assert!(confirmed.iter().all(|body| texts(&stored).binary_search(&body.as_str()).is_ok()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_master_that_cannot_commit_confirms_nothing_and_closes_its_connections() {
    let mut group = Group::with(1, |_| {}).await;
    let sdk = Sdk::at(group.grpc_port()).await;
    let held = sdk.gather(poll(A), 1).await;
    let roster = group.stall().await;
    let entries = vec![AckMessageEntry { receipt_handle: system(&held[0]).receipt_handle().into(), ..<_>::default() }];
    let (mut client, request) = (sdk.client(), AckMessageRequest { group: named("g"), topic: named("T"), entries });
    let (acknowledged, sent) =
        tokio::join!(client.ack_message(sdk.request(request)), sdk.try_send(vec![message("stuck")]));
    // The connection may close before the refusal has left.
    for status in [acknowledged.map(|it| it.into_inner().status), sent.map(|it| it.status)].into_iter().flatten() {
        assert_eq!(code(&status), Code::HaNotAvailable);
    }
    eventually(async || sdk.channel.is_closed()).await;
    drop(roster);
    eventually(async || group.members()[0].readiness().is_ok()).await;
    Sdk::at(group.grpc_port()).await.sent(message("again")).await;
}
