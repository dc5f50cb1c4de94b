//! `outrider agent`, with the flags and variables of `tfc-agent`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args as _;
use reqwest::Url;
use tracing::level_filters::LevelFilter;

use super::error::CommandError::{self, BadUsage};
use super::runner_args::RunnerArgs;
use super::signals::stop_on_signals;
use crate::agent::{self, Connection};
use crate::logs::Secrets;
use crate::problem::{Problem, Result};
use crate::protocol::{Secret, random_id};
use crate::runner::{StopReason, node};
use crate::sandbox::shield_this_process;
use crate::telemetry::{self, TelemetrySettings};

const JOB_TYPES: [&str; 2] = ["plan", "apply"];

/// Nomad writes the identity named `outrider` to this file in the task's secrets directory.
const IDENTITY_FILE: &str = "nomad_outrider.jwt";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The control plane's URL
    #[arg(long, env = "TFC_ADDRESS", value_name = "URL")]
    address: Option<String>,
    /// A ticket for one job, or a pool's token
    #[arg(long, env = "TFC_AGENT_TOKEN")]
    token: Option<Secret>,
    /// What the control plane calls this agent [default: a random name]
    #[arg(long, env = "TFC_AGENT_NAME")]
    name: Option<String>,
    /// The job types to take, of plan and apply
    #[arg(long, env = "TFC_AGENT_ACCEPT", value_name = "TYPES", default_value = "plan,apply")]
    accept: String,

    /// Keep running, and start a fresh agent for each job
    #[arg(long, env = "OUTRIDER_REPEAT")]
    repeat: bool,
    /// Say which sandbox and rescue directory a job would get on this node, and exit
    #[arg(long)]
    check: bool,

    /// How long the agent has between a signal and being killed; set it to Nomad's kill_timeout
    #[arg(long, env = "OUTRIDER_KILL_TIMEOUT", value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    kill_timeout: Duration,
    /// How long to try to register
    #[arg(long, env = "OUTRIDER_CONNECT_TIMEOUT", value_name = "DURATION", default_value = "20s", value_parser = humantime::parse_duration)]
    connect_timeout: Duration,
    /// The longest outage of the control plane to ride out after that
    #[arg(long, env = "OUTRIDER_RETRY_FOR", value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    retry_for: Duration,
    /// Leave when no job has come for this long [default: never]
    #[arg(long, env = "OUTRIDER_IDLE_TIMEOUT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle_timeout: Option<Duration>,

    /// How much the agent says about itself: trace, debug, info, warn or error
    #[arg(long, env = "TFC_AGENT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// Say it as JSON lines
    #[arg(long, env = "TFC_AGENT_LOG_JSON")]
    log_json: bool,
    /// Send traces and metrics to this OTLP collector, over gRPC
    #[arg(long, env = "TFC_AGENT_OTLP_ADDRESS", value_name = "HOST:PORT")]
    otlp_address: Option<String>,
    /// Use TLS to the collector, and trust this certificate
    #[arg(long, env = "TFC_AGENT_OTLP_CERT_FILE", value_name = "FILE")]
    otlp_cert_file: Option<PathBuf>,

    #[command(flatten)]
    without_effect: WithoutEffect,
    #[command(flatten)]
    runner: RunnerArgs,
}

/// Accepted so that a job written for `tfc-agent` starts. This agent always runs a single job.
#[derive(Debug, clap::Args)]
struct WithoutEffect {
    #[arg(long, hide = true, env = "TFC_AGENT_SINGLE")]
    single: bool,
    #[arg(long, hide = true, env = "TFC_AGENT_AUTO_UPDATE")]
    auto_update: Option<String>,
    #[arg(long, hide = true, env = "TFC_AGENT_REQUEST_FORWARDING")]
    request_forwarding: bool,
    #[arg(long, hide = true, env = "TFC_AGENT_HYOK")]
    hyok: bool,
    #[arg(long, hide = true, env = "TFC_AGENT_OTLP_FORWARD_SPANS")]
    otlp_forward_spans: bool,
}

/// The agent's flags, for code that needs their names or their variables.
pub fn command() -> clap::Command {
    Args::augment_args(clap::Command::new("agent"))
}

pub async fn main(args: Args) -> Result<(), CommandError> {
    shield_this_process()?;
    if args.check {
        let settings = args.runner.into_settings(false).map_err(BadUsage)?;
        return Ok(crate::checks::report(&node::check(&settings).await)?);
    }
    if args.repeat {
        return super::repeat::start_agents().await;
    }
    let kill_timeout = args.kill_timeout;
    let stop = stop_on_signals(move |_| StopReason::Terminated(kill_timeout))?;
    let mut connection = args.connection().map_err(BadUsage)?;
    let warnings = args.warnings();
    let Args {
        log_level: level,
        log_json: json,
        otlp_address,
        otlp_cert_file,
        without_effect,
        runner,
        ..
    } = args;
    let settings = runner.into_settings(true).map_err(BadUsage)?;
    connection.identity_file =
        settings.task_secrets_dir.as_ref().map(|directory| directory.join(IDENTITY_FILE));

    let secrets = Secrets::default();
    let telemetry = telemetry::start(
        TelemetrySettings { level, json, otlp_address, otlp_cert_file },
        secrets.clone(),
    )
    .map_err(BadUsage)?;
    without_effect.warn();
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if let Some(problem) = node::rescue_warning(&settings) {
        tracing::warn!("{problem}");
    }
    let served = agent::serve(connection, &settings, &secrets, &stop).await;
    let _ = stop.unless_out_of_time(telemetry.finish()).await;
    served.map_err(|problem| {
        let problem = Problem::new(secrets.mask(&problem.to_string()));
        if json {
            tracing::error!("{problem}");
            return CommandError::AlreadyReported;
        }
        problem.into()
    })
}

impl Args {
    fn accepted_kinds(&self) -> Vec<String> {
        super::settings::names(&self.accept).map(str::to_lowercase).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let others = self.accepted_kinds().into_iter().filter(|kind| !JOB_TYPES.contains(&&**kind));
        others
            .map(|kind| {
                format!("TFC_AGENT_ACCEPT names `{kind}`, and this agent runs no such jobs")
            })
            .chain(self.runner.warnings())
            .collect()
    }

    fn connection(&self) -> Result<Connection> {
        let missing = |name: &str, flag: &str| {
            Problem::new(format!("{name} is not set"))
                .hint(format!("dispatch the job with the meta key {name} (NOMAD_META_{name}), set the variable, or pass --{flag}"))
        };
        let address = self.address.as_deref().ok_or_else(|| missing("TFC_ADDRESS", "address"))?;
        let token =
            self.token.as_ref().ok_or_else(|| missing("TFC_AGENT_TOKEN", "token"))?.expose().trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Problem::new(
                "TFC_AGENT_TOKEN is blank, or holds spaces or other characters that no token has",
            )
            .hint("copy the token again"));
        }
        let given = self.accepted_kinds();
        let accepted: Vec<_> =
            JOB_TYPES.into_iter().filter(|kind| given.iter().any(|given| given == kind)).collect();
        if accepted.is_empty() {
            return Err(Problem::new("TFC_AGENT_ACCEPT names no job type that this agent runs")
                .hint("include plan or apply"));
        }
        Ok(Connection {
            address: base_url(address.trim())?,
            token: token.into(),
            name: self.name.clone().unwrap_or_else(|| random_id("outrider")),
            accept: accepted.join(","),
            identity_file: None,
            connect_timeout: self.connect_timeout,
            retry_for: self.retry_for,
            idle_timeout: self.idle_timeout,
        })
    }
}

fn base_url(address: &str) -> Result<Url> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{}/", address.trim_end_matches('/'))).ok();
    url.filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
    })
    .ok_or_else(|| {
        Problem::new("TFC_ADDRESS is not an HTTP URL")
            .hint("write it as https://HOST or http://HOST:PORT")
    })
}

impl WithoutEffect {
    fn warn(&self) {
        let asked = [
            ("request forwarding", self.request_forwarding),
            ("HYOK", self.hyok),
            ("span forwarding", self.otlp_forward_spans),
            ("auto-update", self.auto_update.as_deref().is_some_and(|mode| mode != "disabled")),
        ];
        for (feature, _) in asked.into_iter().filter(|(_, asked)| *asked) {
            tracing::warn!("{feature} is not supported, and stays off");
        }
        super::settings::warn_of_unknown(&command(), &["TFC_AGENT_", "OUTRIDER_"]);
    }
}

/// Rewrites Go's `-flag` as `--flag`.
pub fn with_long_flags(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let command = command();
    let is_flag = |name: &str| {
        name == "help" || command.get_arguments().any(|arg| arg.get_long() == Some(name))
    };
    let lengthen = |arg: OsString| match arg.to_str().and_then(|text| text.strip_prefix('-')) {
        Some(rest) if rest.split('=').next().is_some_and(is_flag) => format!("--{rest}").into(),
        _ => arg,
    };
    args.map(lengthen).collect()
}

/// Any process can read another's command line. So an agent that was given `--token` executes
/// itself again, with the token in its environment instead.
pub fn hide_token(args: &[OsString]) -> Result<()> {
    let (mut kept, mut token, mut rest) = (Vec::new(), None, args.iter().skip(1));
    while let Some(arg) = rest.next() {
        match arg.to_str().and_then(|text| text.strip_prefix("--token")) {
            Some("") => token = rest.next().cloned(),
            Some(joined) if joined.starts_with('=') => token = Some(joined[1..].into()),
            _ => kept.push(arg),
        }
    }
    let Some(token) = token else { return Ok(()) };
    let error = std::process::Command::new(std::env::current_exe()?)
        .args(kept)
        .env("TFC_AGENT_TOKEN", token)
        .exec();
    Err(Problem::from(error)
        .within("cannot take the token off the command line")
        .hint("pass it in TFC_AGENT_TOKEN"))
}
