//! The agent protocol's calls, and their retries during an outage.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use tokio::time::{Instant, sleep};

use crate::logs::Secrets;
use crate::net::{CallError, Repeat, read_body, send, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{
    AgentId, AgentStatus, EXTENSION_VERSION, ExtensionOffer, FullStatus, JOURNAL_COVERED,
    JOURNAL_OFFSET, JobReport, JobStatus, Keeps, MAX_JOB_BYTES, NetworkReport, Registration,
    Secret, Signal, StatusReply, StatusReport, Welcome, header,
};
use crate::runner::Settings;

/// The timeout of a call that the control plane answers at once.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(15);
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// How long the control plane may hold a claim or a heartbeat.
const HOLD: Duration = Duration::from_secs(10);

/// The pause between two claims, for a control plane that answers at once when it has no job.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long each call is still retried after an outage has used up the retry budget.
const MIN_RETRY_BUDGET: Duration = Duration::from_secs(2);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connection {
    /// The control plane's address, which ends in a slash.
    pub address: Url,
    pub token: Secret,
    pub name: String,
    /// The job types to ask for, separated by commas.
    pub accept: String,
    /// Where Nomad puts the task's workload identity, if the job gives it one.
    pub identity_file: Option<PathBuf>,
    pub connect_timeout: Duration,
    /// How long calls are retried during an outage.
    pub retry_for: Duration,
    pub idle_timeout: Option<Duration>,
}

pub struct Link {
    pub client: Client,
    connection: Connection,
    /// A secret of this process alone, so that a second agent with the same ticket cannot pass for
    /// it.
    instance: Secret,
    id: Option<AgentId>,
    /// Whether the control plane agreed to Outrider's additions.
    pub extended: bool,
    pub(super) keeps: Keeps,
    /// What the job has contacted, which goes out with its result.
    pub(super) network: Mutex<Option<NetworkReport>>,
    message_index: AtomicU64,
    health: Mutex<Health>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Health {
    failed_calls: u64,
    failing_since: Option<Instant>,
}

impl Link {
    #[tracing::instrument(skip_all, fields(metric = "register"))]
    pub async fn register(
        connection: Connection,
        settings: &Settings,
        secrets: &Secrets,
    ) -> Result<Self> {
        let identity =
            connection.identity_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        let workload_identity = identity.map(|token| Secret::from(token.trim()));
        let instance = Secret::random();
        [&connection.token, &instance]
            .into_iter()
            .chain(&workload_identity)
            .for_each(|secret| secrets.add(secret.expose()));
        let registration = Registration {
            name: connection.name.clone(),
            arch: go_architecture().to_owned(),
            accept: connection.accept.clone(),
            iac_binaries: vec!["terraform".to_owned(), "tofu".to_owned()],
            outrider: Some(ExtensionOffer {
                version: EXTENSION_VERSION,
                workload_identity,
                allocation: std::env::var("NOMAD_ALLOC_ID").ok(),
                network_rules: true,
                redacts_plans: true,
                terragrunt: true,
                judges_plans: true,
            }),
        };
        let client = settings.client.clone();
        let link = Self {
            client,
            connection,
            instance,
            id: None,
            extended: false,
            keeps: Keeps::default(),
            network: Mutex::default(),
            message_index: 0.into(),
            health: Mutex::default(),
        };

        let request = || link.control(Method::POST, "register", Duration::ZERO).json(&registration);
        let retry_budget = link.connection.connect_timeout;
        let reply = with_retries(retry_budget, Repeat::Idempotent, || {
            link.call(request().timeout(retry_budget.min(CALL_TIMEOUT)))
        })
        .await;
        let origin = link.connection.address.origin().ascii_serialization();
        let reply = reply
            .map_err(advise)
            .explain(format_args!("cannot register with the control plane at {origin}"))?;
        let Welcome { registered, outrider_keeps } =
            serde_json::from_slice(&reply).map_err(|_| {
                Problem::new(format!("{origin} did not answer the registration with an agent id"))
                    .hint(CHECK_ADDRESS)
            })?;
        let extended = registered.outrider.is_some_and(|terms| terms.version == EXTENSION_VERSION);
        tracing::info!(agent_id = %registered.id, "registered with {origin}");
        let keeps = outrider_keeps.filter(|_| extended).unwrap_or_default();
        Ok(Self { id: Some(registered.id), extended, keeps, ..link })
    }

    /// Waits for a job's payload. `None` if none came within the idle timeout.
    #[tracing::instrument(skip_all, fields(metric = "fetch_job"))]
    pub async fn claim(&self) -> Result<Option<Vec<u8>>> {
        let started = Instant::now();
        let idle_time_left = || {
            self.connection
                .idle_timeout
                .map_or(Duration::MAX, |limit| limit.saturating_sub(started.elapsed()))
        };
        loop {
            let asked = Instant::now();
            let request = || {
                self.control(Method::GET, "jobs", HOLD.min(idle_time_left()))
                    .header(header::ACCEPT, &self.connection.accept)
            };
            let payload =
                with_retries(self.retry_budget(), self.repeat(), || self.call(request())).await;
            let payload =
                payload.map_err(advise).explain("cannot get a job from the control plane")?;
            if !payload.is_empty() {
                return Ok(Some(payload));
            }
            if idle_time_left().is_zero() {
                return Ok(None);
            }
            sleep(POLL_INTERVAL.saturating_sub(asked.elapsed()).min(idle_time_left())).await;
            if !self.extended {
                // Other control planes count only a status call as a sign of life, and not a claim.
                let idle = StatusReport { status: AgentStatus::Idle, job: None, signal_seen: None };
                let _ = self.call(self.status(&idle, Duration::ZERO)).await;
            }
        }
    }

    /// Sends one heartbeat. The control plane may hold it until it has a signal stronger than
    /// `signal_seen`.
    pub async fn beat(
        &self,
        job: JobReport,
        signal_seen: Option<Signal>,
    ) -> Result<Option<Signal>, CallError> {
        let report = StatusReport { status: AgentStatus::Busy, job: Some(job), signal_seen };
        let reply = self.call(self.status(&report, HOLD)).await?;
        Ok(serde_json::from_slice::<StatusReply>(&reply)
            .ok()
            .filter(|_| self.extended)
            .and_then(|reply| reply.signal))
    }

    #[tracing::instrument(skip_all, fields(metric = "update_status"))]
    pub async fn deliver(&self, mut result: JobReport, journal_incomplete: bool) -> Result<()> {
        if !self.extended && result.status == JobStatus::Canceled {
            result.status = JobStatus::Errored;
        }
        let report =
            StatusReport { status: AgentStatus::Idle, job: Some(result), signal_seen: None };
        let outrider_network = self.network.lock().take();
        let report = FullStatus {
            report,
            outrider_journal_incomplete: journal_incomplete,
            outrider_network,
        };
        with_retries(self.retry_budget(), self.repeat(), || {
            self.call(self.status(&report, Duration::ZERO))
        })
        .await?;
        Ok(())
    }

    /// Says that the agent is exiting. A failure is ignored, since the control plane notices
    /// anyway.
    pub async fn leave(&self) {
        let report = StatusReport { status: AgentStatus::Exited, job: None, signal_seen: None };
        let _ = self.call(self.status(&report, Duration::ZERO).timeout(LEAVE_TIMEOUT)).await;
    }

    /// Sends one chunk of a journal, once. One that its apply's state covers counts as delivered.
    pub async fn append_journal(
        &self,
        call: &str,
        offset: u64,
        chunk: Bytes,
    ) -> Result<(), CallError> {
        let request = self.request(Method::PATCH, call).header(JOURNAL_OFFSET, offset);
        match self.exchange(request.body(chunk)).await {
            Err(error) if error.code.as_deref() == Some(JOURNAL_COVERED) => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// A request for a call under `/api/agent/` that the control plane answers at once.
    pub fn request(&self, method: Method, call: &str) -> RequestBuilder {
        self.control(method, call, Duration::ZERO)
    }

    /// Sends a request once, and reads the answer. Its failure does not count as an outage.
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Vec<u8>, CallError> {
        let reply = async { read_body(send(request).await?, MAX_JOB_BYTES).await }.await;
        reply.map_err(|error| self.interpret(error))
    }

    pub fn address(&self) -> &Url {
        &self.connection.address
    }

    /// The retry policy for calls that are idempotent only with Outrider's additions to the
    /// protocol.
    pub fn repeat(&self) -> Repeat {
        if self.extended { Repeat::Idempotent } else { Repeat::OnlyIfUnheard }
    }

    /// Outrider's server explains every refusal, so on its route a bare 404 comes from a gateway, and
    /// is retried.
    pub fn interpret(&self, error: CallError) -> CallError {
        if self.extended { error.unless_unrouted() } else { error }
    }

    /// Retries a call that is idempotent on every control plane, within the retry budget.
    pub async fn persist<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let attempt = || attempt().map_err(|error| self.interpret(error));
        with_retries(self.retry_budget(), Repeat::Idempotent, attempt).await
    }

    /// How long a call may be retried. All calls during one outage share one budget.
    pub fn retry_budget(&self) -> Duration {
        self.retry_budget_left().max(MIN_RETRY_BUDGET)
    }

    pub fn retry_budget_left(&self) -> Duration {
        let outage = self.health().failing_since.map_or(Duration::ZERO, |since| since.elapsed());
        self.connection.retry_for.saturating_sub(outage)
    }

    pub fn health(&self) -> Health {
        *self.health.lock()
    }

    fn status(&self, report: &impl serde::Serialize, hold: Duration) -> RequestBuilder {
        let index = self.message_index.fetch_add(1, Ordering::Relaxed);
        self.control(Method::PUT, "status", hold).header(header::MESSAGE_INDEX, index).json(report)
    }

    fn control(&self, method: Method, call: &str, hold: Duration) -> RequestBuilder {
        let mut request = self
            .client
            .request(method, format!("{}api/agent/{call}", self.connection.address))
            .bearer_auth(self.connection.token.expose())
            .header(header::AGENT_VERSION, env!("CARGO_PKG_VERSION"))
            .header(header::INSTANCE, self.instance.expose())
            .timeout(CALL_TIMEOUT + hold);
        if let Some(id) = &self.id {
            request = request.header(header::AGENT_ID, id.as_str());
        }
        if self.extended && !hold.is_zero() {
            request = request.header(header::WAIT, hold.as_secs().max(1));
        }
        request
    }

    async fn call(&self, request: RequestBuilder) -> Result<Vec<u8>, CallError> {
        let reply = self.exchange(request).await;
        let mut health = self.health.lock();
        match &reply {
            Err(error) if !error.is_lasting() => {
                health.failed_calls += 1;
                health.failing_since.get_or_insert_with(Instant::now);
            }
            _ => health.failing_since = None,
        }
        reply
    }
}

const CHECK_ADDRESS: &str = "check that TFC_ADDRESS is the control plane's address, that it is running, and any proxy settings";

fn advise(error: CallError) -> Problem {
    match error.status {
        Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::CONFLICT) => error
            .problem
            .hint("check TFC_AGENT_TOKEN; a ticket admits one process, once, and expires"),
        _ => error.problem.hint(CHECK_ADDRESS),
    }
}

fn go_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
