//! The table of open transactions.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashSet;
use gantry_protocol::properties;
use gantry_protocol::record::{Message, Record};
use serde::{Deserialize, Serialize};

use crate::Refusal;
use crate::frame::HEADER_BYTES;
use crate::index::Place;
use crate::offset::COUNT_MAX;

/// With [`NAME_BYTES_MAX`], bounds the table's share of the heap and of every snapshot.
const OPEN_MAX: usize = 200_000;
const NAME_BYTES_MAX: usize = 16 << 20;
const SHARED_NAMES_MAX: usize = 1024;

/// A half message that is neither committed nor rolled back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    /// The producer group.
    pub group: Arc<str>,
    pub topic: Arc<str>,
    /// Who began it. Empty if that was no user.
    pub user: Arc<str>,
    pub stored_ms: u64,
    /// How often a producer has been asked about it.
    pub checks: u32,
    /// When to ask next. `None` if it is set aside.
    pub check_ms: Option<u64>,
    /// Of the newest copy of its record.
    pub(crate) place: Place,
}

impl Transaction {
    fn name_bytes(&self) -> usize {
        self.group.len() + self.topic.len() + self.user.len()
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Transactions {
    /// By id.
    open: BTreeMap<u64, Transaction>,
    /// The length of their frames.
    bytes: u64,
    name_bytes: usize,
    /// Recent names, so that opening a transaction allocates none.
    #[serde(skip)]
    names: HashSet<Arc<str>>,
}

impl Transactions {
    /// Whether each place could hold a frame, and the totals are those of the parts.
    pub fn adds_up(&self) -> bool {
        let is_possible = |Place { base, at, length }| {
            base <= COUNT_MAX && length as usize >= HEADER_BYTES && at.checked_add(length).is_some()
        };
        self.places().all(|(_, place)| is_possible(place))
            && self.bytes == self.places().map(|(_, place)| u64::from(place.length)).sum::<u64>()
            && self.name_bytes == self.open.values().map(Transaction::name_bytes).sum::<usize>()
    }

    pub fn get(&self, id: u64) -> Option<&Transaction> {
        self.open.get(&id)
    }

    pub fn from(&self, start: Bound<u64>) -> impl Iterator<Item = (u64, &Transaction)> {
        self.open.range((start, Bound::Unbounded)).map(|(&id, transaction)| (id, transaction))
    }

    pub fn places(&self) -> impl Iterator<Item = (u64, Place)> {
        self.open.iter().map(|(&id, transaction)| (id, transaction.place))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Checks that one more may be opened.
    pub fn admit(&self) -> Result<(), Refusal> {
        if self.open.len() < OPEN_MAX && self.name_bytes < NAME_BYTES_MAX { Ok(()) } else { Err(Refusal::Crowded) }
    }

    pub fn open(&mut self, half: &Record<'_>, place: Place) {
        let Message { topic, properties, .. } = half.message;
        let text = |name| properties::text(properties, name).unwrap_or_default();
        let transaction = Transaction {
            group: self.share(&text(properties::PGROUP)),
            topic: self.share(topic),
            user: self.share(&text(properties::BEGUN_BY)),
            stored_ms: half.placement.store_ms,
            checks: 0,
            check_ms: Some(half.placement.queue_offset),
            place,
        };
        self.bytes += u64::from(place.length);
        self.name_bytes += transaction.name_bytes();
        self.open.insert(half.placement.physical_offset, transaction);
    }

    pub fn note_copy(&mut self, id: u64, place: Place) {
        if let Some(transaction) = self.open.get_mut(&id) {
            self.bytes = self.bytes + u64::from(place.length) - u64::from(transaction.place.length);
            transaction.place = place;
        }
    }

    pub fn note_check(&mut self, id: u64, checks: u32, check_ms: Option<u64>) {
        self.open.entry(id).and_modify(|transaction| (transaction.checks, transaction.check_ms) = (checks, check_ms));
    }

    pub fn close(&mut self, id: u64) {
        if let Some(transaction) = self.open.remove(&id) {
            self.bytes -= u64::from(transaction.place.length);
            self.name_bytes -= transaction.name_bytes();
        }
    }

    pub fn drop_topic(&mut self, topic: &str) {
        let ids: Vec<u64> = self.open.iter().filter(|(_, open)| &*open.topic == topic).map(|(&id, _)| id).collect();
        ids.into_iter().for_each(|id| self.close(id));
    }

    fn share(&mut self, name: &str) -> Arc<str> {
        if let Some(shared) = self.names.get(name) {
            return shared.clone();
        }
        if self.names.len() == SHARED_NAMES_MAX {
            self.names.clear();
        }
        let shared = Arc::<str>::from(name);
        self.names.insert(shared.clone());
        shared
    }
}
