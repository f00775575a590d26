//! Users, their rules and their quotas, as admin requests carry them.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::command::Refused;
use crate::names;
use crate::signature::Secret;

/// The store's table of users. Its values hold their secrets.
pub const TABLE: &str = "users";
/// How long a replaced secret goes on working, unless an admin says otherwise.
pub const OVERLAP_SECONDS: u32 = 600;
pub const USERS_MAX: usize = 10_000;
/// The most names in all of one user's rules.
pub const NAMES_MAX: usize = 1024;
pub const NAME_BYTES_MAX: usize = 320;
pub const SECRET_BYTES: std::ops::RangeInclusive<usize> = 6..=256;

/// All that is known of a user but its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct User {
    /// Also its access key.
    pub name: String,
    /// May do everything but act as a server of the cluster.
    pub admin: bool,
    pub enabled: bool,
    /// When it stops being let in, in milliseconds since 1970.
    pub expires_ms: Option<u64>,
    pub rules: Vec<Rule>,
    pub quotas: Quotas,
    /// What manages this user, if anything does. One owner cannot replace or delete a user that is not its own.
    pub owner: String,
}

impl Default for User {
    fn default() -> Self {
        let (name, owner) = Default::default();
        Self {
            name,
            admin: false,
            enabled: true,
            expires_ms: None,
            rules: Vec::new(),
            quotas: Quotas::default(),
            owner,
        }
    }
}

/// Allows or denies actions on topics and groups. A name that ends in `*` is a prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub topics: Vec<String>,
    pub groups: Vec<String>,
    pub actions: Vec<Action>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    /// Send to a topic, or run transactions as a producer group.
    Publish,
    /// Read a topic, or consume as a group.
    Subscribe,
}

/// Of two rules that are equally specific, the greater effect counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    Allow,
    Deny,
}

/// The most that a user may send to each master.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Quotas {
    pub messages_per_second: Option<NonZeroU64>,
    pub bytes_per_second: Option<NonZeroU64>,
}

/// Creates or replaces a user. A put that changes nothing leaves no record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PutUser {
    pub user: User,
    /// `None` keeps the secret of a user that exists.
    pub secret: Option<Secret>,
    /// How long the secret that this one replaces goes on working. With 0, every earlier secret ends at once.
    pub overlap_seconds: u32,
}

impl User {
    pub fn check(&self) -> Result<(), Refused> {
        check_name(&self.name)?;
        if self.owner.len() > NAME_BYTES_MAX {
            return Err(Refused::invalid(format!("an owner has at most {NAME_BYTES_MAX} bytes")));
        }
        check_rules(&self.rules)
    }
}

pub fn check_name(name: &str) -> Result<(), Refused> {
    if (1..=NAME_BYTES_MAX).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    Err(Refused::invalid(format!("an access key has 1 to {NAME_BYTES_MAX} ASCII characters, and no spaces")))
}

pub fn check_secret(secret: &Secret) -> Result<(), Refused> {
    if SECRET_BYTES.contains(&secret.reveal().len()) {
        return Ok(());
    }
    Err(Refused::invalid(format!("a secret key has {} to {} bytes", SECRET_BYTES.start(), SECRET_BYTES.end())))
}

pub fn check_rules(rules: &[Rule]) -> Result<(), Refused> {
    if rules.iter().map(|rule| rule.topics.len() + rule.groups.len()).sum::<usize>() > NAMES_MAX {
        return Err(Refused::invalid(format!("rules hold at most {NAMES_MAX} names: use prefixes")));
    }
    for Rule { topics, groups, actions, .. } in rules {
        if !(1..=2).contains(&actions.len()) || topics.is_empty() && groups.is_empty() {
            return Err(Refused::invalid("a rule needs a topic or a group, and the action Publish, Subscribe or both"));
        }
        if let Some(topic) = topics.iter().find(|topic| names::is_of_group(topic)) {
            return Err(Refused::invalid(format!("access to {topic:.255?} follows from its group: name that instead")));
        }
        stems(topics).try_for_each(names::check_topic)?;
        stems(groups).try_for_each(names::check_group)?;
    }
    Ok(())
}

fn stems(patterns: &[String]) -> impl Iterator<Item = &str> {
    patterns.iter().filter(|pattern| *pattern != "*").map(|pattern| pattern.strip_suffix('*').unwrap_or(pattern))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_valid(rules: &str) -> bool {
        crate::json::from_slice::<Vec<Rule>>(rules.as_bytes()).is_ok_and(|rules| check_rules(&rules).is_ok())
    }

    #[test]
    fn a_rule_that_could_not_do_what_it_says_is_refused() {
        assert!(is_valid(r#"[{"topics":["*","pay_*","a"],"groups":["g"],"actions":["Publish"],"effect":"Deny"}]"#));
        for rules in [
            r#"[{"topics":["a"]}]"#,
            r#"[{"actions":["Publish"]}]"#,
            r#"[{"topics":["a*b"],"actions":["Publish"]}]"#,
            r#"[{"topics":[""],"actions":["Publish"]}]"#,
            r#"[{"topics":["%DLQ%g"],"actions":["Subscribe"]}]"#,
            r#"[{"topics":["a"],"actions":["Publish"],"efect":"Deny"}]"#,
        ] {
            assert!(!is_valid(rules), "{rules}");
        }
    }
}
