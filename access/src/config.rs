//! The settings that brokers and name servers share. `docs/security.md` describes each key.

use std::net::IpAddr;
use std::path::Path;

use gantry_protocol::user::{self, Rule};
use gantry_protocol::{Credentials, Dialer, json};
use gantry_service::{Settings, SettingsError, read_trust};
use serde_json::Value;

use crate::keys::{KeySource, read_credentials};

const HOW_TO_OPEN: &str = "set adminCredentialsDir and clusterCredentialsDir to two folders with the files ACCESS_KEY \
                           and SECRET_KEY, or authenticationEnabled=false to let everybody in";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    Required,
    /// Logs what it would refuse. It still guards the users and the log, as either would give lasting access.
    Permissive,
    Disabled,
    /// Nothing is configured, so nothing is checked, and only this machine can connect.
    #[default]
    LoopbackOnly,
}

impl Mode {
    #[inline]
    pub fn checks(self) -> bool {
        matches!(self, Self::Required | Self::Permissive)
    }
}

#[derive(Clone, Debug, Default)]
pub struct AccessConfig {
    pub mode: Mode,
    pub admin: Option<KeySource>,
    /// What the servers know each other by. There is one in every mode that checks.
    pub cluster_key: Option<Credentials>,
    /// What a request with no access key may do.
    pub anonymous: Vec<Rule>,
}

impl AccessConfig {
    pub fn read(file: &mut Settings) -> Result<Self, SettingsError> {
        let admin = read_key(file, "adminCredentialsDir", "initAuthenticationUser", ["username", "password"])?;
        let inline = "innerClientAuthenticationCredentials";
        let cluster = read_key(file, "clusterCredentialsDir", inline, ["accessKey", "secretKey"])?;
        let cluster_key = cluster.or_else(|| admin.clone()).map(|source| source.credentials);
        if admin.as_ref().is_some_and(|admin| admin.dir.is_some() && cluster_key.as_ref() == Some(&admin.credentials)) {
            let problem = "the admin's key can change while servers run, so they need another to know each other by: \
                           name a second folder with the files ACCESS_KEY and SECRET_KEY";
            return Err(file.invalid("clusterCredentialsDir", problem));
        }
        // Apache's files often say aclEnable=false, which must not open a server by accident.
        let of_old = file.flag("aclEnable")?.filter(|&enabled| enabled);
        let mode = match (file.flag("authenticationEnabled")?.or(of_old), &cluster_key) {
            (Some(false), _) => Mode::Disabled,
            (None, None) => Mode::LoopbackOnly,
            (Some(true), None) => {
                let problem = "authentication needs an admin: name a folder with the files ACCESS_KEY and SECRET_KEY";
                return Err(file.invalid("adminCredentialsDir", problem));
            }
            _ if file.flag("authenticationPermissive")? == Some(true) => Mode::Permissive,
            _ => Mode::Required,
        };
        Ok(Self { mode, admin, cluster_key, anonymous: Vec::new() })
    }

    /// As [`Self::read`], with the keys that only a broker has.
    pub fn read_for_broker(file: &mut Settings) -> Result<Self, SettingsError> {
        let mut config = Self::read(file)?;
        if config.mode.checks() {
            config.anonymous = file.get("anonymousRules", parse_rules)?.unwrap_or_default();
        }
        Ok(config)
    }

    /// How this server calls the others.
    pub fn dialer(&self, file: &mut Settings) -> Result<Dialer, SettingsError> {
        Ok(Dialer { credentials: self.cluster_key.clone(), trust: read_trust(file)? })
    }

    /// The address to listen on, given the value of `bindAddress`.
    pub fn bind_address<A>(&self, file: &Settings, given: Option<A>) -> Result<A, SettingsError>
    where
        A: Copy + From<[u8; 4]> + Into<IpAddr>,
    {
        match (self.mode, given) {
            (Mode::LoopbackOnly, None) => {
                tracing::warn!("no credentials are configured, so only this machine can connect: {HOW_TO_OPEN}");
                Ok([127, 0, 0, 1].into())
            }
            (Mode::LoopbackOnly, Some(address)) if !address.into().is_loopback() => {
                let problem = format!("without credentials a server listens only on loopback: {HOW_TO_OPEN}");
                Err(file.invalid("bindAddress", problem))
            }
            (_, given) => Ok(given.unwrap_or([0; 4].into())),
        }
    }
}

/// A key from a folder, or else from Apache's setting, which holds it as JSON with the given `members`.
fn read_key(
    file: &mut Settings,
    dir_key: &str,
    inline_key: &str,
    members: [&str; 2],
) -> Result<Option<KeySource>, SettingsError> {
    let inline = file.take_secret(inline_key, |text| {
        let object = json::from_slice::<Value>(text.as_bytes()).unwrap_or_default();
        let [Some(access_key), Some(secret)] = members.map(|member| object.get(member)?.as_str()) else {
            return Err(format!(r#"expected {{"{}":"...","{}":"..."}}"#, members[0], members[1]));
        };
        Credentials::new(access_key, secret).checked().map_err(|refused| refused.remark)
    })?;
    let from_dir = |dir: &str| Ok(KeySource { credentials: read_credentials(Path::new(dir))?, dir: Some(dir.into()) });
    match (file.get(dir_key, from_dir)?, inline) {
        (Some(_), Some(_)) => Err(file.invalid(dir_key, format!("{inline_key} is set too: keep one of them"))),
        (from_dir, inline) => Ok(from_dir.or(inline.map(KeySource::from))),
    }
}

fn parse_rules(text: &str) -> Result<Vec<Rule>, String> {
    let example = r#"[{"topics":["logs"],"actions":["Publish"]}]"#;
    let rules: Vec<_> = json::from_slice(text.as_bytes()).map_err(|error| format!("{error}; write {example}"))?;
    user::check_rules(&rules).map(|()| rules).map_err(|refused| refused.remark)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const ADMIN: &str = "initAuthenticationUser={\"username\":\"root\",\"password\":\"hunter22\"}\n";

    fn read(text: &str) -> Result<(Mode, String), String> {
        let mut file = Settings::parse("a.conf", text.as_bytes()).unwrap();
        let config = AccessConfig::read_for_broker(&mut file).map_err(|error| error.to_string())?;
        assert!(!format!("{file:?} {config:?}").contains("hunter22"));
        let given = file.parsed::<Ipv4Addr>("bindAddress", "an address").unwrap();
        Ok((config.mode, config.bind_address(&file, given).map_err(|error| error.to_string())?.to_string()))
    }

    #[test]
    fn only_credentials_or_an_explicit_choice_open_a_server_to_the_network() {
        for (text, mode, address) in [
            ("", Mode::LoopbackOnly, "127.0.0.1"),
            ("aclEnable=false\nauthenticationPermissive=true", Mode::LoopbackOnly, "127.0.0.1"),
            ("bindAddress=127.0.0.2", Mode::LoopbackOnly, "127.0.0.2"),
            ("authenticationEnabled=false", Mode::Disabled, "0.0.0.0"),
            (ADMIN, Mode::Required, "0.0.0.0"),
            (&format!("{ADMIN}authenticationPermissive=true"), Mode::Permissive, "0.0.0.0"),
        ] {
            assert_eq!(read(text), Ok((mode, address.to_owned())), "{text}");
        }
        assert!(read("bindAddress=0.0.0.0").unwrap_err().contains("authenticationEnabled=false"));
        for text in ["authenticationEnabled=true", "aclEnable=true"] {
            assert!(read(text).unwrap_err().starts_with("adminCredentialsDir is not set"));
        }
    }

    #[test]
    fn a_mistake_in_a_key_does_not_show_the_secret() {
        for value in [r#"{"username":"root","password":"hunter22""#, r#"{"username":"a b","password":"hunter22"}"#] {
            let error = read(&format!("initAuthenticationUser={value}")).unwrap_err();
            assert!(error.starts_with("a.conf:1: initAuthenticationUser=") && !error.contains("hunter22"), "{error}");
        }
    }

    #[test]
    fn an_admin_from_a_folder_cannot_double_as_the_clusters_key() {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in [("ACCESS_KEY", "root"), ("SECRET_KEY", "hunter22")] {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let admin = format!("adminCredentialsDir={}\n", dir.path().display());
        for cluster in [String::new(), format!("clusterCredentialsDir={}", dir.path().display())] {
            let error = read(&format!("{admin}{cluster}")).unwrap_err();
            assert!(error.contains("clusterCredentialsDir") && error.contains("a second folder"), "{error}");
        }
        let cluster = r#"innerClientAuthenticationCredentials={"accessKey":"servers","secretKey":"another"}"#;
        assert_eq!(read(&format!("{admin}{cluster}")).unwrap().0, Mode::Required);
    }
}
