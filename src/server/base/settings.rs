//! The control plane's periods and limits.

use std::time::Duration;

use super::names::HOSTNAME;
use crate::net::Network;
use crate::protocol::Secret;

pub const MAX_CONFIGURATION_BYTES: u64 = 1 << 30;
pub const MAX_SNAPSHOT_BYTES: u64 = 4 << 30;
/// The limit for a JSON plan, or for the schemas of its providers.
pub const MAX_EXPORT_BYTES: u64 = 256 << 20;
pub const MAX_STATE_BYTES: u64 = 1 << 30;
/// The limit for an API document. It may carry a run's variables, which have to fit in a job.
pub const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
/// The limit for a document with a state in base64. Larger states go to the upload URL.
pub const MAX_INLINE_STATE_BYTES: u64 = 64 << 20;
pub const MAX_AGENT_DOCUMENT_BYTES: u64 = 1 << 20;
pub const MAX_WAITING_RUNS: usize = 1000;
/// The longest that a request is held open to wait for a change. Some load balancers give up after
/// 30 s of silence, and a CLI never repeats a log read that failed.
pub const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// An agent's call may be held longer, since the agent chooses the time and repeats a failed call.
pub const LONGEST_AGENT_HOLD: Duration = Duration::from_secs(50);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

pub struct Settings {
    pub deadlines: Deadlines,
    pub retention: Retention,

    /// How long the dispatcher gives an agent to start.
    pub start_timeout: Duration,
    /// The URL at which people reach the server. If unset, it is taken from each request.
    pub public_address: Option<String>,
    /// The URL that dispatched agents are given for the server, if the operator chose one.
    pub agent_address: Option<String>,
    /// The default pool's token, which admits agents that someone else starts.
    pub pool_token: Option<Secret>,
    /// How many scheduled drift checks one pool may have under way.
    pub drift_checks: u32,
    /// The proxies and CA certificates with which webhooks are sent.
    pub network: Network,
}

impl Settings {
    /// Returns the host names by which a configuration may refer to this server.
    pub(crate) fn host_names(&self) -> Vec<String> {
        let public = self.public_address.as_deref().and_then(|url| url.split('/').nth(2));
        let is_name = |host: &&str| *host != HOSTNAME && !host.contains(['[', '@', '_']);
        public.filter(is_name).into_iter().chain([HOSTNAME]).map(str::to_owned).collect()
    }

    /// How long a ticket may go unused. By default the dispatcher gives up first, since it knows
    /// why the agent did not start.
    pub(crate) fn ticket_lifetime(&self) -> Duration {
        let default = self.start_timeout.min(LONGEST_PERIOD) + Duration::from_secs(60);
        self.deadlines.ticket_lifetime.unwrap_or(default)
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Deadlines")]
pub struct Deadlines {
    /// How long an agent may be silent before it counts as lost
    #[arg(long, env = "OUTRIDER_LEASE", default_value = "1m")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub lease: Duration,

    /// How long a ticket may go unused before it is void and the job is launched afresh
    /// [default: a minute more than the start timeout]
    #[arg(long, env = "OUTRIDER_TICKET_LIFETIME")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub ticket_lifetime: Option<Duration>,

    /// How long a job may wait for an agent before its run fails
    #[arg(long, env = "OUTRIDER_QUEUE_TIMEOUT", default_value = "1h")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub queue_timeout: Duration,

    /// How long a plan or an apply may take before its agent interrupts it
    #[arg(long, env = "OUTRIDER_JOB_TIMEOUT", default_value = "2h")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub job_timeout: Duration,

    /// How long past the job timeout an agent's lease is still renewed, for it to stop and report
    #[arg(long, env = "OUTRIDER_TIMEOUT_GRACE", default_value = "15m")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub timeout_grace: Duration,

    /// How long a plan waits for confirmation before it is discarded
    #[arg(long, env = "OUTRIDER_CONFIRM_TIMEOUT", default_value = "24h")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub confirm_timeout: Duration,

    /// How long a plan holds its workspace after its CLI has gone from the prompt
    #[arg(long, env = "OUTRIDER_PROMPT_TIMEOUT", default_value = "2m")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub prompt_timeout: Duration,

    /// How long a signed URL for an upload or a state works
    #[arg(long, env = "OUTRIDER_URL_LIFETIME", default_value = "1h")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub url_lifetime: Duration,

    /// How many agents a plan, or an apply that none has claimed, may use up
    #[arg(long, env = "OUTRIDER_ATTEMPTS", default_value = "3", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100))]
    pub attempts: u32,
}

impl Deadlines {
    /// How long a job's token and URLs work: through the longest job, and an outage after it.
    pub(crate) fn job_grant_lifetime(&self) -> Duration {
        const OUTAGE: Duration = Duration::from_secs(24 * 60 * 60);
        self.job_timeout + self.timeout_grace + OUTAGE
    }

    /// How long a log's URL works. The CLI asks for it once, and may then wait behind a run that
    /// nobody confirms.
    pub(crate) fn log_url_lifetime(&self) -> Duration {
        self.confirm_timeout + self.queue_timeout + self.job_grant_lifetime()
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Git")]
pub struct GitLimits {
    /// How long one fetch from a Git server may take
    #[arg(long, env = "OUTRIDER_GIT_FETCH_TIMEOUT", default_value = "10m")]
    #[arg(value_parser = period, value_name = "DURATION")]
    pub git_fetch_timeout: Duration,

    /// How many MiB one fetch may bring
    #[arg(long, env = "OUTRIDER_GIT_FETCH_MIB", default_value = "2048", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub git_fetch_mib: u32,
}

/// The flags' defaults, for a server that is opened without flags.
impl Default for GitLimits {
    fn default() -> Self {
        Self { git_fetch_timeout: Duration::from_secs(10 * 60), git_fetch_mib: 2048 }
    }
}

impl GitLimits {
    pub fn fetch_bytes(&self) -> u64 {
        u64::from(self.git_fetch_mib) << 20
    }
}

/// How long something is kept. `None` means forever.
#[derive(Clone, Copy, Debug)]
pub struct Keep(pub Option<Duration>);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Retention")]
pub struct Retention {
    /// How long a run's logs and JSON plan are kept after its end, or `forever`
    #[arg(long, env = "OUTRIDER_LOG_RETENTION", default_value = "90d")]
    #[arg(value_parser = keep, value_name = "DURATION")]
    pub log_retention: Keep,

    /// How long an upload is kept after its last use, unless it is its workspace's current one
    #[arg(long, env = "OUTRIDER_CONFIGURATION_RETENTION", default_value = "30d")]
    #[arg(value_parser = keep, value_name = "DURATION")]
    pub configuration_retention: Keep,

    /// How long a key signs the jobs' identities before the next takes over, or `forever`
    #[arg(long, env = "OUTRIDER_IDENTITY_KEY_LIFETIME", default_value = "90d")]
    #[arg(value_parser = keep, value_name = "DURATION")]
    pub identity_key_lifetime: Keep,
}

fn keep(text: &str) -> Result<Keep, &'static str> {
    if text.trim() == "forever" {
        return Ok(Keep(None));
    }
    humantime::parse_duration(text.trim())
        .ok()
        .filter(|period| (Duration::from_secs(1)..=100 * LONGEST_PERIOD).contains(period))
        .map(|period| Keep(Some(period)))
        .ok_or("expected `forever`, or a duration from 1s to 100 years, such as 90d")
}

pub fn period(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text.trim())
        .ok()
        .filter(|period| (SHORTEST_PERIOD..=LONGEST_PERIOD).contains(period))
        .ok_or("expected a duration from 100ms to a year, such as 90s or 1h30m")
}
