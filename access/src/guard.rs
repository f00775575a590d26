//! A server's keys and users, kept up to date for all its connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use gantry_protocol::Credentials;
use parking_lot::{Mutex, RwLock};
use prometheus::Registry;

use crate::caller::Caller;
use crate::config::{AccessConfig, Mode};
use crate::keys::AdminKey;
use crate::passes::{Pass, Users};
use crate::refusals::Refusals;
use crate::rights::Rank;

/// The version of the table of users, and its entries.
pub type UserEntries = (u64, Vec<(String, Arc<[u8]>)>);
/// Gives the table, unless it still has the given version.
type ReadUsers = Box<dyn Fn(Option<u64>) -> Option<UserEntries> + Send + Sync>;

pub struct Guard {
    pub(crate) mode: Mode,
    pub(crate) cluster_key: Option<Credentials>,
    /// For a request with no access key, and for one whose signature is wrong.
    pub(crate) anonymous: Arc<Pass>,
    pub(crate) stranger: Arc<Pass>,
    pub(crate) refusals: Refusals,
    pub(crate) started: Instant,
    /// Rises with each change to `known`, so that a connection can tell with one load that its pass still holds.
    version: AtomicU64,
    known: RwLock<Known>,
    admin: Mutex<Option<AdminKey>>,
    read_users: ReadUsers,
    /// The version of the table in `known`. It is locked while the table is read.
    users_version: Mutex<Option<u64>>,
}

#[derive(Default)]
struct Known {
    /// The cluster's key, and then the first admin's.
    own: Vec<Arc<Pass>>,
    users: Arc<Users>,
}

impl Guard {
    /// `prefix` starts the names of its metrics.
    pub fn new(
        config: &AccessConfig,
        registry: &Registry,
        prefix: &str,
        read_users: impl Fn(Option<u64>) -> Option<UserEntries> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let anonymous_rank = if config.anonymous.is_empty() { Rank::Nobody } else { Rank::Anonymous };
        let guard = Self {
            mode: config.mode,
            cluster_key: config.cluster_key.clone(),
            anonymous: Pass::keyless("", anonymous_rank, &config.anonymous),
            stranger: Pass::keyless("", Rank::Nobody, &[]),
            refusals: Refusals::new(registry, prefix),
            started: Instant::now(),
            version: AtomicU64::new(0),
            known: RwLock::default(),
            admin: Mutex::new(config.admin.clone().map(AdminKey::new)),
            read_users: Box::new(read_users),
            users_version: Mutex::new(None),
        };
        guard.enrol_own(guard.admin.lock().as_ref());
        guard.refresh_users();
        Arc::new(guard)
    }

    /// A connection's standing before its first request.
    pub fn caller(self: &Arc<Self>, address: SocketAddr) -> Caller {
        Caller::new(self.clone(), address)
    }

    /// Takes in changes to the admin's key and to the users. Call it every second.
    pub fn tick(&self) {
        self.refresh_admin(gantry_service::now_ms());
        self.refresh_users();
    }

    fn refresh_admin(&self, now_ms: u64) {
        let mut admin = self.admin.lock();
        if admin.as_mut().is_some_and(|admin| admin.reload(now_ms)) {
            self.enrol_own(admin.as_ref());
        }
    }

    /// Takes in changes to the users. It reads the store, so the log must not be locked.
    pub fn refresh_users(&self) {
        let mut known = self.users_version.lock();
        if let Some((version, entries)) = (self.read_users)(*known) {
            let old = self.known.read().users.clone();
            let users = Arc::new(old.updated(entries));
            self.known.write().users = users;
            self.version.fetch_add(1, Ordering::Release);
            *known = Some(version);
        }
    }

    /// Whether the access key is the cluster's or the first admin's, which no user can have.
    pub fn is_own(&self, name: &str) -> bool {
        self.known.read().own.iter().any(|pass| pass.holder.name == name && pass.is_in_date())
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// The passes that `name` holds now.
    pub(crate) fn passes(&self, name: &str) -> Vec<Arc<Pass>> {
        let known = self.known.read();
        let own = known.own.iter().filter(|pass| pass.holder.name == name);
        own.chain(known.users.passes(name)).filter(|pass| pass.is_in_date()).cloned().collect()
    }

    pub(crate) fn is_reserved(&self, producer_group: &str) -> bool {
        self.known.read().users.reserve(producer_group)
    }

    fn enrol_own(&self, admin: Option<&AdminKey>) {
        let mut own = Vec::from_iter(self.cluster_key.iter().map(|key| Pass::of_key(key, Rank::Server, None)));
        if let Some(AdminKey { source, replaced, .. }) = admin {
            own.push(Pass::of_key(&source.credentials, Rank::Admin, None));
            own.extend(replaced.iter().map(|(old, ends_ms)| Pass::of_key(old, Rank::Admin, Some(*ends_ms))));
        }
        self.known.write().own = own;
        self.version.fetch_add(1, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::Command;
    use gantry_protocol::code::request::GET_STANDING;
    use gantry_protocol::user::OVERLAP_SECONDS;

    use super::*;
    use crate::keys::KeySource;

    #[test]
    fn a_replaced_admin_key_ends_after_the_overlap_even_on_an_open_connection() {
        let dir = tempfile::tempdir().unwrap();
        let (old, new) = (Credentials::new("admin", "old-secret"), Credentials::new("admin", "new-secret"));
        for (name, text) in [("ACCESS_KEY", "admin"), ("SECRET_KEY", "new-secret")] {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let config = AccessConfig {
            mode: Mode::Required,
            admin: Some(KeySource { credentials: old.clone(), dir: Some(dir.path().into()) }),
            cluster_key: Some(Credentials::new("servers", "their-secret")),
            anonymous: Vec::new(),
        };
        for (seconds_ago, is_old_good) in [(0, true), (OVERLAP_SECONDS + 1, false)] {
            let guard = Guard::new(&config, &Registry::new(), "", |_| None);
            let mut caller = guard.caller(([127, 0, 0, 1], 1).into());
            let mut admits = |key: &Credentials| caller.admit(&key.sign(&Command::new(GET_STANDING))).is_ok();
            assert_eq!([admits(&new), admits(&old)], [false, true]);
            (0..2).for_each(|_| guard.refresh_admin(gantry_service::now_ms() - u64::from(seconds_ago) * 1000));
            assert_eq!([admits(&old), admits(&new)], [is_old_good, true]);
        }
    }
}
