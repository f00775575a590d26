//! Results: text and tables for people, and with `--json` one line of JSON for scripts.

mod consent;
mod table;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gantry_protocol::survey::Rate;
use gantry_service::now_ms;
use indicatif::{BinaryBytes, ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

pub use consent::Consent;
pub use table::Table;

use crate::terminal::{escape_line, is_unsafe, say};

static JSON: AtomicBool = AtomicBool::new(false);

pub fn use_json(wanted: bool) {
    JSON.store(wanted, Ordering::Relaxed);
}

pub fn is_json() -> bool {
    JSON.load(Ordering::Relaxed)
}

/// Prints `value` for a script, or `text` for a person.
pub fn show<T: Display>(value: &impl Serialize, text: impl FnOnce() -> T) {
    if is_json() { say(json(value)) } else { say(text()) }
}

/// Prints `rows` as a JSON array, or as a table of their `cells`.
pub fn table<T: Serialize, const N: usize>(rows: &[T], heading: [&str; N], cells: impl Fn(&T) -> [String; N]) {
    show(&rows, || Table::of(heading, rows.iter().map(cells)));
}

/// One line. JSON lets some control codes stand in a string, so those get escapes here.
pub fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("results have only text as keys");
    if !text.contains(is_unsafe) {
        return text;
    }
    text.chars().map(|it| if is_unsafe(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() }).collect()
}

/// A bar on standard error, or a count where the `total` is not known. It is drawn only on a terminal, and goes when
/// it is dropped.
pub fn progress(doing: &str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {human_pos}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_message(escape_line(doing)).with_finish(ProgressFinish::AndClear)
}

/// In UTC, to the second.
pub fn time(epoch_ms: u64) -> String {
    format!("{:.0}", Timestamp::from_millisecond(epoch_ms.cast_signed()).unwrap_or(Timestamp::MAX))
}

/// In its two largest units, as `2h5m`.
pub fn span(ms: u64) -> String {
    let rounded = if ms < 1000 { Duration::from_millis(ms) } else { Duration::from_secs(ms / 1000) };
    humantime::format_duration(rounded).to_string().split(' ').take(2).collect()
}

/// The time since then.
pub fn age(epoch_ms: u64) -> String {
    span(now_ms().saturating_sub(epoch_ms))
}

/// The time until then.
pub fn wait(epoch_ms: u64) -> String {
    span(epoch_ms.saturating_sub(now_ms()))
}

/// Messages a second.
pub fn rate(Rate { messages_per_second: rate, .. }: Rate) -> String {
    format!("{rate:.*}", usize::from(rate > 0.0 && rate < 10.0))
}

/// As `1 message` or `2 messages`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn bytes(count: u64) -> String {
    BinaryBytes(count).to_string().replace(' ', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_holds_no_control_code_and_means_the_same() {
        let text = "订单\x1b[2J\u{9b}\x7f\u{202e}\n";
        assert_eq!(json(&text), r#""订单\u001b[2J\u009b\u007f\u202e\n""#);
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }

    #[test]
    fn a_bar_spells_out_a_name_that_a_server_gave() {
        assert_eq!(progress("a\x1b[2J\u{200f}\n", None).message(), r"a\u{1b}[2J\u{200f}\n");
    }

    #[test]
    fn a_span_keeps_two_units() {
        assert_eq!([0, 250, 61_900, 7_505_000].map(span), ["0s", "250ms", "1m1s", "2h5m"]);
    }
}
