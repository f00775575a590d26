//! `gantry`: the broker, the name server, a cluster on one machine, admin commands, and a client for trying them out.

mod bench;
mod client;
mod consume;
mod credentials;
mod dead_letter;
mod dev;
mod exit;
mod filter;
mod find;
mod group;
mod lag;
mod masters;
mod member;
mod message;
mod migrate;
mod output;
mod send;
mod server;
mod start;
mod status;
mod store;
mod survey;
mod terminal;
mod timer;
mod top;
mod topic;
mod transaction;
mod user;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use gantry_service::{LogFormat, Settings};
use tokio::runtime;

use exit::Exit;

/// A RocketMQ-compatible broker and name server, and the commands to use them.
#[derive(Parser)]
#[command(version, after_help = format!("{}\n\n{}", credentials::HELP, exit::HELP))]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    /// Print results as JSON, for scripts
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Run a whole cluster on this machine, on loopback
    Dev(dev::Args),
    /// Run a broker, or see and change who leads a group
    Broker(server::BrokerArgs),
    /// Run a name server
    Namesrv(server::NamesrvArgs),
    /// Show whether the servers are up, in sync and have room
    Status(masters::Scope),
    /// Watch rates, lag and replication
    Top(top::Args),
    /// Show how far each group is behind in each topic
    Lag(lag::Args),
    /// Tell where a message is, and what each group has made of it
    Why(why::Args),
    /// Print the messages that have a key or an id
    Find(find::Args),
    /// Manage topics
    #[command(subcommand)]
    Topic(topic::Verb),
    /// Manage consumer groups
    #[command(subcommand)]
    Group(group::Verb),
    /// See and redrive the messages that groups have given up on
    #[command(subcommand, visible_alias = "dlq")]
    DeadLetter(dead_letter::Verb),
    /// See the messages that are not due yet
    #[command(subcommand)]
    Timer(timer::Verb),
    /// Manage users, and what they may do
    #[command(subcommand)]
    User(user::Verb),
    /// Manage WebAssembly filters
    #[command(subcommand)]
    Filter(filter::Verb),
    /// See and decide open transactions
    #[command(subcommand)]
    Transaction(transaction::Verb),
    /// Send one message, or each line of a file or of standard input
    Send(send::Args),
    /// Print a topic's messages, and wait for more
    Consume(consume::Args),
    /// Follow a topic's new messages, with their times, tags and keys
    Tail(consume::TailArgs),
    /// Move a live cluster from Apache's brokers to Gantry's, or back
    #[command(subcommand)]
    Migrate(migrate::Verb),
    /// Measure a cluster: send and consume at once, and check that every message arrives
    Bench(Box<bench::Args>),
    /// Check or repair a stopped broker's store
    #[command(subcommand)]
    Store(store::Verb),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let Cli { verb, json } = Cli::parse();
    output::use_json(json);
    let settings = match &verb {
        Verb::Broker(args) => args.common.settings(),
        Verb::Namesrv(args) => args.common.settings(),
        _ => Ok(Default::default()),
    };
    let log_format = settings.as_ref().map_or(LogFormat::Text, |(_, format)| *format);
    gantry_service::init_logging(log_format);
    let outcome = settings.map_err(anyhow::Error::from).and_then(|(settings, _)| run(verb, settings));
    match outcome.and_then(|()| terminal::check_output()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match log_format {
                LogFormat::Text => terminal::note(format_args!("error: {error:#}")),
                LogFormat::Json => tracing::error!("{error:#}"),
            }
            let exit = Exit::of(&error);
            if exit == Exit::Denied {
                terminal::note(credentials::HELP);
            }
            ExitCode::from(exit as u8)
        }
    }
}

/// `settings` are those of a server, and empty for any other command.
fn run(verb: Verb, settings: Settings) -> anyhow::Result<()> {
    let has_no_results = matches!(
        verb,
        Verb::Dev(_)
            | Verb::Namesrv(_)
            | Verb::Broker(server::BrokerArgs { verb: None, .. })
            | Verb::Completions { .. }
    );
    if has_no_results && output::is_json() {
        return Err(Exit::Usage.because("this command has no results to print as JSON"));
    }
    // This counts the cores that a container's limit leaves. On one, a second thread would only add hand-overs.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = match verb {
        Verb::Broker(_) | Verb::Namesrv(_) if cores > 1 => runtime::Builder::new_multi_thread(),
        _ => runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match verb {
            Verb::Dev(args) => dev::run(args).await,
            Verb::Broker(server::BrokerArgs { verb: Some(verb), .. }) => member::run(verb).await,
            Verb::Broker(args) => server::run_broker(args, settings).await,
            Verb::Namesrv(args) => server::run_namesrv(args, settings).await,
            Verb::Status(scope) => status::run(scope).await,
            Verb::Top(args) => top::run(args).await,
            Verb::Lag(args) => lag::run(args).await,
            Verb::Why(args) => why::run(args).await,
            Verb::Find(args) => find::run(args).await,
            Verb::DeadLetter(verb) => dead_letter::run(verb).await,
            Verb::Timer(verb) => timer::run(verb).await,
            Verb::Tail(args) => consume::tail(args).await,
            Verb::Topic(verb) => topic::run(verb).await,
            Verb::Group(verb) => group::run(verb).await,
            Verb::User(verb) => user::run(verb).await,
            Verb::Filter(verb) => filter::run(verb).await,
            Verb::Transaction(verb) => transaction::run(verb).await,
            Verb::Send(args) => send::run(args).await,
            Verb::Consume(args) => consume::run(args).await,
            Verb::Migrate(verb) => migrate::run(verb).await,
            Verb::Bench(args) => bench::run(*args).await,
            Verb::Store(verb) => store::run(verb),
            Verb::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "gantry", &mut script);
                terminal::say(String::from_utf8(script)?);
                Ok(())
            }
        }
    });
    // A read of standard input or a name look-up cannot be interrupted, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_options_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
