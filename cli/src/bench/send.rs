//! Sending, and the verb `send`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail};
use clap::value_parser;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::code::reply;
use gantry_protocol::{Command, message_id};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::sync::watch;

use super::ledger;
use super::messages::{self, Messages, Shape};
use super::pace::Pace;
use super::producer::{InFlight, Producer};
use super::queue;
use super::site::{self, Site};
use super::tally::{Figures, Tally};
use crate::output;

const DIALS_AT_ONCE: usize = 64;

#[derive(clap::Args)]
#[group(id = "send")]
pub struct Args {
    #[command(flatten)]
    load: Load,
    /// Append the acknowledged messages to this file, for `verify`
    #[arg(long, requires = "broker", conflicts_with_all = ["topics", "batch", "delivery"])]
    ledger: Option<PathBuf>,
    #[command(flatten)]
    site: site::Args,
}

#[derive(Clone, clap::Args)]
pub struct Load {
    #[command(flatten)]
    pub shape: Shape,
    /// Messages in all, rounded up to whole batches
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..))]
    pub count: u32,
    /// Connections to each master
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// Requests in flight on each connection, at most
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    window: u16,
    /// Messages a second, in place of as many as the brokers take
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
}

#[derive(Serialize)]
pub struct Sent {
    #[serde(flatten)]
    pub acknowledged: Figures,
    /// The remark of the first refusal with each code.
    refusals: BTreeMap<i32, String>,
    hung_up: bool,
}

/// What all connections share.
pub struct Sender<'a> {
    load: &'a Load,
    pub messages: Messages<'a>,
    pace: Option<Pace>,
    tally: Tally,
    progress: ProgressBar,
    entries: Option<Vec<ledger::Entry>>,
    refusals: BTreeMap<i32, String>,
    hung_up: bool,
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let site = args.site.site().await?;
    let is_transactional = args.load.shape.transactional;
    let before = if is_transactional { queue::readable(&site).await? } else { 0 };
    let mut sender = Sender { entries: args.ledger.as_ref().map(|_| Vec::new()), ..Sender::new(&site, &args.load) };
    sender.send(&site, &site.brokers).await?;
    if is_transactional {
        queue::wait_until_readable(&site, before + sender.tally.count).await?;
    }
    if let Some((path, entries)) = args.ledger.as_ref().zip(sender.entries.as_ref()) {
        ledger::append(path, entries).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let sent = sender.finish();
    output::show(&sent, || format!("sent {}", sent.acknowledged));
    sent.check()
}

impl Load {
    /// One message for each of `topics`.
    pub fn one_each(topics: usize) -> Self {
        Self { shape: Shape::smallest(), count: topics as u32, connections: 1, window: 64, rate: None }
    }

    pub fn requests(&self) -> u64 {
        self.count.div_ceil(self.shape.batch).into()
    }
}

impl Sent {
    /// Fails if the run ended early through a broker's doing.
    pub fn check(&self) -> anyhow::Result<()> {
        match self.refusals.first_key_value() {
            Some((&code, remark)) => Err(gantry_protocol::Refused::new(code, remark)).context("a send was refused"),
            None if self.hung_up => bail!("a broker closed its connection"),
            None => Ok(()),
        }
    }
}

impl<'a> Sender<'a> {
    pub fn new(site: &'a Site, load: &'a Load) -> Self {
        Self {
            load,
            messages: Messages::new(site, &load.shape),
            pace: None,
            tally: Tally::start(),
            progress: output::progress("Sending", Some(load.count.into())),
            entries: None,
            refusals: BTreeMap::new(),
            hung_up: false,
        }
    }

    /// Connects, and then starts the clock. A signal ends it early.
    pub async fn send(&mut self, site: &Site, brokers: &[String]) -> anyhow::Result<()> {
        let (load, stop) = (self.load, gantry_service::stop_signal()?);
        let addresses = stream::iter((0..load.connections).flat_map(|_| brokers));
        let dials = addresses.map(|address| Producer::connect(&site.client, address, load.window.into()));
        let producers: Vec<_> = dials.buffered(DIALS_AT_ONCE).try_collect().await?;

        self.tally = Tally::start();
        let per_second = load.rate.map(|rate| f64::from(rate) / f64::from(load.shape.batch));
        self.pace = per_second.map(|per_second| Pace { started: Instant::now(), per_second });
        let (bell, shared) = (self.pace.map(Pace::bell), RefCell::new(self));
        let all: FuturesUnordered<_> = producers.into_iter().map(|it| drive(it, &shared, bell.clone())).collect();
        tokio::select! {
            outcome = all.try_collect() => outcome,
            () = stop => Ok(()),
        }
    }

    pub fn finish(self) -> Sent {
        Sent { acknowledged: self.tally.finish(), refusals: self.refusals, hung_up: self.hung_up }
    }

    /// Whether nothing more is to be sent.
    fn is_over(&self) -> bool {
        self.messages.requests() == self.load.requests() || !self.refusals.is_empty()
    }

    fn fill(&mut self, producer: &mut Producer) {
        self.progress.set_position(self.tally.count);
        if !self.is_over() {
            let due = self.pace.map_or(u64::MAX, Pace::count_due);
            producer.fill(&mut self.messages, due.min(self.load.requests()), self.pace);
        }
    }

    fn take(&mut self, send: InFlight, reply: &Command<'_>, out: &mut Vec<u8>) -> anyhow::Result<()> {
        let shape = &self.load.shape;
        if reply.code != reply::SUCCESS {
            self.refusals.entry(reply.code).or_insert_with(|| reply.remark.to_string());
            return Ok(());
        }
        self.tally.count += u64::from(shape.batch);
        self.tally.latencies.record(send.since.elapsed());
        if shape.transactional {
            messages::write_commit(position(reply)?, reply.fields.required("queueOffset")?, out);
        }
        if let Some(entries) = &mut self.entries {
            let (queue, offset) = (reply.fields.required("queueId")?, reply.fields.required("queueOffset")?);
            entries.push(ledger::Entry { queue, offset, position: position(reply)?, id: send.id, size: shape.size });
        }
        Ok(())
    }
}

async fn drive(
    mut producer: Producer,
    sender: &RefCell<&mut Sender<'_>>,
    mut bell: Option<watch::Receiver<()>>,
) -> anyhow::Result<()> {
    loop {
        sender.borrow_mut().fill(&mut producer);
        producer.flush().await?;
        if producer.is_idle() && sender.borrow().is_over() {
            return Ok(());
        }
        tokio::select! {
            biased;
            is_open = producer.receive(|send, reply, out| sender.borrow_mut().take(send, &reply, out)) => if !is_open? {
                sender.borrow_mut().hung_up = true;
                return Ok(());
            },
            Some(_) = OptionFuture::from(bell.as_mut().map(watch::Receiver::changed)) => {}
        }
    }
}

/// The position in the log, which ends the message id.
fn position(reply: &Command<'_>) -> anyhow::Result<u64> {
    message_id::position(reply.fields.text("msgId")?).context("the message id names no position")
}
