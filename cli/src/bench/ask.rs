//! The verb `ask`. Every answer is checked.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::value_parser;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::code::request;
use gantry_protocol::record::{Placement, Record};
use gantry_protocol::{Command, properties};

use super::DEADLINE;
use super::queue::{self, Consumer, Queue};
use super::site::{self, Site};
use super::tally::Tally;
use crate::output;

const AT_ONCE: usize = 64;
/// How many pages are read at random places, for messages to ask about.
const PAGES: usize = 512;

#[derive(clap::Args)]
#[group(id = "ask")]
pub struct Args {
    #[arg(value_enum)]
    question: Question,
    /// How many times to ask
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    count: u32,
    #[command(flatten)]
    site: site::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Question {
    /// A message by its key. Send with --keyed first
    Key,
    /// A message by its id
    Id,
    /// A queue's offset at a time
    Time,
    /// A topic's route, from a name server
    Route,
}

/// A stored message, and so the right answers.
struct Known<'a> {
    queue: &'a Queue<'a>,
    key: Option<String>,
    placement: Placement,
    /// No message before this offset was stored in the same millisecond.
    instant_from: u64,
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let site = args.site.site().await?;
    let is_route = matches!(args.question, Question::Route);
    let queues = if is_route { Vec::new() } else { queue::all(&site).await? };
    let pages = std::iter::repeat_with(|| fastrand::choice(&queues)).take(PAGES).flatten();
    let known: Vec<_> = try_join_all(pages.map(sample)).await?.into_iter().flatten().collect();

    let (mut tally, progress) = (Tally::start(), output::progress("Asking", Some(args.count.into())));
    let mut answers = stream::iter(0..args.count)
        .map(async |_| {
            let since = Instant::now();
            ask(args.question, &site, &known).await.map(|()| since.elapsed())
        })
        .buffer_unordered(AT_ONCE);
    while let Some(time) = answers.try_next().await? {
        tally.count += 1;
        tally.latencies.record(time);
        progress.inc(1);
    }
    drop(progress);
    let figures = tally.finish();
    output::show(&figures, || format!("answered {figures}"));
    Ok(())
}

async fn sample<'a>(queue: &'a Queue<'a>) -> anyhow::Result<Vec<Known<'a>>> {
    let offset = fastrand::u64(..queue.max_offset().await?.max(1));
    let page = queue.pull(Consumer::PLAIN, offset, Duration::ZERO).await?;
    let (mut last_ms, mut instant_from) = (None, 0);
    let known = Record::parse_all(&page.records).map(|record| {
        let Record { message, placement } = record?;
        let key = properties::text(message.properties, properties::KEYS).map(Into::into);
        if last_ms.replace(placement.store_ms).is_some_and(|last_ms| last_ms < placement.store_ms) {
            instant_from = placement.queue_offset;
        }
        Ok(Known { queue, key, placement, instant_from })
    });
    known.collect()
}

async fn ask(question: Question, site: &Site, known: &[Known<'_>]) -> anyhow::Result<()> {
    let any = || fastrand::choice(known).context("there is no message to ask about: run `gantry bench send` first");
    match question {
        Question::Key => any()?.by_key().await,
        Question::Id => any()?.by_id().await,
        Question::Time => any()?.by_time().await,
        Question::Route => {
            let topic = &site.topics[fastrand::usize(..site.topics.len())];
            site.client.route(topic).await?.map(drop).with_context(|| format!("{topic} has no route"))
        }
    }
}

impl Known<'_> {
    async fn by_key(&self) -> anyhow::Result<()> {
        let key = self.key.as_ref().context("a message has no key: send to a new topic with --keyed")?;
        let query = self.queue.request(request::QUERY_MESSAGE).with("key", key).with("maxNum", 32);
        self.find(query.with("beginTimestamp", 0).with("endTimestamp", i64::MAX)).await
    }

    async fn by_id(&self) -> anyhow::Result<()> {
        self.find(self.queue.request(request::VIEW_MESSAGE_BY_ID).with("offset", self.placement.physical_offset)).await
    }

    async fn find(&self, query: Command<'_>) -> anyhow::Result<()> {
        let reply = self.queue.connection.call(&query, DEADLINE).await?;
        let mut found = Record::parse_all(&reply.body).flatten();
        ensure!(found.any(|record| record.placement == self.placement), "{query:?} misses its message");
        Ok(())
    }

    async fn by_time(&self) -> anyhow::Result<()> {
        let query = self.queue.request(request::SEARCH_OFFSET_BY_TIMESTAMP).with("timestamp", self.placement.store_ms);
        let offset: u64 = self.queue.connection.call(&query, DEADLINE).await?.fields.required("offset")?;
        let right = self.instant_from..=self.placement.queue_offset;
        ensure!(right.contains(&offset), "{query:?} gives {offset}, and not one of {right:?}");
        Ok(())
    }
}
