//! Registration across clusters, where neither has the other's key.

use gantry_namesrv::ExternalBrokers;
use gantry_protocol::FrameReader;
use gantry_protocol::code::reply::{NO_PERMISSION, SUCCESS};
use gantry_protocol::listeners::{Listener, Listeners};
use gantry_protocol::route::{ClusterInfo, DataVersion, Identity, TopicConfig, TopicRoute};
use tokio::net::TcpListener;

use super::*;

fn old(name: &str, address: &str) -> Identity {
    Identity {
        cluster: "DefaultCluster".into(),
        name: name.into(),
        id: 0,
        address: address.into(),
        replication_address: address.into(),
        cluster_id: None,
        epoch: None,
    }
}

fn register(identity: &Identity) -> Request {
    identity.register(&[&TopicConfig { order: true, ..TopicConfig::new("T", 2, 2, 6) }], false, DataVersion::default())
}

#[tokio::test]
async fn a_request_without_the_key_reaches_only_the_listed_brokers_own_routes() {
    let cluster = Cluster::with(|config| {
        (config.access, config.cluster_id) = (access(Mode::Required), Some("ours".into()));
        config.external_brokers = ExternalBrokers::parse("old@old.example:10911").unwrap();
    });
    let shop = Guarded::with(cluster, |config| config.cluster_id = Some("ours".into())).await;
    let (guest, listed) = (shop.cluster.office().await, old("old", "old.example:10911"));
    let single = |name: &str| {
        let share = format!("{{brokerName: '{name}', readQueueNums: 1, writeQueueNums: 1, perm: 4}}");
        let request = Command::new(request::REGISTER_TOPIC_IN_NAMESRV).with("topic", "U");
        request.with_body(format!("{{queueDatas: [{share}]}}").into_bytes())
    };
    for refused in [
        register(&old("old", "other.example:10911")),
        register(&old("other", "old.example:10911")),
        old("broker-a", &address(&shop.broker)).unregister(),
        single("old"),
    ] {
        assert_eq!(guest.ask(refused).await.code, NO_PERMISSION);
    }
    let of_ours = Identity { cluster_id: Some("ours".into()), ..old("old", "other.example:10911") };
    let server = Client::signing(&shop.cluster.address(), Some(key("servers"))).await;
    assert!(server.ask(register(&of_ours)).await.remark.contains("use another brokerName"));

    guest.ok(register(&listed)).await;
    guest.ok(Command { code: request::BROKER_HEARTBEAT, ..listed.unregister() }).await;
    guest.ok(single("old")).await;
    assert_ne!(guest.ask(single("broker-a")).await.code, SUCCESS);
    let (with_t, with_u) = (shop.cluster.route("T").await.unwrap(), shop.cluster.route("U").await.unwrap());
    assert_eq!(Vec::from_iter(&with_t.external_brokers), ["old"]);
    assert_eq!((with_t.queue_datas.len(), with_t.order_topic_conf), (2, None));
    assert_eq!(Vec::from_iter(with_u.queue_datas.iter().map(|share| share.perm)), [6, 4]);

    // Brokers pass gRPC calls on to the addresses in this route.
    let route: TopicRoute = server.ok(Command::new(request::GET_GRPC_ROUTE).with("topic", "T")).await.json().unwrap();
    assert_eq!(Vec::from_iter(route.broker_datas.iter().map(|group| &group.broker_name)), ["broker-a"]);

    let info: ClusterInfo = server.ok(Command::new(request::GET_BROKER_CLUSTER_INFO)).await.json().unwrap();
    assert_eq!(Vec::from_iter(info.own().broker_addr_table.into_keys()), ["broker-a"]);
    let info: ClusterInfo = guest.ok(Command::new(request::GET_BROKER_CLUSTER_INFO)).await.json().unwrap();
    assert_eq!(info.broker_addr_table["old"].broker_addrs[&0], listed.address);
}

#[tokio::test]
async fn an_external_name_server_gets_a_listeners_address_and_no_key_and_one_that_hangs_holds_nothing_up() {
    let (hanging, other) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Cluster::new());
    let file = other.dir.path().join("broker.conf");
    let settings = [
        format!("externalNamesrvAddr={};{}", hanging.local_addr().unwrap(), other.address()),
        "externalNamesrvListener=office".into(),
        r#"initAuthenticationUser={"username":"admin","password":"admin-admin"}"#.into(),
    ];
    std::fs::write(&file, settings.join("\n")).unwrap();
    let external =
        Config::load(gantry_service::Settings::load(Some(&file)).unwrap(), Some(&other.address())).unwrap().external;
    let cluster = Cluster::with(|config| config.access = access(Mode::Required));
    let shop = Guarded::with(cluster, |config| config.external = external).await;
    assert_eq!(shop.broker.readiness(), Ok(()));
    assert_eq!(other.route("T").await, None);

    let inside = address(&shop.broker).rsplit_once(':').unwrap().1.parse().unwrap();
    let office = Listener { host: Some("mq.example".into()), ports: [(inside, 30001)].into(), ..Listener::default() };
    shop.admin.ok(Command::new(request::SET_LISTENERS).with_json(&Listeners::from([("office".into(), office)]))).await;
    eventually(async || other.route("T").await.is_some()).await;
    assert_eq!(other.route("T").await.unwrap().broker_datas[0].broker_addrs[&0], "mq.example:30001");

    // Connections that were made before the listener had an address say nothing.
    let fields = loop {
        let (mut stream, mut reader) = (hanging.accept().await.unwrap().0, FrameReader::default());
        if reader.fill(&mut stream).await.unwrap() {
            break reader.frames().next().unwrap().unwrap().command.fields.iter().count();
        }
    };
    assert_eq!(fields, 0, "the first question is not signed");
}
