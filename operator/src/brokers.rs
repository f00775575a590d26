//! How the operator reaches a cluster's brokers: one shared connection per address, dialled when a call needs it.
//!
//! No call is repeated here, since not every request may be. A connection that has failed a call is dropped, so the
//! next call dials again and finds whichever pod the address leads to by then.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::code::reply;
use gantry_protocol::tls::Trust;
use gantry_protocol::{CallError, Command, Connection, Dialer, Refused};
use gantry_resources::RocketCluster;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::names::{BROKER_PORT, CA_KEY, Names};
use crate::plan::credentials::credentials_in;

/// For a whole call: the look-up, the dial and the reply.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// An address that has not been called for this long is forgotten, such as that of a pod which has gone.
const IDLE_MAX: Duration = Duration::from_secs(300);

/// Whom to call.
#[derive(Clone, Copy, Debug)]
pub enum To<'a> {
    /// The master of the group with this `brokerName`, through its Service.
    Master(&'a str),
    /// One broker, whatever its role and whether or not it is ready.
    Broker(&'a Pod),
}

#[derive(Debug, thiserror::Error)]
#[error("{server}: {cause}")]
pub struct Error {
    /// The name of the Service or pod.
    pub server: String,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the pod has no address yet")]
    NoAddress,
    #[error("cannot use Secret {0}: {1}")]
    Secret(String, String),
    #[error("cannot connect: {0}")]
    Dial(#[from] io::Error),
    #[error(transparent)]
    Call(#[from] CallError),
}

impl Error {
    /// What the server answered, if it did.
    pub fn refusal(&self) -> Option<&Refused> {
        match &self.cause {
            Cause::Call(CallError::Refused(refused)) => Some(refused),
            _ => None,
        }
    }
}

/// The connections to every cluster. Clones share them.
#[derive(Clone)]
pub struct Brokers {
    client: Client,
    /// By namespace and name.
    clusters: Arc<Mutex<HashMap<(String, String), Servers>>>,
}

impl Brokers {
    pub fn new(client: Client) -> Self {
        Self { client, clusters: Arc::default() }
    }

    /// A cluster that was deleted and made again shares nothing with its predecessor.
    pub fn of(&self, cluster: &RocketCluster) -> Servers {
        let names = Names::of(cluster);
        let key = (names.namespace.clone(), names.cluster.clone());
        let mut clusters = self.clusters.lock();
        if let Some(servers) = clusters.get(&key).filter(|servers| servers.0.uid == cluster.metadata.uid) {
            return servers.clone();
        }
        let secrets = Api::namespaced(self.client.clone(), &names.namespace);
        let servers = Servers(Arc::new(Pool { uid: cluster.uid(), names, secrets, links: Mutex::default() }));
        clusters.insert(key, servers.clone());
        servers
    }

    /// Closes the connections to a cluster that has gone, each once its calls have ended.
    pub fn forget(&self, namespace: &str, name: &str) {
        self.clusters.lock().remove(&(namespace.into(), name.into()));
    }
}

/// The brokers of one cluster.
#[derive(Clone)]
pub struct Servers(Arc<Pool>);

struct Pool {
    uid: Option<String>,
    names: Names,
    secrets: Api<Secret>,
    /// By address, with the time of the last call.
    links: Mutex<HashMap<String, (Link, Instant)>>,
}

/// Locked while it dials, so that calls which start together share one connection.
type Link = Arc<tokio::sync::Mutex<Option<Connection>>>;

impl Servers {
    /// The CAs by which to verify these servers, in PEM.
    pub async fn trusted(&self) -> Result<Vec<u8>, Cause> {
        self.0.secret_value(self.0.names.pod_tls(), CA_KEY).await
    }

    /// Sends a request. A reply other than success is an error.
    pub async fn call(&self, to: To<'_>, request: &Command<'_>) -> Result<Command<'static>, Error> {
        self.call_within(to, request, CALL_TIMEOUT).await
    }

    /// As [`Self::call`], for a request that may take longer or must take less.
    pub async fn call_within(
        &self,
        to: To<'_>,
        request: &Command<'_>,
        timeout: Duration,
    ) -> Result<Command<'static>, Error> {
        let (server, address) = self.0.locate(to);
        let Some(address) = address else { return Err(Error { server, cause: Cause::NoAddress }) };
        self.0.call(&address, request, timeout).await.map_err(|cause| Error { server, cause })
    }
}

impl Pool {
    /// The server's name and address.
    fn locate(&self, to: To<'_>) -> (String, Option<String>) {
        match to {
            To::Master(broker_name) => {
                let service = self.names.group(broker_name);
                let address = format!("{service}.{}.svc:{BROKER_PORT}", self.names.namespace);
                (service, Some(address))
            }
            To::Broker(pod) => {
                let mut ips = pod.status.iter().flat_map(|status| {
                    status.pod_ip.iter().chain(status.pod_ips.iter().flatten().map(|address| &address.ip))
                });
                // Brokers listen on IPv4, also where Kubernetes prefers IPv6.
                (pod.name_any(), ips.find(|ip| !ip.contains(':')).map(|ip| format!("{ip}:{BROKER_PORT}")))
            }
        }
    }

    async fn call(&self, address: &str, request: &Command<'_>, timeout: Duration) -> Result<Command<'static>, Cause> {
        let link = self.link(address);
        let call = async { Ok(self.connection(&link, address).await?.call(request, timeout).await?) };
        let result = tokio::time::timeout(timeout, call).await.unwrap_or(Err(CallError::TimedOut(timeout).into()));
        let sound = match &result {
            Ok(_) => true,
            // A master that has been replaced says this, while its Service already leads to the successor.
            // And the cluster's key may have been made anew since the dial.
            Err(Cause::Call(CallError::Refused(refused))) => {
                ![reply::SERVICE_NOT_AVAILABLE, reply::NO_PERMISSION].contains(&refused.code)
            }
            Err(_) => false,
        };
        if !sound {
            self.links.lock().retain(|_, (kept, _)| !Arc::ptr_eq(kept, &link));
        }
        result
    }

    fn link(&self, address: &str) -> Link {
        let (mut links, now) = (self.links.lock(), Instant::now());
        links.retain(|_, (_, used)| now - *used < IDLE_MAX);
        let (link, used) = links.entry(address.into()).or_insert_with(|| (Link::default(), now));
        *used = now;
        link.clone()
    }

    async fn connection(&self, link: &Link, address: &str) -> Result<Connection, Cause> {
        let mut link = link.lock().await;
        match link.as_ref().filter(|connection| !connection.is_closed()) {
            Some(connection) => Ok(connection.clone()),
            None => Ok(link.insert(self.dialer().await?.connect(address).await?).clone()),
        }
    }

    /// Dials are rare, so each reads the Secrets as they are now.
    async fn dialer(&self) -> Result<Dialer, Cause> {
        let trusted = self.secret_value(self.names.pod_tls(), CA_KEY).await?;
        let trust = Trust::from_pem(&trusted).and_then(|trust| trust.with_cluster_name(&self.names.tls_name()));
        let trust = trust.map_err(|error| Cause::Secret(self.names.pod_tls(), error.to_string()))?;
        let key = self.secrets.get(&self.names.cluster_key()).await.map_err(|error| error.to_string());
        let credentials = key.and_then(|key| credentials_in(&key));
        let credentials = credentials.map_err(|why| Cause::Secret(self.names.cluster_key(), why))?;
        Ok(Dialer { trust: Some(trust), credentials: Some(credentials) })
    }

    async fn secret_value(&self, name: String, key: &str) -> Result<Vec<u8>, Cause> {
        let secret = self.secrets.get(&name).await.map_err(|error| Cause::Secret(name.clone(), error.to_string()))?;
        let value = secret.data.and_then(|mut data| data.remove(key));
        Ok(value.ok_or_else(|| Cause::Secret(name, format!("it has no {key}")))?.0)
    }
}
