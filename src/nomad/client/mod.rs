//! The calls to Nomad's HTTP API, each with the ACL capability that it needs.

#[cfg(feature = "server")]
mod operator;
mod rights;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Method, Response, StatusCode};
use jsonwebtoken::jwk::JwkSet;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::transport::Transport;
use super::{Allocation, Dispatch, Endpoint, Error, Evaluation, Fault, Job, Specification};
use crate::problem::{Problem, Result};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How long Nomad may hold a blocking query. It must be less than `CALL_TIMEOUT`.
const BLOCKING_WAIT: &str = "15s";
/// The event stream sends a heartbeat more often than this.
const STREAM_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A working event stream shows a dispatch within this time.
const DISPATCH_EVENT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// For this long after an outage a denial may only mean that Nomad has yet to load its keys.
const RECOVERY_PERIOD: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_ERROR_CHARS: usize = 400;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Nomad answers a dispatch that can never work with status 500, as it does an outage.
const LASTING_ERRORS: &[&str] =
    &["meta keys", "metadata keys", "not a parameterized job", "is stopped", "Payload"];

/// A client for one namespace.
pub struct Nomad {
    transport: Arc<Transport>,
    namespace: String,
    last_outage: Arc<Mutex<Option<Instant>>>,
    dispatched: Notify,
}

struct Call {
    method: Method,
    target: String,
    body: Bytes,
    capability: &'static str,
}

impl Nomad {
    pub fn new(endpoint: Endpoint, namespace: String) -> Result<Self> {
        Ok(Self {
            transport: Arc::new(Transport::new(endpoint)?),
            namespace,
            last_outage: Arc::default(),
            dispatched: Notify::new(),
        })
    }

    /// A client for another namespace, over the same connections.
    pub fn in_namespace(&self, namespace: String) -> Self {
        let (transport, last_outage) = (self.transport.clone(), self.last_outage.clone());
        Self { transport, namespace, last_outage, dispatched: Notify::new() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub async fn job(&self, id: &str) -> Result<Job, Error> {
        self.json(self.job_call(id, "", &[])).await
    }

    pub async fn specification(&self, id: &str) -> Result<Specification, Error> {
        self.json(self.job_call(id, "", &[])).await
    }

    /// The children of `parent` that are running or pending. A stopped child is left out at once,
    /// even while its task still runs.
    pub async fn live_children(&self, parent: &str) -> Result<Vec<Job>, Error> {
        let prefix = format!("{parent}/dispatch-");
        let query = [("prefix", &*prefix), ("meta", "true"), ("filter", r#"Status != "dead""#)];
        self.json(self.call("/v1/jobs", &query, "list-jobs")).await
    }

    /// Returns the child's id. Nomad does not deduplicate concurrent dispatches, even with an
    /// idempotency token.
    pub async fn dispatch(&self, parent: &str, request: &Dispatch<'_>) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Dispatched {
            #[serde(rename = "DispatchedJobID")]
            id: String,
        }
        let body = serde_json::to_vec(request).map_err(|error| Fault::Refused.of(error.into()))?;
        let call = Call {
            method: Method::POST,
            body: body.into(),
            capability: "dispatch-job",
            ..self.job_call(parent, "/dispatch", &[])
        };
        self.dispatched.notify_waiters();
        self.json(call).await.map(|Dispatched { id }| id)
    }

    pub async fn stop(&self, id: &str) -> Result<(), Error> {
        let call = self.job_call(id, "", &[]);
        self.read(Call { method: Method::DELETE, capability: "deregister-job", ..call }).await?;
        Ok(())
    }

    /// The job's allocations, oldest first, and Nomad's index. Pass that index as `after` to wait
    /// for a change.
    pub async fn allocations(
        &self,
        job: &str,
        after: u64,
    ) -> Result<(Vec<Allocation>, u64), Error> {
        let after = after.to_string();
        let query = [("index", &*after), ("wait", BLOCKING_WAIT)];
        let response = self.read(self.job_call(job, "/allocations", &query)).await?;
        let index = response.headers().get("X-Nomad-Index");
        let index = index.and_then(|index| index.to_str().ok()?.parse().ok()).unwrap_or(1);
        let mut allocations: Vec<Allocation> = parse(response.body())?;
        allocations.sort_by_key(|allocation| allocation.create_index);
        Ok((allocations, index))
    }

    pub async fn evaluations(&self, job: &str) -> Result<Vec<Evaluation>, Error> {
        self.json(self.job_call(job, "/evaluations", &[])).await
    }

    pub async fn stderr_tail(
        &self,
        allocation: &str,
        task: &str,
        bytes: u64,
    ) -> Result<String, Error> {
        self.log_tail(allocation, task, "stderr", bytes).await
    }

    pub(crate) async fn log_tail(
        &self,
        allocation: &str,
        task: &str,
        stream: &str,
        bytes: u64,
    ) -> Result<String, Error> {
        let path = format!("/v1/client/fs/logs/{}", utf8_percent_encode(allocation, ESCAPED));
        let offset = bytes.to_string();
        let query = [
            ("task", task),
            ("type", stream),
            ("origin", "end"),
            ("offset", &offset),
            ("plain", "true"),
        ];
        let response = self.read(self.call(&path, &query, "read-logs")).await?;
        Ok(String::from_utf8_lossy(response.body()).into_owned())
    }

    /// The public keys that sign workload identities.
    pub async fn signing_keys(&self) -> Result<JwkSet, Error> {
        self.json(self.call("/.well-known/jwks.json", &[], "read-job")).await
    }

    /// Notifies `changed` of every event in the namespace, and whenever one may have been missed.
    pub async fn watch(&self, changed: &Notify) {
        let topics = [("topic", "Job"), ("topic", "Allocation"), ("topic", "Evaluation")];
        let call = self.call("/v1/event/stream", &topics, "read-job");
        loop {
            let opening = self.transport.send(Method::GET, &call.target, Bytes::new());
            if let Ok(Ok(stream)) = timeout(STREAM_IDLE_TIMEOUT, opening).await {
                changed.notify_one();
                self.notify_of_events(stream.into_body(), changed).await;
            }
            changed.notify_one();
            sleep(RETRY_DELAY).await;
        }
    }

    /// Returns when the stream ends, goes idle, or shows no event soon after a dispatch. The last
    /// case is a stream opened without `read-job`, which stays open and silent even once that is
    /// granted.
    async fn notify_of_events(&self, mut stream: Incoming, changed: &Notify) {
        let mut idle_timeout = STREAM_IDLE_TIMEOUT;
        loop {
            tokio::select! {
                () = self.dispatched.notified() => idle_timeout = DISPATCH_EVENT_TIMEOUT,
                frame = timeout(idle_timeout, stream.frame()) => {
                    let Ok(Some(Ok(frame))) = frame else { return };
                    if frame.data_ref().is_some_and(|data| data.trim_ascii() != b"{}") {
                        idle_timeout = STREAM_IDLE_TIMEOUT;
                        changed.notify_one();
                    }
                }
            }
        }
    }

    fn job_call(&self, id: &str, rest: &str, query: &[(&str, &str)]) -> Call {
        self.call(&format!("/v1/job/{}{rest}", utf8_percent_encode(id, ESCAPED)), query, "read-job")
    }

    fn call(&self, path: &str, query: &[(&str, &str)], capability: &'static str) -> Call {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("namespace", &self.namespace)
            .extend_pairs(query)
            .finish();
        Call {
            method: Method::GET,
            target: format!("{path}?{query}"),
            body: Bytes::new(),
            capability,
        }
    }

    async fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        parse(self.read(call).await?.body())
    }

    async fn read(&self, call: Call) -> Result<Response<Bytes>, Error> {
        let mut result = self.attempt(&call).await;
        // A denial is retried once, because the token may have been read while Nomad renewed it.
        if result.as_ref().is_err_and(|error| error.fault == Fault::Denied) {
            sleep(RETRY_DELAY).await;
            result = self.attempt(&call).await;
        }
        result.map_err(|mut error| {
            let mut outage = self.last_outage.lock();
            match error.fault {
                Fault::Unavailable => *outage = Some(Instant::now()),
                Fault::Denied if outage.is_some_and(|when| when.elapsed() < RECOVERY_PERIOD) => {
                    error.fault = Fault::Unavailable;
                }
                _ => {}
            }
            error
        })
    }

    async fn attempt(&self, call: &Call) -> Result<Response<Bytes>, Error> {
        let exchange = async {
            let sent = self.transport.send(call.method.clone(), &call.target, call.body.clone());
            self.collect(sent.await?).await
        };
        let response = timeout(CALL_TIMEOUT, exchange).await;
        let response = response.map_err(|elapsed| self.transport.unreachable(&elapsed))??;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(&response, call.capability))
        }
    }

    async fn collect(&self, response: Response<Incoming>) -> Result<Response<Bytes>, Error> {
        let (head, body) = response.into_parts();
        match Limited::new(body, MAX_BODY_BYTES).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) => Err(self.transport.unreachable(&*error)),
        }
    }

    fn refusal(&self, response: &Response<Bytes>, capability: &str) -> Error {
        let (status, namespace) = (response.status(), &self.namespace);
        let text: String =
            String::from_utf8_lossy(response.body()).trim().chars().take(MAX_ERROR_CHARS).collect();
        let problem = Problem::new(format!("Nomad answered {}: {text}", status.as_u16()));
        // A denied read of a log has status 500.
        let denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            || text.ends_with("Permission denied");
        match status {
            _ if denied => {
                let holder = match *self.transport {
                    Transport::Task { .. } => "the ACL policy bound to this job",
                    Transport::Tcp { .. } => "the ACL policy of NOMAD_TOKEN",
                };
                let lack = format!("no `{capability}` capability in namespace `{namespace}`");
                let hint =
                    format!("grant it in {holder}; jobs/dispatcher.policy.hcl has all it needs");
                Fault::Denied.of(problem.within(lack).hint(hint))
            }
            StatusCode::NOT_FOUND => Fault::NotFound.of(problem),
            _ if text.contains("job not found") => Fault::NotFound.of(problem),
            _ if text.contains("HTTPS server") => {
                Fault::Refused.of(problem.hint("begin NOMAD_ADDR with https://"))
            }
            _ if LASTING_ERRORS.iter().any(|phrase| text.contains(phrase)) => {
                Fault::Refused.of(problem)
            }
            StatusCode::TOO_MANY_REQUESTS => Fault::Unavailable.of(problem),
            _ if status.is_server_error() => Fault::Unavailable.of(problem),
            _ => Fault::Refused.of(problem),
        }
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| {
        // The parser's own message may quote a value, and meta holds tickets.
        let message = format!("cannot read Nomad's answer at column {}", error.column());
        Fault::Refused.of(Problem::new(message).hint("check that NOMAD_ADDR is Nomad's HTTP API"))
    })
}
