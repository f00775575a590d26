//! Reads and checks sends, before the log is locked.

use std::net::SocketAddr;
use std::ops::Range;

use bumpalo::Bump;
use gantry_access::Act;
use gantry_protocol::batch::Item;
use gantry_protocol::code::request;
use gantry_protocol::names::{AUTO_CREATE_TOPIC, RETRY_PREFIX, TRACE_TOPIC};
use gantry_protocol::properties::{self, PGROUP};
use gantry_protocol::record::{self, Message, sys_flag};
use gantry_protocol::{Envelope, Frame, Refused};

use super::delivery::{self, Delivery, Schedule, Wishes};
use super::header::SendHeader;
use super::illegal;
use super::stamp::{self, Stamp};
use crate::live::Live;
use crate::peer::Peer;

/// The most messages in a batch. Its reply lists an id for each, and must fit a frame.
const BATCH_MESSAGES_MAX: usize = 100_000;

/// A Remoting request's envelope and code.
pub type Asked = (Envelope, i32);

/// Send requests that have been read and checked, and not yet stored. A `T` ties each to its reply.
pub struct Sends<'a, T = Asked> {
    pub(super) requests: Vec<(T, Result<Admitted, Refused>)>,
    pub(super) messages: Vec<Message<'a>>,
    /// The producer groups that have begun a transaction here.
    pub(super) producer_groups: Vec<&'a [u8]>,
    /// Holds the properties that the broker has added to.
    arena: &'a Bump,
    /// Read when the first request came.
    pub(super) now_ms: u64,
}

pub(super) struct Admitted {
    /// Its part of [`Sends::messages`], all for one queue. There is just one unless they are to be delivered now.
    pub messages: Range<usize>,
    pub delivery: Delivery,
    /// The producer left the choice of queue to the broker.
    pub any_queue: bool,
    /// How many queues the producer wants the topic to get, if it lets the broker create it.
    pub create_with_queues: Option<u32>,
    pub retries_max: Option<i32>,
}

impl<'a, T> Sends<'a, T> {
    pub fn new(arena: &'a Bump) -> Self {
        Self { requests: Vec::new(), messages: Vec::new(), producer_groups: Vec::new(), arena, now_ms: 0 }
    }
}

impl Sends<'_> {
    pub fn takes(code: i32) -> bool {
        matches!(code, request::SEND_MESSAGE | request::SEND_MESSAGE_V2 | request::SEND_BATCH_MESSAGE)
    }

    /// Brings each queue's sends together, in their order, so that a pull can read them from the log in one call.
    pub(super) fn sort_by_queue(&mut self) {
        let queue_id = |admitted: &Admitted| self.messages[admitted.messages.start].queue_id;
        self.requests.sort_by_cached_key(|(_, admitted)| admitted.as_ref().map_or(0, queue_id));
    }

    /// Takes the sends gathered so far, if there are any.
    pub fn take(&mut self) -> Option<Self> {
        (!self.requests.is_empty()).then(|| std::mem::replace(self, Self::new(self.arena)))
    }
}

pub struct Admission {
    /// The address that message ids name.
    store_host: SocketAddr,
    live: Live,
    stamp: Stamp,
}

impl Admission {
    pub fn new(live: Live, store_host: SocketAddr) -> Self {
        let stamp = Stamp::new(&live.get().config.cluster);
        Self { store_host, live, stamp }
    }

    /// Checks a Remoting send, and adds it or its refusal to `sends`.
    #[inline]
    pub fn admit<'a>(&self, peer: &Peer, frame: &Frame<'a>, sends: &mut Sends<'a>) {
        let asked = (frame.envelope, frame.command.code);
        match SendHeader::read(frame.fields()) {
            Ok(mut header) => {
                header.batch |= frame.command.code == request::SEND_BATCH_MESSAGE;
                self.admit_one(peer, asked, &header, frame.body(), sends);
            }
            Err(refused) => sends.requests.push((asked, Err(refused))),
        }
    }

    /// The same for a send of any protocol.
    #[inline]
    pub fn admit_one<'a, T>(
        &self,
        peer: &Peer,
        tie: T,
        header: &SendHeader<'a>,
        body: &'a [u8],
        sends: &mut Sends<'a, T>,
    ) {
        if sends.now_ms == 0 {
            sends.now_ms = gantry_service::now_ms();
        }
        let admitted = self.read(peer, header, body, sends);
        sends.requests.push((tie, admitted));
    }

    #[inline]
    fn read<'a, T>(
        &self,
        peer: &Peer,
        header: &SendHeader<'a>,
        body: &'a [u8],
        sends: &mut Sends<'a, T>,
    ) -> Result<Admitted, Refused> {
        let first = sends.messages.len();
        let settings = self.live.get();
        let (limit, schedule) = (settings.config.message_bytes_max, &Schedule::of(&settings.config));
        if body.len() > limit {
            return Err(illegal(format!("the body has {} bytes, and maxMessageSize is {limit}", body.len())));
        }
        let message = |item: Item<'a>| Message {
            topic: header.topic,
            queue_id: header.queue_id.unwrap_or_default(),
            flag: item.flag,
            sys_flag: header.sys_flag & sys_flag::OF_PRODUCER,
            born_ms: header.born_ms,
            born_host: peer.address,
            store_host: self.store_host,
            reconsume_times: header.reconsume_times,
            body: item.body,
            body_crc: record::body_crc(item.body),
            properties: item.properties,
        };
        let wishes = Wishes::read(header.properties.as_bytes())?;
        let delivery = schedule.delivery(&wishes, sends.now_ms)?;
        // Every user may write traces, which must not be a way to take up timers and open transactions.
        if delivery != Delivery::Now && header.topic == TRACE_TOPIC {
            return Err(illegal("a trace cannot be delayed or transactional"));
        }
        if header.batch {
            if header.topic.starts_with(RETRY_PREFIX) || body.is_empty() || delivery != Delivery::Now {
                return Err(illegal("a batch cannot be empty, delayed or transactional, or go to a retry topic"));
            }
            for (index, item) in Item::parse_all(body).enumerate() {
                sends.messages.push(message(Self::check_item(schedule, index, item.ok(), sends.now_ms)?));
            }
        } else {
            let mut properties = self.stamp.apply(header.properties.as_bytes(), &wishes, sends.arena);
            if let Delivery::OnCommit { .. } = delivery {
                // The store and the clients do not all read the same one of several.
                for (_, group) in properties::pairs(properties).filter(|(name, _)| *name == PGROUP.as_bytes()) {
                    peer.caller.may(Act::ProduceAs(&String::from_utf8_lossy(group)))?;
                }
                sends.producer_groups.extend(wishes.producer_group);
                properties = stamp::begun_by(peer.caller.name(), properties, sends.arena);
            }
            delivery::check_size(properties)?;
            sends.messages.push(message(Item { flag: header.flag, body, properties }));
        }
        peer.caller.spend(sends.messages.len() - first, body.len() + header.properties.len())?;
        Ok(Admitted {
            messages: first..sends.messages.len(),
            delivery,
            any_queue: header.queue_id.is_none(),
            create_with_queues: (header.template == AUTO_CREATE_TOPIC).then_some(header.template_queues),
            retries_max: header.retries_max,
        })
    }

    #[inline]
    fn check_item<'a>(
        schedule: &Schedule<'_>,
        index: usize,
        item: Option<Item<'a>>,
        now_ms: u64,
    ) -> Result<Item<'a>, Refused> {
        let item = item.ok_or_else(|| illegal(format!("message {index} of the batch is malformed")))?;
        if index == BATCH_MESSAGES_MAX {
            Err(illegal(format!("a batch holds at most {BATCH_MESSAGES_MAX} messages")))
        } else if schedule.delivery(&Wishes::read(item.properties)?, now_ms)? != Delivery::Now {
            Err(illegal(format!("message {index} of the batch is delayed or transactional: send it on its own")))
        } else {
            Ok(item)
        }
    }
}
