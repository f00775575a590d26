//! Moves a group to an offset or a time, whether its consumers run or not.

use gantry_protocol::code::reply;
use gantry_protocol::consumer::{MessageQueue, OPEN};
use gantry_protocol::stats::{ByQueue, ResetOffsets};
use gantry_protocol::{Command, Fields, Refused};
use gantry_store::{Bounds, Io, QueueOffset, Refusal, Store, Ticket};

use super::groups::Groups;
use super::offsets::{Offsets, Position, not_in_queue};
use super::progress;
use crate::answer::Answer;
use crate::disk_reads::DiskReads;
use crate::gate::{self, Gate};
use crate::peer::Peer;
use crate::traffic::Traffic;

#[derive(Clone)]
pub struct Resets {
    pub store: Store,
    pub gate: Gate,
    pub disk: DiskReads,
    pub groups: Groups,
    pub offsets: Offsets,
    pub traffic: Traffic,
    pub broker_name: String,
}

impl Resets {
    /// In each of `queueId`, `offset` and `timestamp`, -1 leaves it open: all queues, by time, and the end.
    pub fn reset(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (group, topic): (String, String) = (fields.required("group")?, fields.required("topic")?);
        let given = |name| match fields.optional(name)? {
            None | Some(OPEN) => Ok(None),
            Some(_) => fields.optional::<u64>(name),
        };
        let offset = given("offset")?.map(QueueOffset);
        let timestamp = if offset.is_some() { OPEN } else { fields.required("timestamp")? };
        // A time before 1970, which the tools make of a year with two digits, is before every message.
        let stored_ms = (timestamp != OPEN).then(|| u64::try_from(timestamp).unwrap_or(0));
        let queues = self.queues(&group, &topic, given("queueId")?)?;
        if let Some(offset) = offset
            && let Some(&(queue, bounds)) = queues.iter().find(|(_, it)| !(it.min..=it.max).contains(&offset))
        {
            return Err(not_in_queue(queue, bounds, offset));
        }
        self.gate.check()?;
        let (resets, name) = (self.clone(), topic.clone());
        let targets = self.disk.run(peer, move |store| {
            let target = |(queue, bounds): (u32, Bounds)| match (offset, stored_ms) {
                (None, Some(stored_ms)) => Ok((queue, store.offset_at(&name, queue, stored_ms, Io::MayBlock)?)),
                _ => Ok((queue, offset.unwrap_or(bounds.max))),
            };
            queues.into_iter().map(target).collect::<Result<Vec<_>, _>>()
        });
        Ok(Answer::later(async move {
            let targets = targets.await?;
            let position = |queue| Position { group: group.clone(), topic: topic.clone(), queue };
            let moves = targets.iter().map(|&(queue, offset)| (position(queue), offset));
            let ticket = resets.make(&group, moves.collect())?;
            resets.gate.committed(ticket).await?;
            let table = targets.into_iter().map(|(queue_id, offset)| {
                (MessageQueue { topic: topic.clone(), broker_name: resets.broker_name.clone(), queue_id }, offset.0)
            });
            Ok(Command::success().with_json(&ResetOffsets { offset_table: ByQueue(table.collect()) }))
        }))
    }

    /// Gives one group the offsets of another, in one topic or in all, as a reset would.
    pub fn clone_offsets(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (from, to) = (fields.text("srcGroup")?, fields.text("destGroup")?);
        self.gate.check()?;
        self.offsets.log_pending();
        let mut log = self.store.lock();
        let offsets = progress::offsets_of(&log, from, fields.get("topic"));
        self.groups.settings(&mut log, to)?;
        drop(log);
        let moves = offsets.into_iter().map(|(position, offset)| (Position { group: to.into(), ..position }, offset));
        Ok(Answer::once(self.gate.committed(self.make(to, moves.collect())?)))
    }

    fn make(&self, group: &str, moves: Vec<(Position, QueueOffset)>) -> Result<Ticket, Refused> {
        moves.iter().for_each(|(position, _)| self.traffic.forget_pulls(group, &position.topic, position.queue));
        let ticket = self.offsets.reset(moves.into_iter(), &self.groups.broadcasting_members(group));
        ticket.ok_or_else(|| gate::refused(Refusal::Unavailable, group))
    }

    fn queues(&self, group: &str, topic: &str, only: Option<u64>) -> Result<Vec<(u32, Bounds)>, Refused> {
        let log = self.store.lock();
        if log.group(group).is_none() {
            return Err(Refused::new(
                reply::SUBSCRIPTION_GROUP_NOT_EXIST,
                format!("group {group:.255} does not exist"),
            ));
        }
        let count = log.topic(topic).ok_or_else(|| gate::refused(Refusal::NoTopic, topic))?.read_queues;
        let wanted = (0..count).filter(|&queue| only.is_none_or(|only| only == u64::from(queue)));
        let queues: Vec<_> = wanted.filter_map(|queue| Some((queue, log.bounds(topic, queue)?))).collect();
        if queues.is_empty() { Err(gate::refused(Refusal::NoQueue, topic)) } else { Ok(queues) }
    }
}
