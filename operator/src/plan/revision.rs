//! Whether a pod is out of date, and who wants it changed.
//!
//! A pod's annotations hold digests of what it started with, and one of the parts of the spec that can ask for a
//! restart. If the former differ from what is wanted and the latter does not, nobody has edited anything: the
//! difference is a newer operator's.

use gantry_protocol::live;
use gantry_resources::{ExternalSpec, RocketCluster, RocketClusterSpec, UpdatePolicy};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::diff::digest;
use crate::names::{Labels, role_label};

pub const TEMPLATE_DIGEST: &str = "mq.gantry.dev/template-digest";
pub const SPEC_DIGEST: &str = "mq.gantry.dev/spec-digest";
/// Of the settings that a running broker can change. Only one that cannot start is restarted for them.
pub const LIVE_SETTINGS_DIGEST: &str = "mq.gantry.dev/live-settings-digest";

/// The fields that restart no pod. One that is missing here only starts a pending update early.
const QUIET_FIELDS: [&str; 8] = [
    "/auth/adminSecretName",
    "/tls/secretName",
    "/tls/extraNames",
    "/tls/certificateLifetime",
    "/paused",
    "/updatePolicy",
    "/tenants",
    "/nameServer/replicas",
];
const QUIET_FOR_BROKERS: [&str; 10] = [
    "/nameServer",
    "/broker/masters",
    "/broker/slavesPerMaster",
    "/broker/minInSyncReplicas",
    "/broker/retention",
    "/broker/autoCreate",
    "/broker/storage",
    "/broker/groups",
    "/listeners",
    "/external/brokers",
];

/// With fixed roles, a setting of the master's does not ask for its slaves' restart.
pub fn settings_digest_key(id: u32) -> String {
    format!("mq.gantry.dev/{}-settings-digest", role_label(id == 0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Current,
    Outdated,
    /// Outdated only to a newer operator, under `updatePolicy: Manual`.
    Held,
}

/// The age of the broker `id`, given the annotations that a new pod would have.
pub fn age(cluster: &RocketCluster, pod: &Pod, id: u32, wanted: &Labels) -> Age {
    let differs = |key: &str| pod.annotations().get(key) != wanted.get(key);
    if !differs(TEMPLATE_DIGEST) && !differs(&settings_digest_key(id)) {
        Age::Current
    } else if differs(SPEC_DIGEST) || cluster.spec.update_policy == UpdatePolicy::Automatic {
        Age::Outdated
    } else {
        Age::Held
    }
}

/// A Deployment rolls for any change of its template, so one that has to wait keeps the live template. Returns whether
/// it does.
pub fn hold(cluster: &RocketCluster, wanted: &mut Deployment, live: &Deployment) -> bool {
    let differs = |key: &str| live.annotations().get(key) != wanted.annotations().get(key);
    let held = cluster.spec.update_policy == UpdatePolicy::Manual && differs(TEMPLATE_DIGEST) && !differs(SPEC_DIGEST);
    if held && let (Some(spec), Some(live_spec)) = (&mut wanted.spec, &live.spec) {
        spec.template = live_spec.template.clone();
        let kept = live.annotations().get(TEMPLATE_DIGEST).cloned().unwrap_or_default();
        wanted.annotations_mut().insert(TEMPLATE_DIGEST.into(), kept);
    }
    held
}

/// A new address of the master Service is as good as an edit, since clients cannot reach the old one.
pub fn broker_spec_digest(cluster: &RocketCluster, broker_name: &str, master_address: &str) -> String {
    let mut spec = cluster.spec.clone();
    spec.broker.resources = cluster.spec.broker.resources_of(broker_name).cloned();
    spec.broker.config.retain(|key, _| !live::is_live(key));
    spec.external.take_if(|external| external.name_servers.is_empty());
    digest(&(chosen(&spec, &QUIET_FOR_BROKERS), master_address))
}

pub fn name_server_spec_digest(cluster: &RocketCluster) -> String {
    let mut spec = cluster.spec.clone();
    spec.external = spec
        .external
        .map(|it| it.brokers)
        .filter(|brokers| !brokers.is_empty())
        .map(|brokers| ExternalSpec { brokers, ..ExternalSpec::default() });
    digest(&chosen(&spec, &["/broker"]))
}

/// What `spec` says outside the quiet fields. Defaults are left out, so that a newer operator's new fields are too.
fn chosen(spec: &RocketClusterSpec, quiet: &[&str]) -> Value {
    let defaults: RocketClusterSpec =
        serde_json::from_value(json!({"broker": {"masters": 1}})).expect("only masters is required");
    let mut chosen = json!(spec);
    for path in QUIET_FIELDS.iter().chain(quiet) {
        chosen.pointer_mut(path).map(Value::take);
    }
    drop_defaults(&mut chosen, &json!(defaults));
    chosen.sort_all_objects();
    chosen
}

/// Returns whether anything is left.
fn drop_defaults(value: &mut Value, default: &Value) -> bool {
    match value {
        Value::Object(fields) if default.is_object() => {
            fields.retain(|name, field| drop_defaults(field, &default[name]));
            !fields.is_empty()
        }
        _ => !value.is_null() && value != default,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_at_its_default_leaves_no_trace() {
        let broker = json!({"masters": 3, "flush": "Async", "placement": "Preferred"});
        let spec = serde_json::from_value(json!({"paused": true, "broker": broker})).unwrap();
        assert_eq!(chosen(&spec, &QUIET_FOR_BROKERS), json!({"broker": {"flush": "Async"}}));
        assert_eq!(chosen(&spec, &["/broker"]), json!({}));
    }
}
