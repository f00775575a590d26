//! Retries and dead letters. A message that a consumer failed is copied to its group's retry topic as a timer, or,
//! once it is out of retries, straight to the group's dead-letter topic.

use gantry_access::Act;
use gantry_protocol::admin::DEFAULT_RETRIES;
use gantry_protocol::code::reply;
use gantry_protocol::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use gantry_protocol::record::{Message, Placement, Record, sys_flag};
use gantry_protocol::{Command, Fields, Frame, Language, Refused, properties};
use gantry_store::{Group, Io, Log, LogOffset, Store};

use super::admission::Admitted;
use super::delivery::{self, Delivery, Schedule};
use super::redrive::POPPED_ID;
use super::sends;
use crate::answer::{Answer, Reply};
use crate::consume::Groups;
use crate::disk_reads::DiskReads;
use crate::gate::{self, Gate};
use crate::live::Live;
use crate::peer::Peer;
use crate::scaling;
use crate::topics::Topics;
use crate::traffic::Traffic;

/// Without a policy of its group's, the first retry waits for this delay level, and each later one for the next.
const FIRST_RETRY_LEVEL: u64 = 3;

#[derive(Clone)]
pub struct Retries {
    pub store: Store,
    pub gate: Gate,
    pub disk: DiskReads,
    pub topics: Topics,
    pub groups: Groups,
    pub live: Live,
    pub traffic: Traffic,
}

/// A consumer's request to have a message again.
struct SendBack {
    position: LogOffset,
    group: String,
    /// Below 0 for a dead letter at once, and 0 to leave the pause to the group.
    level: i64,
    retries_max: Option<i32>,
}

impl SendBack {
    fn read(fields: &Fields<'_>) -> Result<Self, Refused> {
        Ok(Self {
            position: LogOffset(fields.required("offset")?),
            group: fields.required("group")?,
            level: fields.optional("delayLevel")?.unwrap_or(0),
            retries_max: fields.optional("maxReconsumeTimes")?,
        })
    }
}

impl Retries {
    pub fn send_back(&self, peer: &Peer, frame: &Frame<'_>) -> Answer {
        let (retries, peer, request) = (self.clone(), peer.clone(), SendBack::read(&frame.command.fields));
        Self::answer(frame, async move { retries.take_back(&peer, request?).await })
    }

    /// The Go client takes any reply for success, and drops the message. Without one, it consumes it again.
    pub fn answer(frame: &Frame<'_>, reply: impl Future<Output = Result<Reply, Refused>> + Send + 'static) -> Answer {
        let reply = Box::pin(reply);
        if frame.language == Language::Go { Answer::SuccessOnly(reply) } else { Answer::Later(reply) }
    }

    async fn take_back(&self, peer: &Peer, request: SendBack) -> Result<Reply, Refused> {
        let position = request.position;
        let bytes =
            self.disk.run(peer, move |store| store.record_at(position, Io::MayBlock)).await?.unwrap_or_default();
        let record = Record::parse(&bytes).ok().filter(|record| !record.is_held());
        let unknown =
            || Refused::new(reply::SYSTEM_ERROR, format!("no message was delivered from position {position}"));
        let record = record.ok_or_else(unknown)?;
        peer.caller.may_find(Act::Subscribe(record.message.topic))?;
        peer.caller.spend(1, bytes.len())?;
        self.copy(&record, &request)?.await?;
        Ok(Command::success())
    }

    fn copy(
        &self,
        record: &Record<'_>,
        request: &SendBack,
    ) -> Result<impl Future<Output = Result<(), Refused>> + use<>, Refused> {
        let (failed, now_ms) = (record.message.reconsume_times, gantry_service::now_ms());
        let properties = retry_properties(record);
        delivery::check_size(&properties)?;
        let copy = Message {
            sys_flag: record.message.sys_flag & sys_flag::OF_PRODUCER,
            reconsume_times: failed.saturating_add(1),
            properties: &properties,
            ..record.message
        };
        self.gate.check()?;
        let mut log = self.store.lock();
        scaling::check_send_backs(&log)?;
        let group = self.groups.settings(&mut log, &request.group)?;
        let is_dead = request.level < 0 || failed >= retries_max(request.retries_max, &group);
        let delivery = match request.level {
            level @ 1.. => delivery::after(self.level_ms(level.cast_unsigned()), now_ms),
            _ => delivery::after(self.pause_ms(&group, failed), now_ms),
        };
        self.append(&mut log, &request.group, &copy, (!is_dead).then_some(delivery), now_ms)?;
        Ok(self.gate.committed(log.ticket()))
    }

    /// Appends a dead letter for a message that a group has popped `attempts` times.
    pub fn bury(&self, log: &mut Log<'_>, group: &str, record: &Record<'_>, attempts: u32) -> Result<(), Refused> {
        scaling::check_send_backs(log)?;
        let id = record.offset_id();
        let noted = properties::rewrite(&retry_properties(record), |_| true, &[(POPPED_ID, id.as_bytes())]);
        let copy = Message {
            sys_flag: record.message.sys_flag & sys_flag::OF_PRODUCER,
            reconsume_times: attempts,
            // A refusal would keep it in flight for good.
            properties: if delivery::check_size(&noted).is_ok() { &noted } else { record.message.properties },
            ..record.message
        };
        self.append(log, group, &copy, None, gantry_service::now_ms()).map(drop)
    }

    /// Takes an ordinary send to a retry topic. Clients fall back on one when a send-back fails, and orderly
    /// consumers, which retry by themselves and hold locks, use one to give up on a message.
    pub(super) fn resend(
        &self,
        log: &mut Log<'_>,
        group: &str,
        message: &Message<'_>,
        admitted: &Admitted,
        now_ms: u64,
    ) -> Result<Placement, Refused> {
        let settings = self.groups.settings(log, group)?;
        let is_orderly = log.locks(group).any(|lock| lock.until_ms > now_ms);
        let is_dead = is_orderly || message.reconsume_times > retries_max(admitted.retries_max, &settings);
        self.append(log, group, message, (!is_dead).then_some(admitted.delivery), now_ms)
    }

    /// Appends a retry or, without a `delivery`, a dead letter.
    fn append(
        &self,
        log: &mut Log<'_>,
        group: &str,
        message: &Message<'_>,
        delivery: Option<Delivery>,
        now_ms: u64,
    ) -> Result<Placement, Refused> {
        let topic = format!("{}{group}", if delivery.is_some() { RETRY_PREFIX } else { DEAD_LETTER_PREFIX });
        self.topics.ensure(log, &topic)?;
        let copy = Message { topic: &topic, queue_id: 0, ..*message };
        let appended = sends::append(log, &copy, delivery.unwrap_or(Delivery::Now), now_ms);
        if delivery.is_none() && appended.is_ok() {
            // The property is the client's word, and must not make up a label.
            let origin =
                properties::get(message.properties, properties::RETRY_TOPIC).and_then(|name| str::from_utf8(name).ok());
            self.traffic.dead_letter(group, origin.filter(|name| log.topic(name).is_some()).unwrap_or(&topic));
        }
        appended.map_err(|refusal| gate::refused(refusal, &topic))
    }

    /// The pause after a message has been retried `failed` times.
    fn pause_ms(&self, group: &Group, failed: u32) -> u64 {
        let own = group.retry_delays_ms.get(failed as usize).or(group.retry_delays_ms.last());
        own.copied().unwrap_or_else(|| self.level_ms(FIRST_RETRY_LEVEL + u64::from(failed)))
    }

    fn level_ms(&self, level: u64) -> u64 {
        Schedule::of(&self.live.get().config).level_ms(level)
    }
}

/// Clients state the default where the application set nothing, so only another number overrides the group's.
fn retries_max(of_client: Option<i32>, group: &Group) -> u32 {
    let of_client = of_client.and_then(|count| u32::try_from(count).ok());
    of_client.filter(|&count| count != DEFAULT_RETRIES).unwrap_or(group.retries_max)
}

/// The first copy notes where the message came from. Clients restore its topic from that.
fn retry_properties(record: &Record<'_>) -> Vec<u8> {
    let (message, id) = (&record.message, record.offset_id());
    let mut added =
        vec![(properties::RETRY_TOPIC, message.topic.as_bytes()), (properties::ORIGIN_MESSAGE_ID, id.as_bytes())];
    added.retain(|(name, _)| properties::get(message.properties, name).is_none());
    properties::rewrite(
        message.properties,
        |name| !delivery::is_about_delivery(name) && name != POPPED_ID.as_bytes(),
        &added,
    )
}
