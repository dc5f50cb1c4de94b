//! `outrider run`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgMatches;
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::error::CommandError::{self, BadUsage};
use super::error::print_error;
use super::inherited_flags::{InheritedFlags, commands};
use super::plan_args::PlanArgs;
use super::registries;
use super::runner_args::RunnerArgs;
use super::settings::setting;
use super::signals::stop_on_signals;
use crate::folder::Module;
use crate::local::{self, LocalRun, Stream};
use crate::logs::Secrets;
use crate::policy;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{
    EngineRequest, EnvVar, HostRule, Job, JobStatus, MAX_JOB_BYTES, NetworkLevel, NetworkMode,
    NetworkRules, Outcome, Phase, Policies, PolicySource, RunFacts, RunId,
};
use crate::runner::{Settings, StopReason};
use crate::sandbox::shield_this_process;
use crate::telemetry;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder that holds the configuration
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// Apply the plan, as a second job; without this nothing in DIR changes
    #[arg(long)]
    apply: bool,
    /// The state to plan against and, with --apply, to update [default: the local backend's file]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// The working directory inside DIR
    #[arg(long, value_name = "SUBDIR")]
    chdir: Option<String>,

    /// An environment variable for the run, by default with the caller's value; repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Like --env NAME, and the value is masked in the log; repeatable
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,

    /// How far the run may use the network [default: open]
    #[arg(long, value_name = "MODE")]
    network: Option<NetworkMode>,
    /// With --network, a name, *.NAME, an address, a range, @aws, @gcp or @azure; repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,

    #[command(flatten)]
    plan: PlanArgs,
    /// How many resources to work on at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    parallelism: Option<u32>,

    /// Hold the plan to the policy set in DIR, and fail if a mandatory policy does; repeatable
    #[arg(long, value_name = "DIR")]
    policy: Vec<PathBuf>,

    /// Limit the whole run, as in 90s or 1h30m [default: 2h]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Replay a job payload on DIR: its options, variables and engine, but none of its uploads
    #[arg(long, value_name = "FILE")]
    job: Option<PathBuf>,
    /// Print the outcome as JSON, and the log on standard error
    #[arg(long)]
    json: bool,
    /// A release of the engine, a constraint such as '~> 1.11', or from-file to follow
    /// .terraform-version or .opentofu-version; it is downloaded unless an installed one fits
    #[arg(long, value_name = "VERSION")]
    engine_version: Option<String>,

    #[command(flatten)]
    runner: RunnerArgs,
}

pub async fn main(args: Args, matches: &ArgMatches) -> Result<ExitCode, CommandError> {
    shield_this_process()?;
    telemetry::start_log(LevelFilter::WARN, false);
    let mut job = args.job(matches).map_err(BadUsage)?;
    if !args.policy.is_empty() {
        job.policies = Some(args.policies().await?);
    }
    let run_id = job.run_id.clone();
    let Args { directory, state, apply, json, runner, job: replayed, .. } = args;
    let (log_to, on_terminal) = if json {
        (Stream::Stderr, std::io::stderr().is_terminal())
    } else {
        (Stream::Stdout, std::io::stdout().is_terminal())
    };
    let colour = on_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    runner.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let settings = runner.into_settings(colour).map_err(BadUsage)?;
    if replayed.is_none() {
        inherit(&mut job, &directory, apply, &settings).map_err(BadUsage)?;
    }
    job.registries =
        registries::of_user(&directory.join(&job.working_directory), &settings.client).await;
    // As with the engine itself, a second Ctrl-C does not wait.
    let stop = stop_on_signals(|earlier| {
        if earlier == 0 { StopReason::Canceled } else { StopReason::ForceCanceled }
    })?;

    let run = LocalRun { directory, state, apply, job, log_to };
    let (phase, outcome) =
        local::run(run, &settings, &Secrets::default(), &stop).await.unwrap_or_else(|problem| {
            print_error(&problem);
            (Phase::Plan, Outcome::errored(&problem))
        });
    if json {
        let mut document = json!(outcome);
        document["run_id"] = json!(run_id);
        document["phase"] = json!(phase);
        let _ = writeln!(std::io::stdout(), "{document}");
    }
    Ok(if outcome.status == JobStatus::Finished { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    fn job(&self, matches: &ArgMatches) -> Result<Job> {
        if !self.directory.is_dir() {
            return Err(Problem::new(format!("`{}` is not a directory", self.directory.display()))
                .hint("name the folder that holds the .tf files"));
        }
        let mut job = match &self.job {
            Some(file) => read_job(file)
                .explain(format_args!("cannot replay `{}`", file.display()))
                .hint("give the JSON that `GET /api/agent/jobs` answers with")?,
            None => Job::new(Phase::Plan, RunId::random(), "local", "default"),
        };
        if self.apply {
            // Under a replayed job's id, an agent would take this apply's rescued files for that job's.
            job.run_id = RunId::random();
        }
        if self.engine_version.is_some() || matches.get_raw("engine").is_some() {
            job.engine =
                EngineRequest { version: self.engine_version.clone(), ..EngineRequest::default() };
        }
        job.working_directory = self.chdir.clone().unwrap_or(job.working_directory);
        job.timeout = self.timeout.unwrap_or(job.timeout);
        if !self.allow_host.is_empty() && self.network.unwrap_or_default() == NetworkMode::Open {
            return Err(Problem::new("--allow-host has no effect while the network is open")
                .hint("add --network enforce"));
        }
        if let Some(mode) = self.network {
            let rules = NetworkRules { mode, allow: self.allow_host.clone() };
            job.network = vec![NetworkLevel { of: "this run".to_owned(), rules }];
        }
        self.plan.add_to(&mut job.options);
        job.options.parallelism = self.parallelism.or(job.options.parallelism);
        job.variables.extend(self.plan.variables(matches)?);
        job.environment.extend(self.environment()?);
        Ok(job)
    }

    /// Reads and checks the sets before the plan, as a server does when they are uploaded.
    async fn policies(&self) -> Result<Policies> {
        let mut sets = Vec::new();
        for directory in &self.policy {
            let name = directory.display().to_string();
            let checked = policy::read_checked(directory).await;
            let files = checked.explain(format_args!("cannot use the policy set `{name}`"))?;
            sets.push(PolicySource { name, version: None, overridable: false, files });
        }
        let created_at = jiff::Timestamp::now().to_string();
        let run = RunFacts { created_at, speculative: !self.apply, ..RunFacts::default() };
        Ok(Policies { sets, run })
    }

    fn environment(&self) -> Result<Vec<EnvVar>> {
        let from_caller = |name: &str, sensitive| match std::env::var(name) {
            Ok(value) => Ok(EnvVar { key: name.to_owned(), value: value.into(), sensitive }),
            Err(_) => Err(Problem::new(format!(
                "the environment variable {name} is not set, or is not UTF-8"
            ))
            .hint("export it first")),
        };
        let plain = self.env.iter().map(|entry| match entry.split_once('=') {
            Some((key, value)) => {
                Ok(EnvVar { key: key.to_owned(), value: value.into(), sensitive: false })
            }
            None => from_caller(entry, false),
        });
        let secret = self.secret.iter().map(|name| {
            if name.contains('=') {
                Err(Problem::new("--secret takes a name alone, since a command line is no secret")
                    .hint("export the variable, and pass its name"))
            } else {
                from_caller(name, true)
            }
        });
        plain.chain(secret).collect()
    }
}

/// Adds what the engine would take from the caller: the workspace, `TF_VAR_*` and `TF_CLI_ARGS*`.
fn inherit(job: &mut Job, directory: &Path, applies: bool, settings: &Settings) -> Result<()> {
    let Some(module) = Module::readings(&directory.join(&job.working_directory), None)?.pop()
    else {
        return Ok(());
    };
    job.workspace = module.workspace()?;
    let is_passed = |name: &str| settings.passed_environment.iter().any(|it| it.key == name);
    let reaches_engine =
        |name: &str| is_passed(name) || job.environment.iter().any(|it| it.key == name);
    if setting("TF_ENCRYPTION").is_some() && !reaches_engine("TF_ENCRYPTION") {
        tracing::warn!("TF_ENCRYPTION is not used: a local run keeps its state unencrypted");
    }
    let flags =
        InheritedFlags::read(&module, commands(applies, job.options.destroy), reaches_engine)?;
    flags.add_to(&mut job.options);
    job.variables.splice(..0, flags.variables);
    let variables = module.variables_in_environment()?.into_iter().map(|variable| EnvVar {
        key: format!("TF_VAR_{}", variable.key),
        value: variable.value,
        sensitive: false,
    });
    job.environment.splice(..0, variables);
    Ok(())
}

fn read_job(file: &Path) -> Result<Job> {
    if fs_err::metadata(file)?.len() > MAX_JOB_BYTES as u64 {
        return Err(Problem::new(format!("it is larger than {} MiB", MAX_JOB_BYTES >> 20)));
    }
    Ok(Job::from_wire(&fs_err::read(file)?)?)
}
