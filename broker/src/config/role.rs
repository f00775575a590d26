//! The keys that give a broker its part in its group.

use std::path::PathBuf;

use gantry_protocol::roster::{PORT_SPAN, stable_ports};
use gantry_replication::Part;
use gantry_service::{Settings, SettingsError, parse_name};

use super::values::parse_dir;
use super::{GRPC_PORT, LISTEN_PORT};

/// A broker's part in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Answers a send without waiting for a slave.
    AsyncMaster,
    /// Answers once its slaves have the message, and refuses sends with fewer members in sync, itself included.
    SyncMaster {
        in_sync_min: usize,
    },
    Slave,
    /// A master as [`Self::SyncMaster`] is, or a slave, as the group elects.
    Elected {
        in_sync_min: usize,
    },
}

/// Where a group with automatic failover keeps its roster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RosterPlace {
    /// In the pod's namespace.
    Lease(String),
    File(PathBuf),
}

impl Role {
    pub(crate) fn part(self) -> Part {
        match self {
            Self::AsyncMaster => Part::AsyncMaster,
            Self::SyncMaster { .. } => Part::SyncMaster,
            Self::Slave => Part::Slave,
            Self::Elected { .. } => Part::Elected,
        }
    }
}

pub fn read_roster(file: &mut Settings) -> Result<Option<RosterPlace>, SettingsError> {
    // Such files give no roles, so every member would start as a master, and none would copy another.
    for key in ["enableControllerMode", "enableDLegerCommitLog"] {
        if file.flag(key)? == Some(true) {
            let problem = "Gantry elects masters in its own way: remove this key, and set brokerRole and brokerId, \
                           or see docs/failover.md";
            return Err(file.invalid(key, problem));
        }
    }
    match (file.get("rosterLease", parse_name)?, file.get("rosterFile", parse_dir)?) {
        (Some(_), Some(_)) => Err(file.invalid("rosterFile", "a group has one roster; set this or rosterLease")),
        (lease, path) => Ok(lease.map(RosterPlace::Lease).or(path.map(RosterPlace::File))),
    }
}

pub fn read_group_port(
    file: &mut Settings,
    roster: Option<&RosterPlace>,
    own: u16,
) -> Result<Option<u16>, SettingsError> {
    const KEY: &str = "groupListenPort";
    let Some(RosterPlace::File(_)) = roster else { return Ok(None) };
    let Some(first) = file.number(KEY, 3..=u16::MAX - PORT_SPAN)? else {
        return Err(
            file.invalid(KEY, "with rosterFile, give all members one port here, at which clients reach the master")
        );
    };
    if stable_ports(first).any(|port| matches!(port.abs_diff(own), 0 | 2)) {
        let problem =
            "the master listens on this port, 10 and 20 above it, and 2 below each; move listenPort clear of them";
        return Err(file.invalid(KEY, problem));
    }
    Ok(Some(first))
}

/// `group_port` is the group's `groupListenPort`, and `own` the member's `grpcServerPort`.
pub fn read_group_grpc_port(file: &mut Settings, group_port: u16, own: u16) -> Result<u16, SettingsError> {
    const KEY: &str = "groupGrpcPort";
    let first = file.moving_port(KEY, GRPC_PORT, LISTEN_PORT, group_port)?;
    if first > u16::MAX - PORT_SPAN || stable_ports(first).any(|port| port == own) {
        let problem = "the master listens on this port, and 10 and 20 above it; keep those clear of grpcServerPort";
        return Err(file.invalid(KEY, problem));
    }
    Ok(first)
}

/// The member's id and its role, whose minimum [`read_size`] sets.
pub fn read_role(file: &mut Settings, has_roster: bool) -> Result<(u64, Role), SettingsError> {
    let id = file.number("brokerId", 0..=u64::from(u32::MAX))?.unwrap_or(0);
    if has_roster {
        return match file.get("brokerRole", parse_name)? {
            Some(_) => Err(file.invalid("brokerRole", "a group with a roster elects its master; remove this key")),
            None => Ok((id, Role::Elected { in_sync_min: 0 })),
        };
    }
    let roles = [
        ("ASYNC_MASTER", Role::AsyncMaster),
        ("SYNC_MASTER", Role::SyncMaster { in_sync_min: 0 }),
        ("SLAVE", Role::Slave),
    ];
    match (file.choice("brokerRole", &roles)?.unwrap_or(Role::AsyncMaster), id) {
        (Role::Slave, 0) => Err(file.invalid("brokerId", "a SLAVE needs an id above 0")),
        (role @ Role::Slave, _) | (role, 0) => Ok((id, role)),
        _ => Err(file.invalid("brokerId", "a master has id 0; for a slave, set brokerRole=SLAVE")),
    }
}

/// Sets the minimum of `role`, and gives the number of members that it knows of.
pub fn read_size(file: &mut Settings, id: u64, role: &mut Role) -> Result<usize, SettingsError> {
    let members = if *role == Role::Slave { None } else { file.number("totalReplicas", 1..=64)? };
    match (role, members) {
        (Role::Elected { .. }, None) => {
            return Err(file.invalid("totalReplicas", "a group with a roster has to know how many members it has"));
        }
        (Role::Elected { .. }, Some(members)) if id >= members as u64 => {
            return Err(file.invalid("totalReplicas", format!("members count from 0, and this one has brokerId={id}")));
        }
        (Role::Elected { in_sync_min }, Some(members)) => {
            *in_sync_min = file.number("minInSyncReplicas", 1..=members)?.unwrap_or(if members > 2 { 2 } else { 1 });
        }
        (Role::SyncMaster { in_sync_min }, _) => *in_sync_min = file.number("minInSyncReplicas", 1..=64)?.unwrap_or(2),
        (Role::AsyncMaster | Role::Slave, _) => {}
    }
    Ok(members.unwrap_or(1))
}
