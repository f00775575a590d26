//! The registration with one name server.
//!
//! A new connection and each period carry every topic, which mends whatever the name server has lost. In between, only
//! new and changed topics go, so the name server does no more for a new topic among 100,000 than among ten.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use gantry_protocol::code::reply;
use gantry_protocol::listeners;
use gantry_protocol::route::{DataVersion, Identity};
use gantry_protocol::{CallError, Connection};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, info, warn};

use super::external::Guest;
use super::{Audience, Context, LinkId, Standing};

/// Generous, since giving up closes the connection, and with it goes every route to this broker.
pub(super) const REGISTER_TIMEOUT: Duration = Duration::from_secs(10);
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(1);
/// An external name server drops a master with its connection, so that stays open until a successor has registered.
const SUCCESSION_MAX: Duration = Duration::from_secs(5);

/// The pause after a failure starts at the first of these, and doubles up to the second.
const RETRY_PAUSE_MIN: Duration = Duration::from_millis(50);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(1);

pub(super) struct Link {
    id: LinkId,
    context: Context,
    connection: Option<Connection>,
    version: DataVersion,
    retry_pause: Duration,
}

impl Link {
    pub fn new(id: LinkId, context: Context) -> Self {
        let version = DataVersion { timestamp: gantry_service::now_ms().cast_signed(), counter: 0 };
        Self { id, context, connection: None, version, retry_pause: RETRY_PAUSE_MIN }
    }

    pub async fn run(mut self) {
        self.context.clone().until_stopped(self.keep_registered()).await;
        let identity = self.context.identity.borrow().clone();
        if let Audience::Own = self.context.audience
            && let Some((connection, identity)) = self.connection.zip(identity)
            && let Err(error) = connection.call(&identity.unregister(), UNREGISTER_TIMEOUT).await
        {
            debug!(name_server = %self.id.1, %error, "cannot unregister; closing the connection does the same");
        }
    }

    /// Ends only when the name server is both unreachable and no longer listed.
    async fn keep_registered(&mut self) {
        loop {
            let mut identities = self.context.identity.clone();
            let Ok(Some(identity)) = identities.wait_for(Option::is_some).await.map(|it| it.clone()) else { return };
            let failure = tokio::select! {
                Err(error) = self.stay_connected(&identity) => Some(error),
                Ok(()) = identities.changed() => None,
            };
            if let (Some(connection), None, Audience::External { .. }) =
                (self.connection.take(), &failure, &self.context.audience)
            {
                tokio::spawn(async move { tokio::time::timeout(SUCCESSION_MAX, connection.closed()).await });
            }
            let Some(error) = failure else { continue };
            if !self.note_failure(format!("{error}{}", self.advice(&error))) {
                return;
            }
            sleep(self.retry_pause).await;
            self.retry_pause = RETRY_PAUSE_MAX.min(self.retry_pause * 2);
        }
    }

    async fn stay_connected(&mut self, identity: &Arc<Identity>) -> anyhow::Result<std::convert::Infallible> {
        let connection = self.connection.insert(self.context.dialer.connect(self.id.1).await?).clone();
        if let Audience::External { listener } = self.context.audience.clone() {
            let (id, board, retry_pause) = (self.id, self.context.board.clone(), &mut self.retry_pause);
            let on_registered = || {
                info!(name_server = %id.1, "registered with an external name server");
                *retry_pause = RETRY_PAUSE_MIN;
                board.send_modify(|board| board.links.entry(id).or_default().failure = None);
            };
            let guest = Guest { context: &mut self.context, version: &mut self.version, connection, listener };
            return guest.stay(identity, on_registered).await;
        }
        let mut sent = self.register(&connection, identity, None).await?;
        info!(name_server = %self.id.1, "registered");
        self.retry_pause = RETRY_PAUSE_MIN;
        let mut refresh = Instant::now() + self.context.period;
        loop {
            let known = tokio::select! {
                biased;
                () = connection.closed() => bail!("the connection has closed"),
                () = sleep_until(refresh) => {
                    refresh = Instant::now() + self.context.period;
                    None
                }
                Ok(()) = self.context.rounds.changed() => Some(sent),
            };
            sent = self.register(&connection, identity, known).await?;
        }
    }

    /// Registers once, leaving out the topics unchanged since version `known`. Returns the version that was sent.
    async fn register(
        &mut self,
        connection: &Connection,
        identity: &Arc<Identity>,
        known: Option<u64>,
    ) -> anyhow::Result<u64> {
        // The round is read first, so that the topics are at least as new as when it was asked for.
        let round = *self.context.rounds.borrow_and_update();
        self.version.counter += 1;
        let (identity, version, list) = (identity.clone(), self.version, self.context.topics.clone());
        let prepare = tokio::task::spawn_blocking(move || {
            let listing = list(known);
            let request = identity.register(&listing.topics.iter().collect::<Vec<_>>(), listing.complete, version);
            let all = listeners::with_grpc(&listing.listeners, &identity.address, &listing.grpc_ports);
            (request.with(listeners::FIELD, listeners::format(&all, &identity.address)), listing.version)
        });
        let (request, sent) = prepare.await?;
        let reply = connection.call(&request, REGISTER_TIMEOUT).await?;

        self.context.board.send_modify(|board| {
            board.ever_registered = true;
            let master = reply.fields.get("haServerAddr").map(str::to_owned);
            let link = board.links.get_mut(&self.id).expect("only the link removes its entry");
            *link = Standing { delisted: link.delisted, failure: None, answered_round: round, master };
        });
        Ok(sent)
    }

    fn advice(&self, error: &anyhow::Error) -> &'static str {
        let Audience::Own = self.context.audience else { return "" };
        match error.downcast_ref() {
            Some(CallError::Refused(refused)) if refused.code == reply::NO_PERMISSION => {
                "; it needs the name server's clusterCredentialsDir and clusterId"
            }
            _ if error.is::<io::Error>() => "; start the name server, or correct namesrvAddr or -n",
            _ => "",
        }
    }

    /// Puts the failure on the board, and in the log if it is a new one. Returns whether to try again.
    fn note_failure(&self, error: String) -> bool {
        let mut again = true;
        self.context.board.send_modify(|board| {
            let link = board.links.get_mut(&self.id).expect("only the link removes its entry");
            if link.delisted {
                info!(name_server = %self.id.1, "a name server has gone");
                board.links.remove(&self.id);
                again = false;
            } else if link.failure.as_ref() != Some(&error) {
                warn!(name_server = %self.id.1, %error, "not registered with a name server; trying again");
                link.failure = Some(error);
            }
        });
        again
    }
}
