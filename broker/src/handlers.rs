//! Which part of the broker answers which request.

mod admitted;
mod to_master;
mod tools;
mod wiring;

use std::sync::Arc;
use std::time::Instant;

use gantry_protocol::code::request;
use gantry_protocol::consumer::Heartbeat;
use gantry_protocol::names::{self, TRACE_TOPIC};
use gantry_protocol::roster::Role;
use gantry_protocol::{Command, Dialer, Fields, Frame, Refused};
use gantry_store::Store;
use prometheus::IntGauge;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::answer::Answer;
use crate::clients::{ConsumerReports, ProducerReports};
use crate::consume::{GroupReports, Groups, Locks, Modules, Offsets, Pulls, Resets};
use crate::duty::Orders;
use crate::grpc::Sessions;
use crate::listeners::ListenerRequests;
use crate::lookups::Lookups;
use crate::metrics::Requests;
use crate::peer::Peer;
use crate::pop::{Assigner, Pop};
use crate::produce::{Admission, Directory, Producers, Recalls, Replies, Retries, Transactions};
use crate::reconfigure::Reconfigurer;
use crate::replication::Replication;
use crate::routes::Routes;
use crate::scaling::Scaling;
use crate::space::Gauge;
use crate::status::Status;
use crate::survey::Survey;
use crate::tables;
use crate::topics::{TopicReports, Topics};
use crate::traffic::Traffic;
use crate::users::Users;

/// The parts, each of which was handed only what it uses.
pub struct Handlers {
    pub admission: Admission,
    pub producers: Producers,
    pub transactions: Transactions,
    retries: Retries,
    pub recalls: Recalls,
    replies: Replies,
    pub directory: Directory,
    producer_reports: ProducerReports,

    pulls: Arc<Pulls>,
    pub pop: Pop,
    assigner: Assigner,
    pub groups: Groups,
    pub offsets: Offsets,
    resets: Resets,
    locks: Locks,
    modules: Modules,
    consumer_reports: ConsumerReports,
    group_reports: GroupReports,

    topics: Topics,
    topic_reports: TopicReports,
    status: Status,
    survey: Survey,
    pub users: Users,
    pub scaling: Scaling,
    listeners: ListenerRequests,
    settings: Reconfigurer,
    trace_topic: bool,
    lookups: Lookups,
    space: Gauge,
    pub replication: Replication,
    pub orders: watch::Sender<Orders>,
    /// For reaching the group's master.
    pub dialer: Dialer,
    pub routes: Routes,
    pub sessions: Sessions,
    pub store: Store,
    pub traffic: Traffic,
    pub requests: Requests,
    connections: IntGauge,
    pub stopping: CancellationToken,
}

impl Handlers {
    /// Each code here has a row in [`gantry_access::remoting::need`], or no request with it comes this far.
    fn dispatch(&self, peer: &Peer, frame: &Frame<'_>) -> Result<Answer, Refused> {
        let command = &frame.command;
        if let Some(answer) = to_master::pass(&self.settings.live, command) {
            return Ok(answer);
        }
        let fields = &command.fields;
        match command.code {
            request::END_TRANSACTION => self.transactions.end(peer, frame),
            request::LIST_TRANSACTIONS => self.transactions.list(peer, fields),
            request::CONSUMER_SEND_MSG_BACK => Ok(self.retries.send_back(peer, frame)),
            request::RECALL_MESSAGE => self.recalls.recall(peer, fields),
            request::SEND_REPLY_MESSAGE | request::SEND_REPLY_MESSAGE_V2 => self.replies.forward(peer, frame),

            request::PULL_MESSAGE | request::LITE_PULL_MESSAGE => self.pulls.pull(peer, frame),
            request::QUERY_CONSUMER_OFFSET => self.offsets.query(peer, fields),
            request::UPDATE_CONSUMER_OFFSET => self.offsets.update(frame),
            request::INVOKE_BROKER_TO_RESET_OFFSET => self.resets.reset(peer, fields),
            request::LOCK_BATCH_MQ => self.locks.grant(&peer.caller, command.json()?, gantry_service::now_ms()),
            request::UNLOCK_BATCH_MQ => Ok(self.locks.release(command.json()?)),

            request::POP_MESSAGE => self.pop.answer_pop(peer, fields),
            request::ACK_MESSAGE => self.pop.answer_ack(fields),
            request::BATCH_ACK_MESSAGE => self.pop.answer_batch_ack(peer, command.json()?),
            request::CHANGE_MESSAGE_INVISIBLETIME => self.pop.answer_change(peer, fields),
            request::QUERY_ASSIGNMENT => self.assigner.query(peer, command.json()?),
            request::SET_MESSAGE_REQUEST_MODE => self.assigner.set_mode(command.json()?),

            request::HEART_BEAT => self.heartbeat(peer, command.json()?),
            request::UNREGISTER_CLIENT => Ok(self.unregister(peer, fields)),
            request::GET_CONSUMER_LIST_BY_GROUP => self.groups.members(frame),
            request::CHECK_CLIENT_CONFIG => Groups::check(&command.json()?),
            request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => self.groups.put(&[command.json()?]),
            request::GET_SUBSCRIPTIONGROUP_CONFIG => self.groups.get(fields),
            request::DELETE_SUBSCRIPTIONGROUP => self.groups.delete(fields),
            request::PUT_FILTER_MODULE => self.modules.put(peer, command),

            request::GET_MIN_OFFSET => self.lookups.bound(fields, |bounds| bounds.min),
            request::GET_MAX_OFFSET => self.lookups.bound(fields, |bounds| bounds.max),
            request::SEARCH_OFFSET_BY_TIMESTAMP => self.lookups.offset_by_time(peer, fields),
            request::QUERY_MESSAGE => self.lookups.by_key(peer, fields),
            request::VIEW_MESSAGE_BY_ID => self.lookups.by_position(peer, fields),

            request::UPDATE_AND_CREATE_TOPIC => self.topics.put(fields),
            request::GET_TOPIC_CONFIG => self.topics.get(fields),
            request::DELETE_TOPIC_IN_BROKER => self.topics.delete(fields),
            request::CLOSE_QUEUES => self.topics.close_queues(fields),

            request::GET_SPACE => Ok(self.space.report(&self.store)),
            request::GET_ALL_TOPIC_CONFIG => tables::topics(&self.store),
            request::GET_ALL_SUBSCRIPTIONGROUP_CONFIG => tables::groups(&self.store),
            request::LIST_FILTER_MODULES => tables::filters(&self.store),

            request::PUT_USER => self.users.put(command),
            request::LIST_USERS => Ok(self.users.list(fields)),
            request::AUTH_DELETE_USER => self.users.delete(fields),
            request::AUTH_CREATE_USER..=request::AUTH_LIST_ACL => self.users.apache(command),
            request::CHECK_SIGNATURE => Ok(Command::success().with("admin", peer.caller.is_admin()).into()),

            request::GET_PHASE => self.scaling.report(),
            request::SET_DRAINING => self.scaling.set_draining(fields),
            request::JOIN_ALONE => self.scaling.join_alone(),
            request::GET_CATALOG => self.scaling.catalog(peer, fields),
            request::ADOPT_CATALOG => self.scaling.adopt_catalog(command),
            request::ADOPT_MESSAGES => self.scaling.adopt_messages(command),
            request::SET_LISTENERS => self.listeners.set(&command.json()?),
            request::GET_LISTENERS => Ok(self.listeners.get()),

            request::GET_STANDING => Ok(self.replication.answer_standing()),
            request::HAND_OVER => self.replication.answer_hand_over(fields),
            request::PROMOTE => self.replication.answer_promote(fields),

            request::GET_BROKER_CONFIG => self.settings.dump(fields),
            request::UPDATE_BROKER_CONFIG => self.settings.update(&command.body),

            _ => self.dispatch_for_tools(peer, command),
        }
    }

    fn heartbeat(&self, peer: &Peer, mut heartbeat: Heartbeat) -> Result<Answer, Refused> {
        names::check_client_id(&heartbeat.client_id)?;
        let verdict = admitted::narrow(peer, &mut heartbeat);
        self.directory.heartbeat(peer, &heartbeat)?;
        self.groups.heartbeat(peer, &heartbeat)?;
        verdict.map(|()| Command::success().into())
    }

    fn unregister(&self, peer: &Peer, fields: &Fields<'_>) -> Answer {
        fields.get("producerGroup").inspect(|group| self.directory.remove_from_group(peer, group));
        fields.get("consumerGroup").inspect(|group| self.groups.unregister(peer, group, fields.get("clientID")));
        Command::success().into()
    }

    /// On a busy machine, orders can lag the role by long enough for the store to refuse what a connection still takes.
    pub fn may_serve(&self) -> bool {
        let gate = &self.producers.gate;
        !gate.is_elected() || gate.role() == Role::Master
    }

    /// Waits while the store's writer is behind.
    pub async fn room(&self) {
        self.store.room().await;
    }

    pub fn connected(&self) {
        self.connections.inc();
    }

    /// `is_displaced`: the connection has ended over a change of master, and its client will be back.
    pub fn disconnected(&self, peer: &Peer, is_displaced: bool) {
        self.connections.dec();
        self.directory.disconnected(peer);
        // A stopping broker closes connections one by one. The members that are left must not take the others' queues.
        match (self.stopping.is_cancelled(), is_displaced) {
            (true, _) => {}
            (false, true) => self.groups.displaced(peer),
            (false, false) => self.groups.disconnected(peer),
        }
    }

    /// Picks up, from the log, what the last master knew of its clients. Call it before any of them is served.
    pub fn take_office(&self) {
        self.offsets.forget_unlogged();
        self.offsets.inherit();
        self.settings.set_wiped(false);
        self.groups.inherit(Instant::now());
    }

    /// The work that time alone makes due. Call it every second.
    pub fn tick(&self, now: Instant) {
        self.offsets.tick(now);
        self.groups.expire(now);
        self.pop.tick(now);
        self.users.guard.tick();
        self.status.tick();
        if self.trace_topic {
            // A slave gets it from its master, and a master that cannot write tries again.
            let _ = self.topics.ensure(&mut self.store.lock(), TRACE_TOPIC);
        }
    }
}
