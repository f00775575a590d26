//! `gantry send`: a producer that behaves as the stock ones do. It takes the queues in turn, tries another group when
//! one fails, and borrows the template's route for a topic that does not exist yet.

mod input;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::code::{reply, request};
use gantry_protocol::route::{MASTER_ID, TopicRoute, perm};
use gantry_protocol::{Command, FRAME_BYTES_MAX, Refused, names, properties};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::client::{self, Client, Target};
use crate::exit::Exit;
use crate::output;
use input::Input;

/// Bounds on the sends that await their reply. Reading stops at either.
const IN_FLIGHT_MAX: usize = 1024;
const IN_FLIGHT_BYTES_MAX: usize = 2 * FRAME_BYTES_MAX;

const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// The queues that stock producers ask for when their send creates a topic.
const AUTO_CREATED_QUEUES: u32 = 4;

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// The message [default: each line of standard input that is not empty]
    body: Option<OsString>,
    /// Read this file in place of standard input
    #[arg(short, long, value_name = "FILE", conflicts_with = "body")]
    file: Option<PathBuf>,
    /// Send all of the input as one message, byte for byte
    #[arg(long, conflicts_with = "body")]
    whole: bool,
    /// The tag that consumers can select by
    #[arg(long)]
    tag: Option<String>,
    /// A key to look the message up by; may be repeated
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// A property, which SQL92 filters can select by; may be repeated
    #[arg(long = "property", value_name = "NAME=VALUE", value_parser = parse_property)]
    own: Vec<(String, String)>,
    /// Deliver after this time, such as 30s or 2h, and at most 366 days
    #[arg(long, value_name = "TIME", value_parser = gantry_service::parse_time)]
    delay: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

fn parse_property(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

pub async fn run(Args { topic, body, file, whole, tag, keys, own, delay, target }: Args) -> anyhow::Result<()> {
    names::check_topic(&topic)?;
    let mut properties = String::new();
    for (name, value) in [(properties::TAGS, tag.unwrap_or_default()), (properties::KEYS, keys.join(" "))] {
        if !value.is_empty() {
            properties::push(&mut properties, name, &value)?;
        }
    }
    own.iter().try_for_each(|(name, value)| properties::push(&mut properties, name, value))?;
    if let Some(delay) = delay {
        properties::push(&mut properties, "TIMER_DELAY_MS", &delay.as_millis().to_string())?;
    }
    let client = target.client().await?;
    let queues = find_queues(&client, &topic).await?;
    let in_use = Mutex::new((0..queues.len()).collect());
    let producer = Producer { client, topic, properties, queues, in_use };
    match body {
        Some(body) => send_one(&producer, &body.into_vec(), delay).await,
        None if whole => send_one(&producer, &Input::open(file.as_deref()).await?.read_whole().await?, delay).await,
        None => send_lines(&producer, Input::open(file.as_deref()).await?).await,
    }
}

async fn send_one(producer: &Producer, body: &[u8], delay: Option<Duration>) -> anyhow::Result<()> {
    // Each run sends one message, so only a varying start spreads them over the queues.
    let (queue, reply) = producer.send(std::process::id() as usize, body).await.context("the message was not sent")?;
    let place = match delay {
        // It gets its offset only then.
        Some(delay) => format!("due in {}", humantime::format_duration(delay)),
        None => format!("offset {}", reply.fields.text("queueOffset")?),
    };
    let (id, broker) = (reply.fields.text("msgId")?, &queue.broker_name);
    let offset = reply.fields.optional::<u64>("queueOffset").ok().flatten().filter(|_| delay.is_none());
    let sent =
        json!({ "topic": producer.topic, "offsetId": id, "broker": broker, "queue": queue.id, "offset": offset });
    output::show(&sent, || format!("Sent {id} to {broker}, queue {}, {place}", queue.id));
    Ok(())
}

async fn send_lines(producer: &Producer, input: Input) -> anyhow::Result<()> {
    let room = &Semaphore::new(IN_FLIGHT_BYTES_MAX);
    let lines = stream::try_unfold(input, async |mut input: Input| {
        let Some(line) = input.read_line().await? else { return anyhow::Ok(None) };
        let permit = room.acquire_many(line.len() as u32).await?;
        Ok(Some(((line, permit), input)))
    });
    let sends = lines.enumerate().map(async |(index, line)| {
        let sent = async {
            let (line, _permit) = line?;
            if line.is_empty() { Ok(0) } else { producer.send(index, &line).await.map(|_| 1) }
        };
        let context = || format!("line {} was not sent (those before it were, and some after it may be)", index + 1);
        sent.await.with_context(context)
    });
    let mut sends = pin!(sends.buffered(IN_FLIGHT_MAX));
    let mut count = 0_u64;
    while let Some(sent) = sends.try_next().await? {
        count += sent;
    }
    let text = || format!("Sent {} to {}", output::count(count, "message"), producer.topic);
    output::show(&json!({ "topic": producer.topic, "sent": count }), text);
    Ok(())
}

struct Queue {
    broker_name: String,
    master: String,
    id: u32,
}

/// The queues that take sends, of which there is at least one.
async fn find_queues(client: &Client, topic: &str) -> anyhow::Result<Vec<Queue>> {
    let queues = match client.route(topic).await? {
        Some(route) => writable_queues(&route, u32::MAX),
        None => {
            let template = client.route(names::AUTO_CREATE_TOPIC).await?.ok_or_else(|| {
                Exit::NotFound.because(format!(
                    "{topic} does not exist, and no broker creates topics on demand; run `gantry topic create {topic}`"
                ))
            })?;
            writable_queues(&template, AUTO_CREATED_QUEUES)
        }
    };
    ensure!(!queues.is_empty(), "{topic} takes no sends now: its masters are down, or it is closed to writes");
    Ok(queues)
}

fn writable_queues(route: &TopicRoute, per_group_max: u32) -> Vec<Queue> {
    let mut queues = Vec::new();
    for (share, group) in client::groups(route).filter(|(share, _)| share.perm & perm::WRITE != 0) {
        let Some(master) = group.broker_addrs.get(&MASTER_ID) else { continue };
        let queue = |id| Queue { broker_name: group.broker_name.clone(), master: master.clone(), id };
        queues.extend((0..share.write_queue_nums.min(per_group_max)).map(queue));
    }
    queues
}

struct Producer {
    client: Client,
    topic: String,
    properties: String,
    queues: Vec<Queue>,
    /// Indexes into `queues`, at least one.
    in_use: Mutex<Vec<usize>>,
}

impl Producer {
    /// Sends to the queue whose turn it is, and after a failure to another. Gives the queue and its reply.
    async fn send(&self, turn: usize, body: &[u8]) -> anyhow::Result<(&Queue, Command<'static>)> {
        let mut attempt = 1;
        loop {
            let queue = {
                let in_use = self.in_use.lock();
                &self.queues[in_use[turn % in_use.len()]]
            };
            match self.client.call(&queue.master, &self.request(queue, body)).await {
                Ok(reply) => return Ok((queue, reply)),
                Err(error) if attempt == ATTEMPTS || is_final(&error) => {
                    return Err(error.context(queue.broker_name.clone()));
                }
                Err(_) => attempt += 1,
            }
            if !self.avoid(&queue.broker_name) {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Stops using a group that has failed, since a silent one would cost each later message a timeout. If it was the
    /// last, all get another chance, and this returns `false`.
    fn avoid(&self, broker_name: &str) -> bool {
        let mut in_use = self.in_use.lock();
        in_use.retain(|&index| self.queues[index].broker_name != broker_name);
        let others_remain = !in_use.is_empty();
        if !others_remain {
            in_use.extend(0..self.queues.len());
        }
        others_remain
    }

    /// A send under the one-letter field names.
    fn request<'a>(&self, queue: &Queue, body: &'a [u8]) -> Command<'a> {
        let born_ms = gantry_service::now_ms();
        Command::new(request::SEND_MESSAGE_V2)
            .with("a", "gantry-send") // The producer group.
            .with("b", &self.topic)
            .with("c", names::AUTO_CREATE_TOPIC)
            .with("d", AUTO_CREATED_QUEUES)
            .with("e", queue.id)
            .with("f", 0) // The system flag.
            .with("g", born_ms)
            .with("h", 0) // The application's flag.
            .with("i", &self.properties)
            .with_body(body)
    }
}

/// Whether the message itself is at fault, so that no broker would take it.
fn is_final(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Refused { code: reply::MESSAGE_ILLEGAL | reply::INVALID_PARAMETER, .. }))
}
