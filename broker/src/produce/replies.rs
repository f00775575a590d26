//! Request and reply. The request is an ordinary message. The reply is not stored: it goes straight to the
//! connection of the producer that waits for it.

use std::net::SocketAddr;
use std::time::Duration;

use gantry_protocol::code::{reply, request};
use gantry_protocol::{Command, Frame, Refused, message_id, properties};

use super::delivery;
use super::directory::Directory;
use super::header::SendHeader;
use super::illegal;
use crate::answer::Answer;
use crate::live::Live;
use crate::peer::Peer;

const PUSH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Replies {
    pub directory: Directory,
    pub store_host: SocketAddr,
    pub live: Live,
}

impl Replies {
    pub fn forward(&self, responder: &Peer, frame: &Frame<'_>) -> Result<Answer, Refused> {
        let header = SendHeader::read(frame.fields())?;
        delivery::check_size(header.properties.as_bytes())?;
        let limit = self.live.get().config.message_bytes_max;
        if frame.body().len() > limit {
            return Err(illegal(format!("the reply is larger than maxMessageSize, {limit}")));
        }
        let client_id = properties::text(header.properties.as_bytes(), "REPLY_TO_CLIENT");
        let client_id = client_id.ok_or_else(|| illegal("a reply needs the property REPLY_TO_CLIENT"))?;
        let undelivered =
            Refused::new(reply::SYSTEM_ERROR, format!("the requester {client_id:.255} cannot be reached"));
        let requester = self.directory.requester(&client_id, &responder.caller)?.ok_or_else(|| undelivered.clone())?;

        let room =
            requester.reserve(frame.body().len() + header.properties.len()).ok_or_else(|| undelivered.clone())?;

        let queue_id = header.queue_id.unwrap_or(0);
        let push = Command::new(request::PUSH_REPLY_MESSAGE_TO_CLIENT)
            .with("producerGroup", header.group)
            .with("topic", header.topic)
            .with("defaultTopic", header.template)
            .with("defaultTopicQueueNums", header.template_queues)
            .with("queueId", queue_id)
            .with("sysFlag", header.sys_flag)
            .with("bornTimestamp", header.born_ms)
            .with("flag", header.flag)
            .with("properties", header.properties)
            .with("reconsumeTimes", header.reconsume_times)
            .with("bornHost", responder.address)
            .with("storeHost", self.store_host)
            .with("storeTimestamp", gantry_service::now_ms())
            .with_body(frame.body().to_vec());
        // Clients insist on a place. No message starts at position 0, so this id names none.
        let id = message_id::text(self.store_host, 0);
        let sent = Command::success().with("msgId", id).with("queueId", queue_id).with("queueOffset", 0);

        Ok(Answer::later(async move {
            let pushed = tokio::time::timeout(PUSH_TIMEOUT, requester.ask(push)).await;
            drop(room);
            pushed.ok().flatten().ok_or(undelivered)?.into_result().map(|_| sent)
        }))
    }
}
