//! Receiving, with a long poll.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::{Refused, names};
use tokio::time::{Instant, sleep, sleep_until};

use super::taking::Unanswered;
use super::{Pop, Receive, Received, deliveries};

const WAIT_MAX: Duration = Duration::from_secs(60);
/// A request that does not wait still looks this long for a message among those that its group does not want.
const SEARCH_TIME: Duration = Duration::from_millis(200);
/// The first in line looks this often for what rings no bell, such as a reset, a new queue or a change of role.
const LOOK_PERIOD_MS: u64 = 1000;

impl Pop {
    /// Lends messages, and answers once that has committed. Gives none if the wait ends first, by time or by
    /// `interrupt`. If the future is dropped, what it has taken is given back.
    ///
    /// Other requests may stand in line behind it, so it must be polled whether or not its client reads.
    pub async fn receive(&self, request: Receive, interrupt: impl Future<Output = ()>) -> Result<Received, Refused> {
        let (engine, request) = (&self.0, Arc::new(request));
        let (Receive { group, topic, queue, wait, .. }, parts) = (&*request, &engine.parts);
        names::check_group(group)?;
        let (began, mut terms) = (Instant::now(), engine.terms(&request)?);
        let (desk, deadline) = (engine.desks.open(group, topic), began + WAIT_MAX.min(*wait));
        let mut over = pin!(async {
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = interrupt => {}
                () = parts.stopping.cancelled() => {}
            }
        });
        let mut place = None;
        loop {
            let freed = desk.freed.notified();
            let mut tried = engine.take(&request, terms, desk.next_turn()).await?;
            parts.offsets.end_resets(group, topic);
            let unstarted = std::mem::take(&mut tried.taken.unstarted);
            let is_new = !unstarted.is_empty();
            if is_new {
                // In a reply with messages there is no room for an error, and the next request tries again.
                engine.start(&request, unstarted).await.or_else(|refused| tried.unless_empty(refused))?;
            }
            for spent in deliveries(&tried.taken.spent) {
                // One that cannot be copied now comes up again.
                let _ = engine.bury(group, topic, spent.handle, &spent.record);
            }
            if !tried.taken.lent.terms.is_empty() {
                drop(place);
                return self.answer(&request, tried).await;
            }
            let is_over = if is_new || tried.taken.has_more {
                tokio::task::yield_now().await;
                !is_new && Instant::now() >= deadline.max(began + SEARCH_TIME)
            } else if wait.is_zero() {
                true
            } else if place.is_none() {
                place = tokio::select! {
                    biased;
                    () = &mut over => None,
                    place = desk.head_of_line(*queue) => Some(place),
                };
                place.is_none()
            } else {
                let pause_ms =
                    tried.taken.visible_ms.map_or(u64::MAX, |at_ms| at_ms.saturating_sub(gantry_service::now_ms()));
                tokio::select! {
                    biased;
                    () = &mut over => true,
                    () = freed => false,
                    () = parts.store.any_arrival(topic, &tried.taken.awaited) => false,
                    () = sleep(Duration::from_millis(pause_ms.min(LOOK_PERIOD_MS))) => false,
                }
            };
            if is_over {
                return Ok(Received::default());
            }
            terms = engine.terms(&request)?;
        }
    }

    /// A delivery that a failover could take back would break the order of its message group.
    async fn answer(&self, request: &Receive, mut tried: Unanswered) -> Result<Received, Refused> {
        let (parts, bytes) = (&self.0.parts, tried.taken.lent.records.len());
        let charge = request.allowance.overdraw(bytes);
        parts.gate.committed(tried.taken.ticket).await?;
        let loans = std::mem::take(&mut tried.taken.lent);
        parts.traffic.delivered(&request.group, &request.topic, loans.terms.len(), bytes);
        Ok(Received { loans, _charge: Some(charge) })
    }
}

impl Unanswered {
    fn unless_empty(&self, refused: Refused) -> Result<(), Refused> {
        if self.taken.lent.terms.is_empty() { Err(refused) } else { Ok(()) }
    }
}
