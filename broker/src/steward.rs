//! Turns a member's changes of role into the [`Orders`] that its connections watch.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Fuse;
use gantry_protocol::roster::{Role, Standing};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::duty::{Duty, Orders};
use crate::handlers::Handlers;
use crate::stable;

/// While a master cannot commit, it dismisses its clients this often, since another may have taken over meanwhile.
const DISMISSAL_PERIOD: Duration = Duration::from_secs(10);
/// How long the duty may take to follow the role.
const FOLLOW_MAX: Duration = Duration::from_secs(1);

pub struct Steward {
    pub handlers: Arc<Handlers>,
    pub stable_address: SocketAddr,
    /// How much later than this member a client may see that address move.
    pub lag: Duration,
}

impl Steward {
    pub async fn run(self) {
        let mut standing = self.handlers.replication.standing();
        let mut moving = std::pin::pin!(Fuse::terminated());
        let mut again = std::pin::pin!(Fuse::terminated());
        let (mut before, mut led_epoch, mut has_moved, mut dismissals) = (Standing::default(), None, false, 0);
        loop {
            let now = standing.borrow_and_update().clone();
            let leads = now.role.is_master();
            let is_deposed = before.role == Role::Master && !leads;
            if is_deposed || (now.stalled && !before.stalled) {
                warn!("this master cannot commit, and resets its clients so that they look for another");
                dismissals += 1;
                again.set(sleep(DISMISSAL_PERIOD).fuse());
            }
            if now.role == Role::Master && led_epoch.replace(now.epoch) != Some(now.epoch) {
                self.handlers.take_office();
            } else if !leads {
                self.handlers.offsets.forget_unlogged();
            }
            if now.role == Role::Master {
                has_moved = false;
                moving.set(Fuse::terminated());
            } else if now.role == Role::Slave && before.role != Role::Slave && !has_moved {
                moving.set(self.until_moved().fuse());
            }
            let orders = Orders { duty: duty(&now, has_moved), dismissals };
            self.handlers.orders.send_if_modified(|known| std::mem::replace(known, orders.clone()) != orders);
            before = now;
            tokio::select! {
                changed = standing.changed() => if changed.is_err() { return },
                () = &mut moving => has_moved = true,
                () = &mut again => before.stalled = false,
            }
        }
    }

    async fn until_moved(&self) {
        stable::until_moved(self.stable_address, &self.handlers.dialer).await;
        sleep(self.lag).await;
    }
}

fn duty(standing: &Standing, has_moved: bool) -> Duty {
    match (standing.role, &standing.master) {
        (Role::Master, _) => Duty::Serve,
        (Role::Slave, Some(master)) => Duty::Relay { master: master.client_address.as_str().into(), has_moved },
        _ => Duty::Hold,
    }
}

/// Waits until a member that has just handed over, or did so earlier, gets no more clients that it could relay.
pub async fn until_relieved(mut orders: watch::Receiver<Orders>, has_handed_over: bool) {
    if has_handed_over {
        let _ = timeout(FOLLOW_MAX, orders.wait_for(|orders| matches!(orders.duty, Duty::Relay { .. }))).await;
    }
    let _ = orders.wait_for(|orders| !matches!(orders.duty, Duty::Relay { has_moved: false, .. })).await;
}
