//! The cluster as a whole: each master's lists, added up by name.

use std::collections::BTreeMap;

use gantry_protocol::code::request;
use gantry_protocol::route::perm;
use gantry_protocol::survey::{GroupRow, LagRow, Rate, TopicRow};
use gantry_protocol::{Command, names};
use serde::Serialize;

use crate::exit::Exit;
use crate::masters::{Master, Masters, On};

/// Which rows to ask for.
#[derive(Clone, Copy, Default)]
pub struct Only<'a> {
    pub group: Option<&'a str>,
    pub topic: Option<&'a str>,
    /// Leave out what has neither traffic nor a lag.
    pub busy: bool,
}

impl Only<'_> {
    pub fn request(self, code: i32) -> Command<'static> {
        // An empty field counts as absent.
        Command::new(code)
            .with("group", self.group.unwrap_or_default())
            .with("topic", self.topic.unwrap_or_default())
            .with("busy", if self.busy { "true" } else { "" })
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Topic {
    pub name: String,
    /// Masters that differ give `differs` here, and in the next.
    pub message_type: Option<String>,
    pub permission: &'static str,
    pub ordered: bool,
    pub brokers: Vec<String>,
    /// Over all of those.
    pub read_queues: u32,
    pub write_queues: u32,
    pub messages: u64,
    pub rate: Rate,
}

impl Topic {
    /// Whether it holds a group's retries or dead letters.
    pub fn is_of_group(&self) -> bool {
        names::is_of_group(&self.name)
    }
}

pub fn permission(bits: u32) -> &'static str {
    match (bits & perm::READ != 0, bits & perm::WRITE != 0) {
        (true, true) => "read-write",
        (true, false) => "read-only",
        (false, true) => "write-only",
        (false, false) => "closed",
    }
}

pub async fn topics(masters: &Masters, only: Only<'_>) -> anyhow::Result<Vec<Topic>> {
    let request = only.request(request::LIST_TOPICS);
    Ok(add_topics(masters.gather(async |master| master.rows(&request, usize::MAX).await).await?))
}

fn add_topics(lists: Vec<On<Vec<TopicRow>>>) -> Vec<Topic> {
    let mut topics = BTreeMap::<String, Topic>::new();
    for (broker, row) in lists.iter().flat_map(|on| on.it.iter().map(|row| (&on.broker, row))) {
        let topic = topics.entry(row.name.clone()).or_insert_with(|| Topic {
            name: row.name.clone(),
            message_type: row.message_type.clone(),
            permission: permission(row.perm),
            ..Topic::default()
        });
        if topic.brokers.last() == Some(broker) {
            continue;
        }
        if topic.permission != permission(row.perm) {
            topic.permission = "differs";
        }
        if topic.message_type != row.message_type {
            topic.message_type = Some("differs".to_owned());
        }
        topic.brokers.push(broker.clone());
        topic.ordered |= row.ordered;
        topic.read_queues += row.read_queues;
        topic.write_queues += row.write_queues;
        topic.messages += row.messages;
        topic.rate += row.rate;
    }
    topics.into_values().collect()
}

/// By group, and then by topic.
pub async fn lags(masters: &Masters, only: Only<'_>) -> anyhow::Result<Vec<LagRow>> {
    let request = only.request(request::LIST_LAGS);
    let lists = masters.gather(async |master| master.rows::<LagRow>(&request, usize::MAX).await).await?;
    let mut rows: Vec<_> = lists.into_iter().flat_map(|on| on.it).collect();
    rows.sort_by(|one, other| (&one.group, &one.topic).cmp(&(&other.group, &other.topic)));
    rows.dedup_by(|row, sum| {
        let is_same = (&row.group, &row.topic) == (&sum.group, &sum.topic);
        if is_same {
            sum.lag += row.lag;
            sum.rate += row.rate;
            sum.oldest_ms = sum.oldest_ms.into_iter().chain(row.oldest_ms).min();
        }
        is_same
    });
    Ok(rows)
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub name: String,
    pub consume_enabled: bool,
    /// The most that any master sees.
    pub members: usize,
    pub dead_letters: u64,
}

pub async fn groups(masters: &Masters, only: Only<'_>) -> anyhow::Result<Vec<Group>> {
    let request = only.request(request::LIST_GROUPS);
    let lists = masters.gather(async |master| master.rows::<GroupRow>(&request, usize::MAX).await).await?;
    let mut groups = BTreeMap::<String, Group>::new();
    for GroupRow { name, consume_enabled, members, dead_letters } in lists.into_iter().flat_map(|on| on.it) {
        let group = groups.entry(name.clone()).or_insert(Group { name, consume_enabled, ..Group::default() });
        group.consume_enabled &= consume_enabled;
        group.members = group.members.max(members);
        group.dead_letters += dead_letters.end - dead_letters.start;
    }
    Ok(groups.into_values().collect())
}

/// Unlike Apache's request for a group's settings, this creates none.
pub async fn group(masters: &Masters, name: &str) -> anyhow::Result<Group> {
    names::check_group(name)?;
    let found = groups(masters, Only { group: Some(name), ..Only::default() }).await?.pop();
    masters.found(found, format_args!("group {name} does not exist"))
}

/// The same on one master.
pub async fn group_on(master: &Master, name: &str) -> anyhow::Result<Option<GroupRow>> {
    Ok(master.rows(&Only { group: Some(name), ..Only::default() }.request(request::LIST_GROUPS), 1).await?.pop())
}

pub fn no_group(name: &str) -> anyhow::Error {
    Exit::NotFound.because(format!("group {name} does not exist"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_counts_once_on_each_master_and_shows_where_they_differ() {
        let row = |perm| TopicRow {
            name: "orders".into(),
            read_queues: 4,
            write_queues: 2,
            perm,
            ordered: false,
            message_type: None,
            messages: 10,
            rate: Rate::default(),
        };
        let lists = [("a", vec![row(6), row(6)]), ("b", vec![row(4)])];
        let topics = add_topics(lists.map(|(broker, it)| On { broker: broker.into(), it }).into());
        let [Topic { read_queues: 8, write_queues: 4, messages: 20, permission: "differs", .. }] = topics[..] else {
            panic!("{topics:?}")
        };
    }
}
