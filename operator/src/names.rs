//! The names, labels and ports of a cluster's objects. Users' selectors and scripts rely on them.

use std::collections::BTreeMap;

pub use gantry_protocol::roster::{ROLE_LABEL, role_label};
pub use gantry_resources::CLUSTER_LABEL;
use gantry_resources::{RocketCluster, admin_secret};
use kube::ResourceExt;

pub const OPERATOR: &str = "gantry-operator";

pub const BROKER_NAME_LABEL: &str = "brokerName";
pub const LISTENER_LABEL: &str = "mq.gantry.dev/listener";
/// What is retained must not have it, or Argo CD would prune it.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";

pub const BROKER: &str = "broker";
pub const NAME_SERVER: &str = "namesrv";
pub const NAME_SERVER_PORT: i32 = 9876;
pub const BROKER_PORT: i32 = 10911;
pub const GRPC_PORT: i32 = 8081;

/// The name of a broker's volume, and the first part of its claim's name.
pub const DATA_VOLUME: &str = "data";

/// The keys of a Secret with credentials.
pub const ACCESS_KEY: &str = "ACCESS_KEY";
pub const SECRET_KEY: &str = "SECRET_KEY";

/// The keys of a Secret in cert-manager's layout.
pub const CERTIFICATE_KEY: &str = "tls.crt";
pub const PRIVATE_KEY: &str = "tls.key";
pub const CA_KEY: &str = "ca.crt";

pub type Labels = BTreeMap<String, String>;

pub fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// A listener's counterpart of the Service or EndpointSlice `inside`. Masters work out their slices' names likewise.
pub fn listener_object(inside: &str, listener: &str) -> String {
    format!("{inside}-{listener}")
}

pub struct Names {
    pub cluster: String,
    pub namespace: String,
    name_prefix: String,
}

impl Names {
    pub fn of(cluster: &RocketCluster) -> Self {
        Self {
            cluster: cluster.name_any(),
            namespace: cluster.namespace().expect("a RocketCluster is namespaced"),
            name_prefix: cluster.spec.broker.name_prefix.clone(),
        }
    }

    /// The name servers' Deployment and ConfigMap, and the Service that clients use.
    pub fn name_servers(&self) -> String {
        format!("{}-namesrv", self.cluster)
    }

    /// The Service through which brokers find every name server.
    pub fn name_servers_headless(&self) -> String {
        format!("{}-namesrv-headless", self.cluster)
    }

    /// The Service that gives broker pods their DNS names.
    pub fn brokers_headless(&self) -> String {
        format!("{}-brokers", self.cluster)
    }

    /// The Service at which gRPC clients start. It leads to any ready broker.
    pub fn grpc(&self) -> String {
        format!("{}-grpc", self.cluster)
    }

    /// A group's StatefulSet, its master Service, and each of its other objects.
    pub fn group(&self, broker_name: &str) -> String {
        format!("{}-{broker_name}", self.cluster)
    }

    /// The Secret with the first admin's credentials.
    pub fn admin(&self) -> String {
        admin_secret(&self.cluster)
    }

    /// The Secret with the credentials by which servers know each other, and the operator.
    pub fn cluster_key(&self) -> String {
        format!("{}-cluster-key", self.cluster)
    }

    /// The Secret with the CA that the operator has made, and its key. No pod mounts it.
    pub fn generated_ca(&self) -> String {
        format!("{}-generated-ca", self.cluster)
    }

    /// The Secret with the certificate that pods show, and the CAs that they trust.
    pub fn pod_tls(&self) -> String {
        format!("{}-pod-tls", self.cluster)
    }

    /// The name by which every server is verified, whatever its address.
    pub fn tls_name(&self) -> String {
        format!("{}.{}.svc", self.name_servers(), self.namespace)
    }

    /// A pod's ordinal is its `brokerId`.
    pub fn pod(&self, broker_name: &str, id: u32) -> String {
        format!("{}-{id}", self.group(broker_name))
    }

    pub fn claim(&self, broker_name: &str, id: u32) -> String {
        format!("{DATA_VOLUME}-{}", self.pod(broker_name, id))
    }

    /// The reverse of [`Self::claim`]. A copy of a claim, such as `data-shop-broker-a-0-backup`, is nobody's.
    pub fn member_of_claim<'a>(&self, claim: &'a str) -> Option<(&'a str, u32)> {
        let (broker_name, id) = claim.strip_prefix(&format!("{DATA_VOLUME}-{}-", self.cluster))?.rsplit_once('-')?;
        let letters = broker_name.strip_prefix(&self.name_prefix)?.strip_prefix('-')?;
        let id = id.parse().ok().filter(|&id| self.claim(broker_name, id) == claim)?;
        letters.chars().all(|c| c.is_ascii_lowercase()).then_some((broker_name, id))
    }

    /// The address of a name server Service. It leaves out the DNS domain, which differs between Kubernetes clusters.
    pub fn name_server_address(&self, service: &str) -> String {
        format!("{service}.{}.svc:{NAME_SERVER_PORT}", self.namespace)
    }

    pub fn grpc_endpoint(&self) -> String {
        format!("{}.{}.svc:{GRPC_PORT}", self.grpc(), self.namespace)
    }

    /// What every Secret with credentials says of where its clients connect.
    pub fn client_addresses(&self) -> [(&'static str, String); 2] {
        [("NAMESRV_ADDR", self.name_server_address(&self.name_servers())), ("GRPC_ENDPOINT", self.grpc_endpoint())]
    }

    /// What servers tell each other, so that one that inherits a pod address from another cluster is refused.
    pub fn cluster_id(&self) -> String {
        format!("{}/{}", self.namespace, self.cluster)
    }

    /// Selects the pods of [`BROKER`] or [`NAME_SERVER`].
    pub fn component_selector(&self, component: &str) -> Labels {
        labels([(CLUSTER_LABEL, &self.cluster), (COMPONENT_LABEL, component)])
    }

    /// Selects a group's pods. Kubernetes copies these labels to the volume claims, so [`INSTANCE_LABEL`] stays out.
    pub fn group_selector(&self, broker_name: &str) -> Labels {
        labels([(CLUSTER_LABEL, &self.cluster), (COMPONENT_LABEL, BROKER), (BROKER_NAME_LABEL, broker_name)])
    }

    /// All labels of an object that belongs to the pods of `selector`.
    pub fn labels(&self, selector: &Labels) -> Labels {
        let mut all = labels([
            ("app.kubernetes.io/name", "gantry"),
            (INSTANCE_LABEL, &self.cluster),
            ("app.kubernetes.io/managed-by", OPERATOR),
        ]);
        all.extend(selector.clone());
        all
    }
}
