//! The requests of the operator, and of the masters of groups that join or leave.

use std::collections::BTreeSet;

use gantry_protocol::code::reply;
use gantry_protocol::record::{PROPERTIES_BYTES_MAX, Record};
use gantry_protocol::scaling::{Hold, Phase, Report};
use gantry_protocol::{Command, Fields, Refused};
use gantry_store::{Log, Refusal};

use super::catalog::Catalog;
use super::{Scaling, backlog, join, moving, neighbours, phase};
use crate::answer::Answer;
use crate::gate;
use crate::peer::Peer;

impl Scaling {
    /// Answers once the phase has committed, since the operator deletes a group on the strength of it.
    pub fn report(&self) -> Result<Answer, Refused> {
        self.gate.check()?;
        let log = self.store.lock();
        let (phase, version) = (self.phase(&log), log.table_version(phase::TABLE));
        let holds = match &*self.holds.lock() {
            _ if phase == Phase::Active => Vec::new(),
            Some((checked, holds)) if *checked == version => holds.clone(),
            _ => vec![Hold::Unchecked],
        };
        let committed = self.gate.committed(log.ticket());
        Ok(Answer::later(
            async move { committed.await.map(|()| Command::success().with_json(&Report { phase, holds })) },
        ))
    }

    /// Starts or cancels a drain. A group that is joining has to finish that first, and is left as it is.
    pub fn set_draining(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let draining = fields.required("draining")?;
        self.turn(|phase, log| match (phase, draining) {
            (Phase::Active, true) => phase::set(log, Phase::Parting),
            (Phase::Joining, _) | (_, true) => Ok(()),
            // It has been out of the routes, where a topic's deletion does not look.
            (Phase::Retired, false) => join::begin(log),
            (_, false) => phase::set(log, Phase::Active),
        })
    }

    pub fn join_alone(&self) -> Result<Answer, Refused> {
        self.turn(|phase, log| match phase {
            Phase::Joining => join::begin(log).and_then(|()| phase::set_joined(log, self.config.join_id.as_deref())),
            _ => Ok(()),
        })
    }

    fn turn(&self, change: impl FnOnce(Phase, &mut Log<'_>) -> Result<(), Refusal>) -> Result<Answer, Refused> {
        self.gate.check()?;
        let mut log = self.store.lock();
        change(self.phase(&log), &mut log).map_err(|refusal| gate::refused(refusal, &self.config.name))?;
        drop(log);
        self.registrar.announce();
        self.wake.notify_one();
        self.report()
    }

    pub fn catalog(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        self.check_neighbour(fields)?;
        let (scaling, from) = (self.clone(), fields.required("from")?);
        let page = self.disk.run(peer, move |store| {
            let log = store.lock();
            let phase = Some(scaling.phase(&log)).filter(|phase| matches!(phase, Phase::Active | Phase::Parting));
            let shown = phase.map(|phase| (phase, Catalog::of(&log)));
            drop(log);
            Ok(neighbours::page(shown, from))
        });
        Ok(Answer::later(async move { page.await? }))
    }

    /// Adds the topics and groups that this group lacks. Success means that they have routes.
    pub fn adopt_catalog(&self, request: &Command<'_>) -> Result<Answer, Refused> {
        let catalog: Catalog = postcard::from_bytes(&request.body).map_err(|_| malformed())?;
        let mut log = self.lock_as_heir(&request.fields)?;
        let applied = catalog.apply(&Catalog::default(), &BTreeSet::new(), &mut log);
        applied.map_err(|refusal| gate::refused(refusal, &self.config.name))?;
        let (committed, registrar) = (self.gate.committed(log.ticket()), self.registrar.clone());
        Ok(Answer::once(async move {
            committed.await?;
            registrar.flush().await;
            Ok(())
        }))
    }

    /// Takes records until one is refused, and says how many: the sender must give up exactly those.
    pub fn adopt_messages(&self, request: &Command<'_>) -> Result<Answer, Refused> {
        let records = Record::parse_all(&request.body)
            .map(|record| record.ok().filter(|record| record.message.properties.len() <= PROPERTIES_BYTES_MAX));
        let records = records.collect::<Option<Vec<_>>>().ok_or_else(malformed)?;
        let (mut log, now_ms, mut count) = (self.lock_as_heir(&request.fields)?, gantry_service::now_ms(), 0);
        let outcome = records.iter().try_for_each(|record| {
            let topic = record.message.topic;
            if backlog::is_moved(topic) {
                gantry_protocol::names::check_topic(topic)?;
                self.topics.ensure(&mut log, topic)?;
            }
            moving::adopt(&mut log, record, self.store_host, now_ms)
                .map_err(|refusal| gate::refused(refusal, topic))?;
            count += 1;
            Ok::<_, Refused>(())
        });
        if count == 0 {
            outcome?;
        }
        let committed = self.gate.committed(log.ticket());
        Ok(Answer::later(async move { committed.await.map(|()| Command::success().with("count", count)) }))
    }

    fn lock_as_heir(&self, fields: &Fields<'_>) -> Result<Log<'_>, Refused> {
        self.check_neighbour(fields)?;
        let log = self.store.lock();
        if self.phase(&log) == Phase::Active { Ok(log) } else { Err(Refused::unavailable("this group is not active")) }
    }

    fn check_neighbour(&self, fields: &Fields<'_>) -> Result<(), Refused> {
        if fields.get("clusterId") != self.config.cluster_id.as_deref() {
            return Err(Refused::new(reply::NO_PERMISSION, "this broker has another clusterId"));
        }
        self.gate.check()
    }
}

fn malformed() -> Refused {
    Refused::invalid("the body is malformed")
}
