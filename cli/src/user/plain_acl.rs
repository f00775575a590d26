//! Reads the `plain_acl.yml` of Apache's first ACL.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use gantry_protocol::user::{self, Action, Effect, Rule, User};
use gantry_protocol::{Secret, names};
use gantry_resources::line_of;
use serde::Deserialize;
use serde::de::IgnoredAny;

const BOTH: [Action; 2] = [Action::Publish, Action::Subscribe];

pub struct Import {
    pub users: Vec<(User, Secret)>,
    /// What will not work as it did.
    pub notes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a file with the key accounts")]
struct File {
    global_white_remote_addresses: Option<Vec<String>>,
    accounts: Option<Vec<Account>>,
    /// Apache's broker adds it when it rewrites the file.
    #[serde(rename = "dataVersion")]
    _data_version: Option<IgnoredAny>,
}

/// Keys that look like numbers are taken as they are written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Account {
    access_key: String,
    secret_key: String,
    white_remote_address: Option<String>,
    admin: Option<String>,
    default_topic_perm: Option<String>,
    default_group_perm: Option<String>,
    topic_perms: Option<Vec<String>>,
    group_perms: Option<Vec<String>>,
}

pub fn read(path: &Path) -> anyhow::Result<Import> {
    parse(&gantry_service::read_text(path)?).with_context(|| path.display().to_string())
}

fn parse(text: &str) -> anyhow::Result<Import> {
    let (mut accounts, mut addresses) = (Vec::new(), Vec::new());
    for (document, reader) in serde_yaml::Deserializer::from_str(text).enumerate() {
        let file = Option::<File>::deserialize(reader).map_err(without_values)?.unwrap_or_default();
        accounts.extend(file.accounts.into_iter().flatten().enumerate().map(|(index, it)| (document, index, it)));
        addresses.extend(file.global_white_remote_addresses.into_iter().flatten());
    }
    let mut import = Import { users: Vec::new(), notes: Vec::new() };
    for (document, index, account) in accounts {
        let place = |field: &str| {
            let line = line_of(text, document, &format!("accounts[{index}].{field}"));
            format!(
                "{}the account {}",
                line.map(|line| format!("line {line}: ")).unwrap_or_default(),
                account.access_key
            )
        };
        let (user, secret) = convert(&account, place)?;
        ensure!(import.users.iter().all(|(other, _)| other.name != user.name), "{} is there twice", place("accessKey"));
        let digits = secret.reveal();
        if digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let problem = "is taken as written; unless it is quoted, Apache read it as a number, without the first 0";
            import.notes.push(format!("the secret key of {} {problem}", user.name));
        }
        addresses.extend(account.white_remote_address.filter(|address| !address.trim().is_empty()));
        import.users.push((user, secret));
    }
    ensure!(!import.users.is_empty(), "it has no accounts");
    if !addresses.is_empty() {
        let advice = "give the clients there credentials, or admit them by anonymous rules";
        import.notes.push(format!("no address is let in for its own sake, as {} were: {advice}", addresses.join(", ")));
    }
    Ok(import)
}

/// The YAML reader quotes what it did not expect, which may be a secret key with a mistake next to it.
fn without_values(error: serde_yaml::Error) -> anyhow::Error {
    let message = error.to_string();
    let quotes = ["invalid type", "invalid value", "unknown field"].iter().find_map(|start| message.find(start));
    match (quotes, message.rsplit_once(", expected ")) {
        (Some(start), Some((_, expected))) => anyhow!("{}expected {expected}", &message[..start]),
        _ if message.contains("cannot start any token") => {
            anyhow!("{message}: indent with spaces, and quote odd values")
        }
        _ => anyhow!(message),
    }
}

/// `place` says where a field of the account is.
fn convert(account: &Account, place: impl Fn(&str) -> String) -> anyhow::Result<(User, Secret)> {
    let admin = match account.admin.as_deref().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on") => true,
        Some("false" | "no" | "off") | None => false,
        Some(_) => bail!("{}: admin is true or false", place("admin")),
    };
    let mut rules = BTreeMap::new();
    // Apache asks for SUB on a consumer group, and for nothing on a producer group.
    for (is_group, actions, (default_key, default), (list_key, listed)) in [
        (false, &BOTH[..], ("defaultTopicPerm", &account.default_topic_perm), ("topicPerms", &account.topic_perms)),
        (true, &BOTH[1..], ("defaultGroupPerm", &account.default_group_perm), ("groupPerms", &account.group_perms)),
    ] {
        let default = default.as_deref().map_or(Ok(Vec::new()), permission).with_context(|| place(default_key))?;
        let mut permissions = BTreeMap::from([("*", default.clone())]);
        for (index, entry) in listed.iter().flatten().enumerate() {
            let (name, granted) = named_permission(entry).with_context(|| place(&format!("{list_key}[{index}]")))?;
            permissions.insert(name, granted);
        }
        for (name, granted) in permissions {
            let allowed: Vec<_> = actions.iter().copied().filter(|action| granted.contains(action)).collect();
            let denied = actions.iter().copied().filter(|action| default.contains(action) && !granted.contains(action));
            for (effect, actions) in [(Effect::Allow, allowed), (Effect::Deny, denied.collect())] {
                let rule = rules.entry((is_group, effect, actions.clone()));
                let rule = rule.or_insert(Rule { actions, effect, ..Rule::default() });
                (if is_group { &mut rule.groups } else { &mut rule.topics }).push(name.to_owned());
            }
        }
    }
    let rules = rules.into_values().filter(|rule| !rule.actions.is_empty() && !admin).collect();
    let user = User { name: account.access_key.clone(), admin, rules, ..User::default() };
    let secret = Secret::new(&account.secret_key);
    ensure!(!account.secret_key.contains('\u{fffd}'), "{}: save the file as UTF-8", place("secretKey"));
    user.check().map_err(|refused| anyhow!("{}: {}", place("accessKey"), refused.remark))?;
    user::check_secret(&secret).map_err(|refused| anyhow!("{}: {}", place("secretKey"), refused.remark))?;
    Ok((user, secret))
}

fn named_permission(entry: &str) -> anyhow::Result<(&str, Vec<Action>)> {
    let (name, granted) = entry.split_once('=').with_context(|| format!("{entry:?} is not NAME=PERMISSION"))?;
    ensure!(!name.contains('*'), "{entry:?} matched nothing at Apache's broker; use `gantry user set`");
    if let Some(group) = names::group_of(name.trim()) {
        bail!("{entry:?}: access to this topic follows from its group, so list {group} there");
    }
    Ok((name.trim(), permission(granted)?))
}

/// Apache takes anything else for `DENY`, in silence. Guessing either way could be wrong.
fn permission(text: &str) -> anyhow::Result<Vec<Action>> {
    Ok(match text.trim() {
        "DENY" | "" => vec![],
        "PUB" => vec![Action::Publish],
        "SUB" => vec![Action::Subscribe],
        "PUB|SUB" | "SUB|PUB" => BOTH.into(),
        _ => bail!("{text:?} meant DENY to Apache's broker: write DENY, PUB, SUB or PUB|SUB"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
globalWhiteRemoteAddresses:
  - 10.0.0.*
accounts:
  - accessKey: billing
    secretKey: 012345678
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: SUB
    defaultGroupPerm: DENY
    topicPerms: [salaries=DENY, invoices=PUB|SUB, audit = PUB]
    groupPerms:
      - billing=PUB|SUB
  - {accessKey: 1000001, secretKey: hunter22, admin: true}
dataVersion: [{counter: 3, timestamp: 1}]
";

    #[test]
    fn a_listed_name_overrides_the_default_and_addresses_are_reported() {
        let Import { users, notes } = parse(FILE).unwrap();
        let expected = [
            "billing: Allow Publish on topics audit; Allow Publish+Subscribe on topics invoices; \
             Allow Subscribe on topics *; Deny Subscribe on topics audit,salaries; Allow Subscribe on groups billing",
            "1000001: admin",
        ];
        let described = users.iter().map(|(user, _)| format!("{}: {}", user.name, crate::user::list::describe(user)));
        assert_eq!(described.collect::<Vec<_>>(), expected);
        assert_eq!(users[0].1.reveal(), "012345678");
        assert!(matches!(&notes[..], [zero, addresses] if zero.contains("first 0") && addresses.contains("10.0.0.*")));
    }

    #[test]
    fn a_file_means_the_same_however_it_is_laid_out() {
        let users = |text: &str| -> Vec<_> {
            parse(text).unwrap().users.into_iter().map(|(user, secret)| (user, secret.reveal().to_owned())).collect()
        };
        for text in [
            FILE.replace('\n', "  \r\n"),
            FILE.replace('\n', " # 账号\n"),
            FILE.replace("true", "True").replace("false", "NO"),
            format!("---\n{}---\n", FILE.replace("  - {", "---\naccounts:\n  - {")),
        ] {
            assert_eq!(users(&text), users(FILE), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_shows_no_secret() {
        for (right, wrong, named) in [
            ("secretKey: hunter22", "secretKey:hunter22", "line 13"),
            ("{accessKey: 1000001, secretKey: hunter22, admin: true}", "secretKey=hunter22", "line 13"),
            ("topicPerms", "topicPerm", "topicPerms"),
            ("audit = PUB", "audit=pub", "line 10: the account billing: \"pub\" meant DENY"),
            ("audit = PUB", "audit*=PUB", "matched nothing"),
            ("Perm: DENY", "Perm: Deny", "line 9: "),
            ("billing=PUB|SUB", "billing＝SUB", "line 12: "),
            ("1000001", "billing", "line 13: the account billing is there twice"),
        ] {
            let error = format!("{:#}", parse(&FILE.replace(right, wrong)).err().unwrap());
            assert!(error.contains(named) && !error.contains("hunter22"), "{error}");
        }
    }
}
