//! Gives this broker's [`gantry_replication::Member`] a clock, sockets, a disk and a roster.
//!
//! It runs on a thread of its own, so that no load from clients can make a healthy member seem silent. The rest of the
//! broker sees a [`Standing`], and gives orders through a [`Replication`].

mod driver;
mod link;
mod requests;

use std::time::Duration;

use gantry_protocol::roster::{MemberId, Role, Standing};
use gantry_replication::{Member, Size};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::driver::{Running, Surroundings};

/// The longest wait for a change of master that was asked for.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(6);

type Order = Box<dyn FnOnce(&mut Member) + Send>;

#[derive(Clone)]
pub struct Replication {
    orders: mpsc::UnboundedSender<Order>,
    standing: watch::Receiver<Standing>,
}

/// The other end of a [`Replication`], until it is started.
pub struct Unstarted {
    orders: mpsc::UnboundedReceiver<Order>,
    standing: watch::Sender<Standing>,
}

impl Replication {
    pub fn new() -> (Self, Unstarted) {
        let (orders, taken) = mpsc::unbounded_channel();
        let standing =
            watch::Sender::new(Standing { trouble: Some("the broker is starting".into()), ..Standing::default() });
        (Self { orders, standing: standing.subscribe() }, Unstarted { orders: taken, standing })
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.clone()
    }

    pub fn resize(&self, size: Size) {
        drop(self.ask(move |member| member.resize(size)));
    }

    /// Makes `to`, or any slave that is in sync, the master, and gives its id once it leads.
    pub async fn hand_over(&self, to: Option<MemberId>) -> Result<MemberId, String> {
        let successor = self.ask(move |member| member.hand_over(to)).await??;
        let leads = |now: &Standing| {
            matches!(now.role, Role::Master | Role::Slave) && now.master.as_ref().is_some_and(|it| it.id == successor)
        };
        self.until(leads)
            .await
            .map(|()| successor)
            .map_err(|why| format!("member {successor} has not taken over: {why}"))
    }

    /// For a broker that is stopping: it never takes over again.
    pub fn retire(&self) {
        drop(self.ask(Member::retire));
    }

    /// Says what may be lost by making this member the master. If that is `confirmed`, also waits until it is.
    pub async fn promote(&self, confirmed: bool) -> Result<String, String> {
        let risk = self.ask(move |member| member.promote(confirmed)).await??;
        if confirmed {
            let leads =
                |now: &Standing| now.role == Role::Master || (now.role == Role::Claiming && now.in_sync.len() == 1);
            self.until(leads).await.map_err(|why| format!("this member has not taken over: {why}"))?;
        }
        Ok(risk)
    }

    /// Waits until the slaves that are in sync hold all that is appended.
    pub async fn slaves_level(&self) {
        while self.ask(|member| member.are_slaves_level()).await == Ok(false) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn slaves_behind(&self) -> Vec<(MemberId, u64)> {
        self.ask(|member| member.slaves_behind()).await.unwrap_or_default()
    }

    /// Gives the order at once, whenever its answer is awaited.
    fn ask<T: Send + 'static, F: FnOnce(&mut Member) -> T + Send + 'static>(
        &self,
        order: F,
    ) -> impl Future<Output = Result<T, String>> + use<T, F> {
        let (answer, answered) = oneshot::channel();
        // If the driver has ended, the order is dropped, and with it `answer`.
        let _ = self.orders.send(Box::new(|member| drop(answer.send(order(member)))));
        async { answered.await.map_err(|_| "the broker is stopping".to_owned()) }
    }

    async fn until(&self, holds: impl Fn(&Standing) -> bool) -> Result<(), String> {
        let mut standing = self.standing();
        match tokio::time::timeout(CHANGE_TIMEOUT, standing.wait_for(holds)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(self.standing.borrow().trouble.clone().unwrap_or_else(|| "see the members' logs".into())),
        }
    }
}
