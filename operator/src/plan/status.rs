//! A cluster's status: a survey of its pods, which [`super::conditions`] then sums up.

mod pressure;

use std::collections::BTreeSet;
use std::net::SocketAddr;

use gantry_resources::{Endpoints, GroupStatus, RocketCluster, RocketClusterStatus};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::conditions::{Survey, conditions, is_ready};
use super::trouble::Trouble;
use super::view::GroupView;
use super::{Plan, listeners, views};
use crate::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, NAME_SERVER, Names, ROLE_LABEL};
use crate::observe::Observed;

/// The status after `plan`, which was carried out but for `failures`. It depends on the time only where a condition
/// changes, so an idle cluster's status is never rewritten.
pub fn status(cluster: &RocketCluster, seen: &Observed, plan: &Plan, failures: &[Trouble]) -> RocketClusterStatus {
    let names = Names::of(cluster);
    let mut survey = Survey {
        changing: plan.changes_objects(),
        waits: plan.waits.clone(),
        update_pending: plan.update_pending.clone(),
        ..Default::default()
    };
    for taken in &plan.taken {
        let message = format!("{taken}: remove it, or create this cluster under another name");
        survey.fall_short(Trouble::fault("NameTaken", message));
        survey.unavailable = true;
    }
    // These come before the pods' troubles, which they may be the cause of.
    survey.troubles.extend(failures.iter().chain(&plan.troubles).cloned());
    let views = views(cluster, seen);
    let groups: Vec<_> = views.iter().map(|view| group(cluster, view, &mut survey)).collect();
    survey.pressure = pressure::verdict(cluster, &views);
    name_servers(cluster, seen, &mut survey);

    let earlier_version = cluster.status.as_ref().and_then(|status| status.version.clone());
    RocketClusterStatus {
        observed_generation: cluster.metadata.generation,
        conditions: conditions(cluster, survey, seen.now),
        default_image: Some(plan.default_image.clone()),
        version: common_version(&views).or(earlier_version),
        endpoints: Some(Endpoints {
            name_server: names.name_server_address(&names.name_servers()),
            grpc: names.grpc_endpoint(),
            listeners: listeners::status(cluster, seen, &views),
        }),
        masters: groups.iter().map(|group| i32::from(group.master.is_some())).sum(),
        selector: Some(format!("{CLUSTER_LABEL}={},{ROLE_LABEL}={}", names.cluster, names::role_label(true))),
        groups,
    }
}

/// The addresses of the Services that clients need, if `status` is the one by which the cluster turns Ready.
pub fn opening(cluster: &RocketCluster, seen: &Observed, status: &RocketClusterStatus) -> Vec<SocketAddr> {
    if !is_ready(status) || cluster.status.as_ref().is_some_and(is_ready) {
        return Vec::new();
    }
    let names = Names::of(cluster);
    let masters = status.groups.iter().filter(|group| group.master.is_some()).map(|group| names.group(&group.name));
    let address = |service: String| {
        let spec = seen.services.get(&service)?.spec.as_ref()?;
        format!("{}:{}", spec.cluster_ip.as_ref()?, spec.ports.as_ref()?.first()?.port).parse().ok()
    };
    [names.name_servers(), names.grpc()].into_iter().chain(masters).filter_map(address).collect()
}

fn group(cluster: &RocketCluster, view: &GroupView, survey: &mut Survey) -> GroupStatus {
    if !view.group.is_removed() {
        survey_group(cluster, view, survey);
    }
    let state = view.phase(cluster);
    GroupStatus {
        name: view.name().into(),
        state,
        holds: view.holds(state),
        address: view.address.map(Into::into),
        master: view.master().map(|master| master.name.clone()),
        epoch: view.roster.as_ref().map(|roster| roster.epoch.cast_signed()).filter(|&epoch| epoch > 0),
        in_sync: view.in_sync().map(|member| member.name.clone()).collect(),
    }
}

fn survey_group(cluster: &RocketCluster, view: &GroupView, survey: &mut Survey) {
    let name = view.name();
    view.members.iter().flat_map(|member| member.trouble.clone()).for_each(|trouble| survey.fall_short(trouble));
    let Some(master) = view.master() else {
        survey.without_master.push(format!("{name} has no master that takes sends"));
        if view.members.iter().all(|member| member.trouble.is_none()) {
            survey.fall_short(Trouble::wait(format!("{name} is electing its master")));
        }
        survey.unavailable = true;
        return;
    };
    if !view.is_routed {
        survey.fall_short(Trouble::wait(format!("the Service of {name} does not lead to pod {} yet", master.name)));
    }
    // The master's readiness says whether enough members are in sync. With fixed roles it may lag behind theirs.
    let copies = view.in_sync().count();
    survey.unavailable |= master.in_sync_min().is_some_and(|min| copies < min as usize);

    // A cluster that is starting for the first time has lost nothing.
    let has_run = cluster.status.as_ref().is_some_and(|status| status.version.is_some());
    let nodes: BTreeSet<_> = view.in_sync().map(|member| member.pod?.spec.as_ref()?.node_name.as_ref()).collect();
    match (copies, nodes.first()) {
        (1, _) if view.members.len() > 1 && has_run => {
            survey.with_one_copy.push(format!("{name} is down to one copy, in pod {}", master.name));
        }
        (2.., Some(Some(node))) if nodes.len() == 1 => {
            survey.on_one_node.push(format!("{name} has all its copies on node {node}"));
        }
        _ => {}
    }
}

fn name_servers(cluster: &RocketCluster, seen: &Observed, survey: &mut Survey) {
    let mut ready = 0;
    for pod in seen.pods.values().filter(|pod| is_current_name_server(pod)) {
        match Trouble::of_pod(pod, seen) {
            None => ready += 1,
            // A pod that is merely starting may be the extra one of a rolling update.
            Some(trouble) => survey.troubles.extend(trouble.fault.is_some().then_some(trouble)),
        }
    }
    let wanted = cluster.spec.name_server.replicas;
    if ready < wanted {
        survey.fall_short(Trouble::wait(format!("{ready} of {wanted} name servers are ready")));
    }
    survey.unavailable |= ready == 0;

    if let Some(deployment) = seen.deployments.get(&Names::of(cluster).name_servers()) {
        survey.changing |= is_rolling(deployment);
        let mut conditions = deployment.status.iter().flat_map(|status| &status.conditions).flatten();
        if let Some(refusal) = conditions.find(|it| it.type_ == "ReplicaFailure" && it.status == "True") {
            survey.troubles.push(Trouble::fault("PodRefused", refusal.message.clone().unwrap_or_default()));
        }
    }
}

/// A Deployment leaves evicted and stopping pods behind, which it has already replaced.
fn is_current_name_server(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.labels().get(COMPONENT_LABEL).is_some_and(|component| component == NAME_SERVER)
        && pod.metadata.deletion_timestamp.is_none()
        && !matches!(phase, Some("Failed" | "Succeeded"))
}

fn is_rolling(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_none_or(|status| {
        status.observed_generation != deployment.metadata.generation || status.updated_replicas != status.replicas
    })
}

/// The tag or digest of the brokers' image, if all are ready and run the same.
fn common_version(views: &[GroupView]) -> Option<String> {
    let members = views.iter().filter(|view| !view.group.is_removed()).flat_map(|view| &view.members);
    let mut images = members.map(|member| {
        let pod = member.pod?;
        let broker = pod.spec.as_ref()?.containers.iter().find(|container| container.name == names::BROKER)?;
        broker.image.as_deref().filter(|_| member.trouble.is_none())
    });
    let first = images.next()??;
    images.all(|image| image == Some(first)).then(|| version_of(first).into())
}

fn version_of(image: &str) -> &str {
    // The registry's port has a colon too.
    let name = image.rsplit_once('/').map_or(image, |(_, name)| name);
    name.split_once([':', '@']).map_or("latest", |(_, version)| version)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_is_the_tag_or_digest() {
        for (image, version) in [("host:5000/a:1.2", "1.2"), ("host:5000/a", "latest"), ("a@sha256:ff", "sha256:ff")] {
            assert_eq!(super::version_of(image), version);
        }
    }
}
