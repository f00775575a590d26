//! What an accepted socket passes before it is served: the limit on connections, and TLS.
//!
//! TLS shares each port with plain traffic, and is told by the first byte. All waiting is done in the connection's own
//! task, so a slow client never holds up the accept loop.

mod config;
mod seats;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use gantry_protocol::Stream;
use gantry_protocol::tls::Certificate;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, Opts, PullingGauge, Registry};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tracing::{debug, warn};

pub use config::{DoorConfig, read_trust};
pub use seats::Seat;
use seats::Seats;

/// The type of a TLS handshake record. As the start of a frame, it would announce over 350 MiB.
const TLS_FIRST_BYTE: u8 = 0x16;
/// As long as any connection may stay silent.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that rustls gathers of a client's handshake.
const HANDSHAKE_BYTES_MAX: usize = 64 << 10;
/// A flood of refusals is counted in full, and logged this rarely.
const WARNING_PERIOD: Duration = Duration::from_secs(1);

/// Why a server closes a connection that it cannot answer.
#[derive(Debug, thiserror::Error)]
pub enum Dismissal {
    #[error("the server has as many connections as maxConnections or its limit on open files allows")]
    Connections,
    #[error("connections hold more memory than maxBufferedBytes allows, and this one is among the slowest")]
    Memory,
    #[error("it speaks without TLS, and tls.server.mode is enforcing")]
    Plain,
    #[error("its TLS handshake failed: {0}")]
    Handshake(io::Error),
}

impl Dismissal {
    const LABELS: [&str; 4] = ["connections", "memory", "plain", "handshake"];

    fn label(&self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::Memory => "memory",
            Self::Plain => "plain",
            Self::Handshake(_) => "handshake",
        }
    }
}

/// The right to keep one socket open for a client.
pub type Descriptor = OwnedSemaphorePermit;

/// The way into one server, for all of its ports. Clones share it.
#[derive(Clone)]
pub struct Door {
    certificate: Option<Certificate>,
    tls_required: bool,
    seats: Arc<Seats>,
    descriptors: Arc<Semaphore>,
    dismissals: IntCounterVec,
    warned: Arc<Mutex<Option<Instant>>>,
}

impl Door {
    /// Adds its metrics to `registry`, with `prefix` before their names.
    pub fn new(config: &DoorConfig, registry: &Registry, prefix: &str) -> Self {
        const VALID: &str = "the name is valid and unique";
        let gauge = |name: &str, help: &str, value: Box<dyn Fn() -> f64 + Send + Sync>| {
            let gauge = PullingGauge::new(format!("{prefix}{name}"), help, value).expect(VALID);
            registry.register(Box::new(gauge)).expect(VALID);
        };
        let seats = Seats::new(config.connections_max, config.buffered_bytes_max);
        let counted = seats.clone();
        gauge("buffered_bytes", "Memory that connections hold", Box::new(move || counted.bytes() as f64));
        if let Some(certificate) = config.certificate.clone() {
            let expiry = move || certificate.expiry().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            gauge("tls_certificate_expiry_seconds", "When the certificate expires, in Unix time", Box::new(expiry));
        }
        let options =
            Opts::new(format!("{prefix}connections_dismissed_total"), "Connections closed at a limit or rule");
        let dismissals = IntCounterVec::new(options, &["reason"]).expect(VALID);
        for label in Dismissal::LABELS {
            dismissals.with_label_values(&[label]);
        }
        registry.register(Box::new(dismissals.clone())).expect(VALID);
        let (certificate, tls_required) = (config.certificate.clone(), config.tls_required);
        let descriptors = Arc::new(Semaphore::new(config.descriptors_max.min(Semaphore::MAX_PERMITS)));
        Self { certificate, tls_required, seats, descriptors, dismissals, warned: Arc::default() }
    }

    /// `None` if clients have all that they may.
    pub fn descriptor(&self) -> Option<Descriptor> {
        self.descriptors.clone().try_acquire_owned().ok()
    }

    /// Lets a client in, or closes its socket. Call it in the connection's own task.
    pub async fn enter(&self, socket: TcpStream, peer: SocketAddr) -> Option<(Stream, Seat)> {
        let Some(seat) = self.descriptor().and_then(|descriptor| self.seats.take(descriptor)) else {
            // A reset fails the client's calls at once. After a clean close, some wait for their timeout.
            let _ = socket.set_zero_linger();
            self.dismiss(peer, Dismissal::Connections);
            return None;
        };
        let stream = self.open(socket, peer, Some(&seat)).await;
        seat.hold(0);
        Some((stream.inspect_err(|error| debug!(%peer, %error, "a connection ended at its start")).ok()?, seat))
    }

    /// TLS alone, for a port that other servers use and that clients must not crowd them out of.
    pub async fn secure(&self, socket: TcpStream) -> io::Result<Stream> {
        let peer = socket.peer_addr()?;
        self.open(socket, peer, None).await
    }

    /// Counts and logs a connection that the caller is about to close.
    pub fn dismiss(&self, peer: SocketAddr, dismissal: Dismissal) -> io::Error {
        self.dismissals.with_label_values(&[dismissal.label()]).inc();
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() >= WARNING_PERIOD) {
            *warned = Some(Instant::now());
            warn!(%peer, "closing a connection: {dismissal}");
        }
        io::Error::other(dismissal)
    }

    async fn open(&self, socket: TcpStream, peer: SocketAddr, seat: Option<&Seat>) -> io::Result<Stream> {
        let Some(certificate) = &self.certificate else { return Ok(socket.into()) };
        let mut first = [0];
        if timeout(FIRST_BYTE_TIMEOUT, socket.peek(&mut first)).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if first[0] != TLS_FIRST_BYTE {
            return if self.tls_required { Err(self.dismiss(peer, Dismissal::Plain)) } else { Ok(socket.into()) };
        }
        let pressed = async {
            let Some(seat) = seat else { return std::future::pending().await };
            seat.hold(HANDSHAKE_BYTES_MAX);
            seat.pressed().await;
        };
        // Boxed, or every plain connection's task would have room for a handshake.
        let handshake = timeout(HANDSHAKE_TIMEOUT, Box::pin(certificate.handshake(socket)));
        let outcome = tokio::select! {
            outcome = handshake => outcome.unwrap_or_else(|late| Err(late.into())).map_err(Dismissal::Handshake),
            () = pressed => Err(Dismissal::Memory),
        };
        outcome.map_err(|dismissal| self.dismiss(peer, dismissal))
    }
}
