//! What a consumer does with a message that it has received. Each answer waits for a commit.

use std::time::Duration;

use gantry_access::Caller;
use gantry_protocol::Refused;
use gantry_protocol::code::reply;
use gantry_protocol::record::Record;
use gantry_store::{Io, QueueOffset, Read, Ticket};

use super::{Engine, Handle, Outcome, Pop, invisible_ms};
use crate::gate;

impl Pop {
    /// Gives an outcome for each handle. A message that is [`Outcome::Done`] never comes back.
    pub fn acknowledge(
        &self,
        group: &str,
        topic: &str,
        handles: &[Handle],
    ) -> Result<impl Future<Output = Result<Vec<Outcome>, Refused>> + Send + use<>, Refused> {
        let (ticket, outcomes) = self.log_acknowledgements(group, topic, handles)?;
        Ok(self.once_committed(ticket, outcomes))
    }

    /// The outcomes count once the ticket has committed.
    pub(super) fn log_acknowledgements(
        &self,
        group: &str,
        topic: &str,
        handles: &[Handle],
    ) -> Result<(Ticket, Vec<Outcome>), Refused> {
        let Engine { parts, desks, .. } = &*self.0;
        parts.gate.check()?;
        let mut log = parts.store.lock();
        let done = log.acknowledge(group, topic, handles).map_err(|refusal| gate::refused(refusal, topic))?;
        let ticket = log.ticket();
        drop(log);
        // The next delivery lies behind this in the log, so it need not wait for the commit, and may share it.
        if done.has_ready_keys {
            desks.ring(group, Some(topic));
        }
        Ok((ticket, done.outcomes))
    }

    /// Makes a message visible after `time` from now, and ends its automatic renewal. The handle stays good.
    pub fn change_invisible(
        &self,
        caller: &Caller,
        group: &str,
        topic: &str,
        handle: Handle,
        time: Duration,
    ) -> Result<impl Future<Output = Result<Outcome, Refused>> + Send + use<>, Refused> {
        let Engine { parts, desks, .. } = &*self.0;
        let until_ms = gantry_service::now_ms() + invisible_ms(time)?;
        parts.gate.check()?;
        // Nothing else bounds how often this is logged for one message.
        if !caller.spend_on_upkeep(group.len() + topic.len()) {
            return Err(Refused::new(reply::FLOW_CONTROL, format!("{caller} is over its quota of bytes a second")));
        }
        let mut log = parts.store.lock();
        let outcome = log.hide(group, topic, handle, until_ms).map_err(|refusal| gate::refused(refusal, topic))?;
        let ticket = log.ticket();
        drop(log);
        desks.ring(group, Some(topic));
        Ok(self.once_committed(ticket, outcome))
    }

    /// Copies a message to its group's dead-letter topic, and acknowledges it.
    pub async fn dead_letter(
        &self,
        caller: &Caller,
        group: &str,
        topic: &str,
        handle: Handle,
    ) -> Result<Outcome, Refused> {
        let (parts, name) = (&self.0.parts, topic.to_owned());
        parts.gate.check()?;
        let read = parts.disk.run_unpaced(move |store| {
            let (from, mut bytes) = (QueueOffset(handle.offset), Vec::new());
            let read = Read { topic: &name, queue: handle.queue, from, messages_max: 1, bytes_max: 1 };
            store.read(&read, |_| true, Io::MayBlock, &mut bytes).map(|_| bytes)
        });
        let is_current = parts.store.lock().attempt(group, topic, handle).is_some();
        let bytes = if is_current { read.await? } else { Vec::new() };
        if let Some(record) = Record::parse(&bytes).ok().filter(|it| it.placement.queue_offset == handle.offset) {
            caller.spend(1, bytes.len())?;
            self.0.bury(group, topic, handle, &record)?;
        }
        // This gives the outcome and the wait, also if retention has left nothing to copy.
        Ok(self.acknowledge(group, topic, &[handle])?.await?[0])
    }

    fn once_committed<T: Send>(
        &self,
        ticket: Ticket,
        outcome: T,
    ) -> impl Future<Output = Result<T, Refused>> + Send + use<T> {
        let committed = self.0.parts.gate.committed(ticket);
        async move { committed.await.map(|()| outcome) }
    }
}

impl Engine {
    /// Logs a dead letter and its acknowledgement, unless the handle is no longer that of the message's delivery.
    pub(super) fn bury(&self, group: &str, topic: &str, handle: Handle, record: &Record<'_>) -> Result<(), Refused> {
        let mut log = self.parts.store.lock();
        let Some(attempt) = log.attempt(group, topic, handle) else { return Ok(()) };
        self.parts.retries.bury(&mut log, group, record, attempt)?;
        log.acknowledge(group, topic, &[handle]).map_err(|refusal| gate::refused(refusal, topic))?;
        drop(log);
        self.desks.ring(group, Some(topic));
        Ok(())
    }
}
