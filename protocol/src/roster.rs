//! What the members of a broker group agree on, and what each says of itself. Both travel as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The annotation of a group's Lease that holds its [`Roster`]. A Lease without it holds a blank one.
pub const ROSTER_ANNOTATION: &str = "mq.gantry.dev/roster";

/// The label of a member's pod that says whether it is the master.
pub const ROLE_LABEL: &str = "brokerRole";

/// The value of [`ROLE_LABEL`].
pub fn role_label(is_master: bool) -> &'static str {
    if is_master { "master" } else { "slave" }
}

/// A group's stable address has this many ports, this far apart, which all lead to its master.
pub const PORT_COUNT: u16 = 3;
pub const PORT_STEP: u16 = 10;
/// How far the last lies above the first.
pub const PORT_SPAN: u16 = (PORT_COUNT - 1) * PORT_STEP;

/// Those ports. The VIP port of each leads there too.
pub fn stable_ports(first: u16) -> impl Iterator<Item = u16> {
    (0..PORT_COUNT).map(move |turn| first + turn * PORT_STEP)
}

/// The one of those ports that is in the routes.
pub fn advertised_port(first: u16, takeovers: u64) -> u16 {
    first + (takeovers % u64::from(PORT_COUNT)) as u16 * PORT_STEP
}

/// A member's `brokerId`. Under automatic failover it says nothing of its role.
pub type MemberId = u64;

/// The one record through which a group elects its master. It changes only by compare-and-swap.
///
/// The default is the blank roster of a group that has never had a master, or whose roster was lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roster {
    /// Raised by every swap, since Kubernetes gives a write that changes nothing no new version.
    pub swaps: u64,
    /// Raised by every start as master.
    pub epoch: u64,
    /// How often a master was replaced without its knowledge, so that its clients may still wait for it.
    pub takeovers: u64,
    pub master: Option<Contact>,
    /// The members that hold all that is committed, the master among them.
    pub in_sync: BTreeMap<MemberId, StoreId>,
    /// From members that have found no master and may not take over.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reports: BTreeMap<MemberId, Report>,
}

/// A member, and its own addresses as `host:port`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contact {
    pub id: MemberId,
    pub replication_address: String,
    /// Reaches this member whatever its role, unlike the group's stable address.
    pub client_address: String,
}

/// Names what a member holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StoreId {
    /// Drawn when the store is made.
    pub volume: u64,
    /// Drawn again whenever the store may have lost something that it held.
    pub life: u64,
}

/// How much of the log a member has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub store: StoreId,
    pub replication_address: String,
    /// The newest epoch in its log.
    pub epoch: u64,
    /// The position of its log's end.
    pub end: u64,
    pub damaged: bool,
}

/// How a member stands in its group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub role: Role,
    /// The newest that it knows of.
    pub epoch: u64,
    /// See [`Roster::takeovers`].
    pub takeovers: u64,
    /// The member that it takes for the master or, while it is leaving, for the next one.
    pub master: Option<Contact>,
    /// The members in sync. Only a master's word for this is current.
    pub in_sync: BTreeSet<MemberId>,
    /// Why it is not ready. There is none only on a master that can commit, and on a slave that is in sync.
    pub trouble: Option<String>,
    /// It is a master that has committed nothing for 2 s, and not merely for want of members.
    pub stalled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It neither leads nor follows.
    #[default]
    Seeking,
    /// It is about to be the master: it is swapping the roster, or its first record has yet to commit.
    Claiming,
    Master,
    /// A master that is handing over. It takes no new writes, and those that it has taken still commit.
    Leaving,
    Slave,
}

impl Role {
    /// A master is one until it has handed over.
    pub fn is_master(self) -> bool {
        matches!(self, Self::Master | Self::Leaving)
    }
}
