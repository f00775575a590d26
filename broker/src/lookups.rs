//! Questions about stored messages: a queue's bounds, the offset at a time, and messages by key or by id.

use gantry_access::Act;
use gantry_protocol::code::reply;
use gantry_protocol::record::Record;
use gantry_protocol::{Command, Fields, Refused};
use gantry_store::{Bounds, By, Find, LogOffset, QueueOffset, Store};

use crate::answer::Answer;
use crate::disk_reads::DiskReads;
use crate::peer::Peer;

const FOUND_MESSAGES_MAX: usize = 1024;
/// The first message goes out whatever its size.
const FOUND_BYTES_MAX: usize = 4 << 20;

pub struct Lookups {
    pub store: Store,
    pub disk: DiskReads,
}

impl Lookups {
    /// One end of a queue. That of a queue which does not exist yet is 0.
    pub fn bound(&self, fields: &Fields<'_>, end: impl Fn(Bounds) -> QueueOffset) -> Result<Answer, Refused> {
        let bounds = self.store.lock().bounds(fields.text("topic")?, fields.required("queueId")?);
        Ok(Command::success().with("offset", bounds.map_or(QueueOffset(0), end)).into())
    }

    /// The first message stored at or after a time, or with the upper boundary the last one at or before it.
    pub fn offset_by_time(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (topic, queue): (String, u32) = (fields.required("topic")?, fields.required("queueId")?);
        let stored_ms = time(fields, "timestamp")?;
        let upper = fields.get("boundaryType").is_some_and(|boundary| boundary.eq_ignore_ascii_case("UPPER"));
        self.disk.answer(peer, move |store, io| {
            let Some(bounds) = store.lock().bounds(&topic, queue) else {
                return Ok(Ok(Command::success().with("offset", 0)));
            };
            let offset = store.offset_at(&topic, queue, stored_ms + u64::from(upper), io)?;
            Ok(Ok(Command::success().with("offset", offset.0.saturating_sub(upper.into()).max(bounds.min.0))))
        })
    }

    pub fn by_key(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (topic, key): (String, String) = (fields.required("topic")?, fields.required("key")?);
        let by = if fields.optional("_UNIQUE_KEY_QUERY")? == Some(true) { By::ClientId } else { By::Key };
        let stored_ms = time(fields, "beginTimestamp")?..=time(fields, "endTimestamp")?;
        let messages_max = fields.required::<usize>("maxNum")?.min(FOUND_MESSAGES_MAX);
        self.disk.answer(peer, move |store, io| {
            let stored_ms = stored_ms.clone();
            let find = Find { topic: &topic, key: &key, by, stored_ms, messages_max, bytes_max: FOUND_BYTES_MAX };
            // The index is never behind what has committed.
            let (indexed_to, indexed_ms) = (store.progress().borrow().committed, gantry_service::now_ms());
            let mut records = Vec::new();
            let reply = match store.find(&find, io, &mut records)? {
                0 => Refused::new(reply::QUERY_NOT_FOUND, "no message has this key in that time").into(),
                _ => Command::success().with_body(records),
            };
            Ok(Ok(reply.with("indexLastUpdateTimestamp", indexed_ms).with("indexLastUpdatePhyoffset", indexed_to)))
        })
    }

    /// The message that an offset message id names.
    pub fn by_position(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let position = LogOffset(fields.required("offset")?);
        let caller = peer.caller.clone();
        let reply = move |bytes: Vec<u8>| {
            let unknown = |_| Refused::new(reply::SYSTEM_ERROR, format!("no message starts at position {position}"));
            caller.may_find(Act::Subscribe(Record::parse(&bytes).map_err(unknown)?.message.topic))?;
            Ok(Command::success().with_body(bytes))
        };
        self.disk.answer(peer, move |store, io| Ok(reply(store.record_at(position, io)?.unwrap_or_default())))
    }
}

/// Milliseconds since 1970. Clients work some out by subtraction, so an earlier time is no mistake.
fn time(fields: &Fields<'_>, name: &str) -> Result<u64, Refused> {
    Ok(fields.required::<i64>(name)?.try_into().unwrap_or(0))
}
