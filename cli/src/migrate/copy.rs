//! `gantry migrate copy`. It adds what a new master lacks, and changes nothing that is there.
//!
//! Topics arrive closed to writes. So every group has its offset, and every consumer can find the new queues, before
//! the first message does.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::Command;
use gantry_protocol::admin::GroupConfig;
use gantry_protocol::code::request;
use gantry_protocol::names::{self, RETRY_PREFIX, TRACE_TOPIC};
use gantry_protocol::route::{MESSAGE_TYPE, TopicConfig, perm};

use super::catalog::{Catalog, is_for_producers, put_topic};
use super::report::Report;
use super::{Migration, users};
use crate::masters::Master;

/// All that any old master has.
#[derive(Default)]
struct Wanted {
    topics: BTreeMap<String, TopicConfig>,
    groups: BTreeMap<String, GroupConfig>,
    /// The groups that read each topic.
    readers: BTreeMap<String, BTreeSet<String>>,
}

/// What one new master lacks.
#[derive(Default)]
struct Plan {
    topics: Vec<TopicConfig>,
    groups: Vec<GroupConfig>,
    starts: Vec<Start>,
}

/// The queues of a topic in which a group has no offset.
#[derive(Debug, PartialEq)]
struct Start {
    group: String,
    topic: String,
    queues: Vec<u32>,
}

pub async fn run(migration @ Migration { sides, ignored }: &Migration, dry_run: bool) -> anyhow::Result<()> {
    let mut report = Report::new(dry_run);
    let (old, new) = (Catalog::of_each(&sides.old, ignored).await?, Catalog::of_each(&sides.new, ignored).await?);
    let mut wanted = Wanted::of(&old, &new, &mut report);
    if sides.new.is_apache {
        // Apache makes this one itself, and refuses to be told to.
        wanted.topics.remove(TRACE_TOPIC);
    }
    for (master, catalog) in sides.new.masters.iter().zip(&new) {
        let (Plan { topics, groups, starts }, broker) = (wanted.plan(catalog), &master.name);
        let create_topic = async |topic: &TopicConfig| {
            let kind = topic.attributes.get(MESSAGE_TYPE).map(|kind| format!("+{MESSAGE_TYPE}={kind}"));
            put_topic(master, topic, &kind.unwrap_or_default()).await
        };
        let create_group = async |group| {
            master.call(&Command::new(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_json(group)).await.map(drop)
        };
        report.carry_out(broker, "create group", &groups, |it| it.group_name.clone(), create_group).await;
        report.carry_out(broker, "create topic", &topics, |it| it.topic_name.clone(), create_topic).await;
        let pair = |Start { group, topic, .. }: &Start| format!("{group} in {topic}");
        report.carry_out(broker, "start group", &starts, pair, async |it| start(master, it).await).await;
    }
    users::copy(migration, &mut report).await?;
    report.finish()
}

async fn start(master: &Master, Start { group, topic, queues }: &Start) -> anyhow::Result<()> {
    for queue in queues {
        let about_queue = |code| Command::new(code).with("topic", topic).with("queueId", queue);
        let first: i64 = master.call(&about_queue(request::GET_MIN_OFFSET)).await?.fields.required("offset")?;
        let commit = about_queue(request::UPDATE_CONSUMER_OFFSET).with("consumerGroup", group);
        master.call(&commit.with("commitOffset", first.max(0))).await?;
    }
    Ok(())
}

impl Wanted {
    fn of(old: &[Catalog], new: &[Catalog], report: &mut Report) -> Self {
        let mut wanted = Self::default();
        for (name, group) in old.iter().flat_map(|catalog| &catalog.groups) {
            match names::check_group(name) {
                Ok(()) => drop(wanted.groups.entry(name.clone()).or_insert_with(|| group.clone())),
                Err(refused) => report.problem(format_args!("cannot copy a group: {}", refused.remark)),
            }
        }
        for (catalog, (name, topic)) in old.iter().flat_map(|it| it.topics.iter().map(move |topic| (it, topic))) {
            // Dead letters and the retries of POP get their topics when they are needed.
            let retries_of = name.strip_prefix(RETRY_PREFIX).filter(|group| wanted.groups.contains_key(*group));
            if names::group_of(name) != retries_of {
                continue;
            }
            let is_made = new.iter().all(|catalog| catalog.topics.contains_key(name));
            if let Some(why) = obstacle(catalog, topic).filter(|_| !is_made) {
                report.problem(format_args!("cannot copy the topic {name}: {why}"));
                continue;
            }
            if topic.attributes.contains_key("reserve.time") && !is_made {
                report.note(format_args!("{name} loses its reserve.time: a broker has one retention for all topics"));
            }
            let merged = wanted.topics.entry(name.clone()).or_insert_with(|| topic.clone());
            merged.write_queue_nums = merged.write_queue_nums.max(topic.write_queue_nums);
            merged.read_queue_nums = merged.read_queue_nums.max(topic.read_queue_nums).max(merged.write_queue_nums);
            merged.perm |= topic.perm;
            let readers = catalog.readers(name).map(|(group, _)| group).filter(|it| wanted.groups.contains_key(*it));
            wanted.readers.entry(name.clone()).or_default().extend(readers.cloned());
        }
        wanted
    }

    fn plan(&self, here: &Catalog) -> Plan {
        let mut plan = Plan::default();
        plan.groups.extend(self.groups.values().filter(|it| !here.groups.contains_key(&it.group_name)).cloned());
        for (name, topic) in &self.topics {
            if !here.topics.contains_key(name) {
                // A strict order would fix producers' lists to these queues, closed or not. It comes when they open.
                let perm = if is_for_producers(name) { topic.perm & !perm::WRITE } else { topic.perm };
                plan.topics.push(TopicConfig { perm, order: false, ..topic.clone() });
            }
            let count = here.topics.get(name).unwrap_or(topic).read_queue_nums;
            for group in &self.readers[name] {
                let queues: Vec<_> = (0..count).filter(|&queue| here.offset(name, group, queue).is_none()).collect();
                if !queues.is_empty() {
                    plan.starts.push(Start { group: group.clone(), topic: name.clone(), queues });
                }
            }
        }
        plan
    }
}

/// Why a plain topic would not do the same.
fn obstacle(catalog: &Catalog, topic: &TopicConfig) -> Option<&'static str> {
    let has = |name: &str, value: &str| topic.attributes.get(name).is_some_and(|it| it == value);
    if catalog.static_topics.contains(&topic.topic_name) {
        Some("Gantry has no static topics")
    } else if has("cleanup.policy", "COMPACTION") {
        Some("Gantry does not compact topics")
    } else {
        has("queue.type", "BatchCQ").then_some("Gantry has no batch queues")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(topics: &[(&str, u32)], groups: &[&str], offsets: &[(&str, &str, u32)]) -> Catalog {
        let mut catalog = Catalog::default();
        catalog
            .topics
            .extend(topics.iter().map(|&(name, count)| (name.into(), TopicConfig::new(name, count, count, 6))));
        let group = |name: &str| (name.into(), GroupConfig { group_name: name.into(), ..GroupConfig::default() });
        catalog.groups.extend(groups.iter().copied().map(group));
        for &(topic, group, queue) in offsets {
            catalog.offsets.entry(topic.into()).or_default().entry(group.into()).or_default().insert(queue, 7);
        }
        catalog
    }

    fn plan(old: &[Catalog], here: &Catalog) -> Plan {
        Wanted::of(old, std::slice::from_ref(here), &mut Report::default()).plan(here)
    }

    #[test]
    fn topics_arrive_closed_with_the_most_queues_and_only_a_groups_own_retries_come_along() {
        let topics = [("T", 2), ("%RETRY%g", 1), ("%RETRY%g_T", 1), ("%DLQ%g", 1)];
        let old = [catalog(&topics, &["g"], &[("T", "g", 0), ("T", "deleted", 0)]), catalog(&[("T", 3)], &[], &[])];
        let plan = plan(&old, &Catalog::default());
        assert_eq!(plan.topics, [TopicConfig::new("%RETRY%g", 1, 1, 6), TopicConfig::new("T", 3, 3, 4)]);
        assert_eq!(plan.starts, [Start { group: "g".into(), topic: "T".into(), queues: vec![0, 1, 2] }]);
    }

    #[test]
    fn a_second_run_keeps_what_is_there_and_fills_the_gaps() {
        let old = [catalog(&[("T", 8)], &["g"], &[("T", "g", 0)])];
        let plan = plan(&old, &catalog(&[("T", 2)], &["g"], &[("T", "g", 0)]));
        assert!(plan.topics.is_empty() && plan.groups.is_empty());
        assert_eq!(plan.starts, [Start { group: "g".into(), topic: "T".into(), queues: vec![1] }]);
    }
}
