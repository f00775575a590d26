//! What an admin's request makes of a topic's settings.

use std::collections::BTreeMap;

use gantry_protocol::Refused;
use gantry_protocol::names::{self, AUTO_CREATE_TOPIC};
use gantry_protocol::route::{ORDER_QUEUES, QUEUES_MAX, TopicConfig, parse_order_queues, perm};
use gantry_store::{Change, Log, Topic};
use serde::Deserialize;

const ATTRIBUTE_BYTES_MAX: usize = 16 << 10;

pub type Attributes = BTreeMap<String, String>;

/// An attribute, and its new value if it is to have one.
type Edit<'a> = (&'a str, Option<&'a str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicConfigs {
    pub topic_config_list: Vec<TopicConfig>,
}

/// Reads `+name=value` and `-name`, which have commas between them.
pub fn parse_edits(edits: &str) -> Result<Vec<Edit<'_>>, Refused> {
    let parse = |edit| {
        let set = str::strip_prefix(edit, '+').and_then(|pair| pair.split_once('='));
        set.map(|(name, value)| (name, Some(value)))
            .or(edit.strip_prefix('-').map(|name| (name, None)))
            .ok_or_else(|| Refused::invalid(format!("\"{edit:.64}\" is not +name=value or -name")))
    };
    edits.split_terminator(',').map(parse).collect()
}

/// The topic that `config` describes, with the attributes that it has now after `edits`.
pub fn edited<'a>(
    log: &Log<'_>,
    config: &TopicConfig,
    edits: impl IntoIterator<Item = Edit<'a>>,
) -> Result<Change, Refused> {
    let name = &config.topic_name;
    check_name(name)?;
    let mut attributes = log.topic(name).map(|topic| topic.attributes.clone()).unwrap_or_default();
    for (name, value) in edits {
        match value {
            Some(value) => attributes.insert(name.to_owned(), value.to_owned()),
            None => attributes.remove(name),
        };
    }
    if attributes.iter().map(|(name, value)| name.len() + value.len() + 2).sum::<usize>() > ATTRIBUTE_BYTES_MAX {
        return Err(Refused::invalid(format!("a topic's attributes take at most {ATTRIBUTE_BYTES_MAX} bytes")));
    }
    if attributes.get(ORDER_QUEUES).is_some_and(|queues| parse_order_queues(queues).is_none()) {
        return Err(Refused::invalid(format!("{ORDER_QUEUES} must look like broker-a:8;broker-b:8")));
    }
    if config.read_queue_nums.max(config.write_queue_nums) > QUEUES_MAX {
        return Err(Refused::invalid(format!("a topic has at most {QUEUES_MAX} queues on one broker")));
    }
    if config.perm > perm::READ | perm::WRITE | perm::INHERIT {
        return Err(Refused::invalid("perm is 4 to read, 2 to write, or 6 for both"));
    }
    let topic = Topic {
        read_queues: config.read_queue_nums,
        write_queues: config.write_queue_nums,
        perm: config.perm,
        sys_flag: config.topic_sys_flag,
        // `mqadmin updateTopicPerm` says that the topic has no order, and does not mean to end it.
        ordered: config.order || attributes.contains_key(ORDER_QUEUES),
        attributes,
    };
    Ok(Change::PutTopic { name: name.clone(), topic })
}

pub fn check_name(name: &str) -> Result<(), Refused> {
    if name == AUTO_CREATE_TOPIC {
        return Err(Refused::invalid(format!("{name} is reserved: it follows autoCreateTopicEnable")));
    }
    names::check_topic(name)
}
