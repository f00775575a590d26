//! Carries out the plan for a cluster's RocketUsers.
//!
//! A RocketUser has no finalizer. Each user on a master names the resource that owns it, and a pass revokes those whose
//! owner does not count any more, whatever became of it and however long the operator or that master was away.

mod plan;
mod secret;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures::{StreamExt, stream};
use gantry_protocol::code::{reply, request};
use gantry_protocol::user::User;
use gantry_protocol::{Command, Credentials};
use gantry_resources::applying::{Failure, Masters};
use gantry_resources::{Quotas, RocketUser, Tenant, UserDetails};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use tracing::{info, warn};

use self::plan::{Plan, Step, Users};
use self::secret::Source;
use super::recent::{Key, Recent, beside};
use super::verdict::{Report, Verdict};
use super::{CONCURRENT_RESOURCES_MAX, Kind, Site};
use crate::names::OPERATOR;

impl Kind for RocketUser {
    type Memory = Recent<Secret>;

    fn count_max(tenant: &Tenant) -> Option<i32> {
        Some(tenant.max_users)
    }

    fn under(mut self: Arc<Self>, tenant: &Tenant) -> Arc<Self> {
        if let Some(ceiling) = tenant.quotas {
            Arc::make_mut(&mut self).spec.quotas = self.spec.quotas.into_iter().chain([ceiling]).reduce(Quotas::within);
        }
        self
    }

    async fn keep(site: &Site<'_>, secrets: &mut Self::Memory, users: &[Arc<Self>]) -> kube::Result<Vec<Report<Self>>> {
        let api = |namespace: &str| Api::namespaced(site.context.client.clone(), namespace);
        secrets.read(users.iter().map(|user| secret_key(user)).collect(), api).await?;
        let generates = users.iter().any(|user| user.spec.secret_name.is_none());
        let trusted = if generates { site.context.brokers.of(site.cluster).trusted().await.ok() } else { None };
        let shared = secret::shared_entries(site.cluster, trusted);
        let sources: Vec<_> =
            users.iter().map(|user| secret::source(user, secrets.get(&secret_key(user)), &shared)).collect();
        for (user, _) in
            users.iter().zip(&sources).filter(|(_, source)| !matches!(source, Ok(Source { write: None, .. })))
        {
            secrets.forget(&secret_key(user));
        }
        // A generated key is in its Secret before any master hears of it, so a kill loses nothing.
        let keys: Vec<_> =
            stream::iter(sources).map(|it| store(site, it)).buffered(CONCURRENT_RESOURCES_MAX).collect().await;

        let seen = site.masters.list(async |master| list(&site.masters, master).await).await;
        let revoke = async |(master, step)| {
            if let Err(verdict) = take(&site.masters, master, &step).await {
                warn!(master, error = verdict.message, "cannot revoke a user");
            }
        };
        stream::iter(plan::revocations(users, site.unseen, &seen))
            .for_each_concurrent(CONCURRENT_RESOURCES_MAX, revoke)
            .await;

        let keep = async |(user, plan): (&Arc<Self>, Plan<'_>)| Report {
            verdict: apply(&site.masters, plan).await,
            details: Some(UserDetails { secret_name: Some(user.secret_name().into()) }),
        };
        let plans = users.iter().zip(plan::plans(users, keys, &seen, site.now));
        Ok(stream::iter(plans).map(keep).buffered(CONCURRENT_RESOURCES_MAX).collect().await)
    }

    fn deletions(&self) -> Vec<Command<'static>> {
        Vec::new()
    }
}

fn secret_key(user: &RocketUser) -> Key {
    beside(user, user.secret_name())
}

/// Both writes fail if the Secret is not as it was read, so neither can replace a key or another's Secret.
async fn store(site: &Site<'_>, source: Result<Source, Verdict>) -> Result<Credentials, Verdict> {
    let Source { credentials, write } = source?;
    let Some(secret) = write else { return Ok(credentials) };
    let (namespace, name) = super::recent::key(&secret);
    info!(kind = "Secret", namespace, name, "writing");
    site.context.writes.with_label_values(&["Secret"]).inc();
    let api = Api::<Secret>::namespaced(site.context.client.clone(), &namespace);
    let field_manager = Some(OPERATOR.into());
    let written = match secret.metadata.resource_version {
        Some(_) => api.patch(&name, &PatchParams { field_manager, ..Default::default() }, &Patch::Merge(&secret)).await,
        None => api.create(&PostParams { field_manager, ..Default::default() }, &secret).await,
    };
    written.map(|_| credentials).map_err(|error| {
        let why = if let kube::Error::Api(status) = &error { status.message.clone() } else { error.to_string() };
        Verdict::waiting("WriteFailed", format!("cannot write the Secret {name}: {why}"))
    })
}

async fn list(masters: &impl Masters, master: &str) -> Result<Users, Failure> {
    let mut users = Users::new();
    loop {
        let (after, count) = (users.keys().next_back().cloned().unwrap_or_default(), users.len());
        let page: Vec<User> = masters.json(master, &Command::new(request::LIST_USERS).with("after", after)).await?;
        users.extend(page.into_iter().map(|user| (user.name.clone(), user)));
        if users.len() == count || users.len() > gantry_protocol::user::USERS_MAX {
            return Ok(users);
        }
    }
}

async fn apply(masters: &impl Masters, Plan { masters: steps, mut troubles }: Plan<'_>) -> Verdict {
    for (master, current, former) in steps {
        let mut is_replaced = false;
        if let Some(step) = current {
            let outcome = take(masters, master, &step).await;
            is_replaced = outcome.is_ok();
            troubles.extend(outcome.err());
        }
        for step in
            former.iter().filter_map(|former| if is_replaced { former.replaced.as_ref() } else { former.kept.as_ref() })
        {
            troubles.extend(take(masters, master, step).await.err());
        }
    }
    Verdict::of(troubles)
}

async fn take(masters: &impl Masters, master: &str, step: &Step) -> Result<(), Verdict> {
    let request = match step {
        Step::Put(put) => Command::new(request::PUT_USER).with_json(put),
        Step::Delete { name, owner } => {
            info!(master, owner, "revoking a user");
            Command::new(request::AUTH_DELETE_USER).with("username", name).with("owner", owner)
        }
    };
    match masters.call(master, &request).await {
        Ok(_) => Ok(()),
        Err(Failure { refusal: Some(refused), .. }) if refused.code == reply::ILLEGAL_OPERATION => Err(plan::taken()),
        Err(failure) => Err(failure.into()),
    }
}
