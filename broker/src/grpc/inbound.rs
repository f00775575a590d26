//! Turns a message that was sent into what the log stores. No I/O, and no clock.

use std::borrow::Cow;

use gantry_grpc::{Code, Encoding, Message, MessageType, Status, SystemProperties};
use gantry_protocol::FRAME_BYTES_MAX;
use gantry_protocol::compression::{self, BodyError};
use gantry_protocol::properties::{self, KEYS, PGROUP, TAGS, UNIQ_KEY};
use gantry_protocol::record::{PROPERTIES_BYTES_MAX, sys_flag};

use super::status;
use super::vocabulary::{self as word, is_reserved};
use crate::config::DELAY_MS_MAX;

/// Leaves room for what the broker adds on the way in, and to a dead letter.
const GIVEN_PROPERTIES_BYTES_MAX: usize = PROPERTIES_BYTES_MAX - 1024;
const ID_BYTES_MAX: usize = 128;

pub struct Inbound<'a> {
    pub kind: MessageType,
    pub properties: String,
    pub body: Cow<'a, [u8]>,
    pub sys_flag: u32,
    pub born_ms: u64,
}

/// The limits on the bodies of one send.
pub struct Bodies {
    each_bytes_max: usize,
    /// How much more may be unpacked. A few KiB of gzip can stand for a body of the full size.
    unpacked_bytes_left: usize,
}

/// The key by which a message is kept in order, if it has one.
pub fn message_group(message: &Message) -> Option<&str> {
    message.system_properties.as_ref()?.message_group.as_deref().filter(|key| !key.is_empty())
}

pub fn read<'a>(message: &'a Message, topic: &str, bodies: &mut Bodies, now_ms: u64) -> Result<Inbound<'a>, Status> {
    let system = message.system_properties.as_ref();
    let system = system.ok_or_else(|| Status::new(Code::IllegalMessageId, "a message needs an id"))?;
    let kind = kind(system, message_group(message).is_some())?;
    let mut all = String::with_capacity(256);
    let mut add = |code, name: &str, value: &str| match value {
        "" => Ok(()),
        _ => properties::push(&mut all, name, value).map_err(|error| Status::new(code, error.to_string())),
    };
    if system.message_id.trim().is_empty() || system.message_id.len() > ID_BYTES_MAX {
        return Err(Status::new(
            Code::IllegalMessageId,
            format!("a message needs an id of up to {ID_BYTES_MAX} bytes"),
        ));
    }
    add(Code::IllegalMessageId, UNIQ_KEY, &system.message_id)?;
    if system.tag().contains('|') || is_only_spaces(system.tag()) {
        return Err(Status::new(Code::IllegalMessageTag, "a tag cannot hold | or be blank"));
    }
    add(Code::IllegalMessageTag, TAGS, system.tag())?;
    if system.keys.iter().any(|key| is_only_spaces(key)) {
        return Err(Status::new(Code::IllegalMessageKey, "a key cannot be blank"));
    }
    add(Code::IllegalMessageKey, KEYS, &system.keys.join(" "))?;
    add(Code::IllegalMessageGroup, properties::MESSAGE_GROUP, system.message_group())?;
    add(Code::BadRequest, word::BORN_HOST, &system.born_host)?;
    add(Code::BadRequest, word::TRACE_CONTEXT, system.trace_context())?;
    if let Some(due_ms) = system.delivery_timestamp.map(word::millis) {
        if due_ms.saturating_sub(now_ms) > DELAY_MS_MAX {
            return Err(Status::new(Code::IllegalDeliveryTime, "a message can be due at most 366 days ahead"));
        }
        add(Code::BadRequest, word::DUE, &due_ms.to_string())?;
    }
    if kind == MessageType::Transaction {
        add(Code::BadRequest, word::TRANSACTIONAL, "true")?;
        // The API has no producer groups. Whoever sends to the topic may be asked.
        add(Code::BadRequest, PGROUP, topic)?;
        if let Some(wait) = system.orphaned_transaction_recovery_duration {
            add(Code::BadRequest, word::FIRST_CHECK, &wait.seconds.to_string())?;
        }
    }
    for (name, value) in &message.user_properties {
        if name.is_empty() || is_reserved(name) {
            return Err(Status::new(Code::IllegalMessagePropertyKey, format!("the name {name:.64} is reserved")));
        }
        add(Code::IllegalMessagePropertyKey, name, value)?;
    }
    if all.len() > GIVEN_PROPERTIES_BYTES_MAX {
        let reason = format!("the properties take {} bytes, and the limit is {GIVEN_PROPERTIES_BYTES_MAX}", all.len());
        return Err(Status::new(Code::MessagePropertiesTooLarge, reason));
    }
    let (body, sys_flag) = bodies.read(&message.body, system.body_encoding())?;
    Ok(Inbound { kind, properties: all, body, sys_flag, born_ms: system.born_timestamp.map_or(now_ms, word::millis) })
}

/// Goes by the fields, as not every SDK states the type that they imply.
fn kind(system: &SystemProperties, has_group: bool) -> Result<MessageType, Status> {
    let stated = system.message_type();
    if stated == MessageType::Lite || !system.lite_topic().is_empty() {
        return Err(status::unsupported("lite topics"));
    } else if stated == MessageType::Priority || system.priority.is_some() {
        return Err(status::unsupported("priorities"));
    }
    let conflict = |reason| Err(Status::new(Code::MessagePropertyConflictWithType, reason));
    match (stated == MessageType::Transaction, system.delivery_timestamp.is_some(), has_group) {
        (true, false, false) => Ok(MessageType::Transaction),
        (false, true, false) => Ok(MessageType::Delay),
        (false, false, true) => Ok(MessageType::Fifo),
        (false, false, false) if matches!(stated, MessageType::Fifo | MessageType::Delay) => {
            conflict("a FIFO message needs a message group, and a delayed one a delivery time")
        }
        (false, false, false) => Ok(MessageType::Normal),
        _ => conflict("a message can have only one of a transaction, a delivery time and a message group"),
    }
}

impl Bodies {
    pub fn new(each_bytes_max: usize) -> Self {
        Self { each_bytes_max, unpacked_bytes_left: FRAME_BYTES_MAX }
    }

    /// The label GZIP is put on zlib too, which Remoting clients read. They cannot read real gzip, so that is unpacked.
    fn read<'a>(&mut self, given: &'a [u8], encoding: Encoding) -> Result<(Cow<'a, [u8]>, u32), Status> {
        match (given, encoding) {
            ([], _) => Err(Status::new(Code::MessageBodyEmpty, "a message needs a body")),
            _ if given.len() > self.each_bytes_max => Err(self.too_large(self.each_bytes_max)),
            ([0x1F, 0x8B, ..], Encoding::Gzip) => Ok((self.unpack(given)?.into(), 0)),
            (_, Encoding::Gzip) => Ok((given.into(), sys_flag::COMPRESSED)),
            _ => Ok((given.into(), 0)),
        }
    }

    fn unpack(&mut self, packed: &[u8]) -> Result<Vec<u8>, Status> {
        let limit = self.each_bytes_max.min(self.unpacked_bytes_left);
        let plain = compression::gunzip(packed, limit);
        // One that fails may have cost as much work as the largest.
        self.unpacked_bytes_left -= plain.as_ref().map_or(limit, Vec::len);
        plain.map_err(|error| match error {
            BodyError::TooLarge(_) => self.too_large(limit),
            _ => Status::new(Code::MessageCorrupted, error.to_string()),
        })
    }

    fn too_large(&self, limit: usize) -> Status {
        let reason = if limit < self.each_bytes_max {
            format!("the gzip bodies of one send can unpack to at most {FRAME_BYTES_MAX} bytes")
        } else {
            format!("the body exceeds maxMessageSize, {limit}")
        };
        Status::new(Code::MessageBodyTooLarge, reason)
    }
}

fn is_only_spaces(text: &str) -> bool {
    !text.is_empty() && text.trim().is_empty()
}
