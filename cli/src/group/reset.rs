//! `gantry group reset`.

use anyhow::ensure;
use futures::future::try_join_all;
use gantry_protocol::code::{reply, request};
use gantry_protocol::consumer::OPEN;
use gantry_protocol::stats::ResetOffsets;
use gantry_protocol::{Command, names};
use serde::Serialize;

use crate::masters::{Master, On, Scope, unless_refused};
use crate::output::{self, Consent};
use crate::start::Start;
use crate::terminal::note;
use crate::{survey, topic};

#[derive(clap::Args)]
pub struct Args {
    group: String,
    topic: String,
    /// first, last, or a time: 2027-01-31T09:00:00Z, '2027-01-31 09:00', '15m ago'
    #[arg(long, value_name = "WHERE", value_parser = Start::parse, required_unless_present_any = ["offset", "like"])]
    to: Option<Start>,
    /// The offset of the next message to consume, in one queue
    #[arg(long, value_name = "N", conflicts_with = "to", requires = "queue", value_parser = clap::value_parser!(i64).range(0..))]
    offset: Option<i64>,
    /// Where this other group is in the topic
    #[arg(long, value_name = "GROUP", conflicts_with_all = ["to", "offset", "queue"])]
    like: Option<String>,
    /// Only this broker's queues
    #[arg(long, value_name = "NAME")]
    broker: Option<String>,
    /// Only this queue of that broker
    #[arg(long, value_name = "Q", requires = "broker")]
    queue: Option<u32>,
    /// Print what would move, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Serialize)]
struct Move {
    queue: u32,
    /// Where the group has no offset, that of the oldest message.
    from: u64,
    to: u64,
}

impl Move {
    fn repeats(&self) -> u64 {
        self.from.saturating_sub(self.to)
    }

    fn skips(&self) -> u64 {
        self.to.saturating_sub(self.from)
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { group, topic, .. } = &args;
    names::check_group(group)?;
    names::check_topic(topic)?;
    let mut masters = args.scope.masters().await?.with_topic(topic).await?;
    if let Some(broker) = &args.broker {
        masters = masters.named(broker)?;
    }
    let plans = masters.gather(async |master| args.plan(master).await).await?;
    let total = |of: fn(&Move) -> u64| output::count(plans.iter().flat_map(|on| &on.it).map(of).sum(), "message");
    let effect =
        format!("{group} would get {} of {topic} again, and skip {}", total(Move::repeats), total(Move::skips));
    let moves = if args.dry_run {
        note(format_args!("{effect}. Nothing was changed."));
        plans
    } else {
        args.consent.ask(format_args!("{effect}. Move it?"))?;
        let planned = |master: &Master| plans.iter().find(|on| on.broker == master.name).map_or(&[][..], |on| &on.it);
        masters.gather(async |master| args.reset(master, planned(master)).await).await?
    };
    output::table(&On::flatten(moves), ["BROKER", "QUEUE", "FROM", "TO", "REPEATS", "SKIPS"], |On { broker, it }| {
        let [queue, from, to, repeats, skips] =
            [it.queue.into(), it.from, it.to, it.repeats(), it.skips()].map(|number| number.to_string());
        [broker.clone(), queue, from, to, repeats, skips]
    });
    masters.complete()
}

impl Args {
    async fn plan(&self, master: &Master) -> anyhow::Result<Vec<Move>> {
        for group in [&self.group].into_iter().chain(&self.like) {
            // Apache's brokers lack this request, and refuse an unknown group at the reset itself.
            if let Some(None) =
                unless_refused(survey::group_on(master, group).await, reply::REQUEST_CODE_NOT_SUPPORTED)?
            {
                return Err(survey::no_group(group));
            }
        }
        let count = topic::config(master, &self.topic).await?.read_queue_nums;
        ensure!(self.queue.is_none_or(|queue| queue < count), "{} has {count} queues there", self.topic);
        let queues = (0..count).filter(|&queue| self.queue.is_none_or(|only| only == queue));
        try_join_all(queues.map(|queue| self.plan_queue(master, queue))).await
    }

    async fn plan_queue(&self, master: &Master, queue: u32) -> anyhow::Result<Move> {
        let about = |code| Command::new(code).with("topic", &self.topic).with("queueId", queue);
        let offset = async |request| anyhow::Ok(master.call(&request).await?.fields.required::<u64>("offset")?);
        let (first, last) =
            (offset(about(request::GET_MIN_OFFSET)).await?, offset(about(request::GET_MAX_OFFSET)).await?);
        let kept = async |group: &str| {
            let query = about(request::QUERY_CONSUMER_OFFSET).with("consumerGroup", group);
            unless_refused(offset(query.with("setZeroIfNotFound", false)).await, reply::QUERY_NOT_FOUND)
        };
        let from = kept(&self.group).await?.unwrap_or(first).max(first);
        if let Some(other) = &self.like {
            return Ok(Move { queue, from, to: kept(other).await?.map_or(from, |to| to.min(last).max(first)) });
        }
        let to = match (self.offset, self.to) {
            (Some(offset), _) => offset.cast_unsigned(),
            (_, Some(Start::First)) => first,
            (_, Some(Start::At { epoch_ms })) => {
                offset(about(request::SEARCH_OFFSET_BY_TIMESTAMP).with("timestamp", epoch_ms)).await?
            }
            (_, Some(Start::Last) | None) => last,
        };
        let is_possible = self.offset.is_none() || (first..=last).contains(&to);
        ensure!(is_possible, "queue {queue} has offsets {first} to {last}, and not {to}");
        Ok(Move { queue, from, to })
    }

    /// Gives the moves as they were made. The end of a queue, for one, may have moved on since the plan.
    async fn reset(&self, master: &Master, planned: &[Move]) -> anyhow::Result<Vec<Move>> {
        ensure!(!planned.is_empty(), "it is left as it was");
        if let Some(other) = &self.like {
            let copy = Command::new(request::CLONE_GROUP_OFFSET).with("srcGroup", other).with("destGroup", &self.group);
            master.call(&copy.with("topic", &self.topic).with("offline", true)).await?;
            let now = self.plan(master).await?;
            return Ok(planned.iter().zip(now).map(|(before, now)| Move { to: now.from, ..*before }).collect());
        }
        let timestamp = match self.to {
            Some(Start::First) => 0,
            Some(Start::At { epoch_ms }) => epoch_ms,
            Some(Start::Last) | None => OPEN,
        };
        let reset = Command::new(request::INVOKE_BROKER_TO_RESET_OFFSET)
            .with("topic", &self.topic)
            .with("group", &self.group)
            .with("timestamp", timestamp)
            .with("isForce", true) // Forwards too.
            .with("queueId", self.queue.map_or(OPEN, i64::from))
            .with("offset", self.offset.unwrap_or(OPEN));
        let ResetOffsets { offset_table } = master.call(&reset).await?.json()?;
        let from = |queue| planned.iter().find(|it| it.queue == queue).map_or(0, |it| it.from);
        Ok(offset_table
            .0
            .into_iter()
            .map(|(it, to)| Move { queue: it.queue_id, from: from(it.queue_id), to })
            .collect())
    }
}
