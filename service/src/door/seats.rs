//! The count of a server's connections, and of the memory that they hold between them.
//!
//! To stop reading when memory is short would let stalled clients block everyone, as a partial frame frees nothing. So
//! the worst holders are told to give theirs back: those with the most bytes, held for the longest with no progress.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Poll;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Descriptor;

/// What a connection may hold without being counted: the buffers of an idle one.
const FREE_BYTES: usize = 8 << 10;
/// The longest that others wait for pressed holders, which need only their next turn on a thread.
const RELIEF_MS_MAX: u64 = 1000;

pub(super) struct Seats {
    count_max: usize,
    bytes_max: usize,
    bytes: AtomicUsize,
    /// How many holders have been pressed and have yet to notice, and when the last was.
    pressed: AtomicUsize,
    pressed_ms: AtomicU64,
    opened: Instant,
    last_id: AtomicU64,
    holders: Mutex<HashMap<u64, Arc<Holder>>>,
}

#[derive(Default)]
struct Holder {
    bytes: AtomicUsize,
    /// Milliseconds from [`Seats::opened`] to its last progress.
    progress_ms: AtomicU64,
    is_pressed: AtomicBool,
    pressed: Notify,
}

/// One connection's place among them. Dropping it frees the place, and what it held.
pub struct Seat {
    id: u64,
    holder: Arc<Holder>,
    seats: Arc<Seats>,
    _descriptor: Descriptor,
}

impl Seats {
    pub fn new(count_max: usize, bytes_max: usize) -> Arc<Self> {
        let (bytes, pressed, pressed_ms, last_id, holders) = Default::default();
        Arc::new(Self { count_max, bytes_max, bytes, pressed, pressed_ms, opened: Instant::now(), last_id, holders })
    }

    /// `None` if all are taken.
    pub fn take(self: &Arc<Self>, descriptor: Descriptor) -> Option<Seat> {
        let (id, holder) = (self.last_id.fetch_add(1, Relaxed), Arc::<Holder>::default());
        let mut holders = self.holders.lock();
        (holders.len() < self.count_max).then(|| {
            holders.insert(id, holder.clone());
            Seat { id, holder, seats: self.clone(), _descriptor: descriptor }
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    fn now_ms(&self) -> u64 {
        self.opened.elapsed().as_millis() as u64
    }

    /// Presses enough holders to bring the total an eighth below the limit, so that this walk is rare.
    fn press(&self) {
        let holders = self.holders.lock();
        let mut total = self.bytes();
        if total <= self.bytes_max {
            return;
        }
        let now_ms = self.now_ms();
        let weighed = holders.values().map(|holder| {
            let stalled_ms = now_ms.saturating_sub(holder.progress_ms.load(Relaxed));
            ((holder.bytes.load(Relaxed) as u64).saturating_mul(stalled_ms + 1), holder)
        });
        let mut weighed: Vec<_> = weighed.filter(|&(weight, _)| weight > 0).collect();
        weighed.sort_unstable_by_key(|&(weight, _)| weight);
        while total > self.bytes_max - self.bytes_max / 8
            && let Some((_, holder)) = weighed.pop()
        {
            // Its bytes count as freed from now, or each growth before it wakes would press others too.
            let bytes = holder.bytes.swap(0, Relaxed);
            total = self.bytes.fetch_sub(bytes, Relaxed).saturating_sub(bytes);
            self.pressed_ms.store(now_ms, Relaxed);
            if !holder.is_pressed.swap(true, Relaxed) {
                self.pressed.fetch_add(1, Relaxed);
            }
            holder.pressed.notify_one();
        }
    }

    #[inline]
    fn awaits_relief(&self) -> bool {
        self.pressed.load(Relaxed) != 0 && self.now_ms() < self.pressed_ms.load(Relaxed) + RELIEF_MS_MAX
    }
}

impl Seat {
    /// Says how much the connection holds now. It costs one load unless that has changed.
    #[inline]
    pub fn hold(&self, bytes: usize) {
        let counted = bytes.saturating_sub(FREE_BYTES);
        if self.holder.bytes.load(Relaxed) != counted {
            self.recount(counted);
        }
    }

    /// Says that the client has moved on: a whole request has come.
    pub fn progress(&self) {
        self.holder.progress_ms.store(self.seats.now_ms(), Relaxed);
    }

    /// Ends when memory is short and this connection must free all that it holds, or close. Safe to cancel.
    pub async fn pressed(&self) {
        self.holder.pressed.notified().await;
        self.relieve();
    }

    /// Does work that may take memory, but lets pressed connections free theirs first. Otherwise thousands that wake
    /// together would each take their share before the first had given any back.
    pub async fn with_room<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if self.seats.awaits_relief() {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            work.as_mut().poll(cx)
        })
        .await
    }

    /// Whether a connection that was pressed, and still holds this much, may stay.
    pub fn may_keep(bytes: usize) -> bool {
        bytes <= FREE_BYTES
    }

    fn relieve(&self) {
        if self.holder.is_pressed.swap(false, Relaxed) {
            self.seats.pressed.fetch_sub(1, Relaxed);
        }
    }

    fn recount(&self, bytes: usize) {
        // Adding comes first, so that the total never dips below the sum of its parts.
        self.seats.bytes.fetch_add(bytes, Relaxed);
        let before = self.holder.bytes.swap(bytes, Relaxed);
        let total = self.seats.bytes.fetch_sub(before, Relaxed) - before;
        if before == 0 {
            self.progress();
        }
        if bytes > before && total > self.seats.bytes_max {
            self.seats.press();
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.hold(0);
        self.seats.holders.lock().remove(&self.id);
        self.relieve();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    fn take(seats: &Arc<Seats>) -> Option<Seat> {
        seats.take(Arc::new(tokio::sync::Semaphore::new(1)).try_acquire_owned().unwrap())
    }

    #[test]
    fn a_seat_is_free_again_once_dropped() {
        let seats = Seats::new(1, MIB);
        let seat = take(&seats).unwrap();
        seat.hold(FREE_BYTES + 5);
        assert!(take(&seats).is_none());
        assert_eq!(seats.bytes(), 5);
        drop(seat);
        assert_eq!(seats.bytes(), 0);
        assert!(take(&seats).is_some());
    }

    #[test]
    fn the_stalled_are_pressed_before_a_larger_holder_that_moves() {
        let seats = Seats::new(3, 8 * MIB);
        let [idle, stalled, moving] = [(); 3].map(|()| take(&seats).unwrap());
        idle.hold(FREE_BYTES);
        stalled.hold(4 * MIB);
        std::thread::sleep(Duration::from_millis(200));
        moving.hold(5 * MIB);
        assert_eq!(idle.with_room(async {}).now_or_never(), None);
        let pressed = [&idle, &stalled, &moving].map(|seat| seat.pressed().now_or_never().is_some());
        assert_eq!(pressed, [false, true, false]);
        assert_eq!(idle.with_room(async {}).now_or_never(), Some(()));
        assert_eq!(seats.bytes(), 5 * MIB - FREE_BYTES);
    }
}
