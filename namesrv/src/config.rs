//! The name server's settings. `docs/configuration.md` describes each key.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use gantry_access::AccessConfig;
use gantry_protocol::{Dialer, live};
use gantry_service::{DoorConfig, Settings, SettingsError, parse_name, split_list};

use crate::ExternalBrokers;

const LISTEN_PORT: u16 = 9876;
const METRICS_PORT: u16 = 5558;

/// Everything that a name server is told at its start.
#[derive(Clone, Debug)]
pub struct Config {
    pub bind_address: IpAddr,
    pub listen_port: u16,
    /// Further ports, by the listener whose addresses the routes hold there.
    pub listener_ports: BTreeMap<String, u16>,
    pub metrics_port: u16,
    pub door: DoorConfig,
    pub access: AccessConfig,
    /// Whether routes are given to those without credentials.
    pub routes_open: bool,
    /// How it calls a broker, to have a user's signature checked.
    pub dialer: Dialer,
    /// When set, only brokers that give the same id may register.
    pub cluster_id: Option<String>,
    /// Those that may register with neither that id nor the cluster's key.
    pub external_brokers: ExternalBrokers,
    /// The broker names whose routes this server needs before it calls itself ready.
    pub awaited_brokers: Vec<String>,
    /// How long after its start it stops waiting for them.
    pub wait_max: Duration,
}

impl Config {
    /// Logs the keys that have no effect.
    pub fn load(mut file: Settings) -> Result<Self, SettingsError> {
        let listen_port = file.number("listenPort", 1..=u16::MAX)?.unwrap_or(LISTEN_PORT);
        let parse_names = |text: &str| split_list(text).map(parse_name).collect();
        let access = AccessConfig::read(&mut file)?;
        let bind_address = file.parsed("bindAddress", "an IP address")?;
        let config = Self {
            bind_address: access.bind_address(&file, bind_address)?,
            listen_port,
            listener_ports: file.get("listenerPorts", parse_listener_ports)?.unwrap_or_default(),
            metrics_port: file.moving_port("metricsPromExporterPort", METRICS_PORT, LISTEN_PORT, listen_port)?,
            door: DoorConfig::read(&mut file)?,
            routes_open: !access.mode.checks() || file.flag("routesNeedCredentials")? != Some(true),
            dialer: access.dialer(&mut file)?,
            access,
            cluster_id: file.get("clusterId", parse_name)?,
            external_brokers: file.get("externalBrokers", ExternalBrokers::parse)?.unwrap_or_default(),
            awaited_brokers: file.get("waitForBrokers", parse_names)?.unwrap_or_default(),
            wait_max: Duration::from_secs(file.number("waitSecondsForService", 0..=3600)?.unwrap_or(45)),
        };
        file.report_unread();
        Ok(config)
    }

    /// The values in effect, as properties. None is a secret.
    pub(crate) fn shown(&self) -> String {
        let ports: Vec<_> = self.listener_ports.iter().map(|(name, port)| format!("{name}:{port}")).collect();
        live::properties([
            ("bindAddress", self.bind_address.to_string()),
            ("listenPort", self.listen_port.to_string()),
            ("listenerPorts", ports.join(",")),
            ("metricsPromExporterPort", self.metrics_port.to_string()),
            ("routesNeedCredentials", (!self.routes_open).to_string()),
            ("waitForBrokers", self.awaited_brokers.join(",")),
            ("waitSecondsForService", self.wait_max.as_secs().to_string()),
        ])
    }
}

fn parse_listener_ports(text: &str) -> Result<BTreeMap<String, u16>, String> {
    let parse = |item: &str| {
        let (name, port) = item.split_once(':')?;
        Some((parse_name(name).ok()?, port.parse().ok().filter(|&port| port > 0)?))
    };
    let ports = split_list(text).map(parse).collect::<Option<_>>();
    ports.ok_or_else(|| "expected names and ports, such as office:9877,lab:9878".to_owned())
}
