//! Puts the parts of a broker together, starts them in order, and stops them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use gantry_protocol::roster::{self, Contact};
use gantry_protocol::route::{Identity, MASTER_ID};
use gantry_service::{Door, accept, bind, serve_probes};
use gantry_store::{OpenError, Options, Store};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tracing::info;

use crate::config::{Config, Role, RosterPlace};
use crate::connection;
use crate::duty::Duty;
use crate::handlers::Handlers;
use crate::live::Live;
use crate::metrics::{Metrics, Scraper};
use crate::peer::Peer;
use crate::readiness::Readiness;
use crate::registration::{self, Registrar};
use crate::replication::{Replication, Running, Surroundings};
use crate::stable::{self, Accepted, GroupPorts, Service};
use crate::steward::{self, Steward};
use crate::{grpc, scaling, topics};

const TICK_PERIOD: Duration = Duration::from_secs(1);
/// How long a stop waits for clients to get their answers, and again for slaves to get the last bytes.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
/// The same for clients that another master takes over, each of which is reset at a moment that suits it.
const PARTING_PATIENCE: Duration = Duration::from_secs(4);

/// A running broker.
pub struct Broker {
    identity: Arc<Identity>,
    grpc_port: u16,
    readiness: Readiness,
    handlers: Arc<Handlers>,
    running: Running,
    registrar: Registrar,
    clients: TaskTracker,
    background: JoinSet<()>,
}

impl Broker {
    /// Opens the store and serves it. Only a master with a new store and known slaves waits for anyone.
    pub async fn start(mut config: Config) -> anyhow::Result<Self> {
        let listen = |port, key| bind((config.bind_address, port).into(), key);
        let client_ports = [listen(config.listen_port, "listenPort")?, listen(config.vip_port, "listenPort")?];
        let grpc_port = listen(config.grpc_port, "grpcServerPort")?;
        let replication_port = listen(config.replication_port, "haListenPort")?;
        let probes_port = listen(config.metrics_port, "metricsPromExporterPort")?;
        // Port 0 asks for any free one.
        config.listen_port = client_ports[0].local_addr()?.port();
        config.grpc_port = grpc_port.local_addr()?.port();
        config.replication_port = replication_port.local_addr()?.port();

        let store = open_store(&config).await?;
        let (replication, unstarted) = Replication::new();
        let metrics = Metrics::new(&config, &store)?;
        let door = Door::new(&config.door, &metrics.registry, "gantry_");
        let live = Live::new(&config);
        let lister =
            scaling::lister(topics::lister(store.clone(), live.clone()), store.clone(), config.join_id.clone());
        let registrar = Registrar::start(
            None,
            config.dialer.clone(),
            &config.namesrv_addrs,
            config.register_period,
            lister,
            &config.external,
        );
        let readiness =
            Readiness { store: store.clone(), registrar: registrar.clone(), standing: replication.standing() };
        let (mut background, probed) = (JoinSet::new(), readiness.clone());
        let scraper = Scraper::new(&metrics, readiness.clone(), live.clone());
        let scraped = scraper.clone();
        background.spawn(serve_probes(probes_port, move || scraped.scrape(), move || probed.check()));

        let (identity, me, store_host) = identify(&config).await?;
        let handlers = Arc::new(Handlers::new(&live, &store, store_host, &replication, &registrar, &metrics)?);
        scraper.attach(&handlers);
        let surroundings = Surroundings {
            config: config.clone(),
            identity: identity.clone(),
            me,
            store: store.clone(),
            listener: replication_port,
            door: door.clone(),
            registrar: registrar.clone(),
            offsets: handlers.offsets.clone(),
        };
        let running = unstarted.start(surroundings).await?;
        // A master that has lost topics must not say so to the name servers. A damaged one serves what it can.
        if matches!(config.role, Role::AsyncMaster | Role::SyncMaster { .. }) && store.damage().is_none() {
            replication.standing().wait_for(|now| now.role == roster::Role::Master).await?;
        }
        let ((remoting, at_group_ports), (grpc, at_group_grpc_ports)) = (mpsc::channel(1), mpsc::channel(1));
        let accepted = [remoting, grpc];
        if config.roster.is_some() {
            keep_stable_address(&live, &identity, store_host, &handlers, &registrar, accepted, &mut background)?;
        } else {
            if config.role != Role::Slave {
                handlers.take_office();
            }
            registrar.register_as(Some((*identity).clone()));
        }
        handlers.tick(Instant::now());
        let clients = TaskTracker::new();
        let ports = grpc::Ports::new(handlers.clone(), door.clone(), config.clone(), clients.clone());
        background.spawn(ports.serve(grpc_port, at_group_grpc_ports));
        background.spawn(accept_clients(client_ports, at_group_ports, door, handlers.clone(), clients.clone()));
        background.spawn(handlers.transactions.clone().check_forever());
        background.spawn(store.clone().gather_appends());
        background.spawn(handlers.traffic.clone().run());
        background.spawn(handlers.scaling.clone().run());
        background.spawn(tick(handlers.clone(), registrar.clone()));
        info!(name = config.name, id = config.id, role = ?config.role, address = %store_host, "the broker is serving");
        Ok(Self { identity, grpc_port: config.grpc_port, readiness, handlers, running, registrar, clients, background })
    }

    /// Its name and addresses, as the name servers are told them.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Its own port for gRPC, which tells the port if `grpc_port` was 0.
    pub fn grpc_port(&self) -> u16 {
        self.grpc_port
    }

    /// What `/readyz` says.
    pub fn readiness(&self) -> Result<(), String> {
        self.readiness.check()
    }

    /// Hands its role and its clients over to another member if it can, and then stops.
    pub async fn stop(self) -> anyhow::Result<()> {
        let Handlers { offsets, replication, orders, .. } = &*self.handlers;
        offsets.log_pending();
        replication.retire();
        steward::until_relieved(orders.subscribe(), replication.hand_over(None).await.is_ok()).await;
        self.stop_without_handover().await
    }

    /// Leaves the routes, answers what is in flight, lets the slaves catch up, and syncs the store.
    pub async fn stop_without_handover(mut self) -> anyhow::Result<()> {
        self.handlers.replication.retire();
        let is_serving = self.handlers.orders.borrow().duty == Duty::Serve;
        self.registrar.stop().await;
        self.handlers.stopping.cancel();
        self.clients.close();
        // A client or slave that is too slow loses nothing that it was promised, so the stop goes on without it.
        let _ = timeout(if is_serving { STOP_PATIENCE } else { PARTING_PATIENCE }, self.clients.wait()).await;
        let store = self.handlers.store.clone();
        let _ = timeout(STOP_PATIENCE, async {
            if let Some(ticket) = self.handlers.offsets.log_pending() {
                let _ = store.committed(ticket).await;
            }
            self.handlers.replication.slaves_level().await;
        })
        .await;
        self.background.shutdown().await;
        self.running.stop().await;
        spawn_blocking(move || store.close()).await?.context("cannot sync the store")
    }
}

async fn open_store(config: &Config) -> anyhow::Result<Store> {
    let is_fixed_master = matches!(config.role, Role::AsyncMaster | Role::SyncMaster { .. });
    let options = Options { is_fixed_master, ..config.store.clone() };
    spawn_blocking(|| Store::open(options)).await?.map_err(|error| {
        let advice = match &error {
            OpenError::Locked(_) => "; stop that one, or give each broker its own storePathRootDir",
            OpenError::Io(_) => {
                "; storePathRootDir must be a folder that this user can write to, on a sound disk with room"
            }
            OpenError::Foreign(_) | OpenError::Version { .. } => "",
        };
        anyhow!("cannot open the store: {error}{advice}")
    })
}

/// Who this broker says it is, where the other members reach it, and the address that its message ids carry.
async fn identify(config: &Config) -> anyhow::Result<(Arc<Identity>, Contact, SocketAddr)> {
    let host = match &config.host {
        Some(host) => host.clone(),
        None => registration::local_address(&config.namesrv_addrs).await.to_string(),
    };
    let address = format!("{host}:{}", config.listen_port);
    let resolved = registration::resolve(&address).await.with_context(|| format!("cannot resolve brokerIP1={host}"))?;
    if config.host.is_none() && resolved.iter().any(|address| address.ip().is_loopback()) {
        info!("the name server is on loopback, so clients are given {address}; for other machines, set brokerIP1");
    }
    let own_host = match &config.replication_host {
        Some(own_host) => own_host.clone(),
        None if config.roster.is_none() => host,
        None if config.bind_address.is_unspecified() => {
            registration::local_address(&config.namesrv_addrs).await.to_string()
        }
        None => config.bind_address.to_string(),
    };
    let me = Contact {
        id: config.id,
        replication_address: format!("{own_host}:{}", config.replication_port),
        client_address: format!("{own_host}:{}", config.listen_port),
    };
    let identity = Identity {
        cluster: config.cluster.clone(),
        name: config.name.clone(),
        id: config.id,
        address,
        replication_address: me.replication_address.clone(),
        cluster_id: config.cluster_id.clone(),
        epoch: None,
    };
    let mut store_host = *resolved.first().expect("a name resolves to at least one address");
    store_host.set_port(config.group_port.unwrap_or(config.listen_port));
    Ok((Arc::new(identity), me, store_host))
}

/// Starts what makes the address of an automatic group, its route and its clients follow the master.
fn keep_stable_address(
    live: &Live,
    identity: &Identity,
    stable_address: SocketAddr,
    handlers: &Arc<Handlers>,
    registrar: &Registrar,
    [accepted, accepted_grpc]: [Accepted; 2],
    background: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    let config = &live.get().config;
    let (group, first) = (Identity { id: MASTER_ID, ..identity.clone() }, stable_address.port());
    let (registrar, standing) = (registrar.clone(), handlers.replication.standing());
    let lag = if let Some(RosterPlace::Lease(name)) = &config.roster {
        // Each has its own connection to the API server, so that no listener delays the group's own Service.
        let service = || Service::new(name, config.id, live.clone(), standing.clone());
        background.spawn(service()?.keep(registrar, group, first));
        background.spawn(service()?.keep_listeners(handlers.store.clone()));
        stable::SERVICE_LAG
    } else {
        let first_grpc = config.group_grpc_port.context("a roster in a file needs groupGrpcPort")?;
        let ports = GroupPorts {
            host: config.bind_address,
            first,
            own: config.listen_port,
            accepted,
            first_grpc,
            accepted_grpc,
        };
        background.spawn(ports.keep(registrar, group, standing));
        Duration::ZERO
    };
    background.spawn(Steward { handlers: handlers.clone(), stable_address, lag }.run());
    Ok(())
}

/// Accepts on the main port, the VIP port and the group's, which serve the same, until the broker stops.
async fn accept_clients(
    [main, vip]: [TcpListener; 2],
    mut at_group_ports: mpsc::Receiver<(TcpStream, SocketAddr)>,
    door: Door,
    handlers: Arc<Handlers>,
    clients: TaskTracker,
) {
    for id in 0.. {
        let (stream, address) = tokio::select! {
            client = accept(&main) => client,
            client = accept(&vip) => client,
            Some(client) = at_group_ports.recv() => client,
            () = handlers.stopping.cancelled() => return,
        };
        let (peer, notices) = Peer::new(id, address, &handlers.users.guard);
        clients.spawn(connection::serve(stream, door.clone(), peer, notices, handlers.clone()));
    }
}

async fn tick(handlers: Arc<Handlers>, registrar: Registrar) {
    let mut announced = None;
    loop {
        tokio::time::sleep(TICK_PERIOD).await;
        handlers.tick(Instant::now());
        // A master announces its own changes at once. This is for those that came by replication, or by a reload.
        let version = Some(handlers.store.lock().topics_version());
        if std::mem::replace(&mut announced, version) != version {
            registrar.announce();
        }
    }
}
