//! The forms that values take in `broker.conf`.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use gantry_service::{parse_time, split_list};

use super::DELAY_MS_MAX;

pub fn parse_host(text: &str) -> Result<String, String> {
    let is_valid = match text.parse::<Ipv4Addr>() {
        Ok(address) => !address.is_unspecified(),
        Err(_) => {
            text.contains(|c: char| c.is_ascii_alphabetic())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        }
    };
    let expected = "expected an IPv4 address or a host name at which others reach this broker, with no port";
    if is_valid { Ok(text.to_owned()) } else { Err(expected.to_owned()) }
}

pub fn parse_dir(text: &str) -> Result<PathBuf, String> {
    // Java would keep these as part of the name, and the broker would start empty in a new folder.
    if text.starts_with(['"', '\'', '$']) || text.split_whitespace().any(|word| word.starts_with('#')) {
        return Err("expected a plain path, with no quotes or variables".to_owned());
    }
    if text.get(1..2) == Some(":") {
        return Err("expected a path of this machine, not one of Windows".to_owned());
    }
    match text.strip_prefix("~/") {
        Some(rest) => Ok(std::env::home_dir().ok_or("this user has no home folder, so give a full path")?.join(rest)),
        None => Ok(text.into()),
    }
}

/// Whole hours, as Apache has it, or a time with a unit.
pub fn parse_retention(text: &str) -> Result<Duration, String> {
    text.parse::<u32>().map(|hours| Duration::from_hours(hours.into())).or_else(|_| parse_time(text))
}

/// Whole milliseconds, as Apache has it, or a time with a unit.
pub fn parse_millis(text: &str, range: RangeInclusive<u128>) -> Result<Duration, String> {
    let time = text.parse().map(Duration::from_millis).or_else(|_| parse_time(text))?;
    let expected = || format!("expected {} to {} milliseconds", range.start(), range.end());
    if range.contains(&time.as_millis()) { Ok(time) } else { Err(expected()) }
}

pub fn parse_levels(text: &str) -> Result<Vec<Duration>, String> {
    let levels = split_list(text).flat_map(str::split_whitespace).map(parse_time).collect::<Result<Vec<_>, _>>()?;
    if levels.is_empty() || levels.iter().any(|delay| delay.as_millis() > DELAY_MS_MAX.into()) {
        return Err("expected times of up to a year with spaces between them, such as 1s 5m 2h 1d".to_owned());
    }
    Ok(levels)
}

pub fn parse_hours(text: &str) -> Result<Vec<u8>, String> {
    let hours = split_list(text).map(|hour| hour.parse().ok().filter(|&hour| hour < 24));
    hours
        .collect::<Option<_>>()
        .ok_or_else(|| "expected hours of the day from 00 to 23, such as 04 or 04;16".to_owned())
}
