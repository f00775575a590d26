//! The few calls that a broker makes to the API server, on objects in its own namespace.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Config, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(2);

pub trait Object:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned>
    Object for K
{
}

pub struct ApiServer {
    config: Config,
    /// Dropped after a call that got no answer, with its connections: they may all lead to a server that has gone.
    client: Mutex<Option<Client>>,
}

impl ApiServer {
    pub fn in_cluster() -> anyhow::Result<Self> {
        Ok(Self::new(Config::incluster().context("rosterLease needs a pod with a service account's token")?))
    }

    pub fn new(mut config: Config) -> Self {
        // A repeated update could conflict with its own first attempt, and then pass for one that was never made.
        config.default_retry = false;
        Self { config, client: Mutex::default() }
    }

    pub async fn get<K: Object>(&self, name: &str) -> anyhow::Result<K> {
        let object = self.call(|api: Api<K>| async move { api.get(name).await }).await;
        object.with_context(|| format!("cannot read the {} {name}", K::kind(&())))
    }

    /// Replaces `object`, unless it has changed since it was read.
    pub async fn swap<K: Object>(&self, object: &K) -> anyhow::Result<Option<K>> {
        let name = &object.name_any();
        let swapped = self.call(|api: Api<K>| async move {
            match api.replace(name, &PostParams::default(), object).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => Ok(None),
                outcome => outcome.map(Some),
            }
        });
        swapped.await.with_context(|| format!("cannot update the {} {name}", K::kind(&())))
    }

    pub async fn metadata<K: Object>(&self, name: &str) -> anyhow::Result<Option<PartialObjectMeta<K>>> {
        let object = self.call(|api: Api<K>| async move { api.get_metadata_opt(name).await }).await;
        object.with_context(|| format!("cannot read the {} {name}", K::kind(&())))
    }

    /// Fails if `object` has changed since it was read.
    pub async fn label<K: Object>(&self, object: &PartialObjectMeta<K>, key: &str, value: &str) -> anyhow::Result<()> {
        let (name, version) = (&object.name_any(), object.resource_version());
        let patch =
            &Patch::Merge(serde_json::json!({"metadata": {"resourceVersion": version, "labels": {key: value}}}));
        let patched =
            self.call(|api: Api<K>| async move { api.patch_metadata(name, &PatchParams::default(), patch).await });
        patched.await.map(drop).with_context(|| format!("cannot label the {} {name}", K::kind(&())))
    }

    async fn call<K: Object, T, F: Future<Output = kube::Result<T>>>(
        &self,
        request: impl FnOnce(Api<K>) -> F,
    ) -> anyhow::Result<T> {
        let kept = self.client.lock().clone();
        let client = kept.map_or_else(|| Client::try_from(self.config.clone()), Ok)?;
        let outcome = timeout(PATIENCE, request(Api::default_namespaced(client.clone()))).await;
        *self.client.lock() = matches!(outcome, Ok(Ok(_) | Err(kube::Error::Api(_)))).then_some(client);
        let outcome = outcome.ok().with_context(|| format!("the API server did not answer within {PATIENCE:?}"))?;
        outcome.map_err(|error| match error {
            kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
            other => other.into(),
        })
    }
}
