//! What one master has, read and written with requests that both systems answer.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use futures::future::try_join_all;
use gantry_protocol::admin::GroupConfig;
use gantry_protocol::code::request;
use gantry_protocol::names::{
    self, APACHE_ONLY_TOPIC, AUTO_CREATE_TOPIC, REPLY_TOPIC_SUFFIX, TOOLS_GROUP, TRACE_TOPIC,
};
use gantry_protocol::route::{MESSAGE_TYPE, TopicConfig, perm};
use gantry_protocol::{Command, tables};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Ignored;
use super::sides::Side;
use crate::masters::Master;

/// By topic, group and queue.
pub type Offsets = BTreeMap<String, BTreeMap<String, BTreeMap<u32, i64>>>;

/// Applications' topics and groups, without those that are ignored or that Apache keeps for itself.
#[derive(Default)]
pub struct Catalog {
    pub topics: BTreeMap<String, TopicConfig>,
    /// Apache's topics with logical queues.
    pub static_topics: BTreeSet<String>,
    pub groups: BTreeMap<String, GroupConfig>,
    /// All of them, those of Apache's own groups too.
    pub offsets: Offsets,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TopicTable {
    topic_config_table: BTreeMap<String, TopicConfig>,
    #[serde(default)]
    topic_queue_mapping_detail_map: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OffsetTable {
    /// By `topic@group`, and then by queue.
    offset_table: BTreeMap<String, BTreeMap<u32, i64>>,
}

impl Catalog {
    /// One for each master, in their order.
    pub(super) async fn of_each(side: &Side, ignored: &Ignored) -> anyhow::Result<Vec<Self>> {
        let read = async |master: &Master| Self::of(side, master, ignored).await.context(master.name.clone());
        try_join_all(side.masters.iter().map(read)).await
    }

    pub(super) async fn of(side: &Side, master: &Master, ignored: &Ignored) -> anyhow::Result<Self> {
        let ask = async |code| master.call(&Command::new(code)).await;
        let listed: TopicTable = ask(request::GET_ALL_TOPIC_CONFIG).await?.json()?;
        let groups: tables::Groups = ask(request::GET_ALL_SUBSCRIPTIONGROUP_CONFIG).await?.json()?;
        let offsets: OffsetTable = ask(request::GET_ALL_CONSUMER_OFFSET).await?.json()?;
        let mut catalog = Self {
            topics: listed.topic_config_table,
            static_topics: listed.topic_queue_mapping_detail_map.into_keys().collect(),
            groups: groups.subscription_group_table,
            offsets: Offsets::new(),
        };
        for (pair, queues) in offsets.offset_table {
            if let Some((topic, group)) = pair.split_once('@') {
                catalog.offsets.entry(topic.into()).or_default().insert(group.into(), queues);
            }
        }
        let is_route_only = |name: &str| {
            side.is_apache
                && (name == master.name || name.strip_suffix(REPLY_TOPIC_SUFFIX).unwrap_or(name) == side.cluster)
        };
        let is_wanted_group = |name: &str| !is_apaches_group(name) && ignored.groups.iter().all(|it| it != name);
        catalog.groups.retain(|name, _| is_wanted_group(name));
        catalog.topics.retain(|name, _| {
            let is_wanted = !is_apaches_topic(name) && !is_route_only(name) && !ignored.topics.contains(name);
            is_wanted && names::group_of(name).is_none_or(is_wanted_group)
        });
        Ok(catalog)
    }

    /// The groups that have an offset in `topic`, and their offsets. Apache keeps those of a deleted group.
    pub fn readers(&self, topic: &str) -> impl Iterator<Item = (&String, &BTreeMap<u32, i64>)> {
        self.offsets.get(topic).into_iter().flatten().filter(|(group, _)| self.groups.contains_key(*group))
    }

    pub fn offset(&self, topic: &str, group: &str, queue: u32) -> Option<u64> {
        (*self.offsets.get(topic)?.get(group)?.get(&queue)?).try_into().ok()
    }
}

/// Whether producers send to it. Retries, dead letters and traces are never closed: they must have somewhere to go.
pub fn is_for_producers(topic: &str) -> bool {
    !names::is_of_group(topic) && topic != TRACE_TOPIC
}

pub fn takes_writes(topic: &TopicConfig) -> bool {
    topic.perm & perm::WRITE != 0 && topic.write_queue_nums > 0
}

pub fn is_ordered(topic: &TopicConfig) -> bool {
    topic.order || topic.attributes.get(MESSAGE_TYPE).is_some_and(|kind| kind == "FIFO")
}

fn is_apaches_topic(name: &str) -> bool {
    const NAMES: [&str; 8] = [
        AUTO_CREATE_TOPIC,
        APACHE_ONLY_TOPIC,
        "BenchmarkTest",
        "CHECKPOINT_TOPIC",
        "DefaultHeartBeatSyncerTopic",
        "OFFSET_MOVED_EVENT",
        super::status::LEVELS_TOPIC,
        super::status::GIVEN_UP_TOPIC,
    ];
    NAMES.contains(&name) || name.starts_with("rmq_sys_") || name.starts_with("RMQ_SYS_TRANS_")
}

fn is_apaches_group(name: &str) -> bool {
    const NAMES: [&str; 5] = [
        TOOLS_GROUP,
        "FILTERSRV_CONSUMER",
        "SELF_TEST_C_GROUP",
        "CID_ONS-HTTP-PROXY",
        "CID_DefaultHeartBeatSyncerTopic",
    ];
    NAMES.contains(&name) || name.starts_with("CID_ONSAPI_") || name.starts_with("CID_RMQ_SYS_")
}

/// Creates a topic or replaces its settings. `edits` change its attributes, as `+name=value` or `-name`.
pub async fn put_topic(master: &Master, topic: &TopicConfig, edits: &str) -> anyhow::Result<()> {
    let request = Command::new(request::UPDATE_AND_CREATE_TOPIC)
        .with("topic", &topic.topic_name)
        .with("defaultTopic", names::AUTO_CREATE_TOPIC)
        .with("readQueueNums", topic.read_queue_nums)
        .with("writeQueueNums", topic.write_queue_nums)
        .with("perm", topic.perm)
        .with("topicFilterType", "SINGLE_TAG")
        .with("topicSysFlag", topic.topic_sys_flag)
        .with("order", topic.order)
        .with("attributes", edits);
    master.call(&request).await.map(drop)
}

/// A broker's settings, as far as it shows them.
pub async fn settings(master: &Master) -> anyhow::Result<BTreeMap<String, String>> {
    let reply = master.call(&Command::new(request::GET_BROKER_CONFIG)).await?;
    let text = String::from_utf8_lossy(&reply.body);
    Ok(text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect())
}
