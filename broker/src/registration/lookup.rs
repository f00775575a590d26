//! What a broker needs to find out before it registers.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use futures::future::join_all;
use gantry_protocol::code::request;
use gantry_protocol::route::{ClusterInfo, MemberGroupReply};
use gantry_protocol::{Command, Dialer};
use serde::de::DeserializeOwned;
use tracing::{debug, warn};

use super::RESOLVE_RETRY;

const ASK_TIMEOUT: Duration = Duration::from_secs(3);

/// The IPv4 addresses of `host:port`, of which there is at least one.
pub async fn resolve(name: &str) -> io::Result<BTreeSet<SocketAddr>> {
    let addresses: BTreeSet<_> = tokio::net::lookup_host(name).await?.filter(SocketAddr::is_ipv4).collect();
    if addresses.is_empty() { Err(io::Error::other("it has no IPv4 address")) } else { Ok(addresses) }
}

pub async fn resolve_all(names: &[String]) -> Vec<SocketAddr> {
    join_all(names.iter().map(|name| resolve(name))).await.into_iter().flatten().flatten().collect()
}

/// The replication addresses of a group's registered members by broker id, merged over the name servers that answer.
/// `None` if none does.
///
/// A name server that has just started does not know a member until it registers again, which takes a few seconds.
pub async fn members(
    dialer: &Dialer,
    namesrv_addrs: &[String],
    cluster: &str,
    name: &str,
    cluster_id: Option<&str>,
) -> Option<BTreeMap<u64, String>> {
    let mut request =
        Command::new(request::GET_BROKER_MEMBER_GROUP).with("clusterName", cluster).with("brokerName", name);
    if let Some(cluster_id) = cluster_id {
        request.fields.push("clusterId", cluster_id);
    }
    let groups = ask_all::<MemberGroupReply>(dialer, namesrv_addrs, &request).await.into_iter();
    groups.map(|reply| reply.broker_member_group.ha_server_addrs).reduce(|mut all, more| {
        all.extend(more);
        all
    })
}

/// The addresses of the cluster's groups by broker name and id, merged over the name servers that answer.
pub async fn groups(
    dialer: &Dialer,
    namesrv_addrs: &[String],
    cluster: &str,
) -> BTreeMap<String, BTreeMap<u64, String>> {
    let infos = ask_all::<ClusterInfo>(dialer, namesrv_addrs, &Command::new(request::GET_BROKER_CLUSTER_INFO)).await;
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, group) in infos.into_iter().flat_map(|info| info.own().broker_addr_table) {
        if group.cluster == cluster {
            groups.entry(name).or_default().extend(group.broker_addrs);
        }
    }
    groups
}

async fn ask_all<T: DeserializeOwned>(dialer: &Dialer, namesrv_addrs: &[String], request: &Command<'_>) -> Vec<T> {
    let answers =
        join_all(resolve_all(namesrv_addrs).await.into_iter().map(|address| ask(dialer, address, request))).await;
    let note = |error: &anyhow::Error| debug!(%error, "a name server does not list the brokers");
    answers.into_iter().filter_map(|answer| answer.inspect_err(note).ok()).collect()
}

async fn ask<T: DeserializeOwned>(dialer: &Dialer, address: SocketAddr, request: &Command<'_>) -> anyhow::Result<T> {
    Ok(dialer.connect(address).await?.call(request, ASK_TIMEOUT).await?.json()?)
}

/// The local address that leads to the name servers, and so most likely to their clients. Waits until there is one.
pub async fn local_address(namesrv_addrs: &[String]) -> Ipv4Addr {
    let find = async || resolve_all(namesrv_addrs).await.into_iter().find_map(source_address);
    if let Some(address) = find().await {
        return address;
    }
    warn!(?namesrv_addrs, "waiting for a name server's name to resolve, to learn which address to give clients");
    loop {
        tokio::time::sleep(RESOLVE_RETRY).await;
        if let Some(address) = find().await {
            return address;
        }
    }
}

/// Connecting a UDP socket sends nothing, but makes the kernel choose a route.
fn source_address(towards: SocketAddr) -> Option<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect(towards).ok()?;
    match socket.local_addr().ok()?.ip() {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(_) => None,
    }
}
