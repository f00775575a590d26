//! Starts servers on free ports, and makes the requests that the tests share.

use std::net::Ipv4Addr;
use std::time::Duration;

use gantry_broker::{Broker, Config, Role};
use gantry_namesrv::NameServer;
use gantry_protocol::code::request;
use gantry_protocol::record::Record;
use gantry_protocol::route::TopicRoute;
use gantry_protocol::{Command, Connection, Credentials, Dialer};
use tempfile::TempDir;

pub const SLOW_LOCK: &str = "the locks have not committed yet: ask again";
pub const PATIENCE: Duration = Duration::from_secs(60);

pub type Request = Command<'static>;

pub struct Cluster {
    name_server: NameServer,
    pub dir: TempDir,
}

impl Cluster {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// With other settings for the name server.
    pub fn with(adjust: impl FnOnce(&mut gantry_namesrv::Config)) -> Self {
        let mut config = gantry_namesrv::Config {
            bind_address: Ipv4Addr::LOCALHOST.into(),
            listen_port: 0,
            metrics_port: 0,
            listener_ports: [("office".into(), 0)].into(),
            ..gantry_namesrv::Config::load(Default::default()).unwrap()
        };
        adjust(&mut config);
        Self { name_server: NameServer::start(&config).unwrap(), dir: TempDir::new().unwrap() }
    }

    /// The name server's.
    pub fn address(&self) -> String {
        self.name_server.address().to_string()
    }

    /// A member of `broker-a`, which keeps its folder from one start to the next.
    pub fn config(&self, id: u64, role: Role) -> Config {
        let mut config = Config::load(Default::default(), Some(&self.address())).unwrap();
        (config.name, config.id, config.role) = ("broker-a".into(), id, role);
        (config.bind_address, config.store.dir) = (Ipv4Addr::LOCALHOST, self.dir.path().join(id.to_string()));
        (config.listen_port, config.vip_port, config.replication_port, config.metrics_port) = (0, 0, 0, 0);
        config.grpc_port = 0;
        config
    }

    pub async fn start(&self, id: u64, role: Role) -> (Broker, Client) {
        start(self.config(id, role)).await
    }

    /// A connection to the name server's port for the listener `office`.
    pub async fn office(&self) -> Client {
        Client::connect(&self.name_server.listener_address("office").unwrap().to_string()).await
    }

    pub async fn route(&self, topic: &str) -> Option<TopicRoute> {
        let client = Client::connect(&self.address()).await;
        let reply = client.ask(Command::new(request::GET_ROUTEINFO_BY_TOPIC).with("topic", topic)).await;
        Some(reply.into_result().ok()?.json().unwrap())
    }
}

pub async fn start(config: Config) -> (Broker, Client) {
    let broker = Broker::start(config).await.unwrap();
    let client = Client::connect(&broker.identity().address).await;
    (broker, client)
}

/// A master on its own.
pub async fn single() -> (Cluster, Broker, Client) {
    let cluster = Cluster::new();
    let (broker, client) = cluster.start(0, Role::AsyncMaster).await;
    (cluster, broker, client)
}

pub struct Client(Connection);

impl Client {
    pub async fn connect(address: &str) -> Self {
        Self::signing(address, None).await
    }

    pub async fn signing(address: &str, credentials: Option<Credentials>) -> Self {
        Self(Dialer { credentials, ..Dialer::default() }.connect(address).await.unwrap())
    }

    /// Sends at once, whenever the reply is awaited.
    pub fn ask(&self, request: Request) -> impl Future<Output = Command<'static>> + use<> {
        let reply = self.0.exchange(&request, PATIENCE);
        async move { reply.await.unwrap() }
    }

    pub async fn ok(&self, request: Request) -> Command<'static> {
        self.ask(request).await.into_result().unwrap()
    }

    /// Asks for locks, and again while their commit is too slow.
    pub async fn lock(&self, request: Request) -> Command<'static> {
        loop {
            let reply = self.ask(request.clone()).await;
            if reply.remark != SLOW_LOCK {
                return reply.into_result().unwrap();
            }
        }
    }

    /// The bodies in queue 0 of `T`.
    pub async fn all(&self) -> Vec<String> {
        bodies(&self.ask(pull(0, "*", Duration::ZERO)).await)
    }

    /// The record at `offset` in queue 0 of `topic`, once it is there.
    pub async fn record(&self, topic: &str, offset: u64) -> Vec<u8> {
        let request = Command::new(request::PULL_MESSAGE).with("consumerGroup", "g").with("topic", topic);
        let request = request.with("queueId", 0).with("queueOffset", offset).with("maxMsgNums", 1).with("sysFlag", 6);
        self.ok(request.with("suspendTimeoutMillis", PATIENCE.as_millis())).await.body.into_owned()
    }

    pub async fn offset(&self) -> u64 {
        self.ok(about_queue(request::QUERY_CONSUMER_OFFSET)).await.fields.required("offset").unwrap()
    }
}

pub async fn eventually(holds: impl AsyncFn() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}

/// A send to queue 0 of `T` that creates the topic if need be. Fields added later take the place of these.
pub fn send(body: &str) -> Request {
    let request = Command::new(request::SEND_MESSAGE_V2).with("b", "T").with("c", "TBW102").with("d", 4).with("e", 0);
    request.with_body(body.as_bytes().to_vec())
}

pub fn tagged(body: &str, tag: &str) -> Request {
    send(body).with("i", format_args!("TAGS\u{1}{tag}\u{2}"))
}

pub fn put_topic(name: &str, queues: u32, perm: u32) -> Request {
    let request = Command::new(request::UPDATE_AND_CREATE_TOPIC).with("topic", name).with("perm", perm);
    request.with("readQueueNums", queues).with("writeQueueNums", queues)
}

/// A request of group `g` about queue 0 of `T`.
pub fn about_queue(code: i32) -> Request {
    Command::new(code).with("consumerGroup", "g").with("topic", "T").with("queueId", 0)
}

pub fn pull_with_flags(from: u64, flags: u32) -> Request {
    about_queue(request::PULL_MESSAGE).with("queueOffset", from).with("maxMsgNums", 1000).with("sysFlag", flags)
}

pub fn pull(from: u64, tags: &str, hold: Duration) -> Request {
    pull_with_flags(from, 6).with("subscription", tags).with("suspendTimeoutMillis", hold.as_millis())
}

pub fn commit(offset: u64) -> Request {
    about_queue(request::UPDATE_CONSUMER_OFFSET).with("commitOffset", offset)
}

/// The position in the id of a single message that was sent.
pub fn position(sent: &Command<'_>) -> u64 {
    u64::from_str_radix(&sent.fields.text("msgId").unwrap()[16..], 16).unwrap()
}

pub fn bodies(reply: &Command<'_>) -> Vec<String> {
    Record::parse_all(&reply.body).map(|record| String::from_utf8_lossy(record.unwrap().message.body).into()).collect()
}
