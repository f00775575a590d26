//! One try at taking messages from the store, with the group's settings and filters as they are now.

use std::ops::Range;
use std::sync::Arc;

use gantry_filter::{Module, Session};
use gantry_protocol::Refused;
use gantry_protocol::names::RETRY_PREFIX;
use gantry_protocol::record::Message;
use gantry_store::{Change, Io, ReadError, Refusal, Selector, Take, TakeError, Taken, name_hash};

use super::holders::{HOLD_MAX, SILENCE_MAX};
use super::{Engine, Invisible, Receive, Start, attempts_max, invisible_ms};
use crate::answer::stopping;
use crate::consume::{self, ChargedFilter, Position, Upload};
use crate::{disk_reads, gate};

const MESSAGES_MAX: usize = 1024;
/// The first message goes out whatever its size.
const BYTES_MAX: usize = 256 << 10;

/// What follows from a request and the catalog.
#[derive(Clone)]
pub struct Terms {
    queues: Range<u32>,
    ordered: bool,
    attempts_max: u32,
    module: Option<Upload>,
    holder: u64,
    invisible_ms: u64,
}

/// What a try has taken. If it is dropped with messages still lent, they are given back.
pub struct Unanswered {
    pub taken: Taken,
    engine: Arc<Engine>,
    request: Arc<Receive>,
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        let (Receive { group, topic, .. }, lent) = (&*self.request, &self.taken.lent.terms);
        if !lent.is_empty() {
            let handles: Vec<_> = lent.iter().map(|&(handle, _)| handle).collect();
            // If the log will not take that, they come back when their time is up.
            let _ = self.engine.parts.store.lock().give_back(group, topic, &handles);
            self.engine.desks.ring(group, Some(topic));
        }
    }
}

impl Engine {
    /// Checks that the request can be served.
    pub(super) fn terms(&self, request: &Receive) -> Result<Terms, Refused> {
        let (Receive { group, topic, queue, .. }, parts) = (request, &self.parts);
        if parts.stopping.is_cancelled() {
            return Err(stopping());
        }
        parts.gate.check()?;
        drop(request.allowance.charge(0)?);
        let mut log = parts.store.lock();
        let queues = match (*queue, consume::readable(&parts.live, &log, topic)?.read_queues) {
            (None, count) => 0..count,
            (Some(queue), count) if queue < count => queue..queue + 1,
            _ => return Err(gate::refused(Refusal::NoQueue, topic)),
        };
        let settings = parts.groups.settings(&mut log, group)?;
        consume::check_enabled(group, &settings)?;
        let module = log.filter(group, topic).map(|source| parts.modules.upload(source));
        drop(log);
        let (holder, invisible) = match &request.invisible {
            Invisible::For(time) => (0, *time),
            Invisible::WhileHeld { client_id } => {
                let holder = self.enrol(group, client_id).map_err(|refusal| gate::refused(refusal, group))?;
                holder.map_or((0, SILENCE_MAX), |holder| (holder, HOLD_MAX))
            }
        };
        let (ordered, attempts_max) = (request.ordered || settings.ordered, attempts_max(&settings));
        Ok(Terms { queues, ordered, attempts_max, module, holder, invisible_ms: invisible_ms(invisible)? })
    }

    /// Takes on this thread if the messages are cached and no module has to run, and otherwise on another.
    pub(super) async fn take(
        self: &Arc<Self>,
        request: &Arc<Receive>,
        terms: Terms,
        turn: u32,
    ) -> Result<Unanswered, Refused> {
        let outcome = match terms.module.is_none().then(|| self.take_now(request, &terms, turn, Io::CacheOnly)) {
            None | Some(Err(TakeError::Read(ReadError::WouldBlock))) => {
                let (engine, request) = (self.clone(), request.clone());
                self.parts.disk.run_unpaced(move |_| Ok(engine.take_now(&request, &terms, turn, Io::MayBlock))).await?
            }
            Some(outcome) => outcome,
        };
        outcome.map_err(|error| match error {
            TakeError::Read(error) => disk_reads::failed(error),
            TakeError::Refused(refusal) => gate::refused(refusal, &request.topic),
        })
    }

    fn take_now(
        self: &Arc<Self>,
        request: &Arc<Receive>,
        terms: &Terms,
        turn: u32,
        io: Io,
    ) -> Result<Unanswered, TakeError> {
        let module = terms.module.as_ref().and_then(Upload::compiled);
        let session = module.as_ref().map(Module::session);
        let mut filters = Filters { filter: &request.filter, upload: terms.module.as_ref(), session };
        let attempt_id = request.attempt_id.as_ref().filter(|id| terms.ordered && !id.is_empty());
        let now_ms = gantry_service::now_ms();
        let take = Take {
            group: &request.group,
            topic: &request.topic,
            queues: terms.queues.clone(),
            turn,
            messages_max: request.messages_max.clamp(1, MESSAGES_MAX),
            bytes_max: BYTES_MAX,
            now_ms,
            until_ms: now_ms + terms.invisible_ms,
            holder: terms.holder,
            ordered: terms.ordered,
            attempt_id: attempt_id.map_or(0, |id| name_hash(id.as_bytes())),
            attempts_max: terms.attempts_max,
        };
        let store = &self.parts.store;
        let taken = store.take(&take, &mut filters, io)?;
        if terms.holder != 0 && !taken.lent.terms.is_empty() {
            self.note_held(now_ms);
        }
        Ok(Unanswered { taken, engine: self.clone(), request: request.clone() })
    }

    /// Gives the group its first offset in each of `queues`.
    pub(super) async fn start(&self, request: &Arc<Receive>, queues: Vec<u32>) -> Result<(), Refused> {
        // The group may have pulled a moment ago.
        self.parts.offsets.log_pending();
        // Nothing is sent there, but admin tools find a group's brokers by its route.
        let _ = self.parts.topics.ensure(&mut self.parts.store.lock(), &format!("{RETRY_PREFIX}{}", request.group));
        let (ours, topic) = (request.clone(), &request.topic);
        let started = self.parts.disk.run_unpaced(move |store| {
            let Receive { group, topic, start, .. } = &*ours;
            for queue in queues {
                let bounds = store.lock().bounds(topic, queue).ok_or(ReadError::NoQueue)?;
                let position = Position { group: group.clone(), topic: topic.clone(), queue };
                let is_whole = *start == Start::Oldest || consume::is_young(store, &position).unwrap_or(true);
                let offset = if is_whole { bounds.min } else { bounds.max };
                let mut log = store.lock();
                if log.offset(group, topic, queue).is_none()
                    && let Err(refusal) =
                        log.change(Change::Offset { group: position.group, topic: position.topic, queue, offset })
                {
                    return Ok(Err(refusal));
                }
            }
            Ok(Ok(()))
        });
        started.await?.map_err(|refusal| gate::refused(refusal, topic))
    }
}

/// The subscription's filter, and then the group's module.
struct Filters<'a> {
    filter: &'a ChargedFilter,
    upload: Option<&'a Upload>,
    session: Option<Session<'a>>,
}

impl Selector for Filters<'_> {
    fn may_select(&self, tag_hash: i32) -> bool {
        self.filter.may_select(tag_hash)
    }

    fn selects(&mut self, message: &Message<'_>) -> Option<bool> {
        if self.session.as_ref().is_some_and(Session::is_spent) {
            return None;
        }
        let verdict =
            |upload: &Upload| upload.or_let_through(self.session.as_mut().and_then(|it| it.selects(message).ok()));
        Some(self.filter.selects(message) && self.upload.is_none_or(verdict))
    }
}
