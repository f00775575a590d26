//! One client connection: reads requests in bulk, and writes all the replies that are ready in one call.
//!
//! Memory is bounded by not reading: while replies wait unsent, or the writer is behind, TCP holds the client back.
//! What it does hold counts towards a limit for all connections together, through its [`Seat`].

mod away;
mod calls;
mod parting;
mod upstream;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bumpalo::Bump;
use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::{FuturesOrdered, FuturesUnordered};
use gantry_protocol::code::request;
use gantry_protocol::{Encoding, Envelope, Frame, FrameError, FrameReader, Kind, ReadHalf, Refused, Stream, WriteHalf};
use gantry_service::{Dismissal, Door, Seat};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior};
use tracing::{debug, warn};

use self::away::{Away, Next};
use crate::answer::{Answer, Reply};
use crate::duty::{Duty, Orders};
use crate::handlers::Handlers;
use crate::metrics::{Outcome, Requests};
use crate::peer::{Allowance, Library, Notice, Peer};
use crate::produce::{Receipts, Sends};

/// No further request is handled while this many bytes of replies are unsent.
const UNSENT_BYTES_MAX: usize = 1 << 20;
/// What a request that waits for its answer, such as a held pull, is reckoned to hold besides its own bytes.
const WAITING_BYTES: usize = 1536;
/// No further request is handled while this many runs of sends wait to commit.
const COMMITTING_MAX: usize = 256;
/// Clients send a heartbeat every 30 s, so one that completes no frame for this long has gone.
const IDLE_MAX: Duration = Duration::from_secs(120);
const TIDY_PERIOD: Duration = Duration::from_secs(5);
/// How often requests are tried again while the role has changed, and the orders that follow from that have yet to come.
const ORDERS_PAUSE: Duration = Duration::from_millis(1);
/// A stopping broker closes a connection after this long without traffic, as some clients wait out the timeout of
/// every call that a close interrupts.
const QUIET_BEFORE_CLOSE: Duration = Duration::from_millis(100);

/// Serves a client until it leaves, misbehaves or the broker stops.
pub async fn serve(
    socket: TcpStream,
    door: Door,
    peer: Peer,
    notices: mpsc::Receiver<Box<Notice>>,
    handlers: Arc<Handlers>,
) {
    // If this process dies, the client gets a reset, which fails its calls at once. After a clean close it would wait.
    let _ = socket.set_zero_linger();
    let entering = handlers.stopping.run_until_cancelled(door.enter(socket, peer.address));
    let Some((stream, seat)) = entering.await.flatten() else { return };
    let (mut reading, mut writing) = stream.into_split();
    handlers.connected();
    let output = Output { allowance: peer.allowance.clone(), requests: handlers.requests.clone(), ..Output::default() };
    let (input, orders) = (FrameReader::default(), handlers.orders.borrow().clone());
    let away = (orders.duty != Duty::Serve).then(|| Box::new(Away::new(false)));
    let mut connection = Connection { peer, handlers, door, input, output, heard: false, orders, away, hops: 0 };
    let outcome = connection.run(&mut reading, &mut writing, &seat, notices).await;
    // A write half that is dropped by itself closes cleanly first.
    let stream = Stream::reunite(reading, writing);
    if outcome.is_ok() {
        let _ = rustix::net::sockopt::set_socket_linger(stream.socket(), None);
    }
    drop(stream);
    if let Err(error) = outcome {
        debug!(client = %connection.peer.address, %error, "lost a connection");
    }
    connection.handlers.disconnected(&connection.peer, connection.away.is_some() || connection.hops > 0);
}

struct Connection {
    peer: Peer,
    handlers: Arc<Handlers>,
    door: Door,
    input: FrameReader,
    output: Output,
    /// A whole frame has come since the loop last looked.
    heard: bool,
    orders: Orders,
    /// While this member does not serve the client.
    away: Option<Box<Away>>,
    /// How many other members have relayed what comes in.
    hops: u8,
}

/// Replies, from those that still wait for something to those that only wait for the socket.
#[derive(Default)]
struct Output {
    committing: FuturesOrdered<BoxFuture<'static, Receipts>>,
    waiting: FuturesUnordered<BoxFuture<'static, (Envelope, Result<Reply, Refused>)>>,
    unsent: Vec<u8>,
    /// Who waits for the client's reply to each request of ours.
    asked: HashMap<i32, oneshot::Sender<Reply>>,
    last_opaque: i32,
    allowance: Allowance,
    requests: Requests,
}

impl Connection {
    async fn run(
        &mut self,
        reading: &mut ReadHalf,
        writing: &mut WriteHalf,
        seat: &Seat,
        mut notices: mpsc::Receiver<Box<Notice>>,
    ) -> io::Result<()> {
        let handlers = self.handlers.clone();
        let mut stop = std::pin::pin!(handlers.stopping.cancelled());
        let mut pressed = std::pin::pin!(seat.pressed());
        let mut ordered = std::pin::pin!(next_orders(handlers.orders.subscribe(), self.orders.clone()));
        let mut tidy = tokio::time::interval_at(Instant::now() + TIDY_PERIOD, TIDY_PERIOD);
        tidy.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut stopping, mut ended, mut unhandled, mut idle) = (false, false, false, Duration::ZERO);
        loop {
            match self.step(unhandled) {
                Ok(Next::Wait(has_more)) => unhandled = has_more,
                Ok(Next::Reset) => return Err(io::Error::other("the client has to reach another master")),
                Err(error) => {
                    warn!(client = %self.peer.address, %error, "closing a connection");
                    (ended, unhandled, self.away) = (true, false, None);
                }
            }
            if std::mem::take(&mut self.heard) {
                idle = Duration::ZERO;
                seat.progress();
            }
            seat.hold(self.held_bytes());
            let output = &mut self.output;
            let (can_add, can_read) = (output.unsent.len() < UNSENT_BYTES_MAX, output.has_room() && !unhandled);
            let away = self.away.as_deref();
            let (withholds, parts) = (away.is_some_and(|away| away.withholds), away.is_some_and(Away::is_client));
            let awaits_orders = unhandled && self.away.is_none() && output.has_room();
            if ended && output.unsent.is_empty() && output.committing.is_empty() && away.is_none_or(Away::is_flushed) {
                return Ok(());
            }
            tokio::select! {
                biased;
                Some(receipts) = output.committing.next() => output.receipts(&receipts),
                Some((envelope, reply)) = seat.with_room(output.waiting.next()), if can_add => output.reply(envelope, reply),
                Some(notice) = notices.recv(), if can_add => output.request(*notice),
                orders = &mut ordered => {
                    ordered.set(next_orders(handlers.orders.subscribe(), orders.clone()));
                    self.obey(orders);
                }
                () = &mut stop, if !stopping => stopping = true,
                () = &mut pressed => {
                    pressed.set(seat.pressed());
                    self.trim();
                    if !Seat::may_keep(self.held_bytes()) {
                        return Err(self.door.dismiss(self.peer.address, Dismissal::Memory));
                    }
                }
                () = async { tokio::time::sleep(ORDERS_PAUSE).await }, if awaits_orders => {}
                _ = tidy.tick() => {
                    if idle >= IDLE_MAX {
                        return Err(io::ErrorKind::TimedOut.into());
                    } else if !idle.is_zero() {
                        self.trim();
                    }
                    idle += TIDY_PERIOD;
                    self.output.asked.retain(|_, asker| !asker.is_closed());
                }
                count = writing.write(&output.unsent), if !output.unsent.is_empty() && !withholds => drop(output.unsent.drain(..count?)),
                open = async { handlers.room().await; seat.with_room(self.input.fill(reading)).await }, if can_read && !ended => {
                    (ended, unhandled) = (!open?, true);
                }
                // After the read, or a process that was kept waiting would take unread requests for quiet.
                Some(()) = OptionFuture::from(self.away.as_mut().map(|away| away.progress(can_add))) => {}
                () = async { tokio::time::sleep(QUIET_BEFORE_CLOSE).await }, if stopping && !parts && output.is_empty() => return Ok(()),
            }
        }
    }

    fn obey(&mut self, orders: Orders) {
        let is_dismissed = orders.dismissals != self.orders.dismissals;
        if is_dismissed || orders.duty != Duty::Serve {
            self.peer.set_away(true);
            let away = self.away.get_or_insert_with(|| Box::new(Away::new(true)));
            if is_dismissed {
                away.dismiss();
            }
        }
        self.orders = orders;
    }

    /// Does all that can be done without waiting. `unhandled`: there may be requests in the input.
    fn step(&mut self, mut unhandled: bool) -> Result<Next, FrameError> {
        if let Some(mut away) = self.away.take() {
            if !away.is_over(&self.orders.duty) {
                let next = self.step_away(&mut away);
                self.away = Some(away);
                return next;
            }
            self.peer.set_away(false);
            unhandled = true;
        }
        if unhandled && self.output.has_room() && self.handlers.may_serve() {
            unhandled = self.handle_input(usize::MAX)?;
        }
        Ok(Next::Wait(unhandled))
    }

    fn held_bytes(&self) -> usize {
        self.away.as_deref().map_or(0, Away::held_bytes)
            + self.input.capacity()
            + self.output.unsent.capacity()
            + self.peer.allowance.used()
    }

    fn trim(&mut self) {
        self.input.trim();
        self.output.unsent.shrink_to_fit();
    }

    /// Handles up to `count` of the requests received, in order. Returns whether it left some for want of room.
    ///
    /// Each run of sends goes to the store together, so that a message costs no lock and no wake-up of its own.
    fn handle_input(&mut self, count: usize) -> Result<bool, FrameError> {
        let Self { peer, handlers, input, output, heard, hops, .. } = self;
        let arena = Bump::new();
        let mut sends = Sends::new(&arena);
        let mut outcome = Ok(false);
        for frame in input.frames().take(count) {
            *heard = true;
            match frame {
                Err(error) => outcome = Err(error),
                Ok(frame) if frame.envelope.kind == Kind::Reply => output.replied(frame),
                Ok(frame) if frame.command.code == request::RELAYING && frame.envelope.kind == Kind::OneWay => {
                    *hops = frame.command.fields.required("hops").unwrap_or(1)
                }
                Ok(frame) => {
                    let verdict = peer.caller.admit(&frame.command);
                    if verdict.is_ok() && Sends::takes(frame.command.code) {
                        handlers.admission.admit(peer, &frame, &mut sends);
                        continue;
                    }
                    output.committing.extend(sends.take().map(|sends| handlers.producers.store(peer, sends)));
                    peer.library = Library { language: frame.language, version: frame.version };
                    output.answer(&frame, std::time::Instant::now(), handlers.answer(peer, &frame, verdict));
                    if !output.has_room() {
                        return Ok(true);
                    }
                }
            }
        }
        output.committing.extend(sends.take().map(|sends| handlers.producers.store(peer, sends)));
        outcome
    }
}

/// Waits for orders other than `known`. A broker with a fixed role never gets any.
async fn next_orders(mut orders: watch::Receiver<Orders>, known: Orders) -> Orders {
    orders.wait_for(|orders| *orders != known).await.expect("the handlers outlive their connections").clone()
}

impl Output {
    fn has_room(&self) -> bool {
        self.unsent.len() < UNSENT_BYTES_MAX && !self.allowance.is_exhausted() && self.committing.len() < COMMITTING_MAX
    }

    fn is_empty(&self) -> bool {
        self.unsent.is_empty() && !self.is_working()
    }

    fn is_working(&self) -> bool {
        !self.waiting.is_empty() || !self.committing.is_empty()
    }

    fn receipts(&mut self, receipts: &Receipts) {
        receipts.write(&mut self.unsent);
        self.requests.note(receipts.start, receipts.outcomes());
    }

    fn answer(&mut self, frame: &Frame<'_>, start: std::time::Instant, answer: Result<Answer, Refused>) {
        let (request, code) = (frame.envelope, frame.command.code);
        let (reply, tells_failure) = match answer.unwrap_or_else(|refused| Answer::Now(refused.into())) {
            Answer::Now(reply) => {
                self.requests.note(start, [Outcome::new(code, request.kind, reply.code)]);
                return self.reply(request, Ok(reply));
            }
            Answer::Later(reply) => (reply, true),
            Answer::SuccessOnly(reply) => (reply, false),
        };
        let (charge, requests) = (self.allowance.overdraw(WAITING_BYTES + frame.size()), self.requests.clone());
        self.waiting.push(Box::pin(async move {
            let reply = reply.await;
            drop(charge);
            let replied = reply.as_ref().map_or_else(|refused| refused.code, |reply| reply.code);
            requests.note(start, [Outcome::new(code, request.kind, replied).after_waiting()]);
            (if tells_failure || reply.is_ok() { request } else { Envelope { kind: Kind::OneWay, ..request } }, reply)
        }));
    }

    fn request(&mut self, Notice { request, asker, .. }: Notice) {
        self.last_opaque = self.last_opaque.wrapping_add(1);
        let kind = if asker.is_some() { Kind::Request } else { Kind::OneWay };
        request.encode(Envelope { encoding: Encoding::Json, kind, opaque: self.last_opaque }, &mut self.unsent);
        self.asked.extend(asker.map(|asker| (self.last_opaque, asker)));
    }

    fn replied(&mut self, frame: Frame<'_>) {
        if let Some(asker) = self.asked.remove(&frame.envelope.opaque) {
            // It may have given up just now.
            let _ = asker.send(frame.command.into_owned());
        }
    }

    fn reply(&mut self, request: Envelope, reply: Result<Reply, Refused>) {
        if let Some(envelope) = request.reply() {
            reply.unwrap_or_else(Reply::from).encode(envelope, &mut self.unsent);
        }
    }
}
