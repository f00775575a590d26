//! A group's settings as an admin sends them. What Gantry would not do as asked is refused, never dropped.

use std::collections::BTreeMap;

use gantry_protocol::admin::{GroupConfig, RETRY_DELAYS_MAX};
use gantry_protocol::{Refused, names};
use gantry_store::Change;
use serde::Deserialize;

use super::groups::from_config;
use crate::config::DELAY_MS_MAX;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupSettingsList {
    pub group_config_list: Vec<GroupSettings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupSettings {
    #[serde(flatten)]
    config: GroupConfig,
    retry_queue_nums: Option<i64>,
    broker_id: Option<i64>,
    notify_consumer_ids_changed_enable: Option<bool>,
    attributes: Option<BTreeMap<String, String>>,
}

impl GroupSettings {
    pub fn name(&self) -> &str {
        &self.config.group_name
    }

    pub fn change(&self) -> Result<Change, Refused> {
        let (name, group) = (self.name().to_owned(), from_config(&self.config));
        names::check_group(&name)?;
        let delays = &group.retry_delays_ms;
        if delays.len() > RETRY_DELAYS_MAX || delays.iter().any(|&delay| delay > DELAY_MS_MAX) {
            return Err(Refused::invalid(format!(
                "a group has at most {RETRY_DELAYS_MAX} retry delays, of up to a year"
            )));
        }
        let unsupported = [
            (self.retry_queue_nums.is_some_and(|queues| queues < 1), "retryQueueNums=0, which drops failed messages,"),
            (self.broker_id.is_some_and(|id| id != 0), "a brokerId other than the master's"),
            (self.notify_consumer_ids_changed_enable == Some(false), "notifyConsumerIdsChangedEnable=false"),
            (self.attributes.as_ref().is_some_and(|attributes| !attributes.is_empty()), "an attribute of a group"),
        ];
        match unsupported.iter().find(|(is_asked, _)| *is_asked) {
            Some((_, what)) => Err(Refused::invalid(format!("{name}: {what} is not supported"))),
            None => Ok(Change::PutGroup { name, group }),
        }
    }
}
