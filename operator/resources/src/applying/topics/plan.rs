//! What each master is told about a topic. No I/O.
//!
//! Queues go in three steps, and the masters' own records say how far that has come:
//!
//! | A master has                             | Step                                                      |
//! |------------------------------------------|-----------------------------------------------------------|
//! | Too many queues                          | Close them to writes, and note the time in an attribute   |
//! | That note, and it is recent              | Wait, while producers may still use the old route         |
//! | That note, and it is old                 | Ask it to close them to reads, which it does once consumed |

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::route::{
    MESSAGE_TYPE, ORDER_QUEUES, OrderQueues, PINNED, TopicConfig, format_order_queues, parse_order_queues, perm,
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::applying::Master;
use crate::applying::verdict::{Verdict, some_of};
use crate::{MessageType, Permission, RocketTopic, TopicDetails};

/// When queues that are still readable were closed to writes, in seconds since 1970.
const CLOSED_AT: &str = "gantry.closedAt";
/// The attributes that follow from the resource. Any others are left alone.
pub const ATTRIBUTES: [&str; 4] = [MESSAGE_TYPE, ORDER_QUEUES, PINNED, CLOSED_AT];

/// Stock clients refresh their routes every 30 s.
const ROUTE_AGE_MAX: SignedDuration = SignedDuration::from_secs(40);

pub type Seen = Master<BTreeMap<String, TopicConfig>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Put(TopicConfig),
    /// As `Put`, once the master has closed the read queues that this leaves out.
    Close(TopicConfig),
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// For the masters that the topic belongs on.
    pub staying: Vec<(&'a str, Step)>,
    /// For those that have it and should not.
    pub leaving: Vec<(&'a str, Step)>,
    pub troubles: Vec<Verdict>,
    pub details: TopicDetails,
}

pub fn plan<'a>(topic: &RocketTopic, seen: &'a [Seen], now: Timestamp) -> Result<Plan<'a>, Verdict> {
    let (name, spec) = (topic.topic_name(), &topic.spec);
    let placed = placement(topic, seen)?;
    let open: Vec<_> = seen.iter().filter(|it| !it.is_draining && placed.contains(&*it.name)).collect();
    if open.is_empty() {
        let message = "each group that the topic belongs on is draining: name another in brokerNames";
        return Err(Verdict::waiting("BrokersDraining", message));
    }
    let is_chosen = spec.ordered || !spec.broker_names.is_empty();
    let may_leave = open.iter().all(|master| master.has.is_ok());

    let mut plan = Plan::default();
    for master in seen {
        let stays = placed.contains(&*master.name);
        let has = match &master.has {
            // A drain has the last word, but it waits for a pinned or ordered topic to leave.
            _ if master.is_draining && stays => continue,
            Ok(topics) => topics.get(name),
            Err(_) if master.is_draining && !is_chosen => continue,
            Err(verdict) => {
                plan.troubles.push(verdict.clone());
                continue;
            }
        };
        let is_bound = |has: &TopicConfig| is_chosen || has.order || has.attributes.contains_key(PINNED);
        if !(stays || may_leave && has.is_some_and(is_bound)) {
            continue;
        }
        let wanted = wanted(topic, has, stays.then_some(&placed));
        let (step, trouble) = step(&master.name, has, wanted, now);
        let steps = if stays { &mut plan.staying } else { &mut plan.leaving };
        steps.extend(step.map(|step| (&*master.name, step)));
        plan.troubles.extend(trouble);
    }
    plan.details = TopicDetails {
        topic_name: Some(name.into()),
        write_queues: Some((spec.write_queues_per_master() * open.len() as u32).cast_signed()),
        broker_names: open.iter().map(|master| master.name.clone()).collect(),
    };
    Ok(plan)
}

/// The groups that the topic belongs on.
fn placement<'a>(topic: &RocketTopic, seen: &'a [Seen]) -> Result<BTreeSet<&'a str>, Verdict> {
    let spec = &topic.spec;
    let those = |is_placed: &dyn Fn(&Seen) -> bool| -> BTreeSet<&'a str> {
        seen.iter().filter(|master| is_placed(master)).map(|master| &*master.name).collect()
    };
    let fixed = if spec.ordered { order_queues(topic.topic_name(), seen) } else { OrderQueues::new() };
    let is_new = topic.status.as_ref().is_none_or(|status| status.details.broker_names.is_empty());
    if is_new && fixed.values().any(|&count| count != spec.write_queues_per_master()) {
        let queues = format_order_queues(&fixed);
        let message =
            format!("the topic is ordered over {queues}, and other queues would move its keys: declare those");
        return Err(Verdict::refused("OrderedQueuesDiffer", message));
    }

    if !spec.broker_names.is_empty() {
        let placed = those(&|master| spec.broker_names.contains(&master.name));
        let unknown = spec.broker_names.iter().filter(|name| !placed.contains(name.as_str()));
        // A misspelt name must not close the topic everywhere else.
        return match some_of(unknown.map(|name| format!("{name:?}")), ", ") {
            none if none.is_empty() => Ok(placed),
            unknown => Err(Verdict::waiting("BrokerNotFound", format!("the cluster has no group {unknown}"))),
        };
    }
    let kept = those(&|master| fixed.contains_key(&master.name));
    match seen.iter().find_map(|master| master.has.as_ref().err()) {
        _ if !kept.is_empty() => Ok(kept),
        // The master that does not answer may be the one that has the topic.
        Some(verdict) if spec.ordered => Err(verdict.clone()),
        _ => Ok(those(&|master| !master.is_draining)),
    }
}

/// The queues that a topic is ordered over already, as name servers work them out.
fn order_queues(name: &str, seen: &[Seen]) -> OrderQueues {
    let listed = |master: &Seen| {
        let topic = master.has.as_ref().ok()?.get(name).filter(|topic| topic.order)?;
        let listed = topic.attributes.get(ORDER_QUEUES).and_then(|queues| parse_order_queues(queues));
        Some(listed.unwrap_or_else(|| [(master.name.clone(), topic.write_queue_nums)].into()))
    };
    seen.iter().filter_map(listed).flatten().collect()
}

/// What a master has in the end. `placed` is `None` for one that the topic leaves.
fn wanted(topic: &RocketTopic, has: Option<&TopicConfig>, placed: Option<&BTreeSet<&str>>) -> TopicConfig {
    let spec = &topic.spec;
    let (read_queue_nums, write_queue_nums) = match placed {
        Some(_) => (spec.read_queues_per_master(), spec.write_queues_per_master()),
        // Timers and transactions that are pending there need a queue to arrive in.
        None => (1, 0),
    };
    let order = placed.filter(|_| spec.ordered);
    let shares = |placed: &BTreeSet<&str>| placed.iter().map(|&name| (name.into(), write_queue_nums)).collect();
    let own = [
        (MESSAGE_TYPE, spec.message_type.map(|kind| apache_name(kind).to_owned())),
        (ORDER_QUEUES, order.map(|placed| format_order_queues(&shares(placed)))),
        (PINNED, (placed.is_none() || !spec.broker_names.is_empty()).then(|| true.to_string())),
    ];
    let mut attributes = has.map(|has| has.attributes.clone()).unwrap_or_default();
    attributes.retain(|name, _| !ATTRIBUTES.contains(&name.as_str()));
    attributes.extend(own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    TopicConfig {
        topic_name: topic.topic_name().into(),
        read_queue_nums,
        write_queue_nums,
        perm: match spec.permission {
            Permission::ReadWrite => perm::READ | perm::WRITE,
            Permission::ReadOnly => perm::READ,
            Permission::WriteOnly => perm::WRITE,
            Permission::Closed => 0,
        },
        topic_sys_flag: has.map_or(0, |has| has.topic_sys_flag),
        order: order.is_some(),
        attributes,
    }
}

fn apache_name(kind: MessageType) -> &'static str {
    match kind {
        MessageType::Normal => "NORMAL",
        MessageType::Fifo => "FIFO",
        MessageType::Delay => "DELAY",
        MessageType::Transaction => "TRANSACTION",
        MessageType::Mixed => "MIXED",
    }
}

/// The next step from `has` to `wanted`, and what is waited for after it.
fn step(
    master: &str,
    has: Option<&TopicConfig>,
    wanted: TopicConfig,
    now: Timestamp,
) -> (Option<Step>, Option<Verdict>) {
    // A queue that took writes may hold messages even if it was never readable.
    let queues = |has: &TopicConfig| has.read_queue_nums.max(has.write_queue_nums);
    let Some(has) = has.filter(|has| queues(has) > wanted.read_queue_nums) else {
        return ((has != Some(&wanted)).then_some(Step::Put(wanted)), None);
    };
    let noted = has.attributes.get(CLOSED_AT).and_then(|text| Timestamp::from_second(text.parse().ok()?).ok());
    let closed_at =
        noted.filter(|&noted| has.write_queue_nums <= wanted.read_queue_nums && noted <= now).unwrap_or(now);
    let mut closing = TopicConfig { read_queue_nums: queues(has), ..wanted.clone() };
    closing.attributes.insert(CLOSED_AT.into(), closed_at.as_second().to_string());

    let is_closing = *has == closing;
    if is_closing && now.duration_since(closed_at) >= ROUTE_AGE_MAX {
        return (Some(Step::Close(wanted)), None);
    }
    let seconds = ROUTE_AGE_MAX.as_secs();
    let message =
        format!("the closing queues of {master} have left the write route, and producers get {seconds} s to notice");
    ((!is_closing).then_some(Step::Put(closing)), Some(Verdict::waiting("WaitingForRoutes", message)))
}
