//! Remoting's requests to pop, to acknowledge and to change the invisible time.
//!
//! A client makes each message's handle itself, from the reply's header. Of that, only the pop time is read here.

use std::time::Duration;

use futures::future::try_join_all;
use gantry_access::Act;
use gantry_protocol::code::reply;
use gantry_protocol::names::RETRY_PREFIX;
use gantry_protocol::pop::{self, BatchAcks, HANDLE_PROPERTY};
use gantry_protocol::record::Message;
use gantry_protocol::{Command, Fields, Refused, properties};
use gantry_store::Ticket;
use tokio_util::task::AbortOnDropHandle;

use super::{Delivery, Handle, Invisible, Outcome, Pop, Receive, Received, Start};
use crate::answer::{Answer, Reply, stopping};
use crate::consume::parse_filter;
use crate::peer::Peer;

/// As Apache has it.
const MESSAGES_MAX: usize = 32;
const BATCH_ACKS_MAX: usize = 1 << 16;
/// Besides what the connection reckons for any request that waits.
const POLL_BYTES: usize = 4 << 10;
/// Apache's revive queue, by which clients tell an ordered pop from another.
const ORDERED_MARK: u32 = 999;

impl Pop {
    pub fn answer_pop(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (topic, messages_max): (String, _) = (fields.required("topic")?, fields.required("maxMsgNums")?);
        if !(1..=MESSAGES_MAX).contains(&messages_max) {
            return Err(Refused::invalid(format!("a request pops 1 to {MESSAGES_MAX} messages")));
        }
        // Clients would take it for one of Apache's own retry topics, and acknowledge under another name.
        if topic.starts_with(RETRY_PREFIX) {
            return Err(Refused::new(reply::NO_PERMISSION, "a retry topic can only be pulled"));
        }
        let (invisible_ms, ordered) = (fields.required("invisibleTime")?, fields.optional("order")?.unwrap_or(false));
        let (language, expression) = (fields.get("expType").unwrap_or("TAG"), fields.get("exp").unwrap_or_default());
        let request = Receive {
            group: fields.required("consumerGroup")?,
            topic,
            queue: u32::try_from(fields.required::<i32>("queueId")?).ok(),
            messages_max,
            invisible: Invisible::For(Duration::from_millis(invisible_ms)),
            wait: Duration::from_millis(fields.optional::<i64>("pollTime")?.unwrap_or(0).try_into().unwrap_or(0)),
            filter: parse_filter(&peer.allowance, language, expression)?,
            start: if fields.optional("initMode")? == Some(0) { Start::Oldest } else { Start::Newest },
            ordered,
            attempt_id: fields.optional("attemptId")?,
            allowance: peer.allowance.clone(),
        };
        let (engine, peer, charge) = (self.clone(), peer.clone(), peer.allowance.charge(POLL_BYTES)?);
        // A task of its own, since a connection that cannot send stops polling its futures.
        let poll = AbortOnDropHandle::new(tokio::spawn(async move {
            let _charge = charge;
            engine.receive(request, peer.until_away()).await
        }));
        Ok(Answer::later(async move { Ok(popped(&poll.await.map_err(|_| stopping())??, invisible_ms, ordered)) }))
    }

    pub fn answer_ack(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let outcomes = self.acknowledge(fields.text("consumerGroup")?, fields.text("topic")?, &[handle(fields)?])?;
        Ok(Answer::once(async move { all_done(outcomes.await?) }))
    }

    /// The good handles of a batch count even if it is answered with an error for a stale one.
    pub fn answer_batch_ack(&self, peer: &Peer, BatchAcks { acks }: BatchAcks) -> Result<Answer, Refused> {
        let (mut batches, mut count) = (Vec::new(), 0);
        for ack in &acks {
            peer.caller.may(Act::ConsumeAs(&ack.group))?;
            peer.caller.may(Act::Subscribe(&ack.topic))?;
            let handle = |offset| Handle { queue: ack.queue, offset, taken_ms: ack.pop_ms };
            let handles: Vec<_> = ack.offsets()?.take(BATCH_ACKS_MAX + 1).map(handle).collect();
            count += handles.len().max(1);
            if count > BATCH_ACKS_MAX {
                return Err(Refused::invalid(format!("a batch acknowledges at most {BATCH_ACKS_MAX} messages")));
            }
            batches.push((ack, handles));
        }
        if batches.is_empty() {
            return Err(Refused::new(reply::NO_MESSAGE, "the batch is empty"));
        }
        // A reply may wait for a client that does not read, so what it keeps must not grow with the batch.
        let (mut tickets, mut verdict) = (Vec::<Ticket>::new(), Ok(()));
        for (ack, handles) in batches {
            let (ticket, outcomes) = self.log_acknowledgements(&ack.group, &ack.topic, &handles)?;
            tickets.pop_if(|last| last.generation == ticket.generation);
            tickets.push(ticket);
            verdict = verdict.and_then(|()| all_done(outcomes));
        }
        let committed = try_join_all(tickets.into_iter().map(|ticket| self.0.parts.gate.committed(ticket)));
        Ok(Answer::once(async move { committed.await.and(verdict) }))
    }

    pub fn answer_change(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let (group, topic, handle) = (fields.text("consumerGroup")?, fields.text("topic")?, handle(fields)?);
        let time_ms: u64 = fields.required("invisibleTime")?;
        let outcome = self.change_invisible(&peer.caller, group, topic, handle, Duration::from_millis(time_ms))?;
        // The handle keeps its pop time, so the client has to count from that.
        let reply = terms(
            reply::SUCCESS,
            handle.taken_ms,
            (gantry_service::now_ms() + time_ms).saturating_sub(handle.taken_ms),
            false,
        );
        Ok(Answer::later(async move { all_done(vec![outcome.await?]).map(|()| reply) }))
    }
}

fn handle(fields: &Fields<'_>) -> Result<Handle, Refused> {
    let (queue, offset) = (fields.required("queueId")?, fields.required("offset")?);
    Ok(Handle { queue, offset, taken_ms: pop::pop_ms(fields.text("extraInfo")?)? })
}

/// Apache answers a stale handle with success, although the message comes again.
fn all_done(outcomes: Vec<Outcome>) -> Result<(), Refused> {
    if outcomes.contains(&Outcome::Stale) {
        return Err(Refused::new(reply::NO_MESSAGE, "the message has been delivered again, or its group was reset"));
    }
    Ok(())
}

fn terms(code: i32, pop_ms: u64, invisible_ms: u64, ordered: bool) -> Reply {
    let reply = Command::new(code).with("popTime", pop_ms).with("invisibleTime", invisible_ms);
    reply.with("reviveQid", if ordered { ORDERED_MARK } else { 0 }).with("restNum", 0)
}

fn popped(received: &Received, invisible_ms: u64, ordered: bool) -> Reply {
    let mut deliveries: Vec<_> = received.iter().collect();
    deliveries.sort_unstable_by_key(|it| (it.handle.queue, it.handle.offset));
    let Some(pop_ms) = deliveries.first().map(|first| first.handle.taken_ms) else {
        return terms(reply::POLLING_TIMEOUT, 0, invisible_ms, ordered);
    };
    let mut body = Vec::with_capacity(received.loans.records.len());
    for Delivery { record, attempt, .. } in &deliveries {
        // A message that was popped and sent on has its old handle, which the client would keep.
        let stored = record.message.properties;
        let clean = |_| properties::rewrite(stored, |name| name != HANDLE_PROPERTY.as_bytes(), &[]);
        let cleaned = properties::get(stored, HANDLE_PROPERTY).map(clean);
        let properties = cleaned.as_deref().unwrap_or(stored);
        Message { reconsume_times: attempt - 1, properties, ..record.message }.encode(record.placement, &mut body);
    }
    let places: Vec<_> = deliveries.iter().map(|it| (it.handle.queue, it.handle.offset)).collect();
    let (starts, offsets) = pop::offset_infos(&places);
    let reply = terms(reply::SUCCESS, pop_ms, invisible_ms, ordered);
    reply.with("startOffsetInfo", starts).with("msgOffsetInfo", offsets).with_body(body)
}
