//! `gantry broker` and `gantry namesrv`: start from a file, serve until told to stop, then stop cleanly.

use std::io;
use std::path::PathBuf;
use std::pin::pin;

use gantry_broker::Broker;
use gantry_namesrv::NameServer;
use gantry_service::{LogFormat, Settings, SettingsError};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct BrokerArgs {
    #[command(subcommand)]
    pub verb: Option<crate::member::Verb>,
    #[command(flatten)]
    pub common: Common,
    /// Name servers, as host:port;host:port [default: namesrvAddr in the file, then NAMESRV_ADDR]
    #[arg(short, long, value_name = "ADDRS")]
    namesrv: Option<String>,
}

#[derive(clap::Args)]
pub struct NamesrvArgs {
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct Common {
    /// The settings, as Java properties
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also stop when standard input ends. This ties a server to `gantry dev`, however that ends.
    #[arg(long, hide = true)]
    stop_with_stdin: bool,
}

enum Stop {
    ThisServer,
    WholeCluster,
}

impl Common {
    /// Reads the file, which may be a pipe, and the one key in it that is needed before anything can be logged.
    pub fn settings(&self) -> Result<(Settings, LogFormat), SettingsError> {
        let mut settings = Settings::load(self.config.as_deref())?;
        let log_format = LogFormat::read(&mut settings)?;
        Ok((settings, log_format))
    }

    fn stop_request(&self) -> io::Result<impl Future<Output = Stop>> {
        let signal = gantry_service::stop_signal()?;
        let input_end = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
        Ok(async {
            tokio::select! {
                () = signal => Stop::ThisServer,
                _ = input_end, if self.stop_with_stdin => Stop::WholeCluster,
            }
        })
    }
}

pub async fn run_broker(BrokerArgs { common, namesrv, .. }: BrokerArgs, settings: Settings) -> anyhow::Result<()> {
    let mut stop_request = pin!(common.stop_request()?);
    let config = gantry_broker::Config::load(settings, namesrv.as_deref())?;
    // A start can wait for long, on a name server for one. Leaving it midway is no worse than a crash.
    let broker = tokio::select! {
        started = Broker::start(config) => started?,
        _ = &mut stop_request => return Ok(()),
    };
    match stop_request.await {
        Stop::ThisServer => broker.stop().await,
        Stop::WholeCluster => broker.stop_without_handover().await,
    }
}

pub async fn run_namesrv(NamesrvArgs { common }: NamesrvArgs, settings: Settings) -> anyhow::Result<()> {
    let stop_request = common.stop_request()?;
    let server = NameServer::start(&gantry_namesrv::Config::load(settings)?)?;
    stop_request.await;
    server.stop().await;
    Ok(())
}
