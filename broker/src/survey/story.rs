//! Where each record of a message stands, and what each group has made of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use gantry_protocol::names::DEAD_LETTER_PREFIX;
use gantry_protocol::record::{Record, sys_flag};
use gantry_protocol::survey::{Fate, Label, Origin, Place, Sighting, Sightings, Wait};
use gantry_protocol::{Fields, Refused, names, properties};
use gantry_store::{LogOffset, PopState, QueueOffset, ReadError, TimerKey};

use super::search::Search;
use super::{Survey, reply};
use crate::answer::Answer;
use crate::consume::rejecting_filter;
use crate::lag;
use crate::peer::Peer;
use crate::produce::dead_letters;

/// A reply ends once its properties and fates are reckoned to take this much.
const REPLY_BYTES_MAX: usize = 1 << 20;
const FATE_BYTES: usize = 64;

impl Survey {
    pub fn explain(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let search = Search::read(fields)?;
        Ok(self.answer(peer, move |survey| {
            let members_of = &survey.member_counter();
            let mut teller = Teller { survey, members_of, readers: HashMap::new(), seen: HashSet::new() };
            let (mut records, mut size, mut failure) = (Vec::new(), 0, None);
            let has_more = search.run(&survey.store, |bytes| {
                let Ok((record, first)) = Record::parse_with_origin(bytes) else { return true };
                if size > REPLY_BYTES_MAX {
                    return false;
                }
                match teller.tell(&record, first) {
                    Ok(told) => records.extend(told.inspect(|it| {
                        size += record.message.properties.len() + FATE_BYTES * it.fates.len();
                    })),
                    Err(error) => failure = Some(error),
                }
                failure.is_none()
            })?;
            failure.map_or_else(|| Ok(reply(&Sightings { records, has_more })), Err)
        }))
    }
}

/// Goes through the records of a search, newest first.
struct Teller<'a> {
    survey: &'a Survey,
    members_of: &'a dyn Fn(&str) -> usize,
    /// The groups that read each topic.
    readers: HashMap<String, Vec<String>>,
    /// The first positions of the timers and transactions whose newest record has been told.
    seen: HashSet<u64>,
}

impl Teller<'_> {
    /// `first` is the position of the timer or half message that the record is a copy of, or zero.
    fn tell(&mut self, record: &Record<'_>, first: u64) -> Result<Option<Sighting>, ReadError> {
        let id = if first == 0 { record.placement.physical_offset } else { first };
        if !self.seen.insert(id) {
            return Ok(None);
        }
        let (place, origin) = (self.place(record, id)?, origin(record));
        let fates = match (&origin, &place) {
            (Some((group, origin)), _) => {
                self.fate_of_copy(group, record, &place, origin).map(|it| (group.to_string(), it)).into_iter().collect()
            }
            (None, Place::Queued { .. }) => {
                let readers = self.readers_of(record.message.topic).to_vec();
                readers.into_iter().map(|group| (group.clone(), self.fate(&group, record))).collect()
            }
            (None, _) => BTreeMap::new(),
        };
        let (born_host, born_ms) = (record.message.born_host.to_string(), record.message.born_ms);
        let copy_of = origin.map(|(_, origin)| origin);
        Ok(Some(Sighting { label: Label::of(record), born_host, born_ms, place, copy_of, fates }))
    }

    fn place(&self, record: &Record<'_>, id: u64) -> Result<Place, ReadError> {
        let (Record { message, placement }, store) = (record, &self.survey.store);
        let is_transactional = message.sys_flag & sys_flag::TRANSACTION != 0;
        if !record.is_held() {
            let wait = if is_transactional { Wait::Transaction } else { Wait::Timer };
            let after = (id != placement.physical_offset).then_some(wait);
            return Ok(Place::Queued { queue: message.queue_id, offset: placement.queue_offset, after });
        }
        if is_transactional {
            return Ok(store.lock().transaction(LogOffset(id)).map_or(Place::RolledBack, |open| {
                let (producer_group, set_aside) = (open.group.to_string(), open.check_ms.is_none());
                Place::OpenTransaction { id, producer_group, checks: open.checks, set_aside }
            }));
        }
        let due_ms = placement.queue_offset;
        let is_pending = store.is_timer_pending(TimerKey { due_ms, id })?;
        Ok(if is_pending { Place::Timer { due_ms } } else { Place::Recalled { due_ms } })
    }

    /// What `group` has made of a record in a queue that it reads.
    fn fate(&self, group: &str, Record { message, placement }: &Record<'_>) -> Fate {
        let Survey { store, modules, traffic, .. } = self.survey;
        if let Some(by) = rejecting_filter(store, modules, group, message) {
            return Fate::FilteredOut { by };
        }
        let (topic, queue, offset) = (message.topic, message.queue_id, QueueOffset(placement.queue_offset));
        let (members, pulled) = ((self.members_of)(group), traffic.pull_offset(group, topic, queue));
        let log = store.lock();
        let popped = log.in_flight(group, topic, queue);
        let next = popped.map_or_else(|| lag::of_queue(&log, group, topic, queue).oldest, |popped| popped.next);
        match log.pop_state(group, topic, queue, offset) {
            Some(PopState::InFlight { attempt: 0, .. }) => Fate::Waiting { ahead: 0, members },
            Some(PopState::InFlight { until_ms, .. }) if until_ms <= gantry_service::now_ms() => {
                Fate::Retrying { due_ms: until_ms }
            }
            Some(PopState::InFlight { attempt, until_ms, is_held }) => {
                Fate::InFlight { attempt: Some(attempt), until_ms: (!is_held).then_some(until_ms) }
            }
            Some(PopState::DoneOrWaiting) => Fate::ConsumedOrWaiting,
            _ if offset < next => Fate::Consumed,
            None if members > 0 && pulled > Some(offset) => Fate::InFlight { attempt: None, until_ms: None },
            _ => Fate::Waiting { ahead: offset.0 - next.0, members },
        }
    }

    fn fate_of_copy(&self, group: &str, record: &Record<'_>, place: &Place, origin: &Origin) -> Option<Fate> {
        let (failures, stored_ms) = (origin.failures, record.placement.store_ms);
        Some(match *place {
            Place::Queued { offset, .. } if record.message.topic.starts_with(DEAD_LETTER_PREFIX) => {
                let is_redriven = offset < dead_letters(&self.survey.store.lock(), group).start;
                if is_redriven { Fate::Redriven } else { Fate::Dead { since_ms: stored_ms } }
            }
            Place::Queued { .. } => match self.fate(group, record) {
                Fate::Waiting { .. } if failures > 0 => Fate::Retrying { due_ms: stored_ms },
                fate => fate,
            },
            Place::Timer { due_ms } => Fate::Retrying { due_ms },
            _ => return None,
        })
    }

    fn readers_of(&mut self, wanted: &str) -> &[String] {
        self.readers.entry(wanted.to_owned()).or_insert_with(|| {
            let mut groups = Vec::new();
            lag::each(&self.survey.store, |_, group, topic| groups.extend((topic == wanted).then(|| group.to_owned())));
            groups
        })
    }
}

/// For a retry or a dead letter: its group, and the message that it is a copy of.
pub fn origin<'a>(Record { message, .. }: &Record<'a>) -> Option<(&'a str, Origin)> {
    let group = names::group_of(message.topic)?;
    let text = |name| properties::text(message.properties, name).map(String::from);
    let id = text(properties::ORIGIN_MESSAGE_ID).unwrap_or_default();
    Some((group, Origin { topic: text(properties::RETRY_TOPIC)?, id, failures: message.reconsume_times }))
}
