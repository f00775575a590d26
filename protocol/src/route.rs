//! What brokers tell a name server, and what it tells clients: Apache's bodies, under Apache's member names.
//!
//! Write them with [`crate::json`], which leaves the broker ids bare, as clients need them.

mod registration;
mod topic_table;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::code::reply;
use crate::{Fields, Refused};

pub use registration::{Identity, RegisteredTopics};
pub use topic_table::DataVersion;

/// The broker id of a group's master. Slaves have higher ones.
pub const MASTER_ID: u64 = 0;

/// The bits of a topic's or a broker's permission.
pub mod perm {
    /// Topics may be created from this one, as from a template.
    pub const INHERIT: u32 = 1;
    pub const WRITE: u32 = 2;
    pub const READ: u32 = 4;
}

/// A topic on one broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicConfig {
    pub topic_name: String,
    pub read_queue_nums: u32,
    pub write_queue_nums: u32,
    /// Bits of [`perm`].
    pub perm: u32,
    #[serde(default)]
    pub topic_sys_flag: u32,
    /// Strict order: producers keep the topic's queues in their list while a master is down.
    #[serde(default)]
    pub order: bool,
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
}

/// The attribute of a strictly ordered topic that lists its queues on every group, as `broker-a:8;broker-b:8`.
/// Each broker registers all of it, so the list stays whole while any one of them lives.
pub const ORDER_QUEUES: &str = "order.queues";

/// The one namespace of Apache's key-value requests that Gantry has. Its keys are topics, and its values [`ORDER_QUEUES`].
pub const ORDER_NAMESPACE: &str = "ORDER_TOPIC_CONFIG";

/// Refuses a key-value request about any other namespace.
pub fn check_namespace(fields: &Fields<'_>) -> Result<(), Refused> {
    if fields.text("namespace")? == ORDER_NAMESPACE {
        return Ok(());
    }
    let remark = format!("only the namespace {ORDER_NAMESPACE} is supported: name servers keep no data of their own");
    Err(Refused::new(reply::REQUEST_CODE_NOT_SUPPORTED, remark))
}

/// The attribute of a topic that stays on the groups that were chosen for it. A new group does not copy it.
pub const PINNED: &str = "gantry.pinned";

/// The attribute that says which messages gRPC clients may send to a topic, such as `FIFO`.
pub const MESSAGE_TYPE: &str = "message.type";
/// The most read or write queues of one topic on one of Gantry's brokers.
pub const QUEUES_MAX: u32 = 1024;

/// How many queues each group has, by broker name.
pub type OrderQueues = BTreeMap<String, u32>;

pub fn parse_order_queues(text: &str) -> Option<OrderQueues> {
    let share = |share: &str| {
        let (name, count) = share.split_once(':').filter(|(name, _)| !name.is_empty())?;
        Some((name.to_owned(), count.parse::<u16>().ok()?.into()))
    };
    text.split(';').map(share).collect()
}

pub fn format_order_queues(queues: &OrderQueues) -> String {
    queues.iter().map(|(name, count)| format!("{name}:{count}")).collect::<Vec<_>>().join(";")
}

impl TopicConfig {
    pub fn new(name: impl Into<String>, read_queue_nums: u32, write_queue_nums: u32, perm: u32) -> Self {
        Self { topic_name: name.into(), read_queue_nums, write_queue_nums, perm, ..Self::default() }
    }
}

/// Where a topic's queues are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicRoute {
    #[serde(default)]
    pub broker_datas: Vec<BrokerData>,
    pub queue_datas: Vec<QueueData>,
    /// Set for a strictly ordered topic: the queues that producers choose among, dead or alive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_topic_conf: Option<String>,
    /// Always empty. Filter servers are long gone, but clients still read the member.
    #[serde(skip_deserializing)]
    pub filter_server_table: BTreeMap<String, Vec<String>>,
    /// As in [`ClusterInfo`], for the brokers of this route.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub external_brokers: BTreeSet<String>,
}

/// A group's live members.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrokerData {
    pub cluster: String,
    pub broker_name: String,
    /// `host:port` by broker id.
    pub broker_addrs: BTreeMap<u64, String>,
}

/// A group's share of a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueData {
    pub broker_name: String,
    pub read_queue_nums: u32,
    pub write_queue_nums: u32,
    pub perm: u32,
    #[serde(default)]
    pub topic_sys_flag: u32,
}

/// Every group that a name server knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInfo {
    /// By broker name.
    pub broker_addr_table: BTreeMap<String, BrokerData>,
    /// The broker names of each cluster.
    pub cluster_addr_table: BTreeMap<String, BTreeSet<String>>,
    /// Gantry's addition: the names of those that belong to another system, and only register here.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub external_brokers: BTreeSet<String>,
}

impl ClusterInfo {
    /// Without the external brokers, which must never be sent a request that is signed with this cluster's keys.
    #[must_use]
    pub fn own(mut self) -> Self {
        let external = std::mem::take(&mut self.external_brokers);
        self.broker_addr_table.retain(|name, _| !external.contains(name));
        self.cluster_addr_table.retain(|_, names| {
            names.retain(|name| !external.contains(name));
            !names.is_empty()
        });
        self
    }
}

/// The reply to `GET_BROKER_MEMBER_GROUP`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberGroupReply {
    pub broker_member_group: MemberGroup,
}

/// A group's live members, as the members themselves ask for them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberGroup {
    pub cluster: String,
    pub broker_name: String,
    pub broker_addrs: BTreeMap<u64, String>,
    /// Each member's replication address. Gantry's addition: Apache's name servers leave it out.
    #[serde(default)]
    pub ha_server_addrs: BTreeMap<u64, String>,
}

/// The reply to the requests that list topics.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicList {
    pub topic_list: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    #[test]
    fn a_route_is_compact_with_bare_broker_ids() {
        let text = concat!(
            r#"{"brokerDatas":[{"cluster":"c","brokerName":"a","brokerAddrs":{0:"m:1",1:"s:1"}}],"#,
            r#""queueDatas":[{"brokerName":"a","readQueueNums":8,"writeQueueNums":4,"perm":6,"topicSysFlag":0}],"#,
            r#""filterServerTable":{}}"#,
        );
        let route: TopicRoute = json::from_slice(text.as_bytes()).unwrap();
        assert_eq!(route.broker_datas[0].broker_addrs[&1], "s:1");
        assert_eq!(String::from_utf8(json::to_vec(&route)).unwrap(), text);
    }
}
