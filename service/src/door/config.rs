//! The settings for TLS and for the limits on connections, which brokers and name servers share.
//!
//! The TLS keys are those that Apache reads from JVM properties. `docs/configuration.md` describes each.

use std::path::{Path, PathBuf};

use gantry_protocol::tls::{Certificate, Trust};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::settings::{Settings, SettingsError};

const CONNECTIONS_MAX: usize = 50_000;
/// What an idle connection is reckoned to cost, for the default number of them in a small container.
const CONNECTION_BYTES: usize = 20 << 10;
/// Room for the largest frame on its way in, and another on its way out.
const BUFFERED_BYTES_MIN: usize = 48 << 20;
const BUFFERED_BYTES_WITHOUT_CONTAINER: usize = 256 << 20;
/// The descriptors that clients never get: 64 each for the store's files, the metrics port, the replication port and
/// the other servers, and 128 for sockets that are accepted and not yet turned away.
const DESCRIPTORS_KEPT_MIN: usize = 384;
const DESCRIPTORS_MIN: usize = 512;

/// How a server takes connections.
#[derive(Clone, Debug)]
pub struct DoorConfig {
    /// `None` turns TLS off.
    pub certificate: Option<Certificate>,
    pub tls_required: bool,
    pub connections_max: usize,
    /// For clients' connections, and those that are dialled to relay their requests.
    pub descriptors_max: usize,
    /// The most that all connections together may hold in buffers and unanswered requests.
    pub buffered_bytes_max: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disabled,
    Permissive,
    Enforcing,
}

impl DoorConfig {
    /// This also raises the process's limit on open files as far as it may.
    pub fn read(file: &mut Settings) -> Result<Self, SettingsError> {
        let modes = [("disabled", Mode::Disabled), ("permissive", Mode::Permissive), ("enforcing", Mode::Enforcing)];
        let mode = file.choice("tls.server.mode", &modes)?.unwrap_or(Mode::Permissive);
        // To ignore a demand for clients' certificates would let in those whom it was meant to keep out.
        file.choice("tls.server.need.client.auth", &[("none", ())])?;

        let (connections, buffered_bytes) = default_limits(container_memory());
        let connections_max = file.number("maxConnections", 1..=1 << 20)?.unwrap_or(connections);
        let buffered_bytes_max =
            file.bytes("maxBufferedBytes", BUFFERED_BYTES_MIN..=1 << 40)?.unwrap_or(buffered_bytes);
        Ok(Self {
            certificate: if mode == Mode::Disabled { None } else { Some(read_certificate(file)?) },
            tls_required: mode == Mode::Enforcing,
            connections_max,
            descriptors_max: descriptors_for_clients(raise_descriptor_limit())?,
            buffered_bytes_max,
        })
    }
}

/// How this server verifies those that it dials. `None`: it dials without TLS.
pub fn read_trust(file: &mut Settings) -> Result<Option<Trust>, SettingsError> {
    const AUTHORITIES: &str = "tls.client.trustCertPath";
    let enabled = file.flag("tls.enable")?;
    if enabled == Some(false) {
        return Ok(None);
    }
    match file.get(AUTHORITIES, |path| Trust::from_file(Path::new(path)).map_err(|error| error.to_string()))? {
        Some(trust) => {
            let named = |name: &str| trust.clone().with_cluster_name(name).map_err(|error| error.to_string());
            Ok(file.get("tls.client.serverName", named)?.or(Some(trust)))
        }
        None if enabled.is_none() => Ok(None),
        None => Err(file.invalid(AUTHORITIES, "tls.enable=true needs the CA by which to verify the other servers")),
    }
}

fn read_certificate(file: &mut Settings) -> Result<Certificate, SettingsError> {
    const CHAIN: &str = "tls.server.certPath";
    const KEY: &str = "tls.server.keyPath";
    match (file.parsed::<PathBuf>(CHAIN, "a path")?, file.parsed::<PathBuf>(KEY, "a path")?) {
        (Some(chain), Some(key)) => {
            Certificate::from_files(&chain, &key).map_err(|error| file.invalid(CHAIN, error.to_string()))
        }
        (Some(_), None) => Err(file.invalid(KEY, format!("{CHAIN} needs its key"))),
        (None, Some(_)) => Err(file.invalid(CHAIN, format!("{KEY} needs its certificate"))),
        (None, None) => Ok(self_signed()),
    }
}

/// Stock clients verify nothing unless told to, so they can encrypt with no set-up, as they can with Apache's servers.
fn self_signed() -> Certificate {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("the system gives random bytes");
    let (chain, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    Certificate::from_pem(chain.as_bytes(), key.as_bytes()).expect("the key was made for this certificate")
}

/// How many connections a server takes, and how many bytes they may hold together, under that limit on its memory.
fn default_limits(memory: Option<usize>) -> (usize, usize) {
    match memory {
        Some(bytes) => (CONNECTIONS_MAX.min(bytes / CONNECTION_BYTES), BUFFERED_BYTES_MIN.max(bytes / 4)),
        None => (CONNECTIONS_MAX, BUFFERED_BYTES_WITHOUT_CONTAINER),
    }
}

/// The memory limit of the container that this runs in, under either version of cgroups.
fn container_memory() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).ok()?.trim().parse().ok();
    let limit = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].into_iter().find_map(read);
    // Version 1 writes "no limit" as a huge number.
    limit.filter(|&bytes: &usize| bytes < 1 << 50)
}

/// Returns the limit that is in force afterwards.
fn raise_descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let in_force = if raised.is_ok() { limit.maximum } else { limit.current };
    in_force.map_or(usize::MAX, |count| count as usize)
}

fn descriptors_for_clients(limit: usize) -> Result<usize, SettingsError> {
    if limit < DESCRIPTORS_MIN {
        return Err(SettingsError::OpenFiles { limit, needed: DESCRIPTORS_MIN });
    }
    Ok(limit - DESCRIPTORS_KEPT_MIN.max(limit / 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<(DoorConfig, Option<Trust>), SettingsError> {
        let file = &mut Settings::parse("a.conf", text.as_bytes())?;
        Ok((DoorConfig::read(file)?, read_trust(file)?))
    }

    #[test]
    fn the_mode_decides_whether_there_is_a_certificate_and_whether_it_is_required() {
        let modes = ["", "disabled", "enforcing"].map(|mode| read(&format!("tls.server.mode={mode}")).unwrap().0);
        let found = modes.map(|door| (door.certificate.is_some(), door.tls_required));
        assert_eq!(found, [(true, false), (false, false), (true, true)]);
    }

    #[test]
    fn the_default_limits_follow_the_containers_memory() {
        let found = [None, Some(64 << 20), Some(256 << 20), Some(4 << 30)].map(default_limits);
        assert_eq!(found, [(50_000, 256 << 20), (3276, 48 << 20), (13_107, 64 << 20), (50_000, 1 << 30)]);
    }

    #[test]
    fn clients_leave_the_server_its_own_descriptors() {
        let found = [511, 512, 1024, 65_536].map(|limit| descriptors_for_clients(limit).ok());
        assert_eq!(found, [None, Some(128), Some(640), Some(57_344)]);
    }

    #[test]
    fn a_wish_for_tls_that_cannot_be_met_stops_the_start() {
        for (text, expected) in [
            ("tls.server.need.client.auth=require", "expected none"),
            ("tls.server.certPath=a", "tls.server.keyPath is not set"),
            ("tls.server.certPath=/no/a\ntls.server.keyPath=/no/b", "cannot read /no/a"),
            ("tls.enable=true", "tls.client.trustCertPath is not set"),
            ("tls.client.trustCertPath=/dev/null", "whole certificates"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
