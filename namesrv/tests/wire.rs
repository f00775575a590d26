//! The name server as brokers and clients meet it, over loopback.

use std::net::Ipv4Addr;
use std::time::Duration;

use gantry_namesrv::{Config, NameServer};
use gantry_protocol::code::{reply, request};
use gantry_protocol::route::{DataVersion, Identity, TopicConfig, TopicList};
use gantry_protocol::{Command, Connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

async fn start(cluster_id: Option<&str>) -> (NameServer, Connection) {
    let config = Config {
        bind_address: Ipv4Addr::LOCALHOST.into(),
        listen_port: 0,
        metrics_port: 0,
        cluster_id: cluster_id.map(str::to_owned),
        ..Config::load(Default::default()).unwrap()
    };
    let server = NameServer::start(&config).unwrap();
    let connection = Connection::connect(server.address()).await.unwrap();
    (server, connection)
}

async fn ask(connection: &Connection, request: Command<'_>) -> Command<'static> {
    connection.exchange(&request, Duration::from_secs(60)).await.unwrap()
}

fn broker(id: u64) -> Identity {
    Identity {
        cluster: "shop".into(),
        name: "a".into(),
        id,
        address: format!("host{id}:10911"),
        replication_address: format!("host{id}:10912"),
        cluster_id: None,
        epoch: None,
    }
}

fn register(identity: &Identity) -> Command<'static> {
    identity.register(&[&TopicConfig::new("T", 8, 8, 6)], true, DataVersion::default())
}

fn route(topic: &str) -> Command<'static> {
    Command::new(request::GET_ROUTEINFO_BY_TOPIC).with("topic", topic)
}

#[tokio::test]
async fn a_slave_is_told_its_master_and_clients_are_told_both() {
    let (_server, connection) = start(None).await;
    assert_eq!(ask(&connection, route("T")).await.code, reply::TOPIC_NOT_EXIST);
    assert_eq!(ask(&connection, register(&broker(0))).await, Command::success());
    let told = ask(&connection, register(&broker(1))).await;
    assert_eq!(told, Command::success().with("masterAddr", "host0:10911").with("haServerAddr", "host0:10912"));

    let addresses = async || String::from_utf8(ask(&connection, route("T")).await.body.into_owned()).unwrap();
    assert!(addresses().await.contains(r#""brokerAddrs":{0:"host0:10911",1:"host1:10911"}"#));
    ask(&connection, broker(0).unregister()).await;
    assert!(addresses().await.contains(r#""brokerAddrs":{1:"host1:10911"}"#));
}

#[tokio::test]
async fn a_broker_leaves_with_its_connection() {
    let (server, client) = start(None).await;
    let connection = Connection::connect(server.address()).await.unwrap();
    ask(&connection, register(&broker(0))).await.into_result().unwrap();
    drop(connection);
    let gone = async { while ask(&client, route("T")).await.code != reply::TOPIC_NOT_EXIST {} };
    tokio::time::timeout(Duration::from_secs(60), gone).await.unwrap();
}

#[tokio::test]
async fn takes_lists_and_deletes_among_100_000_topics() {
    let (_server, connection) = start(None).await;
    let topics: Vec<_> = (0..100_000).map(|n| TopicConfig::new(format!("topic-{n}"), 8, 8, 6)).collect();
    let registration = broker(0).register(&topics.iter().collect::<Vec<_>>(), true, DataVersion::default());
    ask(&connection, registration).await.into_result().unwrap();
    ask(&connection, route("topic-99999")).await.into_result().unwrap();
    ask(&connection, Command::new(request::DELETE_TOPIC_IN_NAMESRV).with("topic", "topic-7")).await;
    let list = ask(&connection, Command::new(request::GET_TOPICS_BY_CLUSTER).with("cluster", "shop")).await;
    assert_eq!(list.json::<TopicList>().unwrap().topic_list.len(), 99_999);
}

#[tokio::test]
async fn a_cluster_id_keeps_other_brokers_out() {
    let (_server, connection) = start(Some("ours")).await;
    let with_id = |id: &str| Identity { cluster_id: Some(id.into()), ..broker(0) };
    assert_eq!(ask(&connection, register(&with_id("ours"))).await.code, reply::SUCCESS);
    for stranger in [broker(0), with_id("theirs")] {
        assert_eq!(ask(&connection, register(&stranger)).await.code, reply::NO_PERMISSION);
        assert_eq!(ask(&connection, stranger.unregister()).await.code, reply::NO_PERMISSION);
    }
    assert_eq!(ask(&connection, route("T")).await.code, reply::SUCCESS);
}

#[tokio::test]
async fn a_bad_request_is_refused_and_a_bad_frame_closes_only_its_connection() {
    let (server, connection) = start(None).await;
    let mut stream = TcpStream::connect(server.address()).await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);

    assert_eq!(ask(&connection, Command::new(9999)).await.code, reply::REQUEST_CODE_NOT_SUPPORTED);
    let damaged = ask(&connection, register(&broker(0)).with_body(b"{}")).await;
    assert_eq!((damaged.code, &*damaged.remark), (reply::INVALID_PARAMETER, "the body does not match bodyCrc32"));
}
