//! One group as it was seen: its pods, its roster and its brokers' answers, put side by side.

use gantry_protocol::roster::{ROSTER_ANNOTATION, Roster, Standing, advertised_port};
use gantry_resources::{Failover, RocketCluster, SLAVES_MAX};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::groups::Group;
use super::trouble::Trouble;
use super::volumes::is_bound;
use crate::ask::Answers;
use crate::names::{BROKER_PORT, CLUSTER_LABEL, Names};
use crate::observe::Observed;

pub struct GroupView<'a> {
    pub group: Group,
    /// What Kubernetes gave the master Service.
    pub address: Option<&'a str>,
    pub set: Option<&'a StatefulSet>,
    /// `None` with fixed roles.
    pub roster: Option<Roster>,
    /// The members that the spec asks for, by id.
    pub members: Vec<MemberView<'a>>,
    /// The members beyond those that the StatefulSet still has, or that have the only copy of the log.
    pub leavers: Vec<MemberView<'a>>,
    /// Whether the master Service leads to the master.
    pub is_routed: bool,
}

pub struct MemberView<'a> {
    pub id: u32,
    pub name: String,
    pub pod: Option<&'a Pod>,
    pub answers: Option<&'a Answers>,
    /// Whether it was last made the master. It may be down.
    pub leads: bool,
    /// Whether the roster counts on it for all that is committed. It may be down.
    pub is_recorded: bool,
    /// `None` if it is ready and in sync.
    pub trouble: Option<Trouble>,
}

impl<'a> GroupView<'a> {
    pub fn new(cluster: &RocketCluster, seen: &'a Observed, group: Group) -> Self {
        let names = Names::of(cluster);
        let name = names.group(&group.name);
        let set = seen.stateful_sets.get(&name);
        let roster = (cluster.spec.broker.failover == Failover::Automatic).then(|| roster(seen, &name));

        let member = |id| MemberView::new(seen, set, roster.as_ref(), id, names.pod(&group.name, id));
        let members: Vec<_> = cluster.spec.broker.ids().map(member).collect();
        let mut leavers: Vec<_> = (members.len() as u32..=SLAVES_MAX.unsigned_abs()).map(member).collect();
        let replicas = set.and_then(|set| set.spec.as_ref()?.replicas);
        // While the StatefulSet is being made anew, only its pods tell how many it had.
        let is_gone = |it: &mut MemberView| replicas.map_or(it.staying_pod().is_none(), |count| it.id as i32 >= count);
        // A group that returns to its volumes with fewer slaves may have its only copy on one that it has no pod for.
        let is_covered = members.iter().any(|it| it.is_recorded);
        let has_the_log = |it: &MemberView| {
            let claim = seen.claims.get(&names.claim(&group.name, it.id));
            !is_covered
                && it.is_recorded
                && claim.is_some_and(|it| is_bound(it) && it.metadata.deletion_timestamp.is_none())
        };
        while leavers.pop_if(|it| is_gone(it) && !has_the_log(it)).is_some() {}

        let service = seen.services.get(&name).filter(|it| it.labels().get(CLUSTER_LABEL) == Some(&names.cluster));
        let address = service.and_then(|service| service.spec.as_ref()?.cluster_ip.as_deref());
        let mut view = Self { group, address, set, roster, members, leavers, is_routed: true };
        if view.roster.is_some() {
            let endpoints = seen.slices.get(&name).into_iter().flat_map(|slice| &slice.endpoints);
            let mut targets = endpoints.flat_map(|endpoint| &endpoint.addresses);
            let master = view.master().and_then(|master| master.pod?.status.as_ref());
            view.is_routed = master.is_some_and(|master| {
                let mut own = master.pod_ip.iter().chain(master.pod_ips.iter().flatten().map(|it| &it.ip));
                targets.next().is_some_and(|target| own.any(|ip| ip == target))
            });
        }
        view
    }

    pub fn name(&self) -> &str {
        &self.group.name
    }

    pub fn everyone(&self) -> impl Iterator<Item = &MemberView<'a>> {
        self.members.iter().chain(&self.leavers)
    }

    pub fn in_sync(&self) -> impl Iterator<Item = &MemberView<'a>> {
        self.everyone().filter(|member| member.trouble.is_none())
    }

    /// The member that was last made the master, ready or not.
    pub fn leader(&self) -> Option<&MemberView<'a>> {
        self.everyone().find(|member| member.leads)
    }

    /// The port of the master Service that is in the routes.
    pub fn advertised_port(&self) -> u16 {
        advertised_port(BROKER_PORT as u16, self.roster.as_ref().map_or(0, |roster| roster.takeovers))
    }

    /// The master, while it is ready.
    pub fn master(&self) -> Option<&MemberView<'a>> {
        self.in_sync().find(|member| member.leads)
    }
}

/// Brokers too take a roster that they cannot read for a blank one.
pub fn roster(seen: &Observed, lease: &str) -> Roster {
    let text = seen.leases.get(lease).and_then(|lease| lease.annotations().get(ROSTER_ANNOTATION));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl<'a> MemberView<'a> {
    fn new(seen: &'a Observed, set: Option<&StatefulSet>, roster: Option<&Roster>, id: u32, name: String) -> Self {
        let mut member = Self {
            id,
            pod: seen.pods.get(&name),
            answers: seen.answers.get(&name),
            leads: roster.map_or(id == 0, |it| it.master.as_ref().is_some_and(|master| master.id == u64::from(id))),
            is_recorded: roster.is_some_and(|roster| roster.in_sync.contains_key(&id.into())),
            trouble: None,
            name,
        };
        let name = &member.name;
        let Some(pod) = member.pod else {
            member.trouble = Some(Trouble::of_missing_pod(name, set, seen));
            return member;
        };
        let is_dropped = roster.is_some() && !member.is_recorded;
        let dropped = || is_dropped.then(|| Trouble::wait(format!("pod {name} is not in sync")));
        let mut trouble = Trouble::of_pod(pod, seen).or_else(dropped);
        if let (Some(trouble), Some(why)) = (&mut trouble, member.own_trouble()) {
            trouble.message = format!("{}: {why}", trouble.message);
        }
        member.trouble = trouble;
        member
    }

    /// Its pod, unless that is stopping.
    pub fn staying_pod(&self) -> Option<&'a Pod> {
        self.pod.filter(|pod| pod.metadata.deletion_timestamp.is_none())
    }

    pub fn standing(&self) -> Option<&'a Standing> {
        self.answers?.standing.as_ref()
    }

    /// The `minInSyncReplicas` that it runs with.
    pub fn in_sync_min(&self) -> Option<u32> {
        let mut lines = self.answers?.live_settings.as_ref().ok()?.lines();
        lines.find_map(|line| line.strip_prefix("minInSyncReplicas=")?.parse().ok())
    }

    fn own_trouble(&self) -> Option<&'a str> {
        self.standing()?.trouble.as_deref()
    }

    /// Whether it is in sync by its own word too, which is seconds ahead of its readiness probe.
    pub fn is_sound(&self) -> bool {
        self.trouble.is_none() && self.own_trouble().is_none()
    }

    /// Whether it cannot run, and waiting will not help.
    pub fn is_broken(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.fault.is_some())
    }
}
