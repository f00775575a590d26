//! `--cluster`: a RocketCluster reached through the kubeconfig alone.
//!
//! The admin Secret gives the credentials and the CA. Routes hold addresses inside Kubernetes, so each connection
//! finds the pod behind its address and runs through a port-forward of its own, with TLS from end to end.

use std::time::Duration;

use anyhow::{Context, ensure};
use gantry_protocol::tls::Trust;
use gantry_protocol::{Credentials, Dialer};
use gantry_resources::{CLUSTER_LABEL, admin_secret};
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::config::KubeConfigOptions;
use kube::{Api, Config, ResourceExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::Client;
use crate::exit::Exit;

const API_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct KubernetesArgs {
    /// Reach this RocketCluster through the kubeconfig, as its admin, in place of -n and the credentials
    #[arg(long, value_name = "NAME", conflicts_with = "tls_name")]
    cluster: Option<String>,
    /// Its namespace [default: the context's]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    namespace: Option<String>,
    /// The context in the kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    context: Option<String>,
}

impl KubernetesArgs {
    /// `None` without `--cluster`.
    pub async fn client(&self) -> anyhow::Result<Option<Client>> {
        let Some(cluster) = self.cluster.clone() else { return Ok(None) };
        let config = match self.context.clone() {
            Some(context) => {
                let options = KubeConfigOptions { context: Some(context), ..KubeConfigOptions::default() };
                Config::from_kubeconfig(&options).await.map_err(anyhow::Error::from)
            }
            None => Config::infer().await.map_err(anyhow::Error::from),
        };
        let config = config.context("--cluster needs a kubeconfig")?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let forwarder = Forwarder { api: config.try_into()?, namespace, cluster };

        let (name, namespace) = (admin_secret(&forwarder.cluster), &forwarder.namespace);
        let secret = ask(forwarder.api::<Secret>().get(&name)).await.with_context(|| {
            format!("cannot read the Secret {name} of the RocketCluster in the namespace {namespace}")
        })?;
        let value = |key: &str| {
            let value = secret.data.as_ref().and_then(|data| str::from_utf8(&data.get(key)?.0).ok());
            value.map(str::trim).with_context(|| {
                format!("the Secret {name} has no {key}: wait for the operator, or rename it if it is your own")
            })
        };
        let name_server = value("NAMESRV_ADDR")?;
        let trust = Trust::from_pem(value("ca.crt")?.as_bytes())?;
        let dialer = Dialer {
            credentials: Some(Credentials::from_saved(value("ACCESS_KEY")?, value("SECRET_KEY")?)?),
            trust: Some(trust.with_cluster_name(name_server.split(':').next().unwrap_or_default())?),
        };
        Ok(Some(Client { forwarder: Some(forwarder), ..Client::with(dialer, vec![name_server.to_owned()]) }))
    }
}

pub struct Forwarder {
    api: kube::Client,
    namespace: String,
    cluster: String,
}

impl Forwarder {
    fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.api.clone(), &self.namespace)
    }

    /// A socket that leads to where `address` leads inside Kubernetes.
    pub async fn open(&self, address: &str) -> anyhow::Result<TcpStream> {
        let (pod, port) = self.locate(address).await?;
        let forward = ask(self.api::<Pod>().portforward(&pod, &[port])).await;
        let mut forward = forward.with_context(|| format!("cannot forward a port of the pod {pod}"))?;
        let mut remote = forward.take_stream(port).expect("this port was asked for");
        let fault = forward.take_error(port).expect("this port was asked for");
        let (near, mut far) = socket_pair().await?;
        tokio::spawn(async move {
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut far, &mut remote) => {}
                Some(_) = fault => {}
            }
            forward.abort();
        });
        Ok(near)
    }

    /// The pod and its port. Only this cluster's objects count, so no route can lead the admin's requests elsewhere.
    async fn locate(&self, address: &str) -> anyhow::Result<(String, u16)> {
        let (host, port) = address.rsplit_once(':').context("it has no port")?;
        let port: u16 = port.parse().context("it has no port")?;
        let own = ListParams::default().labels(&format!("{CLUSTER_LABEL}={}", self.cluster));
        let services = ask(self.api::<Service>().list(&own)).await?;
        let is_it = |service: &&Service| {
            host == format!("{}.{}.svc", service.name_any(), self.namespace)
                || service.spec.as_ref().and_then(|spec| spec.cluster_ip.as_deref()) == Some(host)
        };
        if let Some(service) = services.iter().find(is_it) {
            let name = service.name_any();
            let its = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
            let slices = ask(self.api::<EndpointSlice>().list(&its)).await?;
            return behind(service, &slices.items, port)
                .with_context(|| format!("the Service {name} has no ready pod"));
        }
        let pods = ask(self.api::<Pod>().list(&own)).await?;
        let pod = pods.iter().find(|pod| pod.status.as_ref().and_then(|it| it.pod_ip.as_deref()) == Some(host));
        Ok((pod.with_context(|| format!("no Service or pod of {} has it", self.cluster))?.name_any(), port))
    }
}

/// A ready pod of `service`, and the port there to which its `port` leads.
fn behind(service: &Service, slices: &[EndpointSlice], port: u16) -> Option<(String, u16)> {
    let name = &service.spec.as_ref()?.ports.as_ref()?.iter().find(|it| it.port == i32::from(port))?.name;
    slices.iter().find_map(|slice| {
        let target = slice.ports.as_ref()?.iter().find(|it| it.name == *name)?.port?;
        let mut ready =
            slice.endpoints.iter().filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
        Some((ready.find_map(|it| it.target_ref.as_ref()?.name.clone())?, target.try_into().ok()?))
    })
}

/// Two ends of one connection. No port stays open through which another user of this machine could get in.
async fn socket_pair() -> anyhow::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let near = TcpStream::connect(listener.local_addr()?).await?;
    let (far, from) = listener.accept().await?;
    ensure!(from == near.local_addr()?, "another program connected to the forwarded port");
    far.set_nodelay(true)?;
    Ok((near, far))
}

async fn ask<T>(call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    let silent = |_| Exit::Unreachable.because(format!("Kubernetes did not answer within {API_TIMEOUT:?}"));
    timeout(API_TIMEOUT, call).await.map_err(silent)?.map_err(|error| match error {
        kube::Error::Api(status) if status.is_not_found() => Exit::NotFound.because(status.message),
        kube::Error::Api(status) if matches!(status.code, 401 | 403) => Exit::Denied.because(status.message),
        error => Exit::Unreachable.because(error),
    })
}
