//! Reads resources from a manifest with no API server, and refuses what the API server would refuse.

mod object;

use std::collections::BTreeSet;
use std::fmt;

use gantry_protocol::route::QUEUES_MAX;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use self::object::{Object, all_of_kind, objects};
use crate::declared::rules::{DELAY_UNITS, WRITE_DELAYS};
use crate::{Declared, RocketCluster, RocketConsumerGroup, RocketTopic, RocketTopicSpec, RocketUser, rules};

const DEV_MANIFEST: &str = "
apiVersion: mq.gantry.dev/v1alpha1
kind: RocketCluster
metadata: {name: dev}
spec:
  clusterName: DefaultCluster
  nameServer: {replicas: 1}
  broker: {masters: 1, slavesPerMaster: 0}
";

/// Why a manifest was refused.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("it is not valid YAML: {0}")]
    Yaml(serde_yaml::Error),
    #[error("expected one document with kind: RocketCluster, found {0}")]
    NotOne(usize),
    #[error("{}", .0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("; "))]
    Invalid(Vec<Mistake>),
}

#[derive(Debug)]
pub struct Mistake {
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

fn refuse(mistakes: impl IntoIterator<Item = Mistake>) -> Result<(), ManifestError> {
    let mistakes = Vec::from_iter(mistakes);
    if mistakes.is_empty() { Ok(()) } else { Err(ManifestError::Invalid(mistakes)) }
}

impl RocketCluster {
    /// What `gantry dev` runs without a file: `DefaultCluster`, with one name server and one `broker-a`.
    pub fn dev_default() -> Self {
        Self::from_yaml(DEV_MANIFEST).expect("the built-in manifest is valid")
    }

    /// The one RocketCluster among the objects of `text`. Those of other kinds are skipped.
    pub fn from_yaml(text: &str) -> Result<Self, ManifestError> {
        let objects = objects(text)?;
        let [(object, cluster)] =
            <[(_, Self); 1]>::try_from(all_of_kind(&objects)?).map_err(|found| ManifestError::NotOne(found.len()))?;
        refuse(rules::broken_by(&cluster).into_iter().map(|rule| object.mistake(rule.path, rule.message)))?;
        Ok(cluster)
    }
}

/// What a manifest declares inside its cluster.
#[derive(Debug, Default)]
pub struct Catalog {
    pub topics: Vec<RocketTopic>,
    pub groups: Vec<RocketConsumerGroup>,
    /// For the groups' filters.
    pub config_maps: Vec<ConfigMap>,
    /// The names of the RocketUsers.
    pub users: Vec<String>,
}

impl Catalog {
    /// Reads the objects of `text`, which must all belong to `cluster`.
    pub fn from_yaml(text: &str, cluster: &RocketCluster) -> Result<Self, ManifestError> {
        let objects = objects(text)?;
        Ok(Self {
            topics: declared(&objects, cluster, check_topic)?,
            groups: declared(&objects, cluster, check_group)?,
            config_maps: all_of_kind(&objects)?.into_iter().map(|(_, map)| map).collect(),
            users: declared::<RocketUser>(&objects, cluster, |_| None)?.iter().map(ResourceExt::name_any).collect(),
        })
    }
}

/// A field, and what to do about it. Only what the brokers would take is checked here: they refuse the rest.
type Flaw = Option<(&'static str, String)>;

fn check_topic(topic: &RocketTopic) -> Flaw {
    let RocketTopicSpec { queues_per_master: both, read_queues, write_queues, .. } = topic.spec;
    let (read, write) = (read_queues.unwrap_or(both), write_queues.unwrap_or(both));
    let is_readable = 1 <= write && write <= read && read.unsigned_abs() <= QUEUES_MAX;
    (!is_readable).then(|| ("spec", format!("give it 1 to {QUEUES_MAX} queues, and no more to write than to read")))
}

fn check_group(group: &RocketConsumerGroup) -> Flaw {
    if group.spec.max_retries < 0 {
        return Some(("spec.maxRetries", "set maxRetries to 0 or more".into()));
    }
    let is_unclear = group.spec.retry_delays.iter().any(|delay| !rules::is_amount(delay, &DELAY_UNITS));
    is_unclear.then(|| ("spec.retryDelays", WRITE_DELAYS.into()))
}

fn declared<K>(objects: &[Object<'_>], cluster: &RocketCluster, check: fn(&K) -> Flaw) -> Result<Vec<K>, ManifestError>
where
    K: Declared + Resource<DynamicType = ()> + DeserializeOwned,
{
    let (all, name, mut claimed) = (all_of_kind::<K>(objects)?, cluster.name_any(), BTreeSet::new());
    refuse(all.iter().filter_map(|(object, resource)| {
        let (field, advice) = if resource.cluster_ref().name != name {
            ("spec.clusterRef.name", format!("set clusterRef.name to {name}, the cluster in this file"))
        } else if resource.claim().is_some_and(|claim| !claimed.insert(claim)) {
            ("metadata.name", "an earlier one has the same name; remove either".into())
        } else {
            check(resource)?
        };
        Some(object.mistake(field, format!("{}/{}: {advice}", K::kind(&()), resource.name_any())))
    }))?;
    Ok(all.into_iter().map(|(_, resource)| resource).collect())
}

#[cfg(test)]
mod tests;
