//! Sends: which group takes each message, and the way into the one send path.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bumpalo::Bump;
use futures::future::{BoxFuture, join_all};
use gantry_access::Act;
use gantry_grpc::{Code, Message, MessageType, SendMessageRequest, SendMessageResponse, SendResultEntry, Status};
use gantry_protocol::names::{AUTO_CREATE_TOPIC, RETRY_PREFIX};
use gantry_protocol::route::perm;

use super::call::{Call, Place, name};
use super::inbound::{self, Bodies, Inbound, message_group};
use super::memory::ENTRIES_MAX;
use super::{placement, routing, status, transactions, vocabulary};
use crate::config::Role;
use crate::produce::{Receipts, SendHeader, Sends};
use crate::scaling;

/// What a key or a user property is reckoned to hold besides its text, in a request and in its copies for a relay.
const ITEM_BYTES: usize = 128;

/// What this member's log says of a topic.
#[derive(Clone, Copy)]
struct Local {
    /// `None` if it has no such topic.
    write_queues: Option<u32>,
    /// This group takes sends to it.
    is_open: bool,
    types: &'static [MessageType],
}

impl Call<'_> {
    pub async fn send(
        &self,
        SendMessageRequest { messages }: SendMessageRequest,
    ) -> Result<SendMessageResponse, Status> {
        let first = messages.first().filter(|_| messages.len() <= ENTRIES_MAX);
        let first =
            first.ok_or_else(|| Status::new(Code::MessageCorrupted, format!("send 1 to {ENTRIES_MAX} messages")))?;
        let topic = self.topic(&first.topic, Act::Publish)?;
        if messages.iter().any(|message| name(&message.topic) != topic) {
            return Err(Status::new(Code::MessageCorrupted, "the messages of one send must have one topic"));
        } else if topic.starts_with(RETRY_PREFIX) {
            return Err(Status::new(Code::IllegalTopic, "only Remoting consumers send to a retry topic"));
        }
        let _items = self.link.memory.take(ITEM_BYTES * messages.iter().map(items).sum::<usize>())?;
        let local = self.look_at(topic);
        let entries = match &messages[..] {
            [only] => self.send_to(&self.owner(topic, only, local).await?, topic, &messages).await?,
            _ => Box::pin(self.send_apart(topic, &messages, local)).await?,
        };
        Ok(SendMessageResponse { status: Some(status::common(entries.iter().map(|entry| &entry.status))), entries })
    }

    /// Each group gets its messages in the order in which they came.
    async fn send_apart(
        &self,
        topic: &str,
        messages: &[Message],
        local: Local,
    ) -> Result<Vec<SendResultEntry>, Status> {
        let (mut parts, mut owners) = (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), BTreeMap::new());
        for (index, message) in messages.iter().enumerate() {
            let key = message_group(message);
            if let Entry::Vacant(vacant) = owners.entry(key) {
                vacant.insert(self.owner(topic, message, local).await?);
            }
            let (indexes, part) = parts.entry(owners[&key].clone()).or_default();
            indexes.push(index);
            part.push(message.clone());
        }
        let sending: Vec<_> = parts.iter().map(|(owner, (_, part))| self.send_to(owner, topic, part)).collect();
        let mut entries = vec![SendResultEntry::default(); messages.len()];
        for ((indexes, part), outcome) in parts.values().zip(join_all(sending).await) {
            let sent = outcome.unwrap_or_else(|status| part.iter().map(|it| entry(it, status.clone())).collect());
            indexes.iter().zip(sent).for_each(|(&index, entry)| entries[index] = entry);
        }
        Ok(entries)
    }

    fn look_at(&self, name: &str) -> Local {
        let allowed = self.handlers().producers.live.get().config.permission;
        let log = self.handlers().store.lock();
        let topic = log.topic(name);
        let is_writable = topic.is_some_and(|it| it.perm & allowed & perm::WRITE != 0 && it.write_queues > 0);
        Local {
            write_queues: topic.map(|topic| topic.write_queues),
            is_open: is_writable && scaling::check_sends(&log).is_ok(),
            types: vocabulary::accepted(topic),
        }
    }

    /// The name of the group that is to store `message`. Where none can, it is this one, which then says why.
    async fn owner(&self, topic: &str, message: &Message, local: Local) -> Result<String, Status> {
        let (own, key, routes) = (&self.config().name, message_group(message), &self.handlers().routes);
        // The broker that relayed it has chosen.
        if self.hops() > 0 || key.is_none() && local.is_open && self.config().role != Role::Slave {
            return Ok(own.clone());
        }
        let route = routes.recent(topic).await.map_err(status::of)?;
        if route.groups.is_empty() {
            // All brokers choose the same group to create it on. If it spread later, keys would move.
            let template = routes.recent(AUTO_CREATE_TOPIC).await.map_err(status::of)?;
            return match (placement::group(&template, topic), local.write_queues) {
                (Some(home), None) => Ok(home.to_owned()),
                (None, None) => Err(routing::no_topic(topic)),
                (home, Some(_)) if key.is_none() || home == Some(own) => Ok(own.clone()),
                (_, Some(_)) => Err(status::unavailable("the name servers do not know the topic yet")),
            };
        }
        let chosen = match key {
            Some(key) => placement::group(&route, key),
            None => {
                // A slave may be behind, so only a master knows better than the route.
                let is_own_open = local.is_open || self.config().role == Role::Slave;
                let open = route.serving(perm::WRITE).map(|(name, ..)| name).filter(|name| name != own || is_own_open);
                fastrand::choice(open.collect::<Vec<_>>())
            }
        };
        match (chosen, local.write_queues) {
            (Some(chosen), _) => Ok(chosen.to_owned()),
            (None, Some(_)) => Ok(own.clone()),
            (None, None) => Err(Status::new(Code::Forbidden, format!("no live master takes sends to {topic}"))),
        }
    }

    /// Gives one entry for each message.
    async fn send_to(&self, owner: &str, topic: &str, messages: &[Message]) -> Result<Vec<SendResultEntry>, Status> {
        self.handlers().room().await;
        if let Place::At(address) = self.locate(topic, owner).await? {
            let request = SendMessageRequest { messages: messages.to_vec() };
            let reply = self.relay(&address, request, |mut to, it| async move { to.send_message(it).await }).await?;
            return match reply.status {
                _ if reply.entries.len() == messages.len() => Ok(reply.entries),
                Some(status) if status.code() != Code::Ok => Err(status),
                _ => Err(Status::new(Code::InternalServerError, "the group's master has left out a message")),
            };
        }
        let (mut entries, committing) = self.append(topic, messages);
        for (&(index, kind), receipt) in committing.await.each() {
            let entry = &mut entries[index];
            match (receipt, kind) {
                (Err(refused), _) => entry.status = Some(status::of(refused.clone())),
                (Ok((placement, _)), MessageType::Transaction) => {
                    entry.transaction_id = transactions::id(placement.physical_offset, owner);
                }
                (Ok((_, Some(handle))), _) => entry.recall_handle = handle.to_owned(),
                (Ok((placement, None)), _) => entry.offset = placement.queue_offset as i64,
            }
        }
        Ok(entries)
    }

    /// Puts the good messages in the log. Their entries say success, which holds if the receipts say so too.
    fn append(
        &self,
        topic: &str,
        messages: &[Message],
    ) -> (Vec<SendResultEntry>, BoxFuture<'static, Receipts<(usize, MessageType)>>) {
        let (handlers, local, arena) = (self.handlers(), self.look_at(topic), Bump::new());
        let (settings, now_ms) = (handlers.producers.live.get(), gantry_service::now_ms());
        let queues = local.write_queues.unwrap_or(settings.config.default_queues);
        let mut bodies = Bodies::new(settings.config.message_bytes_max);
        let read = |message| {
            let inbound = inbound::read(message, topic, &mut bodies, now_ms)?;
            self.check_type(topic, &inbound, local).map(|()| inbound)
        };
        let all: Vec<_> = messages.iter().map(read).collect();
        let (mut sends, mut entries) = (Sends::new(&arena), Vec::with_capacity(messages.len()));
        for (index, (message, inbound)) in messages.iter().zip(&all).enumerate() {
            entries.push(entry(message, inbound.as_ref().map_or_else(Status::clone, |_| Status::ok())));
            let Ok(inbound) = inbound else { continue };
            let header = SendHeader {
                topic,
                queue_id: message_group(message).map(|key| placement::queue(key, queues)),
                template: AUTO_CREATE_TOPIC,
                template_queues: queues,
                sys_flag: inbound.sys_flag,
                born_ms: inbound.born_ms,
                properties: &inbound.properties,
                ..SendHeader::default()
            };
            handlers.admission.admit_one(&self.peer, (index, inbound.kind), &header, &inbound.body, &mut sends);
        }
        (entries, handlers.producers.append(sends))
    }

    fn check_type(&self, topic: &str, inbound: &Inbound<'_>, local: Local) -> Result<(), Status> {
        if !local.types.contains(&inbound.kind) {
            let (taken, given) = (local.types[0].as_str_name(), inbound.kind.as_str_name());
            let reason = format!("topic {topic} takes {taken} messages, and this one is {given}");
            return Err(Status::new(Code::MessagePropertyConflictWithType, reason));
        } else if inbound.kind == MessageType::Transaction {
            self.may(Act::ProduceAs(topic))?;
            // Its settings name only the topics that it was built with.
            self.handlers().sessions.produces(self.link.id, self.client_id(), topic);
        }
        Ok(())
    }
}

fn items(message: &Message) -> usize {
    message.user_properties.len() + message.system_properties.as_ref().map_or(0, |system| system.keys.len())
}

fn entry(message: &Message, status: Status) -> SendResultEntry {
    let message_id = message.system_properties.as_ref().map(|it| it.message_id.clone()).unwrap_or_default();
    SendResultEntry { status: Some(status), message_id, ..SendResultEntry::default() }
}
