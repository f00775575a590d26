//! A connection to a member that does not serve clients just now: it holds their requests, relays them to the master,
//! or parts with the client. Requests about the member itself are answered as ever.

use std::time::Duration;

use futures::future::OptionFuture;
use gantry_protocol::code::request;
use gantry_protocol::{Frame, FrameError, FrameReader, Kind, Language};
use tokio::time::{Instant, sleep_until};

use super::calls::{Call, Calls, goes_away};
use super::parting::{Parting, Traffic, Verdict};
use super::upstream::Upstream;
use super::{Connection, Output};
use crate::duty::Duty;

/// Clients give up on a send after 3 s, and should be answered first.
const HOLD_MAX: Duration = Duration::from_secs(2);
/// A client that has connected after the address moved is relayed this long, so that it is not sent away twice over.
const STAY_MIN: Duration = Duration::from_secs(1);
/// Time for a dismissed client to make again the pulls that were held here, so that parting can answer them its way.
const DISMISSAL_NOTICE: Duration = Duration::from_millis(100);
/// Members that take each other for the master must not relay in a circle.
const HOPS_MAX: u8 = 3;
/// A reset discards what the kernel has yet to send, and it sends only about this much at once.
const FLIGHT_BYTES: usize = 8 << 10;
const DELIVERY_TIME: Duration = Duration::from_millis(200);

pub struct Away {
    /// Others have asked only about this member, and may stay.
    is_client: bool,
    goes_away: bool,
    is_java: bool,
    dismissed_at: Option<Instant>,
    stays_until: Instant,
    held_until: Option<Instant>,
    parting: Option<Parting>,
    /// Once all is answered: the earliest time for the reset, and the latest.
    reset_between: Option<(Instant, Instant)>,
    calls: Calls,
    upstream: Option<Upstream>,
    wake_at: Option<Instant>,
    pub withholds: bool,
}

/// What the connection does next.
pub enum Next {
    /// Wait for something to happen. `true` if requests are left, so that no more should be read.
    Wait(bool),
    Reset,
}

/// What became of the first request in the input.
enum Taken {
    Whole(usize),
    ForThisMember,
    NotYet,
}

impl Away {
    pub fn new(was_served: bool) -> Self {
        Self {
            is_client: was_served,
            goes_away: false,
            is_java: false,
            dismissed_at: None,
            stays_until: Instant::now() + if was_served { Duration::ZERO } else { STAY_MIN },
            held_until: None,
            parting: None,
            reset_between: None,
            calls: Calls::default(),
            upstream: None,
            wake_at: None,
            withholds: false,
        }
    }

    pub fn dismiss(&mut self) {
        if self.is_client {
            self.dismissed_at.get_or_insert(Instant::now() + DISMISSAL_NOTICE);
        }
    }

    /// Whether the client can be served here again.
    pub fn is_over(&self, duty: &Duty) -> bool {
        *duty == Duty::Serve && self.upstream.is_none() && self.parting.is_none() && self.dismissed_at.is_none()
    }

    pub fn is_client(&self) -> bool {
        self.is_client
    }

    pub fn is_flushed(&self) -> bool {
        self.upstream.as_ref().is_none_or(Upstream::is_flushed)
    }

    pub fn held_bytes(&self) -> usize {
        self.calls.held_bytes() + self.upstream.as_ref().map_or(0, Upstream::held_bytes)
    }

    /// Waits until there may be something to do. Safe to cancel.
    pub async fn progress(&mut self, may_read: bool) {
        tokio::select! {
            Some(()) = OptionFuture::from(self.upstream.as_mut().map(|upstream| upstream.progress(may_read))) => {}
            Some(()) = OptionFuture::from(self.wake_at.map(sleep_until)) => {}
            else => std::future::pending().await,
        }
    }

    /// Passes on what the master has sent.
    fn take_from_master(&mut self, unsent: &mut Vec<u8>) -> Result<(), FrameError> {
        let Some(upstream) = &mut self.upstream else { return Ok(()) };
        let mut copy = Vec::new();
        while let Some((bytes, Frame { envelope, .. })) = peek(&upstream.input, &mut copy)? {
            if envelope.kind != Kind::Reply || self.calls.answered(envelope.opaque) {
                unsent.extend_from_slice(bytes);
            }
            upstream.input.skip(bytes.len());
        }
        if upstream.is_lost() {
            self.calls.park_relayed_pulls();
            self.calls.give_up_relayed(unsent);
        }
        Ok(())
    }

    /// When parting is to begin, if that is known.
    fn parting_time(&self, now: Instant, duty: &Duty, hops: u8, is_stopping: bool) -> Option<Instant> {
        let leads = |upstream: &Upstream| matches!(duty, Duty::Relay { master, .. } if *master == upstream.master);
        let is_cut_off = self.upstream.as_ref().is_some_and(|upstream| upstream.is_lost() || !leads(upstream));
        // The member that relays a client to this one sees for itself when the address has moved.
        let has_moved = matches!(duty, Duty::Relay { has_moved: true, .. }) && hops == 0;
        let times = [(is_cut_off || is_stopping).then_some(now), has_moved.then_some(self.stays_until)];
        times.into_iter().chain([self.dismissed_at, self.held_until]).flatten().min().filter(|_| self.is_client)
    }

    fn part(&mut self, now: Instant, output: &mut Output) {
        let (is_flushed, Some(parting)) = (self.is_flushed(), &mut self.parting) else { return };
        if self.goes_away {
            self.calls.give_up_parked(&mut output.unsent);
        }
        let traffic = Traffic {
            is_busy: self.calls.has_relayed() || !is_flushed || output.is_working(),
            has_replies: self.calls.has_parked() || !output.unsent.is_empty(),
            goes_away: self.goes_away,
        };
        match parting.judge(now, traffic) {
            Verdict::Wait { until, withhold } => {
                (self.wake_at, self.withholds) = (Some(until), withhold && output.unsent.len() < FLIGHT_BYTES);
            }
            Verdict::Finish => {
                self.calls.give_up_relayed(&mut output.unsent);
                self.calls.give_up_parked(&mut output.unsent);
                let earliest = if output.unsent.len() < FLIGHT_BYTES { now } else { now + DELIVERY_TIME };
                (self.reset_between, self.withholds) = (Some((earliest, now + 2 * DELIVERY_TIME)), false);
            }
        }
    }
}

impl Connection {
    /// Does all that can be done without waiting.
    pub(super) fn step_away(&mut self, away: &mut Away) -> Result<Next, FrameError> {
        let (now, duty) = (Instant::now(), self.orders.duty.clone());
        let mut has_more = true;
        if away.reset_between.is_none() {
            away.take_from_master(&mut self.output.unsent)?;
            has_more = self.take_requests(away, now)?;
            away.wake_at = away.parting_time(now, &duty, self.hops, self.handlers.stopping.is_cancelled());
            if away.parting.is_none() && away.wake_at.is_some_and(|time| time <= now) {
                away.parting = Some(Parting::new(now, if away.is_java { away.calls.relayed_sends() } else { 0 }));
                away.calls.park_relayed_pulls();
                has_more = self.take_requests(away, now)?;
            }
            away.part(now, &mut self.output);
        }
        if let Some((earliest, latest)) = away.reset_between {
            let time = if self.output.unsent.is_empty() { earliest } else { latest };
            away.wake_at = Some(time);
            return Ok(if time <= now { Next::Reset } else { Next::Wait(true) });
        }
        Ok(Next::Wait(has_more))
    }

    /// Returns whether it left some.
    fn take_requests(&mut self, away: &mut Away, now: Instant) -> Result<bool, FrameError> {
        let mut copy = Vec::new();
        while self.output.has_room() {
            match self.take_request(away, now, &mut copy)? {
                Some(Taken::Whole(bytes)) => self.input.skip(bytes),
                Some(Taken::ForThisMember) => drop(self.handle_input(1)?),
                Some(Taken::NotYet) => break,
                None => return Ok(false),
            }
            self.heard = true;
        }
        Ok(true)
    }

    fn take_request(&mut self, away: &mut Away, now: Instant, copy: &mut Vec<u8>) -> Result<Option<Taken>, FrameError> {
        let Some((bytes, frame)) = peek(&self.input, copy)? else { return Ok(None) };
        let (call, whole) = (Call::of(&frame), Ok(Some(Taken::Whole(bytes.len()))));
        let is_ours = match frame.envelope.kind {
            Kind::Reply => away.upstream.is_none() || self.output.asked.contains_key(&frame.envelope.opaque),
            _ => is_about_the_member(frame.command.code),
        };
        if is_ours {
            return Ok(Some(Taken::ForThisMember));
        }
        away.is_client = true;
        (away.goes_away, away.is_java) = (goes_away(&frame), frame.language == Language::Java);
        let has_room = away.calls.has_room() && away.upstream.as_ref().is_none_or(Upstream::has_room);
        if !has_room || away.parting.as_ref().is_some_and(|parting| !parting.takes_requests(now)) {
            return Ok(Some(Taken::NotYet));
        }
        if let Some(parting) = &mut away.parting {
            let is_stranded = parting.on_request(now, away.is_java && call.is_some_and(|call| call.is_send()));
            match call {
                Some(call) if away.goes_away => call.send_away(&mut self.output.unsent),
                Some(_) if is_stranded => {}
                Some(call) if call.is_pull() => away.calls.park(call),
                _ if self.relay(away, bytes, call) => {}
                _ => call.into_iter().for_each(|call| call.give_up(&mut self.output.unsent)),
            }
            return whole;
        }
        if !self.relay(away, bytes, call) {
            away.held_until.get_or_insert(now + HOLD_MAX);
            return Ok(Some(Taken::NotYet));
        }
        away.held_until = None;
        whole
    }

    /// Returns whether there is a master to relay to.
    fn relay(&self, away: &mut Away, frame: &[u8], call: Option<Call>) -> bool {
        if let (Duty::Relay { master, .. }, ..HOPS_MAX, None) = (&self.orders.duty, self.hops, away.dismissed_at) {
            away.upstream.get_or_insert_with(|| {
                Upstream::dial(master.clone(), self.handlers.dialer.unsigned(), self.hops + 1, self.door.descriptor())
            });
        }
        let Some(upstream) = away.upstream.as_mut().filter(|upstream| !upstream.is_lost()) else { return false };
        upstream.forward(frame);
        call.into_iter().for_each(|call| away.calls.relay(call));
        true
    }
}

/// The next frame, as it came and decoded. Decoding overwrites its header, so that is done in `copy`.
fn peek<'a, 'b>(input: &'a FrameReader, copy: &'b mut Vec<u8>) -> Result<Option<(&'a [u8], Frame<'b>)>, FrameError> {
    let Some(bytes) = input.peek()? else { return Ok(None) };
    bytes.clone_into(copy);
    Ok(Frame::take(&mut copy.as_mut_slice())?.map(|frame| (bytes, frame)))
}

fn is_about_the_member(code: i32) -> bool {
    use request::*;
    // The operator polls every member for these, and must not be taken for a client that has lost its way.
    let is_polled = matches!(code, GET_STANDING | GET_BROKER_CONFIG | GET_SPACE | GET_PHASE | GET_LISTENERS);
    let is_status = matches!(code, GET_BROKER_RUNTIME_INFO | GET_BROKER_HA_STATUS | GET_BROKER_EPOCH_CACHE);
    is_polled || is_status || matches!(code, HAND_OVER | PROMOTE | UPDATE_BROKER_CONFIG | RELAYING)
}
