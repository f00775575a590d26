//! Pulls, with long polling.
//!
//! Most pulls find their messages in the page cache, and are answered on the spot. The rest become a future that
//! waits for the disk, or for the queue's next message.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use gantry_protocol::code::reply;
use gantry_protocol::consumer::pull_flag::{CARRIES_OFFSET, CARRIES_SUBSCRIPTION, MAY_HOLD};
use gantry_protocol::names::RETRY_PREFIX;
use gantry_protocol::route::perm;
use gantry_protocol::{Frame, Language, Refused};
use gantry_store::{Bounds, Io, Log, QueueOffset, ReadError, Refusal, Store, Topic};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::catch_up::CatchUp;
use super::groups::Groups;
use super::members::{ChargedFilter, parse_filter};
use super::modules::{Modules, Upload};
use super::offsets::{Offsets, Position};
use super::page::{Page, Pull};
use crate::answer::{Answer, Reply, stopping};
use crate::disk_reads::{self, DiskReads};
use crate::gate::{self, Gate};
use crate::live::Live;
use crate::peer::Peer;
use crate::traffic::Traffic;

/// Clients give up on a pull after 30 s, and ask for a hold of 20 s at most.
const HOLD_MAX: Duration = Duration::from_secs(60);
const REPLY_MESSAGES_MAX: usize = 1024;
/// A pull that cannot be told to move yet waits this long, so that its client does not spin.
const UNCONFIRMED_PAUSE: Duration = Duration::from_secs(1);
/// After this long without a message, there are no producers to give way to.
const QUIET_MS: u64 = 200;

pub struct Pulls {
    pub store: Store,
    pub disk: DiskReads,
    pub catch_up: CatchUp,
    pub groups: Groups,
    pub offsets: Offsets,
    pub modules: Modules,
    pub live: Live,
    pub gate: Gate,
    pub traffic: Traffic,
    pub stopping: CancellationToken,
}

impl Pulls {
    pub fn pull(self: &Arc<Self>, peer: &Peer, frame: &Frame<'_>) -> Result<Answer, Refused> {
        let fields = &frame.command.fields;
        let position = Position::read(fields)?;
        let flags: u32 = fields.required("sysFlag")?;
        let (bounds, module) = self.check(&position)?;
        let pull = Pull {
            filter: self.filter(peer, frame, &position, flags)?,
            module,
            topic: position.topic.clone(),
            queue: position.queue,
            from: QueueOffset(fields.required("queueOffset")?),
            messages_max: fields.required::<usize>("maxMsgNums")?.clamp(1, REPLY_MESSAGES_MAX),
            is_master: self.gate.is_master(),
        };
        let hold = match flags & MAY_HOLD {
            0 => Duration::ZERO,
            _ => Duration::from_millis(fields.required("suspendTimeoutMillis")?).min(HOLD_MAX),
        };
        let commit = (flags & CARRIES_OFFSET != 0).then(|| fields.required("commitOffset").map(QueueOffset));
        let client_id = || self.groups.client_id(peer, &position.group);
        if let Some(reset) = self.offsets.on_pull(client_id, &position, pull.from, commit.transpose()?) {
            return Ok(Answer::later(self.clone().confirm(position, Page::moved(reset, bounds), pull.from)));
        }
        if self.should_give_way(&pull) {
            return Ok(Answer::later(self.clone().catch_up(peer.clone(), position, pull)));
        }
        let page = match pull.read(&self.store, Io::CacheOnly) {
            Ok(page) if page.code == reply::PULL_OFFSET_MOVED => Some(page),
            Ok(page) if page.code != reply::PULL_NOT_FOUND || hold.is_zero() => {
                return Ok(self.reply(&position, page).into());
            }
            Ok(page) => Some(page),
            Err(ReadError::WouldBlock) => None,
            Err(error) => return Err(disk_reads::failed(error)),
        };
        // The connection charges for the wait itself. This is the last point at which it can be refused.
        let owed = pull.filter.charge.as_ref().map_or(0, |charge| charge.owed_by(&peer.allowance));
        let charge = peer.allowance.charge(owed)?;
        let reply = self.clone().wait(peer.clone(), position, pull, page, Instant::now() + hold);
        Ok(Answer::later(reply.inspect(move |_| drop(charge))))
    }

    /// Checks that the queue can be read, and gives its bounds and the group's uploaded filter.
    fn check(&self, Position { group, topic: name, queue }: &Position) -> Result<(Bounds, Option<Upload>), Refused> {
        if self.stopping.is_cancelled() {
            return Err(stopping());
        }
        let log = self.store.lock();
        let topic = readable(&self.live, &log, name)?;
        let bounds = log.bounds(name, *queue).filter(|_| *queue < topic.read_queues);
        let module = log.filter(group, name).map(|source| self.modules.upload(source));
        Ok((bounds.ok_or_else(|| gate::refused(Refusal::NoQueue, name))?, module))
    }

    /// The filter from the request, or else from a heartbeat.
    fn filter(
        &self,
        peer: &Peer,
        frame: &Frame<'_>,
        position: &Position,
        flags: u32,
    ) -> Result<Arc<ChargedFilter>, Refused> {
        let fields = &frame.command.fields;
        let known = self.groups.admit(peer, &position.group, &position.topic)?;
        let expression_type = fields.get("expressionType").unwrap_or("TAG");
        if position.topic.starts_with(RETRY_PREFIX) {
            return Ok(Arc::default());
        }
        if flags & CARRIES_SUBSCRIPTION != 0 {
            return parse_filter(&peer.allowance, expression_type, fields.get("subscription").unwrap_or_default());
        }
        let version = fields.optional("subVersion")?.unwrap_or(0);
        match known.filter(|known| known.version >= version) {
            Some(known) => known.filter,
            // A refusal would stall the consumer until its next heartbeat, up to 30 s after a restart. Java states
            // the type of its filter truly and checks tags again itself, so it can be sent everything meanwhile.
            None if frame.language == Language::Java && expression_type == "TAG" => Ok(Arc::default()),
            None => Err(Refused::new(reply::SUBSCRIPTION_NOT_EXIST, "no heartbeat has named this subscription yet")),
        }
    }

    /// Whether the pull is far behind while messages are coming in.
    fn should_give_way(&self, pull: &Pull) -> bool {
        let log = self.store.lock();
        log.is_in_older_segment(&pull.topic, pull.queue, pull.from)
            && log.newest_ms() + QUIET_MS > gantry_service::now_ms()
    }

    async fn catch_up(self: Arc<Self>, peer: Peer, position: Position, pull: Pull) -> Result<Reply, Refused> {
        let (_until_taken, store, from) = (peer.turn().await, self.store.clone(), pull.from);
        let page = self.catch_up.run(move || match pull.read(&store, Io::CacheOnly) {
            Err(ReadError::WouldBlock) => pull.read(&store, Io::MayBlock),
            outcome => outcome,
        });
        let page = page.await.map_err(disk_reads::failed)?;
        self.confirm(position, page, from).await
    }

    /// Reads if there is no `page` yet, then holds the pull until a message that it selects arrives.
    async fn wait(
        self: Arc<Self>,
        peer: Peer,
        position: Position,
        mut pull: Pull,
        page: Option<Page>,
        deadline: Instant,
    ) -> Result<Reply, Refused> {
        let mut page = match page {
            Some(page) => page,
            None => self.read(&peer, &pull).await?,
        };
        let mut held = page.code == reply::PULL_NOT_FOUND;
        while held {
            pull.from = page.next;
            tokio::select! {
                biased;
                () = self.stopping.cancelled() => return Err(stopping()),
                () = tokio::time::sleep_until(deadline) => break,
                () = peer.until_away() => break,
                reset = self.offsets.next_reset(|| self.groups.client_id(&peer, &position.group), &position, pull.from) => page = Page::moved(reset, page.bounds),
                () = self.store.arrival(&pull.topic, pull.queue, pull.from) => {
                    (_, pull.module) = self.check(&position)?;
                    page = self.read(&peer, &pull).await?;
                }
            }
            held = page.code == reply::PULL_RETRY_IMMEDIATELY && page.next == page.bounds.max;
        }
        self.confirm(position, page, pull.from).await
    }

    /// A client commits the offset that it is moved to, so only a master that can still commit may move it.
    async fn confirm(self: Arc<Self>, position: Position, mut page: Page, from: QueueOffset) -> Result<Reply, Refused> {
        if page.code == reply::PULL_OFFSET_MOVED && Box::pin(self.gate.confirm()).await.is_err() {
            (page.code, page.next) = (reply::PULL_NOT_FOUND, from);
            Box::pin(tokio::time::sleep(UNCONFIRMED_PAUSE)).await;
        }
        Ok(self.reply(&position, page))
    }

    async fn read(&self, peer: &Peer, pull: &Pull) -> Result<Page, Refused> {
        match pull.read(&self.store, Io::CacheOnly) {
            Err(ReadError::WouldBlock) => {
                let pull = pull.clone();
                self.disk.run(peer, move |store| pull.read(store, Io::MayBlock)).await
            }
            outcome => outcome.map_err(disk_reads::failed),
        }
    }

    fn reply(&self, Position { group, topic, queue }: &Position, page: Page) -> Reply {
        if page.code != reply::PULL_NOT_FOUND {
            self.traffic.pulled(group, topic, *queue, page.next, page.count, page.bytes());
        }
        page.into_reply()
    }
}

/// A topic's settings, if consumers may read it.
pub fn readable<'a>(live: &Live, log: &'a Log<'_>, name: &str) -> Result<&'a Topic, Refused> {
    let topic = log.topic(name).ok_or_else(|| gate::refused(Refusal::NoTopic, name))?;
    if live.get().config.permission & topic.perm & perm::READ == 0 {
        return Err(Refused::new(reply::NO_PERMISSION, format!("{name} is closed to reads on this broker")));
    }
    Ok(topic)
}
