//! The group's ports on a host that its members share. The master listens on them, and gives them up with the role.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use gantry_protocol::roster::{Role, Standing, advertised_port, stable_ports};
use gantry_service::{accept, bind};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};
use tracing::warn;

/// How long a predecessor may take to let go of a port. Connections are refused from then until the next attempt.
const RELEASE_MAX: Duration = Duration::from_secs(1);
const RETRY_SOON: Duration = Duration::from_millis(1);
const RETRY_LATER: Duration = Duration::from_millis(200);

pub struct GroupPorts {
    pub host: Ipv4Addr,
    pub first: u16,
    /// The member's `listenPort`.
    pub own: u16,
    pub accepted: Accepted,
    pub first_grpc: u16,
    pub accepted_grpc: Accepted,
}

pub type Accepted = mpsc::Sender<(TcpStream, SocketAddr)>;

/// How this member fares with the group's ports.
#[derive(Default)]
pub struct Held {
    open: BTreeSet<u16>,
    /// Some other process keeps these, such as a master that is frozen.
    taken: BTreeSet<u16>,
}

impl GroupPorts {
    /// Runs for as long as the member has a standing.
    pub async fn keep(self, registrar: super::Registrar, group: super::Identity, standing: watch::Receiver<Standing>) {
        let held = watch::Sender::<Held>::default();
        let port = |held: &Held, takeovers| held.choose(advertised_port(self.first, takeovers), self.own);
        tokio::join!(
            self.listen_while_master(standing.clone(), &held),
            super::register_while_master(registrar, group, standing, held.subscribe(), port),
        );
    }

    async fn listen_while_master(&self, mut standing: watch::Receiver<Standing>, held: &watch::Sender<Held>) {
        let leads = |now: &Standing| matches!(now.role, Role::Claiming | Role::Master | Role::Leaving);
        while standing.wait_for(leads).await.is_ok() {
            let ports = stable_ports(self.first).flat_map(|port| [port, port - 2]);
            let remoting = ports.map(|port| (port, "groupListenPort", &self.accepted));
            let grpc = stable_ports(self.first_grpc).map(|port| (port, "groupGrpcPort", &self.accepted_grpc));
            let serving: Vec<_> = remoting.chain(grpc).map(|(port, key, to)| self.serve(port, key, to, held)).collect();
            tokio::select! {
                _ = join_all(serving) => return,
                _ = standing.wait_for(|now| !leads(now)) => {}
            }
            held.send_replace(Held::default());
        }
    }

    async fn serve(&self, port: u16, key: &'static str, accepted: &Accepted, held: &watch::Sender<Held>) {
        let listener = self.open(port, key, held).await;
        held.send_modify(|held| held.open.extend([port]));
        while accepted.send(accept(&listener).await).await.is_ok() {}
    }

    async fn open(&self, port: u16, key: &'static str, held: &watch::Sender<Held>) -> TcpListener {
        let overdue = Instant::now() + RELEASE_MAX;
        loop {
            match bind((self.host, port).into(), key) {
                Ok(listener) => return listener,
                Err(_) if Instant::now() < overdue => sleep(RETRY_SOON).await,
                Err(error) => {
                    if held.send_if_modified(|held| held.taken.insert(port)) {
                        warn!(%error, "the master lacks one of its group's ports, and keeps trying for it");
                    }
                    sleep(RETRY_LATER).await;
                }
            }
        }
    }
}

impl Held {
    /// The port for the routes: none until it is known who has `wanted`, and the member's own if another does.
    fn choose(&self, wanted: u16, own: u16) -> Option<u16> {
        if self.open.contains(&wanted) { Some(wanted) } else { self.taken.contains(&wanted).then_some(own) }
    }
}
