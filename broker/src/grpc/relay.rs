//! Passes a call on to the master whose work it is. It goes under the caller's own signature, and gains no rights.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use gantry_grpc::{Channel, Client, Code, Status, header};
use gantry_protocol::Dialer;
use gantry_service::{Descriptor, Door};
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::{Request, Response};

use super::call::Call;
use super::status;

/// Another group's broker, its former master and its master make two. More means that brokers disagree on who leads.
const HOPS_MAX: u8 = 3;
/// Covers the next broker's wait for a master, and then for a commit.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that a heartbeat waits for those that it is passed on to.
const TELL_TIMEOUT: Duration = Duration::from_secs(1);

/// Connections to other brokers, by address.
#[derive(Default)]
pub struct Upstreams {
    slots: Mutex<HashMap<String, Slot>>,
    /// Gives the descriptors, if the connections are one client's own. Those that all share are few.
    door: Option<Door>,
}

/// Locked while it is dialled.
type Slot = Arc<tokio::sync::Mutex<Option<(Channel, Option<Descriptor>)>>>;

impl Upstreams {
    pub fn of_one_client(door: Door) -> Self {
        Self { slots: Mutex::default(), door: Some(door) }
    }

    async fn channel(&self, dialer: &Dialer, address: &str) -> anyhow::Result<Channel> {
        let slot = {
            let mut slots = self.slots.lock();
            if !slots.contains_key(address) {
                slots.retain(|_, slot| Arc::strong_count(slot) > 1 || open(slot).is_some());
                slots.insert(address.to_owned(), Slot::default());
            }
            slots[address].clone()
        };
        let mut slot = slot.lock().await;
        slot.take_if(|(channel, _)| channel.is_closed());
        if let Some((channel, _)) = &*slot {
            return Ok(channel.clone());
        }
        let descriptor =
            self.door.as_ref().map(|door| door.descriptor().context("too many files are open")).transpose()?;
        let channel = Channel::over(dialer.stream(address).await?).await?;
        *slot = Some((channel.clone(), descriptor));
        Ok(channel)
    }
}

fn open(slot: &Slot) -> Option<Channel> {
    slot.try_lock().ok()?.as_ref().map(|(channel, _)| channel.clone()).filter(|channel| !channel.is_closed())
}

impl Call<'_> {
    /// Over the connection that all clients share.
    pub async fn relay<Q: Clone, R, F: Future<Output = tonic::Result<Response<R>>>>(
        &self,
        address: &str,
        request: Q,
        make: impl Fn(Client, Request<Q>) -> F,
    ) -> Result<R, Status> {
        self.relay_over(&self.link.ports.upstreams, Duration::ZERO, address, request, make).await
    }

    /// `wait` is how long the call may be held there.
    pub async fn relay_over<Q: Clone, R, F: Future<Output = tonic::Result<Response<R>>>>(
        &self,
        upstreams: &Upstreams,
        wait: Duration,
        address: &str,
        request: Q,
        make: impl Fn(Client, Request<Q>) -> F,
    ) -> Result<R, Status> {
        if self.hops() >= HOPS_MAX {
            return Err(status::unavailable(format!("the call has been relayed {HOPS_MAX} times, and met no master")));
        }
        let failed = |reason: String| status::unavailable(format!("cannot relay to the group's master: {reason}"));
        let relaying = async {
            let mut is_last_try = false;
            loop {
                let channel = upstreams.channel(&self.config().dialer, address).await;
                let client = channel.map_err(|error| failed(error.to_string()))?.client();
                match make(client, self.passed_on(request.clone())).await {
                    Ok(response) => return Ok(response.into_inner()),
                    Err(error) if was_not_sent(&error) && !is_last_try => is_last_try = true,
                    Err(error) => return Err(failed(error.message().to_owned())),
                }
            }
        };
        // Boxed, or every call would have room for this.
        let outcome = timeout(wait + CALL_TIMEOUT, Box::pin(relaying)).await;
        outcome.unwrap_or_else(|_| Err(Status::new(Code::ProxyTimeout, "the group's master has not answered")))
    }

    /// Repeats the call to each master that this connection's polls were relayed to. Their answers change nothing.
    pub async fn tell_upstreams<Q: Clone, F: Future>(&self, request: &Q, make: impl Fn(Client, Request<Q>) -> F) {
        let channels: Vec<_> = self.link.upstreams.slots.lock().values().filter_map(open).collect();
        if !channels.is_empty() && self.hops() < HOPS_MAX {
            let calls: Vec<_> =
                channels.into_iter().map(|it| make(it.client(), self.passed_on(request.clone()))).collect();
            let _ = timeout(TELL_TIMEOUT, join_all(calls)).await;
        }
    }

    fn passed_on<Q>(&self, request: Q) -> Request<Q> {
        let mut request = Request::new(request);
        for name in [header::AUTHORIZATION, header::DATE_TIME, header::CLIENT_ID, header::LANGUAGE] {
            if let Some(value) = self.metadata.get(name) {
                request.metadata_mut().insert(name, value.clone());
            }
        }
        request.metadata_mut().insert(header::HOPS, (u16::from(self.hops()) + 1).into());
        request
    }
}

/// Whether the connection had closed before the call was written, so that repeating it repeats nothing.
fn was_not_sent(error: &tonic::Status) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.any(|cause| cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_canceled))
}
