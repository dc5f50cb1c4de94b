//! `outrider dispatch`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::network::{http_url, network};
use super::nomad::NomadArgs;
use super::settings::{text, warn_of_unknown};
use crate::dispatch::{Demand, Scaler};
use crate::problem::{Problem, Result};
use crate::protocol::Secret;

/// Well inside the 30 requests a second that the v2 API allows.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
#[command(after_help = "The control plane's API token comes from TFE_TOKEN.")]
pub struct Args {
    /// The control plane's URL
    #[arg(long, env = "TFC_ADDRESS", value_name = "URL", value_parser = http_url)]
    address: String,

    /// The organization that owns the pool
    #[arg(long, env = "OUTRIDER_ORGANIZATION", default_value = "default", value_name = "NAME")]
    organization: String,

    /// The agent pool whose runs to serve
    #[arg(long, env = "OUTRIDER_POOL", default_value = "default", value_name = "NAME")]
    pool: String,

    /// The most agents that run at once
    #[arg(long, env = "OUTRIDER_MAX_AGENTS", default_value = "10", value_name = "N")]
    max_agents: NonZeroUsize,

    /// The time between two requests to the control plane
    #[arg(long, env = "OUTRIDER_POLL_INTERVAL", default_value = "3s", value_name = "DURATION")]
    #[arg(value_parser = interval)]
    poll_interval: Duration,

    /// PEM certificates to trust for the control plane, besides the system's
    #[arg(long, env = "OUTRIDER_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,

    #[command(flatten)]
    log: super::logging::LogArgs,

    #[command(flatten)]
    nomad: NomadArgs,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = (SHORTEST_INTERVAL..=Duration::from_secs(3600)).contains(&interval);
    allowed.then_some(interval).ok_or_else(|| "it must be between 100ms and 1h".to_owned())
}

pub async fn main(args: Args) -> Result<()> {
    args.log.start();
    let command = <Args as clap::Args>::augment_args(clap::Command::new("dispatcher"));
    warn_of_unknown(&command, &["OUTRIDER_", "TFE_RUN_PIPELINE_"]);
    let token = text("TFE_TOKEN").map(Secret::from).ok_or_else(|| {
        Problem::new("TFE_TOKEN is not set")
            .hint("set it to an API token that may read the organization's runs")
    })?;
    let demand = Demand {
        client: network(args.ca_file).client_for_tokens()?,
        address: args.address,
        token,
        organization: args.organization,
        pool: args.pool,
        interval: args.poll_interval,
        next_request: tokio::time::Instant::now(),
    };
    let job = args.nomad.agent_job("outrider-pool-agent", "jobs/pool-agent.nomad.hcl")?;
    // As process 1 of a container it would ignore a signal that it does not handle.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = Scaler::new(job, demand, args.max_agents.get()).run() => result,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
