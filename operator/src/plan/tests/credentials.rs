use gantry_protocol::Credentials;
use gantry_resources::{AuthMode, VolumePolicy};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use serde_json::json;

use super::{World, parse};
use crate::plan::credentials::credentials_in;

const KEYS: [&str; 2] = ["shop-admin", "shop-cluster-key"];

impl World {
    fn credentials(&self, name: &str) -> Credentials {
        credentials_in(&self.seen.secrets[name]).unwrap()
    }

    fn write_own(&mut self, name: &str, secret: &str) {
        let data = json!({"ACCESS_KEY": ByteString(b"root\n".into()), "SECRET_KEY": ByteString(secret.into())});
        self.seen.secrets.insert(name.into(), parse(json!({"metadata": {"name": name}, "data": data})));
    }

    fn says(&self, text: &str) -> bool {
        json!(self.cluster.status).to_string().contains(text)
    }
}

#[test]
fn the_keys_are_made_once_and_appear_in_nothing_but_their_secrets() {
    let mut world = World::running("masters: 1");
    let keys = KEYS.map(|name| world.credentials(name));
    assert_ne!(keys[0].secret, keys[1].secret);
    assert_ne!(keys[0], World::running("masters: 1").credentials(KEYS[0]));
    let published: Vec<_> = world.seen.secrets[KEYS[0]].data.iter().flatten().map(|(key, _)| key.as_str()).collect();
    assert_eq!(published, ["ACCESS_KEY", "GRPC_ENDPOINT", "NAMESRV_ADDR", "SECRET_KEY", "ca.crt"]);

    world.edit(|spec| spec.restarted_at = Some("now".into()));
    world.run();
    assert_eq!(KEYS.map(|name| world.credentials(name)), keys);
    let seen = &world.seen;
    let elsewhere = json!([seen.config_maps, seen.stateful_sets, seen.deployments, seen.pods, world.cluster]);
    assert!(keys.iter().all(|key| !elsewhere.to_string().contains(key.secret.reveal())));
}

#[test]
fn the_keys_go_with_the_cluster_only_if_its_volumes_do() {
    let mut world = World::running("masters: 1");
    for (policy, owners) in [(VolumePolicy::Retain, 0), (VolumePolicy::Delete, 1), (VolumePolicy::Retain, 0)] {
        world.edit(|spec| spec.broker.storage.when_deleted = policy);
        world.run();
        assert_eq!(KEYS.map(|name| world.seen.secrets[name].owner_references().len()), [owners; 2]);
    }
}

#[test]
fn an_admin_secret_of_the_users_is_awaited_checked_followed_and_never_written() {
    let mut world = World::running("masters: 1");
    let generated = world.credentials("shop-admin");
    world.edit(|spec| spec.auth.admin_secret_name = Some("own".into()));
    assert_eq!(world.run(), [""; 0]);
    assert!(world.says("Secret own, which spec.auth.adminSecretName names, does not exist"));

    world.write_own("own", "tiny");
    assert_eq!(world.run(), [""; 0]);
    assert!(world.says("Secret own cannot be used") && !world.says("tiny"));
    assert_eq!(world.credentials("shop-admin"), generated);

    for secret in ["first-secret", "second-secret"] {
        world.write_own("own", &format!("\u{feff}{secret}\r\n"));
        assert_eq!(world.run(), ["Patch Secret shop-admin"]);
        assert_eq!(world.credentials("shop-admin"), Credentials::new("root", secret));
    }
}

#[test]
fn a_secret_that_has_the_admins_name_is_used_only_if_the_spec_names_it() {
    let mut world = World::new("masters: 1");
    world.write_own("shop-admin", "their-secret");
    assert_eq!(world.settle(), [""; 0]);
    assert!(world.says("Secret shop-admin belongs to someone else"));
    world.edit(|spec| spec.auth.admin_secret_name = Some("shop-admin".into()));
    let steps = world.run();
    assert!(!steps.is_empty() && steps.iter().all(|step| !step.ends_with("Secret shop-admin")));
}

#[test]
fn a_change_of_mode_restarts_every_broker_with_the_same_keys() {
    let mut world = World::running("masters: 1");
    for (mode, line) in [
        (AuthMode::Permissive, "authenticationPermissive=true"),
        (AuthMode::Disabled, "authenticationEnabled=false"),
        (AuthMode::Required, "authenticationEnabled=true"),
    ] {
        world.edit(|spec| spec.auth.mode = mode);
        assert_eq!(world.run().iter().filter(|step| step.starts_with("Delete Pod")).count(), 2);
        for file in world.seen.config_maps.values().flat_map(|map| map.data.iter().flatten()).map(|(_, file)| file) {
            assert!(file.contains(line) && file.contains("clusterCredentialsDir="), "{file}");
        }
    }
}
