//! The replies to the requests by which the `gantry` command looks at one master. They are standard JSON.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::roster::{MemberId, Standing};
use crate::scaling::Phase;
use crate::{message_id, properties};

/// A stretch of a list. It may be empty although more follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    /// What to send in the field `after`, to go on.
    pub next: Option<String>,
}

/// Over the last ten seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rate {
    pub messages_per_second: f64,
    pub bytes_per_second: f64,
}

impl std::ops::AddAssign for Rate {
    fn add_assign(&mut self, other: Self) {
        self.messages_per_second += other.messages_per_second;
        self.bytes_per_second += other.bytes_per_second;
    }
}

/// The reply to `GET_VITALS`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vitals {
    pub version: String,
    pub phase: Phase,
    pub standing: Standing,
    /// How many members the group should have, the master included.
    pub members: usize,
    /// How many bytes of the log each connected slave lacks.
    pub slaves_behind: BTreeMap<MemberId, u64>,
    pub log_bytes: u64,
    /// How much more the log may take before sends are refused.
    pub room_bytes: u64,
    pub rate_in: Rate,
    pub rate_out: Rate,
}

/// A row of `LIST_TOPICS`. A topic can come twice if another is deleted meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicRow {
    pub name: String,
    pub read_queues: u32,
    pub write_queues: u32,
    pub perm: u32,
    pub ordered: bool,
    pub message_type: Option<String>,
    /// Those that are stored.
    pub messages: u64,
    pub rate: Rate,
}

/// A row of `LIST_GROUPS`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupRow {
    pub name: String,
    pub consume_enabled: bool,
    pub members: usize,
    /// The offsets, in its dead-letter topic, of those that have not been redriven.
    pub dead_letters: Range<u64>,
}

/// A row of `LIST_LAGS`: one group in one topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LagRow {
    pub group: String,
    pub topic: String,
    pub lag: u64,
    /// When the oldest message that it has not consumed was stored. Told only if the request names a group or a topic.
    pub oldest_ms: Option<u64>,
    pub rate: Rate,
}

/// What tells a person which message is meant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Label {
    pub topic: String,
    /// The id that the producer saw, which copies share.
    pub id: String,
    /// The id of this very record.
    pub offset_id: String,
    pub tag: String,
    pub keys: Vec<String>,
    pub stored_ms: u64,
}

impl Label {
    pub fn of(Record { message, placement }: &Record<'_>) -> Self {
        let text = |name| properties::text(message.properties, name).unwrap_or_default();
        Self {
            topic: message.topic.to_owned(),
            id: text(properties::UNIQ_KEY).into(),
            offset_id: message_id::text(message.store_host, placement.physical_offset),
            tag: text(properties::TAGS).into(),
            keys: text(properties::KEYS).split(' ').filter(|key| !key.is_empty()).map(str::to_owned).collect(),
            stored_ms: placement.store_ms,
        }
    }
}

/// A row of `LIST_TIMERS`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TimerRow {
    pub due_ms: u64,
    #[serde(flatten)]
    pub label: Label,
}

/// The reply to `EXPLAIN_MESSAGES`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sightings {
    /// Newest first. A timer or a transaction that has been delivered is seen only in its queue.
    pub records: Vec<Sighting>,
    /// Whether older ones were left out.
    pub has_more: bool,
}

/// One record of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    pub label: Label,
    /// The producer's address, and its time of sending.
    pub born_host: String,
    pub born_ms: u64,
    pub place: Place,
    /// Set on a retry or a dead letter.
    pub copy_of: Option<Origin>,
    /// By group.
    pub fates: BTreeMap<String, Fate>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub topic: String,
    /// Either of its ids.
    pub id: String,
    /// How often the message had failed when this copy was made.
    pub failures: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Place {
    Queued {
        queue: u32,
        offset: u64,
        after: Option<Wait>,
    },
    Timer {
        due_ms: u64,
    },
    /// A timer that was recalled, or moved to another group.
    Recalled {
        due_ms: u64,
    },
    OpenTransaction {
        id: u64,
        producer_group: String,
        checks: u32,
        set_aside: bool,
    },
    RolledBack,
}

/// What a message waited for before it joined its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wait {
    Timer,
    Transaction,
}

/// What a group has made of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Fate {
    /// The group's offset is past it.
    Consumed,
    /// With this many before it in its queue.
    Waiting {
        ahead: u64,
        members: usize,
    },
    /// For a group that pops in order: consumed, unless it waits for an earlier message of its message group.
    ConsumedOrWaiting,
    FilteredOut {
        by: String,
    },
    /// Only a group that pops has an attempt, and a time at which the message comes again.
    InFlight {
        attempt: Option<u32>,
        until_ms: Option<u64>,
    },
    Retrying {
        due_ms: u64,
    },
    Dead {
        since_ms: u64,
    },
    /// A dead letter that was redriven, or moved to another group.
    Redriven,
}

/// The reply to `REDRIVE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redriven {
    pub count: u64,
    /// Those that stay dead letters, at new offsets: the group pops, and the message itself is no longer here.
    pub kept: u64,
    /// The offset of the first dead letter that is left.
    pub next: u64,
}
