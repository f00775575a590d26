//! `gantry top`: rates, lag and replication, as they change.

mod screen;

use std::cmp::Reverse;
use std::io::{self, IsTerminal};
use std::time::Duration;

use gantry_protocol::survey::LagRow;
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval};

use crate::masters::{Masters, Scope};
use crate::output::{self, Table};
use crate::status::{self, Broker};
use crate::survey::{self, Only, Topic};
use crate::terminal::{escape_line, is_output_open};
use screen::Screen;

/// The most topics, and lags, in a view that no window bounds.
const ROWS_MAX: usize = 20;
/// The lines of a view that are not a broker, a problem, a topic or a lag.
const FIXED_LINES: usize = 7;

#[derive(clap::Args)]
pub struct Args {
    /// The pause between two views
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_interval)]
    interval: Duration,
    /// Print this many views, one below the other [default: 1 off a terminal]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    scope: Scope,
}

fn parse_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = gantry_service::parse_time(text).map_err(anyhow::Error::msg)?;
    anyhow::ensure!((Duration::from_millis(100)..=Duration::from_hours(24)).contains(&interval), "use 100ms to 24h");
    Ok(interval)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    time_ms: u64,
    brokers: Vec<Broker>,
    problems: Vec<String>,
    /// Those with traffic, busiest first.
    topics: Vec<Topic>,
    /// Those with traffic or a lag, furthest behind first.
    lags: Vec<LagRow>,
}

pub async fn run(Args { interval: period, count, scope }: Args) -> anyhow::Result<()> {
    let stop_signal = gantry_service::stop_signal()?;
    let mut masters = scope.masters().await?.quiet();
    let is_live = count.is_none() && !output::is_json() && io::stdout().is_terminal() && Screen::is_possible();
    let screen = is_live.then(Screen::open);
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let show = async {
        for round in 0..count.unwrap_or(if is_live { u64::MAX } else { 1 }) {
            ticks.tick().await;
            let view = View::take(&mut masters).await;
            match &screen {
                Some(screen) => screen.draw(&view.text(view.rows_within(Screen::height()))),
                None => output::show(&view, || if round == 0 { "" } else { "\n" }.to_owned() + &view.text(ROWS_MAX)),
            }
            if !is_output_open() {
                break;
            }
        }
    };
    tokio::select! {
        () = show => Ok(()),
        () = stop_signal => Ok(()),
        ended = Screen::follow_keys(screen.as_ref()) => ended,
    }
}

impl View {
    /// What cannot be reached becomes a problem in the view: an outage is when people look.
    async fn take(masters: &mut Masters) -> Self {
        let mut problems: Vec<_> = masters.refresh().await.err().iter().map(|error| format!("{error:#}")).collect();
        let (masters, busy) = (&*masters, Only { busy: true, ..Only::default() });
        let (brokers, topics, lags) =
            tokio::join!(status::brokers(masters), survey::topics(masters, busy), survey::lags(masters, busy));
        problems.extend(brokers.iter().flat_map(Broker::problems));
        let (mut topics, mut lags) = (topics.unwrap_or_default(), lags.unwrap_or_default());
        if masters.complete().is_err() {
            problems.push("the topics and lags of some brokers are missing".to_owned());
        }
        topics.sort_by(|one, other| other.rate.messages_per_second.total_cmp(&one.rate.messages_per_second));
        lags.sort_by_key(|row| Reverse((row.lag, row.rate.messages_per_second as u64)));
        Self { time_ms: gantry_service::now_ms(), brokers, problems, topics, lags }
    }

    /// How long each of the two lists may be. What one leaves, the other gets.
    fn rows_within(&self, height: usize) -> usize {
        let free = height.saturating_sub(FIXED_LINES + self.brokers.len() + self.problems.len());
        (free / 2).max(free.saturating_sub(self.topics.len().min(self.lags.len())))
    }

    fn text(&self, rows_max: usize) -> String {
        let topics = self.topics.iter().take(rows_max).map(|Topic { name, rate, messages, .. }| {
            [name.clone(), output::rate(*rate), output::bytes(rate.bytes_per_second as u64), messages.to_string()]
        });
        let lags = self.lags.iter().take(rows_max);
        let lags = lags.map(|row| [row.group.clone(), row.topic.clone(), output::rate(row.rate), row.lag.to_string()]);
        let problems: String = self.problems.iter().map(|problem| format!("\n! {}", escape_line(problem))).collect();
        format!(
            "{}  {} with traffic, total lag {}. Rates are over 10 s\n\n{}{problems}\n\n{}\n\n{}",
            output::time(self.time_ms),
            output::count(self.topics.len() as u64, "topic"),
            self.lags.iter().map(|row| row.lag).sum::<u64>(),
            status::table(&self.brokers),
            Table::of(["TOPIC", "IN/S", "BYTES/S", "MESSAGES"], topics),
            Table::of(["GROUP", "TOPIC", "OUT/S", "LAG"], lags),
        )
    }
}
