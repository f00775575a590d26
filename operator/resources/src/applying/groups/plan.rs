//! What each master is told about a consumer group. No I/O.
//!
//! A draining master is told too, since its consumers are what ends the drain.

use std::collections::BTreeMap;

use gantry_protocol::admin::{GroupConfig, RetryPolicy};
use gantry_protocol::tables::{Filters, module_checksum};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::applying::Master;
use crate::applying::verdict::Verdict;
use crate::{KeyRef, RocketConsumerGroup};

#[derive(Default)]
pub struct Holdings {
    pub groups: BTreeMap<String, GroupConfig>,
    pub filters: Filters,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan<'a> {
    pub settings: Vec<(&'a str, GroupConfig)>,
    pub uploads: Vec<Upload<'a>>,
    pub troubles: Vec<Verdict>,
}

#[derive(Debug, PartialEq)]
pub struct Upload<'a> {
    pub topic: &'a str,
    /// Empty to remove the filter.
    pub module: &'a [u8],
    pub to: Vec<&'a str>,
    /// Another master has it, or could not be asked. Else at least one of these has to take it.
    pub may_be_in_place: bool,
}

pub fn plan<'a>(
    group: &'a RocketConsumerGroup,
    seen: &'a [Master<Holdings>],
    config_map: impl Fn(&str) -> Option<&'a ConfigMap>,
) -> Plan<'a> {
    let (name, filters) = (group.group_name(), &group.spec.filters);
    let mut plan = Plan::default();
    plan.troubles.extend(seen.iter().filter_map(|master| master.has.as_ref().err().cloned()));
    let answered = || seen.iter().filter_map(|master| Some((&*master.name, master.has.as_ref().ok()?)));

    for (master, has) in answered() {
        let settings = has.groups.get(name);
        let wanted = wanted(group, settings);
        plan.settings.extend((settings != Some(&wanted)).then_some((master, wanted)));
        let filtered = has.filters.get(name).into_iter().flat_map(BTreeMap::keys);
        let undeclared = filtered.filter(|topic| filters.iter().all(|filter| filter.topic != **topic));
        plan.uploads.extend(undeclared.map(|topic| Upload {
            topic,
            module: &[],
            to: vec![master],
            may_be_in_place: true,
        }));
    }
    for filter in filters {
        // While the module is missing, the filter that the masters have stays.
        match module(&filter.config_map_key_ref, config_map(&filter.config_map_key_ref.name)) {
            Ok(module) => {
                let checksum = module_checksum(module);
                let has_it =
                    |has: &Holdings| has.filters.get(name).and_then(|it| it.get(&filter.topic)) == Some(&checksum);
                let to: Vec<_> = answered().filter(|(_, has)| !has_it(has)).map(|(master, _)| master).collect();
                if !to.is_empty() {
                    plan.uploads.push(Upload {
                        topic: &filter.topic,
                        module,
                        may_be_in_place: to.len() < seen.len(),
                        to,
                    });
                }
            }
            Err(verdict) => plan.troubles.push(verdict),
        }
    }
    plan
}

fn wanted(group: &RocketConsumerGroup, has: Option<&GroupConfig>) -> GroupConfig {
    let spec = &group.spec;
    // The schema admits only what parses. Were there any other delay, the broker would refuse it as too long.
    let delay_ms = |text: &String| humantime::parse_duration(text).map_or(u64::MAX, |delay| delay.as_millis() as u64);
    GroupConfig {
        group_name: group.group_name().into(),
        consume_enable: spec.consume_enabled,
        consume_message_orderly: spec.ordered,
        retry_max_times: spec.max_retries.unsigned_abs(),
        group_retry_policy: RetryPolicy::new(&spec.retry_delays.iter().map(delay_ms).collect::<Vec<_>>()),
        ..has.cloned().unwrap_or_default()
    }
}

fn module<'a>(KeyRef { name, key }: &KeyRef, map: Option<&'a ConfigMap>) -> Result<&'a [u8], Verdict> {
    let missing = |what: String| Verdict::waiting("ModuleNotFound", what);
    let map = map.ok_or_else(|| missing(format!("the ConfigMap {name} does not exist")))?;
    let binary = map.binary_data.as_ref().and_then(|data| Some(data.get(key)?.0.as_slice()));
    let module = binary.or_else(|| Some(map.data.as_ref()?.get(key)?.as_bytes()));
    module
        .filter(|module| !module.is_empty())
        .ok_or_else(|| missing(format!("the ConfigMap {name} has nothing at {key:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::applying::fixtures::{master, resource};

    const SPEC: &str = "retryDelays: [500ms, 2m], filters: [{topic: orders, configMapKeyRef: {name: maps, key: big}}]";

    fn holdings(group: &RocketConsumerGroup, filters: &[(&str, &[u8])]) -> Holdings {
        let filters = filters.iter().map(|&(topic, module)| (topic.into(), module_checksum(module))).collect();
        Holdings {
            groups: [("billing".into(), wanted(group, None))].into(),
            filters: [("billing".into(), filters)].into(),
        }
    }

    #[test]
    fn only_a_master_that_differs_is_told() {
        let group: RocketConsumerGroup = resource("billing", SPEC);
        let map = ConfigMap { data: Some([("big".into(), "new".into())].into()), ..Default::default() };
        let seen = [
            master("a", holdings(&group, &[("orders", b"new")])),
            master("b", holdings(&group, &[("orders", b"old"), ("stray", b"old")])),
            master("c", Holdings::default()),
        ];
        let plan = plan(&group, &seen, |_| Some(&map));
        let [("c", settings)] = &plan.settings[..] else { panic!("{plan:?}") };
        assert_eq!(settings.group_retry_policy.delays_ms(), [500, 120_000]);
        let uploads: Vec<_> = plan.uploads.iter().map(|it| (it.topic, it.module, it.to.join(","))).collect();
        assert_eq!(uploads, [("stray", &b""[..], "b".into()), ("orders", b"new", "b,c".into())]);
    }

    #[test]
    fn a_group_consumes_unless_it_is_disabled() {
        let is_enabled = |spec| wanted(&resource("billing", spec), None).consume_enable;
        assert_eq!([SPEC, "consumeEnabled: false"].map(is_enabled), [true, false]);
    }

    #[test]
    fn a_filter_stays_while_its_module_is_missing_or_empty() {
        let group: RocketConsumerGroup = resource("billing", SPEC);
        let seen = [master("a", holdings(&group, &[("orders", b"old")]))];
        let empty = ConfigMap { data: Some([("big".into(), String::new())].into()), ..Default::default() };
        for map in [None, Some(&empty)] {
            let plan = plan(&group, &seen, |_| map);
            assert_eq!((plan.uploads.len(), plan.troubles[0].reason), (0, "ModuleNotFound"));
        }
    }
}
