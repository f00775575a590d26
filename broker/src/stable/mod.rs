//! The one address at which clients reach an automatic group, whichever member leads it.
//!
//! Clients refresh their routes only every 30 s, so the address has to move and the route to stay. On Kubernetes it is a
//! Service, which the master points at its pod. On a single host it is a port that the master listens on.
//!
//! Nothing resets the connections to a master whose node was lost, and the Go client keeps them for 120 s. So the
//! address has three ports, which all work, and the route names the next one after each take-over.

mod labels;
mod listeners;
mod ports;
mod service;

use std::net::SocketAddr;
use std::time::Duration;

use gantry_protocol::code::request;
use gantry_protocol::roster::{Role, Standing};
use gantry_protocol::route::Identity;
use gantry_protocol::{Command, Dialer};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::registration::Registrar;
pub use ports::{Accepted, GroupPorts};
pub use service::Service;

const PROBE_PERIOD: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest wait for the address to lead elsewhere. A network policy may keep a member from ever seeing it.
const MOVE_MAX: Duration = Duration::from_secs(8);

/// How much later than this member the slowest client may see a Service move. kube-proxy applies changes at most once a
/// second, on each node by itself.
pub const SERVICE_LAG: Duration = Duration::from_secs(2);

/// Keeps this member in the routes for as long as it is the master.
///
/// `port` chooses the port to give, from the number of take-overs. It is asked again whenever `recheck` changes.
pub async fn register_while_master<T>(
    registrar: Registrar,
    group: Identity,
    mut standing: watch::Receiver<Standing>,
    mut recheck: watch::Receiver<T>,
    port: impl Fn(&T, u64) -> Option<u16>,
) {
    let (host, _) = group.address.rsplit_once(':').expect("an address has a port");
    loop {
        let Standing { role, epoch, takeovers, .. } = *standing.borrow_and_update();
        let port = port(&recheck.borrow_and_update(), takeovers).filter(|_| role == Role::Master);
        // A master that is handing over must not unregister when it stops, so it is out from the start of that.
        registrar.register_as(port.map(|port| Identity {
            address: format!("{host}:{port}"),
            epoch: Some(epoch),
            ..group.clone()
        }));
        tokio::select! {
            Ok(()) = standing.changed() => {}
            Ok(()) = recheck.changed() => {}
            else => return,
        }
    }
}

/// Waits until a connection to `address` reaches a master. On a member that is none, the address has moved by then.
pub async fn until_moved(address: SocketAddr, dialer: &Dialer) {
    let ask = async || {
        let connection = dialer.connect(address).await.ok()?;
        connection.call(&Command::new(request::GET_STANDING), PROBE_TIMEOUT).await.ok()?.json::<Standing>().ok()
    };
    let probe = async {
        while !matches!(timeout(PROBE_TIMEOUT, ask()).await, Ok(Some(Standing { role: Role::Master, .. }))) {
            sleep(PROBE_PERIOD).await;
        }
    };
    let _ = timeout(MOVE_MAX, probe).await;
}
