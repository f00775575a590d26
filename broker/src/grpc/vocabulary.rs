//! What both directions of the translation share: the properties that stand for fields, topics' types, and times.

use std::time::Duration;

use gantry_grpc::{FilterExpression, FilterType, MessageType, Timestamp};
use gantry_protocol::route::MESSAGE_TYPE;
use gantry_store::Topic;

pub const BORN_HOST: &str = "__BORNHOST";
pub const TRACE_CONTEXT: &str = "TRACE_CONTEXT";
pub const DUE: &str = "TIMER_DELIVER_MS";
pub const TRANSACTIONAL: &str = "TRAN_MSG";
/// Applications also set this one by name, so it is not reserved.
pub const FIRST_CHECK: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";

/// Whether a broker or a Remoting client gives the property a meaning. No user property is sent or shown under it.
pub fn is_reserved(name: &str) -> bool {
    use gantry_protocol::properties::{
        BEGUN_BY, KEYS, MESSAGE_GROUP, ORIGIN_MESSAGE_ID, PGROUP, RETRY_TOPIC, TAGS, UNIQ_KEY,
    };
    name.starts_with("TIMER_")
        || matches!(name, BEGUN_BY | KEYS | PGROUP | TAGS | UNIQ_KEY)
        || matches!(name, MESSAGE_GROUP | BORN_HOST | TRACE_CONTEXT | TRANSACTIONAL | RETRY_TOPIC)
        || matches!(name, "DELAY" | "WAIT" | "CLUSTER" | "MSG_REGION" | "TRACE_ON" | "REAL_TOPIC" | "REAL_QID")
        || matches!(name, ORIGIN_MESSAGE_ID | "RECONSUME_TIME" | "MAX_RECONSUME_TIMES" | "CONSUME_START_TIME")
        || matches!(name, "MIN_OFFSET" | "MAX_OFFSET" | "POP_CK" | "1ST_POP_TIME")
}

const TYPES: &[MessageType] = &[MessageType::Normal, MessageType::Fifo, MessageType::Delay, MessageType::Transaction];

/// The types of message that a topic takes: the one that it declares, or all.
pub fn accepted(topic: Option<&Topic>) -> &'static [MessageType] {
    let declared = topic.and_then(|topic| topic.attributes.get(MESSAGE_TYPE));
    let one = declared.and_then(|declared| TYPES.iter().find(|kind| kind.as_str_name() == declared));
    one.map_or(TYPES, std::slice::from_ref)
}

/// Protobuf's times end with the year 9999. Java fails a whole reply over a later one, and producers state any.
pub fn timestamp(ms: u64) -> Timestamp {
    let ms = ms.min(253_402_300_799_999);
    Timestamp { seconds: (ms / 1000) as i64, nanos: (ms % 1000 * 1_000_000) as i32 }
}

/// A time before 1970 is 0.
pub fn millis(Timestamp { seconds, nanos }: Timestamp) -> u64 {
    seconds.saturating_mul(1000).saturating_add(i64::from(nanos / 1_000_000)).try_into().unwrap_or(0)
}

pub fn wire_duration(duration: Duration) -> gantry_grpc::Duration {
    gantry_grpc::Duration { seconds: duration.as_secs() as i64, nanos: duration.subsec_nanos() as i32 }
}

/// `None` if it is negative.
pub fn duration(gantry_grpc::Duration { seconds, nanos }: gantry_grpc::Duration) -> Option<Duration> {
    Duration::from_secs(seconds.try_into().ok()?).checked_add(Duration::from_nanos(nanos.try_into().ok()?))
}

/// As Remoting names it.
pub fn expression_type(filter: &FilterExpression) -> &'static str {
    if filter.r#type() == FilterType::Sql { "SQL92" } else { "TAG" }
}
