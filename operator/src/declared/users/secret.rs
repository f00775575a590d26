//! Where a user's key comes from: a Secret that is given, or one that is generated. No I/O.

use std::collections::BTreeMap;

use gantry_protocol::signature::Secret as SecretKey;
use gantry_protocol::{Credentials, user};
use gantry_resources::{RocketCluster, RocketUser};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};

use crate::declared::recent::key;
use crate::declared::verdict::Verdict;
use crate::names::{ACCESS_KEY, CA_KEY, Names, OPERATOR, SECRET_KEY, labels};

type Entries = BTreeMap<String, ByteString>;

pub struct Source {
    pub credentials: Credentials,
    /// The Secret to create or replace first.
    pub write: Option<Secret>,
}

/// What each generated Secret of the cluster holds beside its key. `trusted` is its CAs, if they could be read.
pub fn shared_entries(cluster: &RocketCluster, trusted: Option<Vec<u8>>) -> Entries {
    let addresses = Names::of(cluster).client_addresses().map(|(entry, address)| (entry, address.into_bytes()));
    let entries = addresses.into_iter().chain(trusted.map(|trusted| (CA_KEY, trusted)));
    entries.map(|(entry, value)| (entry.into(), ByteString(value))).collect()
}

/// `found` is the Secret that has the name which the user needs.
pub fn source(user: &RocketUser, found: Option<&Secret>, shared: &Entries) -> Result<Source, Verdict> {
    match &user.spec.secret_name {
        Some(name) => Ok(Source { credentials: given(user, name, found)?, write: None }),
        None => generated(user, found, shared),
    }
}

/// No given key has this form, so nobody can take a generated one before its resource exists.
fn own_access_key(user: &RocketUser) -> String {
    let (namespace, name) = key(user);
    format!("{namespace}/{name}")
}

fn given(user: &RocketUser, name: &str, found: Option<&Secret>) -> Result<Credentials, Verdict> {
    let missing = || Verdict::waiting("SecretNotFound", format!("waiting for the Secret {name}, which does not exist"));
    let found = found.ok_or_else(missing)?;
    let invalid = |why: &str| Verdict::refused("SecretInvalid", format!("in the Secret {name}, {why}"));
    let entry = |entry| text(found, entry).ok_or_else(|| invalid(&format!("{entry} is missing or not text")));
    let (access_key, secret_key) = (entry(ACCESS_KEY)?, entry(SECRET_KEY)?);
    if access_key.contains('/') && access_key != own_access_key(user) {
        return Err(invalid("ACCESS_KEY has a slash, as only generated ones may: choose another"));
    }
    // As `echo` leaves it. An application that trims it would sign with another key than one that does not.
    if secret_key.trim() != secret_key {
        return Err(invalid("SECRET_KEY starts or ends with white space, such as a line break: remove that"));
    }
    if secret_key.starts_with('\u{feff}') {
        return Err(invalid("SECRET_KEY starts with a byte order mark: remove that"));
    }
    Credentials::new(access_key, secret_key).checked().map_err(|refused| invalid(&refused.remark))
}

fn generated(user: &RocketUser, found: Option<&Secret>, shared: &Entries) -> Result<Source, Verdict> {
    let owner = user.controller_owner_ref(&()).expect("a stored object has a name and a UID");
    if found.is_some_and(|found| found.owner_references().iter().all(|it| it.uid != owner.uid)) {
        let message = format!("the Secret {} is not this resource's: name it in secretName, or delete it", owner.name);
        return Err(Verdict::refused("SecretTaken", message));
    }
    // An application starts as soon as its Secret exists.
    if found.is_none() && !shared.contains_key(CA_KEY) {
        return Err(Verdict::waiting("ClusterStarting", "the cluster has no certificate yet"));
    }
    let kept = found.and_then(|found| text(found, SECRET_KEY)).map(SecretKey::new);
    let secret_key = kept.filter(|kept| user::check_secret(kept).is_ok()).unwrap_or_else(SecretKey::generate);
    let credentials = Credentials { access_key: own_access_key(user), secret: secret_key };

    let mut secret = found.cloned().unwrap_or_else(|| Secret {
        // Without the cluster's label, so that a cluster can never take it for its admin's.
        metadata: ObjectMeta {
            name: user.metadata.name.clone(),
            namespace: user.namespace(),
            labels: Some(labels([("app.kubernetes.io/managed-by", OPERATOR)])),
            owner_references: Some(vec![OwnerReference { block_owner_deletion: None, ..owner }]),
            ..Default::default()
        },
        ..Default::default()
    });
    let own = [(ACCESS_KEY, credentials.access_key.as_str()), (SECRET_KEY, credentials.secret.reveal())];
    let data = secret.data.get_or_insert_default();
    data.extend(shared.clone());
    data.extend(own.map(|(entry, value)| (entry.into(), ByteString(value.into()))));
    Ok(Source { credentials, write: (found != Some(&secret)).then_some(secret) })
}

fn text<'a>(secret: &'a Secret, entry: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(entry)?.0).ok()
}
