//! Whether this broker may take writes, and the wait before it calls one done.

use std::time::Duration;

use futures::future::OptionFuture;
use gantry_protocol::Refused;
use gantry_protocol::code::reply;
use gantry_protocol::roster::{Role, Standing};
use gantry_store::{Change, Refusal, Store, Ticket};
use tokio::sync::watch;

/// The longest wait for the disk and the slaves.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Holds one entry, which is written only to see that a write commits.
const PULSE_TABLE: &str = "local/pulse";

#[derive(Clone)]
pub struct Gate {
    store: Store,
    /// Another member may take over, and will know only what has committed.
    is_elected: bool,
    standing: watch::Receiver<Standing>,
}

impl Gate {
    pub fn new(store: Store, standing: watch::Receiver<Standing>, is_elected: bool) -> Self {
        Self { store, is_elected, standing }
    }

    pub fn is_elected(&self) -> bool {
        self.is_elected
    }

    pub fn role(&self) -> Role {
        self.standing.borrow().role
    }

    pub fn is_master(&self) -> bool {
        self.role().is_master()
    }

    /// Refuses while a write could not commit, so that the log does not fill with writes that clients repeat.
    pub fn check(&self) -> Result<(), Refused> {
        match &*self.standing.borrow() {
            Standing { role: Role::Slave, .. } => {
                Err(Refused::unavailable("this broker is a slave, and takes no writes"))
            }
            // Connections are about to hold their requests, and the store says when it takes no more.
            Standing { role: Role::Leaving, .. } => Ok(()),
            Standing { trouble: Some(trouble), .. } => Err(Refused::unavailable(trouble.clone())),
            _ => Ok(()),
        }
    }

    /// Logs a change to the topic or group `name` at once, and gives the wait for its commit.
    pub fn change(
        &self,
        name: &str,
        change: Change,
    ) -> Result<impl Future<Output = Result<(), Refused>> + Send + use<>, Refused> {
        self.check()?;
        let mut log = self.store.lock();
        log.change(change).map_err(|refusal| refused(refusal, name))?;
        Ok(self.committed(log.ticket()))
    }

    /// As [`Self::change`], for many. The store is locked for one at a time, and those before a refusal stay.
    pub fn change_all(
        &self,
        changes: Vec<(&str, Change)>,
    ) -> Result<impl Future<Output = Result<(), Refused>> + Send + use<>, Refused> {
        self.check()?;
        let log = |(name, change)| self.store.lock().change(change).map_err(|refusal| refused(refusal, name));
        changes.into_iter().try_for_each(log)?;
        Ok(self.committed(self.store.lock().ticket()))
    }

    /// As [`Self::committed`], for what is still worth having when it cannot commit, such as an offset or a lock.
    /// A master with a fixed role does not wait while the gate is closed.
    pub fn settled(&self, ticket: Ticket) -> impl Future<Output = Result<(), Refused>> + Send + use<> {
        let committed = OptionFuture::from((self.is_elected || self.check().is_ok()).then(|| self.committed(ticket)));
        async move { committed.await.unwrap_or(Ok(())) }
    }

    /// Shows, by a fresh commit, that no other member had been elected when this was called.
    pub async fn confirm(&self) -> Result<(), Refused> {
        if !self.is_elected {
            return Ok(());
        }
        let value = Some(fastrand::u64(..).to_be_bytes().into());
        self.change(PULSE_TABLE, Change::Entry { table: PULSE_TABLE.to_owned(), key: String::new(), value })?.await
    }

    /// Waits until all up to `ticket` has committed. After a failure it may still do so, but nobody was promised that.
    pub fn committed(&self, ticket: Ticket) -> impl Future<Output = Result<(), Refused>> + Send + use<> {
        let Self { store, mut standing, .. } = self.clone();
        async move {
            let is_closed = |now: &Standing| now.trouble.is_some() && now.role != Role::Leaving;
            let closed = async { standing.wait_for(is_closed).await.ok()?.trouble.clone() };
            let reason = tokio::select! {
                biased;
                outcome = store.committed(ticket) => match outcome {
                    Ok(()) => return Ok(()),
                    Err(lost) => lost.to_string(),
                },
                Some(reason) = closed => reason,
                () = tokio::time::sleep(COMMIT_TIMEOUT) => format!("the write did not commit within {COMMIT_TIMEOUT:?}"),
            };
            Err(Refused::unavailable(reason))
        }
    }
}

/// What a client is told when the store will not take a write that concerns `name`.
pub fn refused(refusal: Refusal, name: &str) -> Refused {
    let code = match refusal {
        Refusal::NoTopic => reply::TOPIC_NOT_EXIST,
        Refusal::NoQueue => reply::INVALID_PARAMETER,
        Refusal::TooLarge => reply::MESSAGE_ILLEGAL,
        Refusal::NotWritable | Refusal::TooMany => reply::NO_PERMISSION,
        Refusal::NotPending => reply::ILLEGAL_OPERATION,
        Refusal::Full | Refusal::Crowded | Refusal::Unacknowledged | Refusal::Unavailable => {
            reply::SERVICE_NOT_AVAILABLE
        }
    };
    Refused::new(code, format!("{name:.255}: {refusal}"))
}
