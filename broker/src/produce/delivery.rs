//! When a message is to be delivered, as its properties ask. No I/O, and no clock.

use std::time::Duration;

use gantry_protocol::Refused;
use gantry_protocol::properties;
use gantry_protocol::record::PROPERTIES_BYTES_MAX;

use super::illegal;
use crate::config::{Config, DELAY_MS_MAX};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Now,
    /// After a delay level or a retry's pause.
    Delayed {
        due_ms: u64,
    },
    /// The same, and the producer gets a handle by which to recall it.
    Timer {
        due_ms: u64,
    },
    /// Once its transaction commits. The producer is first asked about that at `check_ms`.
    OnCommit {
        check_ms: u64,
    },
}

/// The properties that concern the broker, found in one pass.
#[derive(Default)]
pub struct Wishes<'a> {
    pub has_client_id: bool,
    /// It has been through a broker before, and has the properties that a broker adds.
    pub is_stamped: bool,
    pub producer_group: Option<&'a [u8]>,
    level: Option<&'a [u8]>,
    seconds: Option<&'a [u8]>,
    millis: Option<&'a [u8]>,
    instant: Option<&'a [u8]>,
    is_transactional: bool,
    immunity_seconds: Option<&'a [u8]>,
}

impl<'a> Wishes<'a> {
    #[inline]
    pub fn read(all: &'a [u8]) -> Result<Self, Refused> {
        check_size(all)?;
        let mut wishes = Self::default();
        for (name, value) in properties::pairs(all) {
            match name {
                b"UNIQ_KEY" => wishes.has_client_id = true,
                b"CLUSTER" | b"MSG_REGION" => wishes.is_stamped = true,
                b"PGROUP" => wishes.producer_group = Some(value),
                b"DELAY" => wishes.level = Some(value),
                b"TIMER_DELAY_SEC" => wishes.seconds = Some(value),
                b"TIMER_DELAY_MS" => wishes.millis = Some(value),
                b"TIMER_DELIVER_MS" => wishes.instant = Some(value),
                b"TRAN_MSG" => wishes.is_transactional = value.eq_ignore_ascii_case(b"true"),
                b"CHECK_IMMUNITY_TIME_IN_SECONDS" => wishes.immunity_seconds = Some(value),
                _ => {}
            }
        }
        Ok(wishes)
    }

    /// Whether it names a time from now, rather than an instant.
    #[inline]
    pub fn has_delay(&self) -> bool {
        self.level.or(self.seconds).or(self.millis).is_some()
    }
}

pub fn check_size(properties: &[u8]) -> Result<(), Refused> {
    match properties.len() {
        ..=PROPERTIES_BYTES_MAX => Ok(()),
        size => Err(illegal(format!("the properties take {size} bytes, and the limit is {PROPERTIES_BYTES_MAX}"))),
    }
}

/// Whether a property says when to deliver, and so must not follow a message into its retries.
pub fn is_about_delivery(name: &[u8]) -> bool {
    matches!(name, b"DELAY" | b"TRAN_MSG") || name.starts_with(b"TIMER_")
}

pub struct Schedule<'a> {
    levels: &'a [Duration],
    first_check: Duration,
}

impl<'a> Schedule<'a> {
    #[inline]
    pub fn of(config: &'a Config) -> Self {
        Self { levels: &config.delay_levels, first_check: config.checks.first_after }
    }

    /// The delay of a level, counted from 1. One past the last is the last.
    pub fn level_ms(&self, level: u64) -> u64 {
        self.levels[level.clamp(1, self.levels.len() as u64) as usize - 1].as_millis() as u64
    }

    #[inline]
    pub fn delivery(&self, wishes: &Wishes<'_>, now_ms: u64) -> Result<Delivery, Refused> {
        match (self.delay(wishes, now_ms)?, wishes.is_transactional) {
            (delivery, false) => Ok(delivery),
            (Delivery::Now, true) if wishes.producer_group.is_some() => {
                let wait_ms = match number("CHECK_IMMUNITY_TIME_IN_SECONDS", wishes.immunity_seconds)? {
                    Some(seconds @ 1..) => seconds.saturating_mul(1000).min(DELAY_MS_MAX),
                    _ => self.first_check.as_millis() as u64,
                };
                Ok(Delivery::OnCommit { check_ms: now_ms + wait_ms })
            }
            (Delivery::Now, true) => Err(illegal("a transactional message needs the property PGROUP")),
            (_, true) => Err(illegal("a transactional message cannot be delayed")),
        }
    }

    #[inline]
    fn delay(&self, wishes: &Wishes<'_>, now_ms: u64) -> Result<Delivery, Refused> {
        let is_asked = wishes.has_delay() || wishes.instant.is_some();
        if is_asked { self.asked_delay(wishes, now_ms) } else { Ok(Delivery::Now) }
    }

    fn asked_delay(&self, wishes: &Wishes<'_>, now_ms: u64) -> Result<Delivery, Refused> {
        if let Some(level @ 1..) = number("DELAY", wishes.level)? {
            return Ok(after(self.level_ms(level), now_ms));
        }
        let delay_ms = if let Some(seconds) = number("TIMER_DELAY_SEC", wishes.seconds)? {
            seconds.saturating_mul(1000)
        } else if let Some(millis) = number("TIMER_DELAY_MS", wishes.millis)? {
            millis
        } else if let Some(instant) = number("TIMER_DELIVER_MS", wishes.instant)? {
            instant.saturating_sub(now_ms)
        } else {
            return Ok(Delivery::Now);
        };
        match delay_ms {
            0 => Ok(Delivery::Now),
            1..=DELAY_MS_MAX => Ok(Delivery::Timer { due_ms: now_ms + delay_ms }),
            _ => Err(illegal("a message can be due at most 366 days ahead")),
        }
    }
}

/// Delivery after a pause that is not the producer's to recall.
pub fn after(delay_ms: u64, now_ms: u64) -> Delivery {
    if delay_ms == 0 { Delivery::Now } else { Delivery::Delayed { due_ms: now_ms + delay_ms } }
}

/// A negative time lies in the past, as 0 does.
fn number(name: &str, value: Option<&[u8]>) -> Result<Option<u64>, Refused> {
    let Some(value) = value else { return Ok(None) };
    let text = String::from_utf8_lossy(value);
    let number =
        text.parse::<i64>().map_err(|_| illegal(format!("{name} must be a whole number, not \"{text:.32}\"")))?;
    Ok(Some(number.try_into().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::Delivery::*;
    use super::*;

    fn delivery(properties: &str) -> Option<Delivery> {
        let levels = &[1, 5].map(Duration::from_secs);
        let properties = properties.replace('=', "\u{1}").replace(' ', "\u{2}");
        let schedule = Schedule { levels, first_check: Duration::from_secs(6) };
        schedule.delivery(&Wishes::read(properties.as_bytes()).unwrap(), 100).ok()
    }

    #[test]
    fn a_level_beats_seconds_which_beat_milliseconds_which_beat_an_instant() {
        for (properties, expected) in [
            ("TAGS=a DELAY=0", Now),
            ("TIMER_DELAY_SEC=2 DELAY=1", Delayed { due_ms: 1100 }),
            ("DELAY=99", Delayed { due_ms: 5100 }),
            ("TIMER_DELAY_MS=7 TIMER_DELAY_SEC=2 DELAY=-1", Timer { due_ms: 2100 }),
            ("TIMER_DELIVER_MS=900 TIMER_DELAY_MS=7", Timer { due_ms: 107 }),
            ("TIMER_DELIVER_MS=101", Timer { due_ms: 101 }),
            ("TIMER_DELIVER_MS=100", Now),
            ("TIMER_DELAY_SEC=31622400", Timer { due_ms: 100 + DELAY_MS_MAX }),
            ("TRAN_MSG=true PGROUP=p", OnCommit { check_ms: 6100 }),
            ("TRAN_MSG=true PGROUP=p CHECK_IMMUNITY_TIME_IN_SECONDS=60", OnCommit { check_ms: 60_100 }),
        ] {
            assert_eq!(delivery(properties), Some(expected), "{properties}");
        }
    }

    #[test]
    fn what_cannot_be_kept_is_refused() {
        for properties in [
            "DELAY=soon",
            "TIMER_DELAY_MS=1.5",
            "TIMER_DELAY_SEC=31622401",
            "TIMER_DELAY_SEC=9223372036854775807",
            "TRAN_MSG=true",
            "TRAN_MSG=true PGROUP=p DELAY=1",
        ] {
            assert_eq!(delivery(properties), None, "{properties}");
        }
    }
}
