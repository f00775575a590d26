//! The two keys that a cluster's pods mount: the one by which its servers know each other, and its first admin's.
//!
//! Both are mounted in every mode, so servers of two modes work together while a change rolls through them. Like the
//! volumes, they may outlive the cluster. Apart from them and the certificates, nothing in a plan is left to chance.

use std::collections::BTreeMap;
use std::time::Duration;

use gantry_protocol::{Credentials, Secret as SecretKey};
use gantry_resources::VolumePolicy;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::{Change, Plan, Scene, Trouble, Write, certificates};
use crate::names::{ACCESS_KEY, CA_KEY, CLUSTER_LABEL, INSTANCE_LABEL, SECRET_KEY, labels};

/// No access key that is made for a RocketUser can be one of these, as each has a slash.
const ADMIN: &str = "admin";
const SERVERS: &str = "gantry-servers";
/// On a pod, the change of the admin's key that its kubelet has been prompted for.
const CHANGED_AT: &str = "mq.gantry.dev/admin-key-changed-at";
/// Secrets are not watched, so one that a user may change is read this often.
const READ_PERIOD: Duration = Duration::from_secs(20);

type Data = BTreeMap<String, ByteString>;

/// What a Secret holds, as servers read it.
pub fn credentials_in(secret: &Secret) -> Result<Credentials, String> {
    let text = |key| {
        let value = secret.data.as_ref().and_then(|data| data.get(key)).ok_or_else(|| format!("it has no {key}"))?;
        str::from_utf8(&value.0).map_err(|_| format!("its {key} is not text"))
    };
    Credentials::from_saved(text(ACCESS_KEY)?, text(SECRET_KEY)?).map_err(|refused| refused.remark)
}

impl Plan {
    pub(super) fn keep_credentials(&mut self, scene: &Scene) {
        let name = scene.names.cluster_key();
        match scene.seen.secrets.get(&name) {
            Some(live) if self.keep_secret(scene, live) => drop(self.usable(live)),
            Some(_) => {}
            // Running servers would not follow an edit.
            None => self.seed_secret(scene, name, keys(&generate(SERVERS)), true),
        }
        self.keep_admin(scene);
    }

    fn keep_admin(&mut self, scene: &Scene) {
        let Scene { seen, names, cluster, .. } = scene;
        let (name, own_name) = (names.admin(), cluster.spec.auth.admin_secret_name.as_ref());
        let live = seen.secrets.get(&name);
        live.inspect(|live| self.prompt_for_admin_key(scene, live));
        let own = own_name.and_then(|own_name| self.users_admin(scene, own_name));
        if own_name == Some(&name) {
            return;
        }
        let mut data = own.as_ref().map(keys).unwrap_or_default();
        data.extend(names.client_addresses().map(|(key, address)| (key.into(), ByteString(address.into()))));
        data.extend(certificates::trusted(seen, names).map(|trusted| (CA_KEY.into(), ByteString(trusted.into()))));
        let Some(live) = live else {
            if own_name.is_none() {
                data.extend(keys(&generate(ADMIN)));
            } else if own.is_none() {
                return;
            }
            return self.seed_secret(scene, name, data, false);
        };
        if self.keep_secret(scene, live) {
            if own.is_none() {
                self.usable(live);
            }
            data.retain(|key, value| live.data.as_ref().and_then(|data| data.get(key)) != Some(value));
            if !data.is_empty() {
                self.writes.push(Write::new(Change::Patch, live, json!({"data": data})));
                self.look_again_within(Duration::from_secs(1));
            }
        }
    }

    fn users_admin(&mut self, scene: &Scene, name: &str) -> Option<Credentials> {
        self.look_again_within(READ_PERIOD);
        let Some(secret) = scene.seen.secrets.get(name) else {
            self.wait_for_secret(scene, name, "spec.auth.adminSecretName");
            return None;
        };
        self.usable(secret)
    }

    fn usable(&mut self, secret: &Secret) -> Option<Credentials> {
        let trouble = |why| Trouble::fault("BadSecret", format!("Secret {} cannot be used: {why}", secret.name_any()));
        credentials_in(secret).map_err(|why| self.troubles.push(trouble(why))).ok()
    }

    /// Returns whether the Secret is the cluster's.
    fn keep_secret(&mut self, scene: &Scene, live: &Secret) -> bool {
        let is_ours = live.labels().contains_key(CLUSTER_LABEL);
        if is_ours {
            self.keep(scene, live, goes_with_cluster(scene));
        } else {
            self.taken.push(format!("Secret {} belongs to someone else", live.name_any()));
        }
        is_ours
    }

    fn seed_secret(&mut self, scene: &Scene, name: String, data: Data, is_immutable: bool) {
        let mut wanted = Secret {
            metadata: scene.blueprint.metadata(name, &labels([(CLUSTER_LABEL, &scene.names.cluster)])),
            data: Some(data),
            immutable: is_immutable.then_some(true),
            ..Default::default()
        };
        wanted.metadata.owner_references = goes_with_cluster(scene).then(|| vec![scene.blueprint.owner()]);
        wanted.labels_mut().remove(INSTANCE_LABEL);
        self.writes.push(Write::new(Change::Seed, &wanted, &wanted));
        self.look_again_within(Duration::from_secs(1));
    }

    /// Whoever has changed the Secret, the API server has noted when.
    fn prompt_for_admin_key(&mut self, scene: &Scene, live: &Secret) {
        if let Some(changed) = live.managed_fields().iter().filter_map(|entry| entry.time.as_ref()).max() {
            self.prompt_kubelets(scene, CHANGED_AT, changed.0);
        }
    }
}

fn goes_with_cluster(scene: &Scene) -> bool {
    scene.cluster.spec.broker.storage.when_deleted == VolumePolicy::Delete
}

fn generate(access_key: &str) -> Credentials {
    Credentials { access_key: access_key.into(), secret: SecretKey::generate() }
}

fn keys(Credentials { access_key, secret }: &Credentials) -> Data {
    [(ACCESS_KEY, access_key.as_str()), (SECRET_KEY, secret.reveal())]
        .map(|(key, value)| (key.into(), ByteString(value.into())))
        .into()
}
