//! `spec.auth`, and its rules.

use std::collections::BTreeMap;

use gantry_protocol::{json, names, user};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rules::Rule;
use crate::{AccessRule, RocketCluster};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AuthSpec {
    /// `Required` refuses requests without the right credentials. `Permissive` lets them in, and logs what it would
    /// refuse. `Disabled` checks nothing. A change restarts every pod, one at a time.
    pub mode: AuthMode,
    /// A Secret of your own with the admin's `ACCESS_KEY` and `SECRET_KEY`. The operator never writes it, and copies
    /// both to the Secret `NAME-admin`. Without one, it makes them up.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub admin_secret_name: Option<String>,
    /// What clients without credentials may do. A change restarts every broker, one at a time.
    pub anonymous: Anonymous,
    /// Whether name servers give routes only to clients with credentials. That shuts out anonymous ones too.
    pub routes_need_credentials: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum AuthMode {
    #[default]
    Required,
    Permissive,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Anonymous {
    /// As those of a RocketUser. With none, such clients may do nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub rules: Vec<AccessRule>,
}

type Settings = BTreeMap<String, String>;

impl AuthSpec {
    pub fn broker_settings(&self) -> Settings {
        let rules: Vec<_> = self.anonymous.rules.iter().map(user::Rule::from).collect();
        let text = String::from_utf8(json::to_vec(&rules)).expect("JSON is text");
        self.settings_with((!rules.is_empty()).then_some(("anonymousRules", text)))
    }

    pub fn name_server_settings(&self) -> Settings {
        self.settings_with(self.routes_need_credentials.then(|| ("routesNeedCredentials", "true".into())))
    }

    fn settings_with(&self, while_checking: Option<(&str, String)>) -> Settings {
        let checks = self.mode != AuthMode::Disabled;
        let mut settings = Settings::from([("authenticationEnabled".into(), checks.to_string())]);
        if self.mode == AuthMode::Permissive {
            settings.insert("authenticationPermissive".into(), "true".into());
        }
        settings.extend(while_checking.filter(|_| checks).map(|(key, value)| (key.into(), value)));
        settings
    }
}

fn each_rule(holds: fn(&AccessRule) -> bool) -> impl Fn(&RocketCluster) -> bool {
    move |cluster| cluster.spec.auth.anonymous.rules.iter().all(holds)
}

fn is_pattern(text: &str, is_name: impl Fn(&str) -> bool) -> bool {
    text == "*" || is_name(text.strip_suffix('*').unwrap_or(text))
}

pub(crate) fn rules() -> [Rule; 5] {
    let is_secret_name = |name: &String| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
    };
    [
        Rule::new(
            "spec.auth.adminSecretName",
            "self.matches('^[-.a-z0-9]+$')",
            move |cluster| cluster.spec.auth.admin_secret_name.iter().all(is_secret_name),
            "set auth.adminSecretName to the name of a Secret in the cluster's namespace",
        ),
        Rule::new(
            "spec.auth",
            "!self.routesNeedCredentials || !has(self.anonymous.rules) || size(self.anonymous.rules) == 0",
            |cluster| !cluster.spec.auth.routes_need_credentials || cluster.spec.auth.anonymous.rules.is_empty(),
            "anonymous clients need routes: remove auth.routesNeedCredentials or auth.anonymous.rules",
        ),
        Rule::new(
            "spec.auth.anonymous.rules.[]",
            "has(self.topics) && size(self.topics) > 0 || has(self.groups) && size(self.groups) > 0",
            each_rule(|rule| !rule.topics.is_empty() || !rule.groups.is_empty()),
            "give each anonymous rule topics, groups or both",
        ),
        Rule::new(
            "spec.auth.anonymous.rules.[].topics.[]",
            "self == '*' || self.matches('^[-_%|a-zA-Z0-9]{1,127}[*]?$') && !self.matches('^%(RETRY|DLQ)%')",
            each_rule(|rule| {
                let is_topic = |name: &str| names::check_topic(name).is_ok() && !names::is_of_group(name);
                rule.topics.iter().all(|topic| is_pattern(topic, is_topic))
            }),
            "write each topic in a rule as letters, digits, %, _, - and |, with a * at its end for a prefix; \
             retries and dead letters follow from their group",
        ),
        Rule::new(
            "spec.auth.anonymous.rules.[].groups.[]",
            "self == '*' || self.matches('^[-_%|a-zA-Z0-9]{1,120}[*]?$')",
            each_rule(|rule| {
                rule.groups.iter().all(|group| is_pattern(group, |name| names::check_group(name).is_ok()))
            }),
            "write each group in a rule as letters, digits, %, _, - and |, with a * at its end for a prefix",
        ),
    ]
}
