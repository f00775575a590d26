//! What a member tells the rest of its broker, and people.

use gantry_protocol::roster::{MemberId, Role, Standing};
use gantry_store::LogOffset;

use super::{Member, Part};
use crate::term::{Leaving, Term};
use crate::time::{Ticks, ticks};

/// A slave that sees no commit for this long suspects that its master has been replaced.
const SUSPICION: Ticks = ticks(1000);

impl Member {
    pub fn standing(&self) -> Standing {
        let roster = self.roster.roster.as_ref();
        let mut standing = Standing {
            role: Role::Seeking,
            epoch: roster.map_or(0, |roster| roster.epoch),
            takeovers: roster.map_or(0, |roster| roster.takeovers),
            master: self.candidate.successor.clone().or_else(|| roster?.master.clone()),
            in_sync: roster.into_iter().flat_map(|roster| roster.in_sync.keys().copied()).collect(),
            trouble: None,
            stalled: false,
        };
        if let Some(term) = &self.term {
            return self.master_standing(term, standing);
        }
        match self.copy.as_ref().filter(|_| self.part == Part::Elected || self.part == Part::Slave) {
            Some(copy) if copy.is_taking() => {
                (standing.role, standing.epoch) = (Role::Slave, copy.epoch.unwrap_or_default());
                standing.trouble = (!copy.in_sync).then(|| "this slave is catching up with its master".into());
            }
            _ if self.is_claiming() || self.candidate.was_named() => {
                (standing.role, standing.trouble) = (Role::Claiming, Some("this member is taking over".into()));
            }
            _ => standing.trouble = Some(self.why_seeking()),
        }
        standing
    }

    /// Whether the roster is worth reading often.
    pub(super) fn is_troubled(&self) -> bool {
        match (&self.term, &self.copy) {
            (Some(term), _) => term.is_stalled(&self.context),
            (None, Some(copy)) if copy.is_taking() => {
                let is_listed =
                    self.roster.roster.as_ref().is_some_and(|it| it.in_sync.contains_key(&self.context.me.id));
                copy.uncommitted.ticks >= SUSPICION || copy.in_sync != is_listed
            }
            (None, _) => true,
        }
    }

    /// Whether every slave that is in sync holds all that is appended.
    pub fn are_slaves_level(&self) -> bool {
        let is_in_sync = |slave| self.term.as_ref().is_some_and(|term| term.in_sync.is_recorded(slave));
        self.holdings().into_iter().all(|(slave, held)| !is_in_sync(slave) || held >= Some(self.context.end))
    }

    /// How many bytes of what is appended each connected slave has yet to hold.
    pub fn slaves_behind(&self) -> Vec<(MemberId, u64)> {
        let behind = |((id, _), held): (_, Option<LogOffset>)| Some((id, self.context.end.0.saturating_sub(held?.0)));
        self.holdings().into_iter().filter_map(behind).collect()
    }

    fn master_standing(&self, term: &Term, mut standing: Standing) -> Standing {
        let (slaves, in_sync_min) = (self.holdings(), self.size.in_sync_min);
        (standing.epoch, standing.master) = (term.epoch, Some(self.context.me.clone()));
        standing.in_sync = term.in_sync.present(&slaves).into_keys().collect();
        let members = term.in_sync.hoped_for(&slaves);
        if members < in_sync_min {
            // Without the roster too, it may have been replaced.
            standing.stalled = term.is_stalled(&self.context) && self.roster.failure.is_some();
            standing.trouble = Some(format!(
                "too few replicas are in sync: {members}, the master included, where minInSyncReplicas is {in_sync_min}"
            ));
        } else if term.is_stalled(&self.context) {
            standing.stalled = true;
            standing.trouble = Some(match &self.roster.failure {
                Some(failure) => format!("nothing commits, and the roster is out of reach: {failure}"),
                None => "nothing commits, as a disk or a slave does not answer".into(),
            });
        }
        standing.role = match &term.handover {
            Some(handover) if handover.stage != Leaving::Checking => {
                standing.master = Some(handover.to.clone());
                standing.trouble.get_or_insert_with(|| "this master is handing over".into());
                Role::Leaving
            }
            _ if term.has_committed_mark(&self.context) => Role::Master,
            // No other member can have led, so what it knows to be committed can be read meanwhile.
            _ if self.part != Part::Elected && standing.trouble.is_some() => Role::Master,
            _ => {
                standing.trouble.get_or_insert_with(|| "this member is taking over".into());
                Role::Claiming
            }
        };
        standing
    }

    fn why_seeking(&self) -> String {
        let usual = match self.part {
            Part::Elected => "this member is looking for its master",
            Part::Slave => "no master of this group is registered",
            _ if self.size.members == 1 => "this master asks the name servers whether it has slaves",
            _ => "this master waits for its slaves (totalReplicas), since they may have more of the log",
        };
        let unreachable = self.roster.failure.as_ref().map(|failure| format!("the roster is out of reach: {failure}"));
        let reasons: Vec<_> =
            [&self.setback, &self.candidate.waits, &unreachable].into_iter().flatten().cloned().collect();
        if reasons.is_empty() { usual.into() } else { reasons.join("; ") }
    }
}
