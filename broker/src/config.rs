//! `broker.conf`: the keys that the broker honours, their defaults, and the rules between them.
//!
//! The keys are Apache's, so that existing files work. `docs/configuration.md` describes each of them.

mod external;
mod role;
mod shown;
mod values;

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use gantry_access::AccessConfig;
use gantry_protocol::Dialer;
use gantry_protocol::live;
use gantry_protocol::route::QUEUES_MAX;
use gantry_replication::Size;
use gantry_service::{DoorConfig, Settings, SettingsError, parse_addresses, parse_name};
use gantry_store::{Flush, Options, WhenFull};

pub use self::external::External;
pub use self::role::{Role, RosterPlace};
use self::role::{read_group_grpc_port, read_group_port, read_role, read_roster, read_size};
use self::values::{parse_dir, parse_host, parse_hours, parse_levels, parse_millis, parse_retention};

/// The furthest ahead that a message can be due: a leap year.
pub const DELAY_MS_MAX: u64 = 366 * 24 * 3_600_000;
const LISTEN_PORT: u16 = 10911;
const METRICS_PORT: u16 = 5557;
const GRPC_PORT: u16 = 8081;
const DELAY_LEVELS: &str = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h";
const MIB: usize = 1 << 20;

/// Everything that a broker is told at its start.
#[derive(Clone, Debug)]
pub struct Config {
    pub cluster: String,
    /// The name that a master shares with its slaves.
    pub name: String,
    /// With fixed roles, 0 for the master and above 0 for a slave. Otherwise the member's number, from 0.
    pub id: u64,
    pub role: Role,
    /// There is one if and only if the role is [`Role::Elected`].
    pub roster: Option<RosterPlace>,
    /// With a roster in a file, the first of the ports that the group's master listens on.
    pub group_port: Option<u16>,
    /// The same for gRPC.
    pub group_grpc_port: Option<u16>,
    /// How many other members a master knows of, whether they are up or not.
    pub slaves: usize,
    /// One or more `host:port`.
    pub namesrv_addrs: Vec<String>,
    pub external: External,
    /// Tells this cluster's name servers from those of another that have taken over an address.
    pub cluster_id: Option<String>,
    pub register_period: Duration,
    /// The group copies the catalog of the others before it shows in routes, once for each value of this.
    pub join_id: Option<String>,
    /// How long clients may go by a route that has changed.
    pub route_cache: Duration,

    pub bind_address: Ipv4Addr,
    /// The address or host name that clients are given. `None`: the local address that leads to the name servers.
    pub host: Option<String>,
    /// The address or host name that the group's other members are given. `None`: the same as clients get.
    pub replication_host: Option<String>,
    /// The address of its Kubernetes node, for listeners that name no host.
    pub node_host: Option<String>,
    pub listen_port: u16,
    /// Serves the same as `listen_port`. Java clients with the VIP channel on work it out for themselves.
    pub vip_port: u16,
    pub replication_port: u16,
    pub metrics_port: u16,
    /// How many topics, or pairs of a group and a topic, get series of their own in each metric.
    pub series_max: usize,
    pub grpc_port: u16,
    pub door: DoorConfig,
    pub access: AccessConfig,
    /// How it calls other servers.
    pub dialer: Dialer,

    pub store: Options,

    pub auto_create_topics: bool,
    pub auto_create_groups: bool,
    /// The most queues that an automatically created topic gets.
    pub default_queues: u32,
    /// What the broker as a whole allows: 4 for reads, plus 2 for writes.
    pub permission: u32,
    pub message_bytes_max: usize,
    /// Whether the default trace topic exists from the start.
    pub trace_topic: bool,

    /// What `DELAY` 1, 2 and so on stand for. Never empty.
    pub delay_levels: Vec<Duration>,
    pub checks: Checks,
    /// The [`live::dump`] of what the keys that can change were set to.
    pub live_text: String,
}

/// When a producer is asked about a transaction that it has not decided.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checks {
    pub first_after: Duration,
    pub interval: Duration,
    /// After this many, the transaction is set aside.
    pub count_max: u32,
}

impl Config {
    pub(crate) fn size(&self) -> Size {
        let in_sync_min = match self.role {
            Role::SyncMaster { in_sync_min } | Role::Elected { in_sync_min } => in_sync_min,
            Role::AsyncMaster | Role::Slave => 1,
        };
        Size { members: 1 + self.slaves, in_sync_min }
    }

    /// Logs the keys that have no effect. `namesrv_flag` is the value of `-n`.
    pub fn load(mut settings: Settings, namesrv_flag: Option<&str>) -> anyhow::Result<Self> {
        let config = Self::read(&mut settings, namesrv_flag, std::env::var("NAMESRV_ADDR").ok().as_deref())?;
        settings.report_unread();
        Ok(config)
    }

    fn read(file: &mut Settings, namesrv_flag: Option<&str>, namesrv_variable: Option<&str>) -> anyhow::Result<Self> {
        let roster = read_roster(file)?;
        let (id, role) = read_role(file, roster.is_some())?;
        let listen_port = file.number("listenPort", 3..=u16::MAX - 1)?.unwrap_or(LISTEN_PORT);
        let metrics_port = file.moving_port("metricsPromExporterPort", METRICS_PORT, LISTEN_PORT, listen_port)?;
        let grpc_port = file.moving_port("grpcServerPort", GRPC_PORT, LISTEN_PORT, listen_port)?;
        let group_port = read_group_port(file, roster.as_ref(), listen_port)?;
        let access = AccessConfig::read_for_broker(file)?;
        let bind_address = file.parsed("bindAddress", "an IPv4 address")?;
        let bind_address: Ipv4Addr = access.bind_address(file, bind_address)?;
        let only_address = (!bind_address.is_unspecified()).then(|| bind_address.to_string());
        let mut config = Self {
            cluster: file.get("brokerClusterName", parse_name)?.unwrap_or_else(|| "DefaultCluster".to_owned()),
            name: file.get("brokerName", parse_name)?.unwrap_or_else(host_name),
            id,
            role,
            group_port,
            group_grpc_port: group_port.map(|first| read_group_grpc_port(file, first, grpc_port)).transpose()?,
            roster,
            cluster_id: file.get("clusterId", parse_name)?,
            register_period: millis(file, "registerNameServerPeriod", 1000..=60_000)?
                .unwrap_or(Duration::from_secs(30)),
            join_id: file.get("joinId", parse_name)?,
            route_cache: Duration::from_secs(file.number("clientRouteCacheSeconds", 1..=3600)?.unwrap_or(40)),
            bind_address,
            host: file.get("brokerIP1", parse_host)?.or(only_address),
            replication_host: file.get("brokerIP2", parse_host)?,
            node_host: std::env::var("NODE_IP").ok().and_then(|address| parse_host(&address).ok()),
            listen_port,
            vip_port: listen_port - 2,
            replication_port: file.number("haListenPort", 1..=u16::MAX)?.unwrap_or(listen_port + 1),
            metrics_port,
            series_max: file.number("metricsOtelCardinalityLimit", 1..=50_000)?.unwrap_or(1000),
            grpc_port,
            door: DoorConfig::read(file)?,
            dialer: access.dialer(file)?,
            access,
            store: read_store(file)?,
            trace_topic: file.flag("traceTopicEnable")?.unwrap_or(false),
            namesrv_addrs: read_name_servers(file, namesrv_flag, namesrv_variable)?,
            external: External::read(file)?,
            // The live keys are read next.
            slaves: 0,
            auto_create_topics: false,
            auto_create_groups: false,
            default_queues: 0,
            permission: 0,
            message_bytes_max: 0,
            delay_levels: Vec::new(),
            checks: Checks::default(),
            live_text: String::new(),
        };
        config.read_live(file)?;
        Ok(config)
    }

    /// Sets all that [`live::KEYS`] stand for, at the start and again for each change.
    pub(crate) fn read_live(&mut self, file: &mut Settings) -> Result<(), SettingsError> {
        self.slaves = read_size(file, self.id, &mut self.role)? - 1;
        self.store.retention = file.get("fileReservedTime", parse_retention)?.unwrap_or(Duration::from_hours(72));
        self.store.delete_hours = file.get("deleteWhen", parse_hours)?.unwrap_or_default();
        let when_full = [("Refuse", WhenFull::Refuse), ("DropOldest", WhenFull::DropOldest)];
        self.store.when_full = file.choice("whenFull", &when_full)?.unwrap_or(WhenFull::Refuse);
        self.auto_create_topics = file.flag("autoCreateTopicEnable")?.unwrap_or(true);
        self.auto_create_groups = file.flag("autoCreateSubscriptionGroup")?.unwrap_or(true);
        self.default_queues = file.number("defaultTopicQueueNums", 1..=QUEUES_MAX)?.unwrap_or(8);
        self.permission = file.number("brokerPermission", 0..=7)?.unwrap_or(6);
        // A message must fit a 16 MiB frame together with its headers.
        self.message_bytes_max = file.bytes("maxMessageSize", 1..=15 * MIB)?.unwrap_or(4 * MIB);
        self.delay_levels = match file.get("messageDelayLevel", parse_levels)? {
            Some(levels) => levels,
            None => parse_levels(DELAY_LEVELS).expect("the default levels are valid"),
        };
        self.checks = read_checks(file)?;
        self.live_text = live::dump(|key| file.text(key));
        Ok(())
    }
}

fn read_name_servers(file: &mut Settings, flag: Option<&str>, variable: Option<&str>) -> anyhow::Result<Vec<String>> {
    let parse = |source, text| parse_addresses(text).map_err(|problem| anyhow::anyhow!("{source}: {problem}"));
    match (flag, file.get("namesrvAddr", parse_addresses)?, variable) {
        (Some(flag), _, _) => parse("-n", flag),
        (None, Some(addresses), _) => Ok(addresses),
        (None, None, Some(variable)) => parse("NAMESRV_ADDR", variable),
        (None, None, None) => {
            anyhow::bail!("no name server is given: pass -n HOST:9876, or set namesrvAddr in the file, or NAMESRV_ADDR")
        }
    }
}

fn read_store(file: &mut Settings) -> Result<Options, SettingsError> {
    let flush = match file.choice("flushDiskType", &[("SYNC_FLUSH", true), ("ASYNC_FLUSH", false)])? {
        Some(true) | None => Flush::Sync,
        Some(false) => {
            Flush::Async(millis(file, "flushIntervalCommitLog", 1..=60_000)?.unwrap_or(Duration::from_millis(500)))
        }
    };
    let segment_bytes = file.bytes("mappedFileSizeCommitLog", 1 << 20..=1 << 30)?;
    Ok(Options { flush, segment_bytes, ..Options::new(read_store_dir(file)?) })
}

fn read_store_dir(file: &mut Settings) -> Result<PathBuf, SettingsError> {
    let dir = match file.get("storePathRootDir", parse_dir)? {
        Some(dir) => dir,
        None => parse_dir("~/store").map_err(|problem| file.invalid("storePathRootDir", problem))?,
    };
    // To ignore it would put the messages on another disk than the one chosen for them, and hide those that are there.
    if file.get("storePathCommitLog", parse_dir)?.is_some_and(|log| !log.starts_with(&dir)) {
        let problem = "Gantry keeps its whole store in storePathRootDir: name an empty folder there, and remove this \
                       key. It cannot read what Apache RocketMQ has stored: see docs/migration.md for how to move over";
        return Err(file.invalid("storePathCommitLog", problem));
    }
    Ok(dir)
}

fn read_checks(file: &mut Settings) -> Result<Checks, SettingsError> {
    let range = 1..=86_400_000;
    Ok(Checks {
        first_after: millis(file, "transactionTimeOut", range.clone())?.unwrap_or(Duration::from_secs(6)),
        interval: millis(file, "transactionCheckInterval", range)?.unwrap_or(Duration::from_secs(30)),
        count_max: file.number("transactionCheckMax", 1..=1_000_000)?.unwrap_or(15),
    })
}

fn millis(file: &mut Settings, key: &str, range: RangeInclusive<u128>) -> Result<Option<Duration>, SettingsError> {
    file.get(key, |text| parse_millis(text, range))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests;
