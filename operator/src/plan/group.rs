//! The writes that keep one group's objects as they should be, or remove them.

use gantry_resources::VolumePolicy;
use kube::ResourceExt;
use serde_json::json;

use super::groups::JOIN_ID;
use super::view::GroupView;
use super::{Change, Plan, Scene, Write, diff, volumes};
use crate::names::{BROKER_NAME_LABEL, Labels, ROLE_LABEL, labels, role_label};

impl Plan {
    /// Returns the annotations of the group's new pods, once they are known.
    pub(super) fn keep_group(&mut self, scene: &Scene, group: &GroupView, size: u32) -> Option<Labels> {
        let (Scene { seen, blueprint, .. }, name) = (scene, group.name());
        let (mut service, join_id) = (blueprint.master_service(name), group.group.join_id.as_deref());
        service.metadata.annotations = join_id.map(|id| labels([(JOIN_ID, id)]));
        self.want(service, &seen.services);
        if group.roster.is_some() {
            self.want(blueprint.service_account(name), &seen.accounts);
            self.want(blueprint.role(name, size), &seen.roles);
            self.want(blueprint.role_binding(name), &seen.role_bindings);
            self.seed_lease(scene, group);
            self.seed(scene, blueprint.master_slice(name), &seen.slices);
        }
        let budget = blueprint.group_budget(name);
        if size > 1 {
            self.want(budget, &seen.budgets);
        } else if let Some(live) = seen.budgets.get(&budget.name_any()) {
            self.delete_own(scene, live);
        }
        self.label_roles(group);

        // The master advertises its Service's address, so the rest waits until Kubernetes has assigned one.
        let address = group.address?;
        self.want(blueprint.group_config(name, size, address, join_id), &seen.config_maps);
        let wanted = blueprint.group_stateful_set(name, size, address);
        let annotations = wanted.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.annotations.clone());
        match group.set.filter(|live| diff::other_owner(&wanted, live).is_none()) {
            Some(live) if live.metadata.deletion_timestamp.is_some() => {
                self.wait("Updating", format!("StatefulSet {} is being made anew", live.name_any()));
            }
            // Its pods run on, and its successor adopts them.
            Some(live) if volumes::is_outgrown(live, &wanted) => {
                self.writes.push(Write::new(Change::Orphan, live, live.uid()));
            }
            _ => self.want(wanted, &seen.stateful_sets),
        }
        annotations
    }

    /// A group's pods share one template, so each gets its role afterwards. Members that elect label themselves, and
    /// only what one cannot do is done for it: a master on a lost node never learns that it has been replaced.
    fn label_roles(&mut self, group: &GroupView) {
        for member in group.everyone() {
            let Some(pod) = member.pod else { continue };
            let label = pod.labels().get(ROLE_LABEL).map(String::as_str);
            let is_replaced = label == Some(role_label(true)) && member.trouble.is_some() && group.master().is_some();
            if label != Some(role_label(member.leads)) && (group.roster.is_none() || is_replaced) {
                self.writes.push(Write::metadata(pod, json!({"labels": {ROLE_LABEL: role_label(member.leads)}})));
            }
        }
    }

    /// The pods go first, since they need the rest to stop cleanly. The Service goes last, as a sign that work is left.
    pub(super) fn remove_group(&mut self, scene: &Scene, group: &GroupView) {
        let (seen, name) = (scene.seen, scene.names.group(group.name()));
        if self.begin_removal(scene, group) {
            return self.wait("RemovingGroup", format!("{} is being removed", group.name()));
        }
        let has_pods = seen.pods.values().any(|pod| pod.labels().get(BROKER_NAME_LABEL) == Some(&group.group.name));
        if group.set.is_some() || has_pods {
            group.set.inspect(|set| self.delete_own(scene, *set));
            return self.wait("RemovingGroup", format!("the pods of {} are stopping", group.name()));
        }
        if scene.cluster.spec.broker.storage.when_scaled == VolumePolicy::Delete {
            scene.claims_of(group.name()).for_each(|(_, claim)| self.delete(claim));
            seen.leases.get(&name).inspect(|it| self.delete_own(scene, *it));
        }
        seen.config_maps.get(&name).inspect(|it| self.delete_own(scene, *it));
        seen.budgets.get(&name).inspect(|it| self.delete_own(scene, *it));
        seen.role_bindings.get(&name).inspect(|it| self.delete_own(scene, *it));
        seen.roles.get(&name).inspect(|it| self.delete_own(scene, *it));
        seen.accounts.get(&name).inspect(|it| self.delete_own(scene, *it));
        seen.slices.get(&name).inspect(|it| self.delete_own(scene, *it));
        seen.services.get(&name).inspect(|it| self.delete_own(scene, *it));
    }
}
