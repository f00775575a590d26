//! Which servers a manifest stands for on one machine, and the settings of each. No I/O.
//!
//! Broker settings come from the same derivation as the operator's. This adds only addresses, ports and folders.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::Context;
use gantry_protocol::roster;
use gantry_resources::{Failover, RocketCluster};

pub const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
pub const NAME_SERVER_PORT: u16 = 9876;

/// The keys of the ports that a server opens, and their usual values, in the order of [`Server::ports`].
const NAME_SERVER_PORTS: [(&str, i64); 2] =
    [("listenPort", NAME_SERVER_PORT as i64), ("metricsPromExporterPort", 5558)];
const BROKER_PORTS: [(&str, i64); 4] =
    [("listenPort", 10911), ("metricsPromExporterPort", 5557), ("grpcServerPort", 8081), ("haListenPort", 10912)];
/// Where the port for gRPC is, among those of a broker and those of a group.
const GRPC: usize = 2;

/// The group's own port, and the two after it. Each has a VIP port and one for gRPC, as a broker's `listenPort` has.
const GROUP_PORT_COUNT: i64 = roster::PORT_COUNT as i64;

/// How far each server's ports lie above those of the one before.
const PORT_STEP: i64 = roster::PORT_STEP as i64;

pub struct Plan {
    pub name_servers: Vec<Server>,
    pub brokers: Vec<Server>,
    /// Under automatic failover, each group's name and all its ports, of which the first is in its message ids.
    pub groups: Vec<(String, Vec<u16>)>,
}

pub struct Server {
    /// Names its settings file, its store and its log lines.
    pub name: String,
    pub settings: BTreeMap<String, String>,
    /// All that it opens: first the one for clients, the one for probes, and a broker's for gRPC.
    pub ports: Vec<u16>,
}

impl Plan {
    /// `port` is the first name server's, and moves all the others.
    pub fn new(cluster: &RocketCluster, dir: &Path, port: u16) -> anyhow::Result<Self> {
        let shifts = (0..).map(|index| i64::from(port) - i64::from(NAME_SERVER_PORT) + index * PORT_STEP);
        let mut plan = Self { name_servers: Vec::new(), brokers: Vec::new(), groups: Vec::new() };
        for (index, shift) in (0..cluster.spec.name_server.replicas).zip(shifts.clone()) {
            plan.name_servers.push(Server::new(
                format!("namesrv-{index}"),
                cluster.spec.log_setting().into_iter().collect(),
                &NAME_SERVER_PORTS,
                shift,
            )?);
        }
        let path = |name: &str| {
            anyhow::Ok(dir.join(name).to_str().context("the data folder's name must be UTF-8")?.to_owned())
        };
        for (mut member, shift) in cluster.members().into_iter().zip(shifts) {
            // Ports for clients go to each group, then to its members.
            let group_shift = |plan: &Self| plan.groups.len() as i64 * GROUP_PORT_COUNT * PORT_STEP;
            if cluster.spec.broker.failover == Failover::Automatic {
                if member.id == 0 {
                    plan.groups.push((
                        member.broker_name.clone(),
                        group_ports(&member.broker_name, shift + group_shift(&plan))?,
                    ));
                }
                let (_, ports) = plan.groups.last().expect("member 0 comes first");
                member.settings.insert("groupListenPort".into(), ports[0].to_string());
                member.settings.insert("groupGrpcPort".into(), ports[GRPC].to_string());
                member.settings.insert("rosterFile".into(), path(&format!("{}.roster", member.broker_name))?);
            }
            let name = format!("{}-{}", member.broker_name, member.id);
            member.settings.insert("storePathRootDir".into(), path(&name)?);
            member.settings.insert("namesrvAddr".into(), plan.namesrv_addr());
            let mut usual_ports = BROKER_PORTS;
            usual_ports[0].1 += group_shift(&plan);
            usual_ports[GRPC].1 += group_shift(&plan);
            let mut broker = Server::new(name, member.settings, &usual_ports, shift)?;
            // The VIP port has no key.
            broker.ports.push(broker.ports[0] - 2);
            plan.brokers.push(broker);
        }
        Ok(plan)
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.name_servers.iter().chain(&self.brokers)
    }

    /// Every port that will be opened, with the name of its server or group.
    pub fn ports(&self) -> impl Iterator<Item = (&str, u16)> {
        let groups = self.groups.iter().map(|(name, ports)| (name, ports));
        let owners = self.servers().map(|server| (&server.name, &server.ports)).chain(groups);
        owners.flat_map(|(name, ports)| ports.iter().map(|&port| (name.as_str(), port)))
    }

    /// How many addresses the routes hold. An automatic group has one.
    pub fn route_size(&self) -> usize {
        if self.groups.is_empty() { self.brokers.len() } else { self.groups.len() }
    }

    /// Any broker would do. This is the first group's master, whichever member that is.
    pub fn grpc_endpoint(&self) -> String {
        let ports = self.groups.first().map_or(&self.brokers[0].ports, |(_, ports)| ports);
        format!("{HOST}:{}", ports[GRPC])
    }

    pub fn namesrv_addr(&self) -> String {
        self.name_servers.iter().map(Server::address).collect::<Vec<_>>().join(";")
    }
}

fn group_ports(name: &str, shift: i64) -> anyhow::Result<Vec<u16>> {
    let (remoting, grpc) = (BROKER_PORTS[0].1, BROKER_PORTS[GRPC].1);
    let first = [("groupListenPort", remoting), ("groupListenPort", remoting - 2), ("groupGrpcPort", grpc)];
    let turn = |turn| first.map(|(key, usual)| checked_port(usual + shift + turn * PORT_STEP, key, name));
    (0..GROUP_PORT_COUNT).flat_map(turn).collect()
}

fn checked_port(port: i64, key: &str, name: &str) -> anyhow::Result<u16> {
    let checked = u16::try_from(port).ok().filter(|&port| port > 0);
    checked.with_context(|| format!("{key} of {name} would be {port}; choose a --port nearer to {NAME_SERVER_PORT}"))
}

impl Server {
    fn new(
        name: String,
        mut settings: BTreeMap<String, String>,
        usual_ports: &[(&str, i64)],
        shift: i64,
    ) -> anyhow::Result<Self> {
        settings.insert("bindAddress".into(), HOST.to_string());
        let mut ports = Vec::new();
        for &(key, usual) in usual_ports {
            let port = checked_port(usual + shift, key, &name)?;
            settings.insert(key.into(), port.to_string());
            ports.push(port);
        }
        Ok(Self { name, settings, ports })
    }

    pub fn address(&self) -> String {
        format!("{HOST}:{}", self.ports[0])
    }

    pub fn probe_port(&self) -> u16 {
        self.ports[1]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_default_cluster_is_at_the_usual_ports() {
        let plan = Plan::new(&RocketCluster::dev_default(), Path::new("/data"), NAME_SERVER_PORT).unwrap();
        let ports: Vec<_> = plan.servers().map(|server| (server.name.as_str(), &server.ports[..])).collect();
        assert_eq!(ports, [("namesrv-0", &[9876, 5558][..]), ("broker-a-0", &[10941, 5557, 8111, 10912, 10939])]);
        assert_eq!(
            plan.groups,
            [("broker-a".into(), vec![10911, 10909, 8081, 10921, 10919, 8091, 10931, 10929, 8101])]
        );
        assert_eq!(plan.grpc_endpoint(), "127.0.0.1:8081");
    }

    #[test]
    fn servers_share_no_port_and_no_folder() {
        let mut cluster = RocketCluster::dev_default();
        cluster.spec.name_server.replicas = 3;
        (cluster.spec.broker.masters, cluster.spec.broker.slaves_per_master) = (4, 2);
        let plan = Plan::new(&cluster, Path::new("/data"), 20000).unwrap();
        assert_eq!(plan.ports().map(|(_, port)| port).collect::<BTreeSet<_>>().len(), 3 * 2 + 12 * 5 + 4 * 9);
        let folders: BTreeSet<_> = plan.brokers.iter().map(|broker| &broker.settings["storePathRootDir"]).collect();
        assert_eq!(folders.len(), 12);
        assert_eq!(plan.brokers[11].settings["namesrvAddr"], "127.0.0.1:20000;127.0.0.1:20010;127.0.0.1:20020");
        cluster.spec.broker.failover = Failover::Manual;
        assert_eq!(Plan::new(&cluster, Path::new("/data"), 19876).unwrap().grpc_endpoint(), "127.0.0.1:18081");
        assert!(Plan::new(&cluster, Path::new("/data"), 65000).is_err());
    }
}
