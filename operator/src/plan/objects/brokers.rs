//! A group's objects: a StatefulSet whose ordinals are the `brokerId`s, a settings file per pod, and the master's
//! stable address.
//!
//! The StatefulSet is `OnDelete`, so Kubernetes never restarts a broker for an edit. Instead the pod template carries
//! digests of what a broker starts with, and the operator restarts a pod whose own differ when that is safe.

use gantry_protocol::live;
use gantry_resources::{Failover, Placement};
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodAntiAffinity, PodTemplateSpec, Service,
    ServiceSpec, VolumeMount, VolumeResourceRequirements,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::pod::{self, METRICS, NODE, ServerPod, ZONE};
use super::{Blueprint, Port, election, matching, properties, service_spec};
use crate::names::{self, BROKER, DATA_VOLUME, Labels, labels};
use crate::plan::diff::digest;
use crate::plan::revision::{self, LIVE_SETTINGS_DIGEST, SPEC_DIGEST, TEMPLATE_DIGEST};

pub const REMOTING_PORT: Port = ("remoting", names::BROKER_PORT);
pub const VIP_PORT: Port = ("vip", 10909);
pub const GRPC_PORT: Port = ("grpc", names::GRPC_PORT);
const REPLICATION_PORT: Port = ("replication", 10912);
const METRICS_PORT: Port = (METRICS, 5557);
/// In a group's ConfigMap, beside the settings.
const EXTERNAL_CA_FILE: &str = "external-ca.crt";
const DATA_FOLDER: &str = "/var/lib/gantry";

impl Blueprint<'_> {
    pub fn broker_headless_service(&self) -> Service {
        self.headless_service(self.names.brokers_headless(), BROKER, &[METRICS_PORT])
    }

    /// Any broker is an access point, a slave too. It names each group's own address, and relays what is not its own.
    pub fn grpc_service(&self) -> Service {
        let selector = self.names.component_selector(BROKER);
        Service {
            metadata: self.metadata(self.names.grpc(), &selector),
            spec: Some(service_spec(selector, &[GRPC_PORT])),
            status: None,
        }
    }

    fn elects(&self) -> bool {
        self.cluster.spec.broker.failover == Failover::Automatic
    }

    /// It works while the operator is down. An elected master points it at itself, so it has no selector. A fixed one
    /// is selected by pod name whether or not it is ready, so that its slaves can reach it.
    pub fn master_service(&self, broker_name: &str) -> Service {
        let mut master = self.names.group_selector(broker_name);
        master.insert("statefulset.kubernetes.io/pod-name".into(), self.names.pod(broker_name, 0));
        let fixed = service_spec(master, &[REMOTING_PORT, VIP_PORT, GRPC_PORT, REPLICATION_PORT]);
        let spec = if self.elects() {
            ServiceSpec { selector: None, ports: Some(election::master_ports()), ..fixed }
        } else {
            ServiceSpec { publish_not_ready_addresses: Some(true), ..fixed }
        };
        Service { metadata: self.group_metadata(broker_name), spec: Some(spec), status: None }
    }

    /// It selects by name, since roles move while a drain is under way.
    pub fn group_budget(&self, broker_name: &str) -> PodDisruptionBudget {
        self.budget(self.names.group(broker_name), &self.names.group_selector(broker_name))
    }

    /// `join_id` matters only to a broker that is starting, so it is in no digest.
    pub fn group_config(&self, broker_name: &str, size: u32, master_address: &str, join_id: Option<&str>) -> ConfigMap {
        let file = |id| {
            let mut settings = self.broker_settings(broker_name, id, size, master_address);
            settings.extend(join_id.map(|id| ("joinId".into(), id.into())));
            (format!("{}.conf", self.names.pod(broker_name, id)), properties(&settings))
        };
        let ca = self.cluster.spec.external.as_ref().and_then(|it| Some((EXTERNAL_CA_FILE.into(), it.ca.clone()?)));
        ConfigMap {
            metadata: self.group_metadata(broker_name),
            data: Some((0..size).map(file).chain(ca).collect()),
            ..Default::default()
        }
    }

    pub fn group_stateful_set(&self, broker_name: &str, size: u32, master_address: &str) -> StatefulSet {
        let selector = self.names.group_selector(broker_name);
        StatefulSet {
            metadata: self.metadata(self.names.group(broker_name), &selector),
            spec: Some(StatefulSetSpec {
                replicas: Some(size.cast_signed()),
                selector: matching(&selector),
                service_name: Some(self.names.brokers_headless()),
                pod_management_policy: Some("Parallel".into()),
                update_strategy: Some(StatefulSetUpdateStrategy {
                    type_: Some("OnDelete".into()),
                    rolling_update: None,
                }),
                template: self.broker_template(broker_name, size, master_address),
                volume_claim_templates: Some(vec![self.claim_template()]),
                ..Default::default()
            }),
            status: None,
        }
    }

    /// The settings of a member, while its group runs `size` of them.
    pub fn broker_settings(&self, broker_name: &str, id: u32, size: u32, master_address: &str) -> Labels {
        let mut settings = self.cluster.member(broker_name, id).settings;
        settings.extend(labels([
            ("clusterId", &self.names.cluster_id()),
            ("namesrvAddr", &self.names.name_server_address(&self.names.name_servers_headless())),
            // Below the volume's root, which is not the broker's own and may hold `lost+found`.
            ("storePathRootDir", &format!("{DATA_FOLDER}/store")),
        ]));
        settings.extend(self.tls_settings());
        settings.extend(Self::key_settings());
        settings.extend(self.cluster.spec.auth.broker_settings());
        if let Some(external) = &self.cluster.spec.external {
            settings.extend(external.broker_settings(&format!("{}/{EXTERNAL_CA_FILE}", pod::CONFIG_FOLDER)));
        }
        settings.entry("totalReplicas".into()).and_modify(|total| *total = size.to_string());
        if self.elects() {
            settings.insert("rosterLease".into(), self.names.group(broker_name));
        }
        // A slave with a fixed role advertises its pod's address.
        if self.elects() || id == 0 {
            settings.insert("brokerIP1".into(), master_address.into());
        }
        settings
    }

    fn broker_template(&self, broker_name: &str, size: u32, master_address: &str) -> PodTemplateSpec {
        let spec = &self.cluster.spec.broker;
        let selector = self.names.group_selector(broker_name);
        let pod = ServerPod {
            server: BROKER,
            image: self.image,
            labels: self.names.labels(&selector),
            config_map: self.names.group(broker_name),
            tls_secret: self.names.pod_tls(),
            admin_secret: self.names.admin(),
            cluster_key_secret: self.names.cluster_key(),
            config_file: "$(POD_NAME).conf",
            name_server_address: self.names.name_server_address(&self.names.name_servers()),
            service_account: self.elects().then(|| self.names.group(broker_name)),
            restarted_at: self.cluster.spec.restarted_at.as_deref(),
            data_mount: Some(VolumeMount {
                name: DATA_VOLUME.into(),
                mount_path: DATA_FOLDER.into(),
                ..Default::default()
            }),
            ports: &[REMOTING_PORT, VIP_PORT, GRPC_PORT, REPLICATION_PORT, METRICS_PORT],
            resources: spec
                .resources_of(broker_name)
                .cloned()
                .unwrap_or_else(|| pod::resources("100m", "256Mi", "1Gi")),
            anti_affinity: self.placement(&selector),
            additions: spec.pod_template.as_ref(),
        };
        let mut template = pod.template();

        let spec_digest = revision::broker_spec_digest(self.cluster, broker_name, master_address);
        let mut digests = labels([(TEMPLATE_DIGEST, &digest(&template)), (SPEC_DIGEST, &spec_digest)]);
        // Slave 1 stands for all slaves, even where there is none, so that adding one changes no digest.
        for id in [0, 1] {
            let settings = self.broker_settings(broker_name, id, size, master_address);
            let (live, fixed): (Labels, Labels) = settings.into_iter().partition(|(key, _)| live::is_live(key));
            digests.insert(revision::settings_digest_key(id), digest(&fixed));
            digests.entry(LIVE_SETTINGS_DIGEST.into()).or_insert(digest(&live));
        }
        template.metadata.get_or_insert_default().annotations.get_or_insert_default().extend(digests);
        template
    }

    /// A group's copies are kept apart first of all. After that, the groups spread over the nodes.
    fn placement(&self, group: &Labels) -> PodAntiAffinity {
        let required = self.cluster.spec.broker.placement == Placement::Required;
        PodAntiAffinity {
            required_during_scheduling_ignored_during_execution: required.then(|| vec![pod::apart(group, NODE)]),
            preferred_during_scheduling_ignored_during_execution: Some(vec![
                pod::rather_apart(group, NODE, 100),
                pod::rather_apart(group, ZONE, 50),
                pod::rather_apart(&self.names.component_selector(BROKER), NODE, 10),
            ]),
        }
    }

    fn claim_template(&self) -> PersistentVolumeClaim {
        let storage = &self.cluster.spec.broker.storage;
        PersistentVolumeClaim {
            metadata: ObjectMeta { name: Some(DATA_VOLUME.into()), ..Default::default() },
            spec: Some(PersistentVolumeClaimSpec {
                access_modes: Some(vec!["ReadWriteOnce".into()]),
                storage_class_name: storage.storage_class_name.clone(),
                resources: Some(VolumeResourceRequirements {
                    requests: Some([("storage".into(), Quantity(storage.size.clone()))].into()),
                    limits: None,
                }),
                ..Default::default()
            }),
            status: None,
        }
    }
}
