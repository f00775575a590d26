//! Turns a stored message into the API's, whichever protocol it came by. No I/O.

use gantry_grpc::{DeadLetterQueue, Digest, DigestType, Encoding, Message, MessageType, Resource, SystemProperties};
use gantry_protocol::names::DEAD_LETTER_PREFIX;
use gantry_protocol::properties::{self, KEYS, TAGS, UNIQ_KEY};
use gantry_protocol::record::Record;
use gantry_protocol::{compression, message_id};
use md5::{Digest as _, Md5};

use super::vocabulary::{self as word, is_reserved};

/// More than any producer may send without compressing it.
const PLAIN_BYTES_MAX: usize = 16 << 20;

pub fn write(Record { message: stored, placement }: &Record<'_>, topic: Resource) -> Message {
    // Of the SDKs, only Java's reads all that Remoting clients compress with. One that cannot be unpacked goes as it
    // is, under a label that makes the consumer fail on it, and not take it for the message.
    let (body, encoding) = match compression::plain_body(stored, PLAIN_BYTES_MAX) {
        Ok(plain) => (plain.into_owned(), Encoding::Identity),
        Err(_) => (stored.body.to_vec(), Encoding::Gzip),
    };
    let mut system = SystemProperties {
        body_digest: Some(digest(&body)),
        body_encoding: encoding.into(),
        message_type: MessageType::Normal.into(),
        born_timestamp: Some(word::timestamp(stored.born_ms)),
        store_timestamp: Some(word::timestamp(placement.store_ms)),
        store_host: stored.store_host.to_string(),
        queue_id: stored.queue_id as i32,
        queue_offset: Some(placement.queue_offset as i64),
        ..SystemProperties::default()
    };
    let (mut message, mut first_topic) = (Message { topic: Some(topic), body: body.into(), ..<_>::default() }, None);
    for (name, value) in properties::pairs(stored.properties) {
        let (name, value) = (String::from_utf8_lossy(name), || String::from_utf8_lossy(value).into_owned());
        match &*name {
            // Of several, the first is the one that filters, locks and look-ups go by.
            UNIQ_KEY if system.message_id.is_empty() => system.message_id = value(),
            TAGS if system.tag.is_none() => system.tag = Some(value()),
            properties::MESSAGE_GROUP if system.message_group.is_none() => system.message_group = Some(value()),
            KEYS => system.keys = value().split(' ').filter(|key| !key.is_empty()).map(str::to_owned).collect(),
            word::BORN_HOST => system.born_host = value(),
            word::TRACE_CONTEXT => system.trace_context = Some(value()),
            word::DUE => system.delivery_timestamp = value().parse().ok().map(word::timestamp),
            word::TRANSACTIONAL if value() == "true" => system.set_message_type(MessageType::Transaction),
            properties::RETRY_TOPIC => first_topic = Some(value()),
            name if is_reserved(name) => {}
            _ => drop(message.user_properties.insert(name.into_owned(), value())),
        }
    }
    if system.delivery_timestamp.is_some() {
        system.set_message_type(MessageType::Delay);
    } else if system.message_group.is_some() {
        system.set_message_type(MessageType::Fifo);
    }
    if system.message_id.is_empty() {
        system.message_id = message_id::text(stored.store_host, placement.physical_offset);
    }
    if system.born_host.is_empty() {
        system.born_host = stored.born_host.ip().to_string();
    }
    let first_topic = first_topic.filter(|_| stored.topic.starts_with(DEAD_LETTER_PREFIX));
    system.dead_letter_queue =
        first_topic.map(|topic| DeadLetterQueue { topic, message_id: system.message_id.clone() });
    Message { system_properties: Some(system), ..message }
}

/// Two SDKs fail without a digest, and MD5 in upper case is the cheapest that all of them read alike.
fn digest(body: &[u8]) -> Digest {
    let checksum = format!("{:032X}", u128::from_be_bytes(Md5::digest(body).into()));
    Digest { r#type: DigestType::Md5.into(), checksum }
}
