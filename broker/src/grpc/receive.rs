//! Long polls, and the signs of life that keep a push consumer's messages invisible.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use gantry_access::Act;
use gantry_grpc::receive_message_response::Content;
use gantry_grpc::{
    Channel, Code, HeartbeatRequest, HeartbeatResponse, NotifyClientTerminationRequest,
    NotifyClientTerminationResponse, ReceiveMessageRequest, ReceiveMessageResponse, Resource, Status, header,
};
use tokio::time::{Instant, sleep};

use super::call::{Call, Place, name};
use super::handle::Receipt;
use super::vocabulary::{duration, expression_type, timestamp, wire_duration};
use super::{outbound, status};
use crate::consume::parse_filter;
use crate::duty::Duty;
use crate::pop::{INVISIBLE_MAX, Invisible, Receive, Received, Start};

pub const BATCH_MAX: i32 = 32;
/// A simple consumer polls one group at a time, and another may have messages meanwhile.
pub const WAIT_MAX: Duration = Duration::from_secs(20);
/// How much sooner than the client's deadline a poll ends, unless that is over half of it.
const REPLY_TIME: Duration = Duration::from_millis(1500);
/// How long a relayed poll goes on after GOAWAY, so that messages which are on their way are not dropped.
const LAST_REPLY_MAX: Duration = Duration::from_secs(1);
/// How often a poll looks whether its topic has been created.
const TOPIC_CHECK_PERIOD: Duration = Duration::from_millis(100);

pub type Replies = BoxStream<'static, tonic::Result<ReceiveMessageResponse>>;

impl Call<'_> {
    /// Takes from all the queues of the group that the request names, whichever queue that is.
    pub async fn receive(&self, mut request: ReceiveMessageRequest) -> Result<Replies, Status> {
        let queue = request.message_queue.clone().unwrap_or_default();
        let (topic, group) = (self.topic(&queue.topic, Act::Subscribe)?, self.group(&request.group)?);
        let wait = wait(request.long_polling_timeout.and_then(duration), self.header(header::TIMEOUT));
        let owner = queue.broker.as_ref().map(|broker| &broker.name).filter(|name| !name.is_empty());
        if let Place::At(address) = self.locate(topic, owner.unwrap_or(&self.config().name)).await? {
            request.long_polling_timeout = Some(wire_duration(wait));
            return self.receive_from(&address, wait, request).await;
        }
        let filter = request.filter_expression.clone().unwrap_or_default();
        let kind = expression_type(&filter);
        let expression = filter.expression;
        let filter = parse_filter(&self.peer.allowance, kind, &expression).map_err(status::of)?;
        let invisible = if request.auto_renew {
            Invisible::WhileHeld { client_id: self.holder() }
        } else {
            Invisible::For(invisible_time(request.invisible_duration, Duration::from_millis(1))?)
        };
        let deadline = Instant::now() + wait;
        self.await_topic(topic, deadline).await?;
        self.handlers().groups.declare(&self.peer.caller, group, topic, kind, &expression);
        let receive = Receive {
            group: group.to_owned(),
            topic: topic.to_owned(),
            queue: None,
            messages_max: request.batch_size.clamp(1, BATCH_MAX) as usize,
            invisible,
            wait: deadline.saturating_duration_since(Instant::now()),
            filter,
            start: Start::Newest,
            ordered: false,
            attempt_id: request.attempt_id.clone().filter(|id| !id.is_empty()),
            allowance: self.peer.allowance.clone(),
        };
        let received = self.handlers().pop.receive(receive, self.until_away()).await.map_err(status::of)?;
        let taken_ms = received.iter().next().ok_or_else(nothing)?.handle.taken_ms;
        if request.auto_renew {
            self.link.note_holder(group, self.holder(), (self.hops() > 0).then_some(taken_ms));
        }
        Ok(self.replies(received, queue.topic.clone().unwrap_or_default(), &request))
    }

    async fn receive_from(
        &self,
        address: &str,
        wait: Duration,
        request: ReceiveMessageRequest,
    ) -> Result<Replies, Status> {
        let poll = |mut to: gantry_grpc::Client, it| async move { to.receive_message(it).await };
        let relaying = self.relay_over(&self.link.upstreams, wait, address, request, poll);
        let replies = tokio::select! {
            replies = relaying => replies?,
            () = async { self.link.leaving.cancelled().await; sleep(LAST_REPLY_MAX).await } => return Err(nothing()),
        };
        let held = self.link.memory.note(Channel::WINDOW_BYTES as usize);
        Ok(replies.inspect(move |_| _ = &held).boxed())
    }

    /// A consumer may start before the send that creates its topic.
    async fn await_topic(&self, topic: &str, deadline: Instant) -> Result<(), Status> {
        let handlers = self.handlers();
        while handlers.producers.live.get().config.auto_create_topics && handlers.store.lock().topic(topic).is_none() {
            tokio::select! {
                () = sleep(TOPIC_CHECK_PERIOD), if Instant::now() < deadline => {}
                () = self.until_away(), if Instant::now() < deadline => return Err(nothing()),
                else => return Err(nothing()),
            }
        }
        Ok(())
    }

    /// Ends when this member ceases to serve the client.
    async fn until_away(&self) {
        let mut orders = self.handlers().orders.subscribe();
        let relieved = async { orders.wait_for(|now| now.duty != Duty::Serve).await.is_ok() };
        self.link.leaving.run_until_cancelled(relieved).await;
    }

    /// Each message is unpacked only when the client has room for it.
    fn replies(&self, received: Received, topic: Resource, request: &ReceiveMessageRequest) -> Replies {
        // They are charged to the allowance already. This has the connection's seat follow.
        let held = self.link.memory.note(0);
        let (ports, is_renewed, invisible) = (self.link.ports.clone(), request.auto_renew, request.invisible_duration);
        let messages = (0..received.len()).filter_map(move |index| {
            let (delivery, _) = (received.iter().nth(index)?, &held);
            let mut message = outbound::write(&delivery.record, topic.clone());
            let system = message.system_properties.as_mut()?;
            let receipt = Receipt { handle: delivery.handle, is_renewed, broker_name: &ports.config.name };
            system.receipt_handle = Some(receipt.to_string());
            system.delivery_attempt = Some(delivery.attempt.try_into().unwrap_or(i32::MAX));
            system.invisible_duration = invisible;
            Some(Content::Message(message))
        });
        let all = [Content::Status(Status::ok())].into_iter().chain(messages);
        reply_with(all.chain([Content::DeliveryTimestamp(timestamp(gantry_service::now_ms()))]))
    }

    pub async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatResponse, Status> {
        if !name(&request.group).is_empty() {
            self.handlers().pop.renew(self.group(&request.group)?, &self.holder());
            self.tell_upstreams(&request, |mut to, it| async move { to.heartbeat(it).await }).await;
        }
        Ok(HeartbeatResponse { status: Some(Status::ok()) })
    }

    pub async fn terminate(
        &self,
        request: NotifyClientTerminationRequest,
    ) -> Result<NotifyClientTerminationResponse, Status> {
        if !name(&request.group).is_empty() {
            self.handlers().pop.release(self.group(&request.group)?, &self.holder());
            self.tell_upstreams(&request, |mut to, it| async move { to.notify_client_termination(it).await }).await;
        }
        Ok(NotifyClientTerminationResponse { status: Some(Status::ok()) })
    }
}

pub fn reply_with(contents: impl Iterator<Item = Content> + Send + 'static) -> Replies {
    stream::iter(contents.map(|content| Ok(ReceiveMessageResponse { content: Some(content) }))).boxed()
}

fn nothing() -> Status {
    Status::new(Code::MessageNotFound, "no new message")
}

pub fn invisible_time(given: Option<gantry_grpc::Duration>, least: Duration) -> Result<Duration, Status> {
    let time = given.and_then(duration).filter(|time| (least..=INVISIBLE_MAX).contains(time));
    time.ok_or_else(|| Status::new(Code::IllegalInvisibleTime, format!("give an invisible time of {least:?} to 12h")))
}

/// How long to hold a poll. Go's simple consumer leaves the time out, and Rust's equals its deadline.
pub fn wait(asked: Option<Duration>, grpc_timeout: &str) -> Duration {
    let before_deadline = parse_timeout(grpc_timeout).map(|left| left - REPLY_TIME.min(left / 2));
    asked.into_iter().chain(before_deadline).fold(WAIT_MAX, Duration::min)
}

fn parse_timeout(text: &str) -> Option<Duration> {
    const UNITS: [(char, u64); 6] = [
        ('n', 1),
        ('u', 1000),
        ('m', 1_000_000),
        ('S', 1_000_000_000),
        ('M', 60_000_000_000),
        ('H', 3_600_000_000_000),
    ];
    let (count, nanos) = UNITS.iter().find_map(|&(unit, nanos)| Some((text.strip_suffix(unit)?, nanos)))?;
    Duration::from_nanos(nanos).checked_mul(count.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_ends_before_the_clients_deadline() {
        for (asked, timeout, expected) in [
            (Some(5000), "8000000u", 5000),
            (Some(10_000), "10S", 8500),
            (None, "8000m", 6500),
            (None, "1S", 500),
            (Some(40_000), "1M", 20_000),
            (Some(0), "3S", 0),
            (None, "", 20_000),
            (None, "99999999999H", 20_000),
        ] {
            assert_eq!(wait(asked.map(Duration::from_millis), timeout).as_millis(), expected, "{asked:?} {timeout}");
        }
    }
}
