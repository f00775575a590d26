//! Everybody whom a server knows at one moment, in the form that requests are checked against.

use std::sync::Arc;

use foldhash::HashMap;
use gantry_protocol::signature::Key;
use gantry_protocol::user::{Effect, Quotas, Rule};
use gantry_protocol::{Credentials, Secret};
use tracing::warn;

use crate::account::Account;
use crate::quota::Meter;
use crate::rights::{self, Names, Rank, Rights};

/// A user, whichever of its secrets it signs with.
#[derive(Default)]
pub(crate) struct Holder {
    /// Empty for a caller who has shown no good signature.
    pub name: String,
    pub rights: Rights,
    pub quotas: Quotas,
    pub meter: Arc<Meter>,
}

/// One secret, and whom it admits.
pub(crate) struct Pass {
    pub holder: Arc<Holder>,
    pub secret: Secret,
    pub key: Key,
    pub until_ms: Option<u64>,
}

impl Pass {
    fn new(holder: Arc<Holder>, secret: &Secret, until_ms: Option<u64>) -> Arc<Self> {
        Arc::new(Self { holder, key: Key::new(secret.reveal().as_bytes()), secret: secret.clone(), until_ms })
    }

    pub fn of_key(credentials: &Credentials, rank: Rank, until_ms: Option<u64>) -> Arc<Self> {
        let holder = Holder { name: credentials.access_key.clone(), rights: Rights::new(rank, &[]), ..<_>::default() };
        Self::new(Arc::new(holder), &credentials.secret, until_ms)
    }

    /// For a caller whom no secret of ours has admitted. Nobody knows this one.
    pub fn keyless(name: &str, rank: Rank, rules: &[Rule]) -> Arc<Self> {
        let holder = Holder { name: name.to_owned(), rights: Rights::new(rank, rules), ..<_>::default() };
        Self::new(Arc::new(holder), &Secret::generate(), None)
    }

    #[inline]
    pub fn is_in_date(&self) -> bool {
        self.until_ms.is_none_or(|until_ms| gantry_service::now_ms() < until_ms)
    }
}

/// A user from the log.
struct Enrolled {
    record: Arc<[u8]>,
    passes: Vec<Arc<Pass>>,
    reservations: Vec<String>,
    meter: Arc<Meter>,
}

impl Enrolled {
    fn new(record: Arc<[u8]>, meter: Arc<Meter>) -> Option<Self> {
        let Account { user, secret, replaced } = Account::decode(&record)?;
        let rights = Rights::new(if user.admin { Rank::Admin } else { Rank::User }, &user.rules);
        let holder = Arc::new(Holder { name: user.name, rights, quotas: user.quotas, meter: meter.clone() });
        let secrets = [(secret, None)].into_iter().chain(replaced.into_iter().map(|(old, ends)| (old, Some(ends))));
        let passes = secrets.filter(|_| user.enabled).map(|(secret, ends_ms)| {
            Pass::new(holder.clone(), &secret, ends_ms.into_iter().chain(user.expires_ms).min())
        });
        let reservations = rights::reservations(&user.rules).map(str::to_owned).collect();
        Some(Self { record, passes: passes.collect(), reservations, meter })
    }
}

#[derive(Default)]
pub(crate) struct Users {
    by_name: HashMap<String, Arc<Enrolled>>,
    reserved: Names,
}

impl Users {
    /// The users in `entries`. Those that have not changed are not read again, and all keep their meters.
    pub fn updated(&self, entries: Vec<(String, Arc<[u8]>)>) -> Self {
        let enrol = |(name, record): (String, Arc<[u8]>)| {
            let enrolled = match self.by_name.get(&name) {
                Some(old) if old.record == record => Some(old.clone()),
                old => Enrolled::new(record, old.map(|old| old.meter.clone()).unwrap_or_default()).map(Arc::new),
            };
            if enrolled.is_none() {
                warn!(name, "a user's record cannot be read, so it is not let in; put the user again");
            }
            Some((name, enrolled?))
        };
        let by_name: HashMap<_, _> = entries.into_iter().filter_map(enrol).collect();
        let reservations = by_name.values().flat_map(|user| &user.reservations);
        Self { reserved: Names::new(reservations.map(|pattern| (pattern.as_str(), Effect::Allow))), by_name }
    }

    pub fn passes(&self, name: &str) -> &[Arc<Pass>] {
        self.by_name.get(name).map_or(&[], |user| &user.passes)
    }

    pub fn reserve(&self, producer_group: &str) -> bool {
        self.reserved.allow(producer_group).is_some()
    }
}
