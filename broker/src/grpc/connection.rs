//! One client's HTTP/2 connection: its limits, and when it has to go.
//!
//! | When | What happens |
//! |---|---|
//! | It came for the master, and the group's address now leads to another | GOAWAY. Open calls finish, polls are answered, Telemetry ends |
//! | The broker stops, or the client has made no call for two minutes | The same |
//! | The master was deposed or cannot commit, or memory is short | It is closed. What it still brings may be old |

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use gantry_grpc::messaging_service_server::MessagingServiceServer;
use gantry_protocol::FRAME_BYTES_MAX;
use gantry_service::Dismissal;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codegen::Service as _;
use tracing::debug;

use super::memory::{Held, Memory};
use super::ports::Ports;
use super::relay::Upstreams;
use super::service::Service;
use crate::duty::{Duty, Orders};
use crate::peer::Peer;

const HOLDER_BYTES: usize = 256;
const CALLS_MAX: u32 = 1024;
const HEADER_BYTES_MAX: u32 = 8 << 10;
/// SDKs send a heartbeat every 30 s or sooner.
const IDLE_MAX: Duration = Duration::from_secs(120);
/// A client that is silent for this long is pinged, and has as long again to answer.
const SILENCE_MAX: Duration = Duration::from_secs(60);
/// How long open calls have after GOAWAY. It covers the wait for a master, and then for a commit.
const PARTING_MAX: Duration = Duration::from_secs(8);

/// A connection, as its calls see it.
pub struct Link {
    pub ports: Arc<Ports>,
    pub id: u64,
    pub listener: Option<String>,
    /// Its caller is that of the last call, so that the next with the same key needs no look-up.
    pub peer: Mutex<Peer>,
    pub memory: Arc<Memory>,
    /// [`Orders::dismissals`] when it came.
    pub dismissals: u64,
    pub leaving: CancellationToken,
    /// For its polls that are relayed, which the next broker then counts against this client alone.
    pub upstreams: Upstreams,
    /// The groups and holders that were given messages with automatic renewal.
    holders: Mutex<BTreeMap<(String, String), Holding>>,
    is_heard: AtomicBool,
}

struct Holding {
    /// When its first messages were taken, if another broker relays them.
    relayed_from_ms: Option<u64>,
    _held: Held,
}

enum End {
    HungUp,
    Broken,
}

/// An id that no Remoting connection has.
pub fn peer_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 63);
    NEXT.fetch_add(1, Relaxed)
}

pub async fn serve(ports: Arc<Ports>, socket: TcpStream, address: SocketAddr, listener: Option<String>) {
    let handlers = &ports.handlers;
    let orders = handlers.orders.subscribe();
    let at_arrival = orders.borrow().clone();
    let entering = handlers.stopping.run_until_cancelled(ports.door.enter(socket, address));
    let Some((stream, seat)) = entering.await.flatten() else { return };
    let (peer, _) = Peer::new(peer_id(), address, &handlers.users.guard);
    let link = Arc::new(Link {
        ports: ports.clone(),
        id: peer.id,
        listener,
        memory: Memory::new(peer.allowance.clone(), seat),
        peer: Mutex::new(peer),
        dismissals: at_arrival.dismissals,
        leaving: handlers.stopping.child_token(),
        upstreams: Upstreams::of_one_client(ports.door.clone()),
        holders: Mutex::default(),
        is_heard: AtomicBool::new(false),
    });
    let server = MessagingServiceServer::new(Service(link.clone())).max_decoding_message_size(FRAME_BYTES_MAX);
    let connection = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(SILENCE_MAX)
        .keep_alive_timeout(SILENCE_MAX)
        .max_concurrent_streams(CALLS_MAX)
        // A client whose deadlines have passed cancels all its calls at once.
        .max_pending_accept_reset_streams(CALLS_MAX as usize)
        .max_header_list_size(HEADER_BYTES_MAX)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service_fn(|request| answer(link.clone(), server.clone(), request)));
    let (mut connection, seat) = (pin!(connection), &link.memory.seat);
    let serving = async {
        tokio::select! {
            // A hang-up can cut a reply off too.
            outcome = seat.with_room(connection.as_mut()) => return outcome.inspect(|()| link.release_holders(End::HungUp)),
            () = link.leaving.cancelled() => {}
            () = until_relieved(orders.clone(), at_arrival.duty) => {}
            () = link.until_idle() => {}
        }
        connection.as_mut().graceful_shutdown();
        link.leaving.cancel();
        timeout(PARTING_MAX, connection).await.unwrap_or(Ok(()))
    };
    handlers.connected();
    let mut dismissing = orders.clone();
    let outcome = tokio::select! {
        biased;
        _ = async { dismissing.wait_for(|now| now.dismissals != link.dismissals).await.is_ok() } => Ok(()),
        () = seat.pressed() => Err(ports.door.dismiss(address, Dismissal::Memory)),
        outcome = serving => outcome.map_err(io::Error::other),
    };
    if let Err(error) = outcome {
        debug!(client = %address, %error, "lost a connection");
        link.release_holders(End::Broken);
    }
    link.leaving.cancel();
    handlers.disconnected(&link.peer.lock(), false);
}

async fn answer(
    link: Arc<Link>,
    mut server: MessagingServiceServer<Service>,
    request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    link.is_heard.store(true, Relaxed);
    let is_send = request.uri().path().ends_with("/SendMessage");
    let response = server.call(request.map(|body| link.memory.gather(body, is_send))).await?;
    Ok(response.map(|body| link.memory.track(body)))
}

/// Ends once a client that may have come for the master would reach another by dialling again. One that has only ever
/// known this member as a slave uses it as an access point, and stays.
async fn until_relieved(mut orders: watch::Receiver<Orders>, at_arrival: Duty) {
    let has_moved = |duty: &Duty| matches!(duty, Duty::Relay { has_moved: true, .. });
    if has_moved(&at_arrival) {
        let _ = orders.wait_for(|now| now.duty == Duty::Serve).await;
    }
    let _ = orders.wait_for(|now| has_moved(&now.duty)).await;
}

impl Link {
    pub fn note_holder(&self, group: &str, holder: String, relayed_from_ms: Option<u64>) {
        let bytes = HOLDER_BYTES + group.len() + holder.len();
        let mut holders = self.holders.lock();
        let holding = holders.entry((group.to_owned(), holder));
        let holding = holding.or_insert_with(|| Holding { relayed_from_ms, _held: self.memory.note(bytes) });
        // Polls end in any order.
        holding.relayed_from_ms = holding.relayed_from_ms.min(relayed_from_ms);
    }

    /// A reply may have been lost with the connection, and its client's heartbeats would keep those messages hidden.
    fn release_holders(&self, end: End) {
        if self.leaving.is_cancelled() {
            return;
        }
        for ((group, holder), holding) in self.holders.lock().iter() {
            match (holding.relayed_from_ms, &end) {
                // A relaying broker hangs up alike on a client that it has lost, and on one that goes on elsewhere.
                (Some(taken_ms), End::HungUp) => self.ports.handlers.pop.doubt(group, holder, taken_ms),
                _ => self.ports.handlers.pop.release(group, holder),
            }
        }
    }

    /// An open Telemetry stream counts as use, since some SDKs never open it again.
    async fn until_idle(&self) {
        loop {
            sleep(IDLE_MAX).await;
            if !self.is_heard.swap(false, Relaxed) && !self.ports.handlers.sessions.any_on(self.id) {
                return;
            }
        }
    }
}
