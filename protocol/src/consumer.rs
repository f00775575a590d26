//! The JSON bodies in which consumers say who they are and which queues they want.
//!
//! Each reads what the Java, Go and C++ clients write: absent or null members, and enums as names or ordinals.

use serde::{Deserialize, Deserializer, Serialize};

/// The bits of a pull's `sysFlag`.
pub mod pull_flag {
    pub const CARRIES_OFFSET: u32 = 1;
    pub const MAY_HOLD: u32 = 2;
    pub const CARRIES_SUBSCRIPTION: u32 = 4;
}

/// In a request to reset offsets, this stands for every queue, for no offset, and for the time after the last message.
pub const OPEN: i64 = -1;

/// A client's groups, sent to every broker each 30 s.
#[derive(Debug, Deserialize)]
pub struct Heartbeat {
    #[serde(rename = "clientID")]
    pub client_id: String,
    #[serde(rename = "consumerDataSet", default, deserialize_with = "or_default")]
    pub consumers: Vec<Consumer>,
    #[serde(rename = "producerDataSet", default, deserialize_with = "or_default")]
    pub producers: Vec<Producer>,
}

#[derive(Debug, Deserialize)]
pub struct Producer {
    #[serde(rename = "groupName")]
    pub group: String,
}

/// A client's part in one consumer group.
#[derive(Debug, Default, Deserialize)]
pub struct Consumer {
    #[serde(rename = "groupName")]
    pub group: String,
    /// Every member takes every queue, so members need not know of each other.
    #[serde(rename = "messageModel", default, deserialize_with = "is_broadcasting")]
    pub broadcasting: bool,
    #[serde(rename = "subscriptionDataSet", default, deserialize_with = "or_default")]
    pub subscriptions: Vec<Subscription>,
    #[serde(flatten)]
    pub habits: Habits,
}

/// What a consumer says of itself that only admin tools care for, under the names that they know.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Habits {
    #[serde(rename = "consumeType", deserialize_with = "style")]
    pub style: Name,
    #[serde(rename = "consumeFromWhere", deserialize_with = "start")]
    pub start: Name,
}

/// An alias keeps serde from trying to borrow it.
type Name = &'static str;

/// Both by ordinal.
const STYLES: [Name; 3] = ["CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"];
const STARTS: [Name; 6] = [
    "CONSUME_FROM_LAST_OFFSET",
    "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
    "CONSUME_FROM_MIN_OFFSET",
    "CONSUME_FROM_MAX_OFFSET",
    "CONSUME_FROM_FIRST_OFFSET",
    "CONSUME_FROM_TIMESTAMP",
];

impl Default for Habits {
    fn default() -> Self {
        Self { style: STYLES[0], start: STARTS[0] }
    }
}

/// What a group wants from a topic. The tag hashes that come with it are left unread: Go and C++ get them wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Subscription {
    pub topic: String,
    #[serde(rename = "subString", default, deserialize_with = "or_default")]
    pub expression: String,
    /// `TAG` (also when empty) or `SQL92`.
    #[serde(rename = "expressionType", default, deserialize_with = "or_default")]
    pub expression_type: String,
    /// When the client made it: milliseconds in Java and C++, nanoseconds in Go.
    #[serde(rename = "subVersion", default, deserialize_with = "number_or_text")]
    pub version: u64,
}

/// Asks whether the broker can apply a subscription.
#[derive(Debug, Deserialize)]
pub struct SubscriptionCheck {
    #[serde(rename = "subscriptionData")]
    pub subscription: Subscription,
}

/// The ids of a group's members, from which each works out its share of the queues.
#[derive(Debug, Serialize)]
pub struct Members {
    #[serde(rename = "consumerIdList")]
    pub client_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageQueue {
    pub topic: String,
    pub broker_name: String,
    pub queue_id: u32,
}

/// Asks for queue locks, or gives them up.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LockRequest {
    pub consumer_group: String,
    pub client_id: String,
    #[serde(rename = "mqSet", default, deserialize_with = "or_default")]
    pub queues: Vec<MessageQueue>,
}

#[derive(Debug, Serialize)]
pub struct LocksGranted {
    #[serde(rename = "lockOKMQSet")]
    pub queues: Vec<MessageQueue>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum NumberOrText {
    Number(u64),
    Text(String),
}

pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

fn number_or_text<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    match NumberOrText::deserialize(input)? {
        NumberOrText::Number(number) => Ok(number),
        NumberOrText::Text(text) => text.parse().map_err(serde::de::Error::custom),
    }
}

fn style<'de, D: Deserializer<'de>>(input: D) -> Result<Name, D::Error> {
    one_of(&STYLES, input)
}

fn start<'de, D: Deserializer<'de>>(input: D) -> Result<Name, D::Error> {
    one_of(&STARTS, input)
}

/// Tools fail on a name that they do not know, such as Go's `UNKNOWN`, so that becomes the first.
fn one_of<'de, D: Deserializer<'de>>(names: &[Name], input: D) -> Result<Name, D::Error> {
    let found = match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(text) => names.iter().find(|name| **name == text),
        other => other.as_u64().and_then(|ordinal| names.get(ordinal as usize)),
    };
    Ok(found.unwrap_or(&names[0]))
}

pub(crate) fn is_broadcasting<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(match NumberOrText::deserialize(input)? {
        NumberOrText::Number(ordinal) => ordinal == 0,
        NumberOrText::Text(name) => name.eq_ignore_ascii_case("BROADCASTING"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    fn only_consumer(body: &str) -> Consumer {
        json::from_slice::<Heartbeat>(body.as_bytes()).unwrap().consumers.pop().unwrap()
    }

    #[test]
    fn a_cpp_heartbeat_has_ordinals_and_quoted_numbers() {
        let consumer = only_consumer(
            r#"{"clientID":"c","consumerDataSet":[{"groupName":"g","consumeType":1,"messageModel":0,
            "subscriptionDataSet":[{"topic":"T","subString":"a||b","subVersion":"1700000000000","codeSet":[0]}]}]}"#,
        );
        assert!(consumer.broadcasting);
        assert_eq!((consumer.habits.style, consumer.habits.start), ("CONSUME_PASSIVELY", "CONSUME_FROM_LAST_OFFSET"));
        let expected =
            Subscription { topic: "T".into(), expression: "a||b".into(), version: 1_700_000_000_000, ..<_>::default() };
        assert_eq!(consumer.subscriptions, [expected]);
    }

    #[test]
    fn a_go_heartbeat_has_nulls_and_nanoseconds() {
        let consumer = only_consumer(
            r#"{"clientID":"c","producerDataSet":null,"consumerDataSet":[{"groupName":"g","messageModel":"Clustering",
            "subscriptionDataSet":[{"topic":"T","subString":"*","codeSet":["1"],"tagsSet":null,"expressionType":"",
            "subVersion":1700000000000000001}]}]}"#,
        );
        assert!(!consumer.broadcasting);
        assert_eq!(consumer.subscriptions[0].version, 1_700_000_000_000_000_001);
    }
}
