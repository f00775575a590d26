//! The registrar against real name servers on loopback.

use std::net::Ipv4Addr;

use gantry_namesrv::{Config, NameServer};
use gantry_protocol::code::request;
use gantry_protocol::route::TopicList;
use gantry_protocol::{Command, Connection};
use tokio::net::TcpListener;

use super::*;

/// So long that nothing in a test is owed to the periodic registration.
const NEVER: Duration = Duration::from_secs(3600);
const PATIENCE: Duration = Duration::from_secs(60);

fn name_server(port: u16) -> NameServer {
    let defaults = Config::load(Default::default()).unwrap();
    let config = Config { bind_address: Ipv4Addr::LOCALHOST.into(), listen_port: port, metrics_port: 0, ..defaults };
    NameServer::start(&config).unwrap()
}

type Topics = Vec<TopicConfig>;

fn topics(names: &[&str]) -> Topics {
    names.iter().map(|&name| TopicConfig::new(name, 8, 8, 6)).collect()
}

fn start(id: u64, namesrv_addrs: &[String]) -> (Registrar, watch::Sender<Topics>) {
    let identity = Identity {
        cluster: "shop".into(),
        name: "a".into(),
        id,
        address: format!("host{id}:10911"),
        replication_address: format!("host{id}:10912"),
        cluster_id: None,
        epoch: None,
    };
    let (sender, receiver) = watch::channel(topics(&["T"]));
    let list = Arc::new(move |_| Listing {
        version: 0,
        topics: receiver.borrow().clone(),
        complete: true,
        listeners: [].into(),
        grpc_ports: Vec::new(),
    });
    (Registrar::start(identity, Dialer::default(), namesrv_addrs, NEVER, list, &External::default()), sender)
}

async fn topics_at(server: &NameServer) -> Vec<String> {
    let connection = Connection::connect(server.address()).await.unwrap();
    let reply = connection.call(&Command::new(request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER), PATIENCE).await.unwrap();
    reply.json::<TopicList>().unwrap().topic_list
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}

#[tokio::test]
async fn after_a_flush_every_name_server_has_the_topics_and_after_a_stop_none() {
    let servers = [name_server(0), name_server(0)];
    let addresses = [servers[0].address().to_string(), format!("localhost:{}", servers[1].address().port())];
    let (registrar, sender) = start(0, &addresses);
    assert!(!registrar.is_registered());
    eventually(async || topics_at(&servers[0]).await == ["T"] && topics_at(&servers[1]).await == ["T"]).await;

    for names in [["T", "U"], ["U", "V"]] {
        sender.send_replace(topics(&names));
        registrar.flush().await;
        for server in &servers {
            assert_eq!(topics_at(server).await, names);
        }
    }
    assert!(registrar.is_registered());
    registrar.stop().await;
    assert!(topics_at(&servers[0]).await.is_empty() && topics_at(&servers[1]).await.is_empty());
}

#[tokio::test]
async fn a_restarted_name_server_is_told_everything_while_another_hangs() {
    let hanging = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = name_server(0);
    let address = server.address();
    let (registrar, sender) = start(0, &[hanging.local_addr().unwrap().to_string(), address.to_string()]);
    sender.send_replace(topics(&["T", "U"]));
    registrar.announce();
    eventually(async || topics_at(&server).await == ["T", "U"]).await;

    server.stop().await;
    let server = name_server(address.port());
    eventually(async || topics_at(&server).await == ["T", "U"]).await;
}

#[tokio::test]
async fn a_slave_learns_where_its_master_is_and_that_it_has_gone() {
    let server = name_server(0);
    let addresses = [server.address().to_string()];
    let (slave, _topics) = start(1, &addresses);
    assert_eq!(slave.master_replication_address().await, None);
    let (master, _topics) = start(0, &addresses);
    eventually(async || slave.master_replication_address().await.as_deref() == Some("host0:10912")).await;
    master.stop().await;
    assert_eq!(slave.master_replication_address().await, None);
}

#[tokio::test]
async fn members_are_merged_over_the_name_servers_that_answer() {
    let servers = [name_server(0), name_server(0)];
    let addresses = servers.each_ref().map(|server| server.address().to_string());
    assert_eq!(local_address(&addresses).await, Ipv4Addr::LOCALHOST);
    assert_eq!(members(&Dialer::default(), &addresses, "shop", "a", None).await, Some([].into()));

    let brokers = [start(0, &addresses[..1]), start(1, &addresses[1..])];
    eventually(async || brokers.iter().all(|(registrar, _)| registrar.is_registered())).await;
    let both = [(0, "host0:10912".into()), (1, "host1:10912".into())];
    assert_eq!(members(&Dialer::default(), &addresses, "shop", "a", None).await, Some(both.into()));

    let [first, second] = servers;
    first.stop().await;
    assert_eq!(
        members(&Dialer::default(), &addresses, "shop", "a", None).await,
        Some([(1, "host1:10912".into())].into())
    );
    second.stop().await;
    assert_eq!(members(&Dialer::default(), &addresses, "shop", "a", None).await, None);
}
