//! Keeps the pods' `brokerRole` label true. It is for people and their selectors: nothing in the group depends on it.

use std::time::Duration;

use gantry_protocol::roster::{MemberId, ROLE_LABEL, Standing, role_label};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use tokio::time::timeout;
use tracing::warn;

use super::Service;

const CHECK_PERIOD: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Service {
    pub(super) async fn keep_labels(&self) {
        let (mut standing, mut failing) = (self.standing.clone(), false);
        let leads = |standing: &Standing| standing.role.is_master();
        loop {
            let is_master = leads(&standing.borrow());
            let outcome = self.label(is_master).await;
            if let (Err(error), false) = (&outcome, failing) {
                warn!("cannot check the {ROLE_LABEL} label; trying again: {error:#}");
            }
            failing = outcome.is_err();
            let pause = if failing { RETRY_PAUSE } else { CHECK_PERIOD };
            if let Ok(Err(_stopped)) = timeout(pause, standing.wait_for(|now| leads(now) != is_master)).await {
                return;
            }
        }
    }

    /// A dead master cannot correct its own label, so a master looks at the others too.
    async fn label(&self, is_master: bool) -> anyhow::Result<()> {
        let wanted = role_label(is_master);
        if let Some(own) = self.read_pod(self.id).await?.filter(|own| role_of(own) != Some(wanted)) {
            self.server.label(&own, ROLE_LABEL, wanted).await?;
        }
        let members = self.live.get().config.size().members as u64;
        for id in (0..members).filter(|&id| is_master && id != self.id) {
            if let Some(other) = self.read_pod(id).await?.filter(|other| role_of(other) == Some(role_label(true)))
                && self.mastership().await?.is_some()
            {
                self.server.label(&other, ROLE_LABEL, role_label(false)).await?;
            }
        }
        Ok(())
    }

    async fn read_pod(&self, id: MemberId) -> anyhow::Result<Option<PartialObjectMeta<Pod>>> {
        self.server.metadata(&self.pod(id)).await
    }
}

fn role_of(pod: &PartialObjectMeta<Pod>) -> Option<&str> {
    pod.labels().get(ROLE_LABEL).map(String::as_str)
}
