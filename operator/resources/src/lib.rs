//! Gantry's Kubernetes resource types, and the server settings that follow from them.
//!
//! The operator and `gantry dev` both start from a [`RocketCluster`] and configure its [`Member`]s, so one manifest
//! means the same on a laptop as on Kubernetes. The crate does no I/O and holds no Kubernetes client.

pub mod applying;
mod auth;
mod declared;
mod definition;
mod external;
mod group;
mod lines;
mod listener;
mod manifest;
mod members;
mod names;
mod pod_template;
mod quantity;
mod reference;
mod rules;
mod spec;
mod status;
mod tls;

pub use auth::{Anonymous, AuthMode, AuthSpec};
pub use declared::{
    AccessRule, Action, ClusterRef, ConsumerGroupDetails, Declared, DeclaredStatus, DeletionPolicy, Effect, Filter,
    KeyRef, MessageType, Permission, Quotas, RocketConsumerGroup, RocketConsumerGroupSpec, RocketTopic,
    RocketTopicSpec, RocketUser, RocketUserSpec, Tenant, TopicDetails, UserDetails,
};
pub use definition::{definition, definitions};
pub use external::ExternalSpec;
pub use group::{GroupSpec, GroupState};
pub use lines::line_of;
pub use listener::{GRPC_HOST, Listener, ListenerStatus, ListenerType, NAME_SERVER_HOST};
pub use manifest::{Catalog, ManifestError, Mistake};
pub use members::Member;
pub use names::{CLUSTER_LABEL, admin_secret};
pub use pod_template::{PodMetadata, PodSettings, PodTemplate};
pub use quantity::quantity;
pub use reference::reference;
pub use rules::SLAVES_MAX;
pub use spec::{
    AutoCreate, BrokerSpec, ConfigValue, Failover, Flush, LogFormat, NameServerSpec, Placement, Replication,
    RocketCluster, RocketClusterSpec, Storage, UpdatePolicy, VolumePolicy, WhenFull,
};
pub use status::{Endpoints, GroupPhase, GroupStatus, RocketClusterStatus};
pub use tls::{TlsMode, TlsSpec};
