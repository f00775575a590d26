//! What each master is told about the users. No I/O.
//!
//! A master lists no secrets, so the current key is put in every pass, and the master ignores a put that changes nothing.
//! It also keeps a replaced secret key for the overlap. A replaced access key is a user of its own, and is given an end.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gantry_protocol::Credentials;
use gantry_protocol::user::{PutUser, User};
use gantry_resources::RocketUser;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::declared::verdict::Verdict;
use gantry_resources::applying::Master;

/// Followed by the namespace and the UID, so that a resource which is deleted and made again does not inherit the old key.
const OWNER_PREFIX: &str = "RocketUser/";

/// By access key.
pub type Users = BTreeMap<String, User>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Put(PutUser),
    Delete { name: String, owner: String },
}

/// What becomes of an access key that is not the current one. Either way it gets the current rules.
#[derive(Debug)]
pub struct Former {
    /// If the master has taken the current key.
    pub replaced: Option<Step>,
    /// If it has not, so that a mistake in a Secret locks no application out.
    pub kept: Option<Step>,
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// Each master, the put of the current key, and the former keys that it has.
    pub masters: Vec<(&'a str, Option<Step>, Vec<Former>)>,
    pub troubles: Vec<Verdict>,
}

pub fn taken() -> Verdict {
    Verdict::refused("AccessKeyTaken", "another user of the cluster has this ACCESS_KEY: choose another")
}

fn owner(user: &RocketUser) -> String {
    format!("{OWNER_PREFIX}{}/{}", user.namespace().unwrap_or_default(), user.uid().unwrap_or_default())
}

/// Each user of each master that answered.
fn listed(seen: &[Master<Users>]) -> impl Iterator<Item = (&str, &User)> {
    seen.iter().flat_map(|master| master.has.iter().flat_map(Users::values).map(|user| (&*master.name, user)))
}

fn is_orphan(user: &User, owners: &HashSet<String>) -> bool {
    user.owner.starts_with(OWNER_PREFIX) && !owners.contains(&user.owner)
}

fn deletion(user: &User) -> Step {
    Step::Delete { name: user.name.clone(), owner: user.owner.clone() }
}

/// Ends the users whose resource is not among `users`, nor in an `unseen` namespace. It comes before their plans.
pub fn revocations<'a>(
    users: &[Arc<RocketUser>],
    unseen: &BTreeSet<String>,
    seen: &'a [Master<Users>],
) -> Vec<(&'a str, Step)> {
    let owners = users.iter().map(|user| owner(user)).collect();
    let is_unseen = |user: &User| user.owner.split('/').nth(1).is_some_and(|namespace| unseen.contains(namespace));
    listed(seen)
        .filter(|(_, user)| is_orphan(user, &owners) && !is_unseen(user))
        .map(|(master, user)| (master, deletion(user)))
        .collect()
}

/// A plan for each of `users`, which are oldest first and have these `keys`.
pub fn plans<'a>(
    users: &[Arc<RocketUser>],
    keys: Vec<Result<Credentials, Verdict>>,
    seen: &'a [Master<Users>],
    now: Timestamp,
) -> Vec<Plan<'a>> {
    let owners = users.iter().map(|user| owner(user)).collect();
    // An access key is theirs who have it on any master, and else the oldest's that asks for it.
    let mut holders = HashMap::<String, HashSet<String>>::new();
    let mut owned = HashMap::<(&str, &str), Vec<&User>>::new();
    for (master, user) in listed(seen).filter(|(_, user)| !is_orphan(user, &owners)) {
        holders.entry(user.name.clone()).or_default().insert(user.owner.clone());
        owned.entry((master, &user.owner)).or_default().push(user);
    }

    let plan = |(user, key): (&Arc<RocketUser>, Result<Credentials, Verdict>)| {
        let owner = owner(user);
        let key = key.and_then(|key| {
            let holders = holders.entry(key.access_key.clone()).or_insert_with(|| [owner.clone()].into());
            if holders.contains(&owner) { Ok(key) } else { Err(taken()) }
        });
        let mut plan = Plan { troubles: key.as_ref().err().cloned().into_iter().collect(), ..Plan::default() };
        for master in seen {
            if let Err(verdict) = &master.has {
                plan.troubles.push(verdict.clone());
                continue;
            }
            let current = key.as_ref().ok();
            let own = owned.get(&(&*master.name, &*owner)).into_iter().flatten();
            let former = own.filter(|has| current.is_none_or(|key| key.access_key != has.name));
            let put = current.map(|key| put(user, wanted(user, &key.access_key, None), Some(key)));
            plan.masters.push((&master.name, put, former.map(|has| retire(user, has, now)).collect()));
        }
        plan
    };
    users.iter().zip(keys).map(plan).collect()
}

fn wanted(user: &RocketUser, access_key: &str, expires_ms: Option<u64>) -> User {
    User {
        name: access_key.into(),
        expires_ms,
        rules: user.spec.rules.iter().map(Into::into).collect(),
        quotas: user.spec.quotas.map(Into::into).unwrap_or_default(),
        owner: owner(user),
        ..User::default()
    }
}

fn put(user: &RocketUser, wanted: User, key: Option<&Credentials>) -> Step {
    let overlap_seconds = user.spec.key_overlap_seconds.unsigned_abs();
    Step::Put(PutUser { user: wanted, secret: key.map(|key| key.secret.clone()), overlap_seconds })
}

fn retire(user: &RocketUser, has: &User, now: Timestamp) -> Former {
    let now_ms = now.as_millisecond().unsigned_abs();
    let step = |expires_ms: Option<u64>| {
        if expires_ms.is_some_and(|end_ms| end_ms <= now_ms) {
            return Some(deletion(has));
        }
        let wanted = wanted(user, &has.name, expires_ms);
        (wanted != *has).then(|| put(user, wanted, None))
    };
    let end_ms = now_ms + u64::from(user.spec.key_overlap_seconds.unsigned_abs()) * 1000;
    Former {
        replaced: step(Some(has.expires_ms.map_or(end_ms, |set_ms| set_ms.min(end_ms)))),
        kept: step(has.expires_ms),
    }
}
