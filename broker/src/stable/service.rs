//! Points the group's Service at the master's pod, through the Service's EndpointSlice.
//!
//! A writer reads the slice, then checks in the roster that it is the master, then swaps the slice. Every master's write
//! changes the slice, since it carries the epoch, and comes after the roster named it. So a deposed master either sees
//! its successor in the roster, or loses the swap. Epochs are never compared, as a lost roster may count them anew.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::roster::{Contact, MemberId, Role, Roster, Standing, advertised_port};
use gantry_protocol::route::Identity;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointSlice};
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::kubernetes::ApiServer;
use crate::live::Live;
use crate::registration::{self, Registrar};
use crate::roster::RosterLease;

const EPOCH_ANNOTATION: &str = "mq.gantry.dev/epoch";
/// How often the master looks whether the slice still leads to it.
const CHECK_PERIOD: Duration = Duration::from_secs(2);
/// The pause after an attempt that came to nothing starts here, and doubles up to [`CHECK_PERIOD`].
const RETRY_PAUSE_MIN: Duration = Duration::from_millis(20);

/// A member's view of its group's objects on Kubernetes.
#[derive(Clone)]
pub struct Service {
    pub(super) server: Arc<ApiServer>,
    lease: Arc<RosterLease>,
    pub(super) name: String,
    pub(super) id: MemberId,
    pub(super) live: Live,
    pub(super) standing: watch::Receiver<Standing>,
}

impl Service {
    pub fn new(name: &str, id: MemberId, live: Live, standing: watch::Receiver<Standing>) -> anyhow::Result<Self> {
        let server = Arc::new(ApiServer::in_cluster()?);
        Ok(Self {
            lease: Arc::new(RosterLease::new(server.clone(), name)),
            server,
            name: name.to_owned(),
            id,
            live,
            standing,
        })
    }

    /// Runs for as long as the member has a standing. `first` is the Service's first port.
    pub async fn keep(self, registrar: Registrar, group: Identity, first: u16) {
        let port = |(): &(), takeovers| Some(advertised_port(first, takeovers));
        tokio::join!(
            self.keep_slice(&self.name),
            self.keep_labels(),
            super::register_while_master(registrar, group, self.standing.clone(), watch::channel(()).1, port),
        );
    }

    /// Keeps the EndpointSlice `name` pointed at this pod, whenever this member leads or is about to.
    pub async fn keep_slice(&self, name: &str) {
        let (mut standing, mut pause, mut failing) = (self.standing.clone(), RETRY_PAUSE_MIN, false);
        while standing.wait_for(|standing| matches!(standing.role, Role::Claiming | Role::Master)).await.is_ok() {
            let outcome = self.point(name).await;
            if let (Err(error), false) = (&outcome, failing) {
                warn!("cannot make sure that the Service {name} leads to this master; trying again: {error:#}");
            }
            failing = outcome.is_err();
            let is_done = outcome.unwrap_or(false);
            let has_changed = timeout(if is_done { CHECK_PERIOD } else { pause }, standing.changed()).await.is_ok();
            pause = if is_done || has_changed { RETRY_PAUSE_MIN } else { CHECK_PERIOD.min(pause * 2) };
            if failing {
                sleep(RETRY_PAUSE_MIN).await;
            }
        }
    }

    /// Returns whether the slice leads here now.
    async fn point(&self, name: &str) -> anyhow::Result<bool> {
        let mut slice: EndpointSlice = self.server.get(name).await?;
        let Some((epoch, master)) = self.mastership().await? else { return Ok(false) };
        let address = registration::resolve(&master.client_address).await?.first().expect("it has an address").ip();
        if !aim(&mut slice, epoch, address, self.pod(self.id)) {
            return Ok(true);
        }
        let is_swapped = self.server.swap(&slice).await?.is_some();
        if is_swapped {
            info!(service = name, epoch, "the Service now leads to this pod");
        }
        Ok(is_swapped)
    }

    /// The epoch and this member's addresses, if the roster names it the master right now.
    pub(super) async fn mastership(&self) -> anyhow::Result<Option<(u64, Contact)>> {
        let (_, Roster { epoch, master, .. }) = self.lease.read().await?;
        Ok(master.filter(|master| master.id == self.id).map(|master| (epoch, master)))
    }

    pub(super) fn pod(&self, id: MemberId) -> String {
        format!("{}-{id}", self.name)
    }
}

/// Makes `pod` the only endpoint. Returns whether that changed the slice.
fn aim(slice: &mut EndpointSlice, epoch: u64, address: IpAddr, pod: String) -> bool {
    let before = slice.clone();
    let (kind, namespace) = (Some("Pod".into()), slice.namespace());
    slice.endpoints = vec![Endpoint {
        addresses: vec![address.to_string()],
        conditions: Some(EndpointConditions { ready: Some(true), ..EndpointConditions::default() }),
        target_ref: Some(ObjectReference { kind, namespace, name: Some(pod), ..ObjectReference::default() }),
        ..Endpoint::default()
    }];
    slice.annotations_mut().insert(EPOCH_ANNOTATION.to_owned(), epoch.to_string());
    *slice != before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_epoch_changes_the_slice_even_for_the_same_pod() {
        let mut slice = EndpointSlice::default();
        let mut aim = |epoch, host| aim(&mut slice, epoch, [10, 0, 0, host].into(), "shop-broker-a-0".into());
        assert_eq!([aim(1, 1), aim(1, 1), aim(2, 1), aim(2, 2), aim(1, 2)], [true, false, true, true, true]);
    }
}
