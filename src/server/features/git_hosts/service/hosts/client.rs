//! Calls a host's REST API: page by page, conditionally, and never while its rate limit is used up.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, HeaderMap, IF_NONE_MATCH};
use reqwest::{Client, Method, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::net::{CallError, Network, parse_retry_after, read_body};
use crate::protocol::Secret;
use crate::server::base::{Failure, FailureKind, Result, fingerprint};
use crate::server::http::header;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_REMEMBERED_BYTES: usize = 64 << 20;
const MAX_QUOTED_CHARS: usize = 200;
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 100;
/// GitHub asks for this much if it names no time.
const DEFAULT_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What the calls of one replica share.
pub struct Clients {
    network: Network,
    /// It is made at first use, since many servers have no connection.
    http: OnceLock<Client>,
    memory: Arc<Mutex<Memory>>,
    /// The tokens of GitHub Apps' installations, each with the time when it was made.
    pub(super) app_tokens: Mutex<HashMap<String, (Secret, Instant)>>,
}

#[derive(Default)]
struct Memory {
    /// The answers that had an `ETag`, by the caller and the URL.
    answers: HashMap<String, Answer>,
    bytes: usize,
    /// Until when each caller's rate limit is used up.
    pauses: HashMap<String, Instant>,
}

#[derive(Clone)]
struct Answer {
    body: Bytes,
    etag: Option<String>,
    links_to_next: bool,
    /// Gitea pages some lists without a `Link`, and tells only their length.
    total: Option<usize>,
}

/// One API with one credential.
#[derive(Clone)]
pub struct Api {
    http: Client,
    memory: Arc<Mutex<Memory>>,
    base: String,
    pub token: Secret,
    /// Whose rate limit the calls count against.
    caller: String,
}

impl Clients {
    pub fn new(network: Network) -> Self {
        Self {
            network,
            http: OnceLock::new(),
            memory: Arc::default(),
            app_tokens: Mutex::default(),
        }
    }

    pub(super) fn api(&self, base: &str, token: Secret) -> Result<Api> {
        let http = match self.http.get() {
            Some(http) => http,
            None => {
                let builder =
                    self.network.builder().map_err(|it| Failure::invalid(it.to_string()))?;
                // A redirect would turn a POST into a GET, which then succeeds.
                let http = builder.redirect(redirect::Policy::none()).timeout(TIMEOUT).build();
                let http = http.map_err(Failure::storage)?;
                self.http.get_or_init(|| http)
            }
        };
        let (memory, caller) = (self.memory.clone(), fingerprint(token.expose()));
        Ok(Api { http: http.clone(), memory, base: base.to_owned(), token, caller })
    }
}

/// `text` as one segment of a path, or one value of a query.
pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Turns the host's 404 into `None`.
pub(super) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Api {
    /// For a caller whose tokens change while its rate limit stays.
    pub(super) fn called_by(self, caller: &str) -> Self {
        Self { caller: caller.to_owned(), ..self }
    }

    /// The same API, with paths that go on from `path`.
    pub(super) fn beneath(self, path: &str) -> Self {
        Self { base: format!("{}{path}", self.base), ..self }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(&self.call(Method::GET, path, None).await?)
    }

    /// Reads all pages. It counts them itself, so that no answer can send the token elsewhere.
    pub(super) async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut all = Vec::new();
        for page in 1..=MAX_PAGES {
            let path = format!("{path}{joint}per_page={PAGE_SIZE}&limit={PAGE_SIZE}&page={page}");
            let answer = self.call(Method::GET, &path, None).await?;
            let items = self.parse::<Option<Vec<T>>>(&answer)?.unwrap_or_default();
            let count = items.len();
            all.extend(items);
            // A full page may be unchanged, and so have its old `Link`, although another has begun.
            let has_more = answer.total.map_or(count == PAGE_SIZE, |total| total > all.len());
            if count == 0 || !(has_more || answer.links_to_next) {
                return Ok(all);
            }
        }
        let detail = format!("{}{path} has more than the limit of {MAX_PAGES} pages", self.base);
        Err(Failure::invalid(detail))
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T> {
        self.parse(&self.call(method, path, Some(body)).await?)
    }

    pub(super) async fn delete(&self, path: &str) -> Result<()> {
        optional(self.call(Method::DELETE, path, None).await).map(drop)
    }

    fn parse<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T> {
        serde_json::from_slice(&answer.body).map_err(|error| {
            Failure::invalid(format!(
                "the answer of {} is not that of this kind of Git host ({}); check the \
                 connection's kind and URL",
                self.base,
                self.quoted(&error.to_string())
            ))
        })
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Answer> {
        self.require_allowance()?;
        let url = format!("{}{path}", self.base);
        let key = (method == Method::GET).then(|| format!("{} {url}", self.caller));
        let known = key.as_ref().and_then(|key| self.memory.lock().answers.get(key).cloned());
        let mut request = (self.http.request(method.clone(), &url))
            .bearer_auth(self.token.expose())
            .header(ACCEPT, "application/json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(etag) = known.as_ref().and_then(|known| known.etag.as_ref()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if let Some(body) = &body {
            request = request.json(body);
        }
        let response = request.send().await.map_err(|error| unreachable(error.into()))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = read_body(response, MAX_ANSWER_BYTES).await.map_err(unreachable)?;
        if let Some(pause) = pause_asked(status, &headers, &body) {
            let (now, pauses) = (Instant::now(), &mut self.memory.lock().pauses);
            pauses.retain(|_, until| *until > now);
            pauses.insert(self.caller.clone(), now + pause);
        }
        if let Some(known) = known.filter(|_| status == StatusCode::NOT_MODIFIED) {
            return Ok(known);
        }
        if !status.is_success() {
            self.require_allowance()?;
            return Err(self.refusal(&method, &url, status, &body));
        }
        let answer = Answer {
            body: body.into(),
            etag: header(&headers, "etag").map(str::to_owned),
            links_to_next: header(&headers, "link").is_some_and(|it| it.contains(r#"rel="next""#)),
            total: header(&headers, "x-total-count").and_then(|total| total.parse().ok()),
        };
        if let Some(key) = key.filter(|_| answer.etag.is_some()) {
            self.memory.lock().remember(key, answer.clone());
        }
        Ok(answer)
    }

    fn require_allowance(&self) -> Result<()> {
        let until = self.memory.lock().pauses.get(&self.caller).copied();
        let Some(left) = until.and_then(|it| it.checked_duration_since(Instant::now())) else {
            return Ok(());
        };
        let left = humantime::format_duration(Duration::from_secs(left.as_secs() + 1));
        let detail = format!("the Git host's rate limit is used up; calls go on in {left}");
        Err(Failure::new(FailureKind::Unavailable, detail))
    }

    fn refusal(&self, method: &Method, url: &str, status: StatusCode, body: &[u8]) -> Failure {
        let document: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match &document["message"] {
            Value::Null => String::new(),
            Value::String(text) => format!(" ({})", self.quoted(text)),
            other => format!(" ({})", self.quoted(&other.to_string())),
        };
        let (kind, remedy) = match status.as_u16() {
            300..=399 => (FailureKind::Invalid, "; it has moved, so use its new URL or name"),
            401 => (FailureKind::Invalid, "; the token or key is wrong, or has expired"),
            403 => (FailureKind::Invalid, "; the token lacks a scope, or its user a right"),
            404 => (FailureKind::NotFound, "; it does not exist, or the token may not see it"),
            408 | 409 | 500.. => (FailureKind::Unavailable, ""),
            _ => (FailureKind::Invalid, ""),
        };
        let url = url.split('?').next().unwrap_or_default();
        Failure::new(
            kind,
            format!("the Git host answered {status}{message} to {method} {url}{remedy}"),
        )
    }

    /// The host's own words, in which some repeat the token.
    fn quoted(&self, text: &str) -> String {
        let text = text.replace(self.token.expose(), "***");
        text.chars().filter(|c| !c.is_control()).take(MAX_QUOTED_CHARS).collect()
    }
}

impl Memory {
    fn remember(&mut self, key: String, answer: Answer) {
        if self.bytes > MAX_REMEMBERED_BYTES {
            (self.answers, self.bytes) = Default::default();
        }
        let size = |answer: &Answer| key.len() + answer.body.len();
        self.bytes += size(&answer);
        self.bytes -= self.answers.get(&key).map_or(0, size);
        self.answers.insert(key, answer);
    }
}

fn unreachable(error: CallError) -> Failure {
    Failure::new(FailureKind::Unavailable, error.problem.message())
}

/// For how long the answer asks not to be called. GitLab's headers lack GitHub's `x-`.
fn pause_asked(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Duration> {
    let number = |name: &str| {
        let text = header(headers, &format!("x-ratelimit-{name}"));
        text.or(header(headers, &format!("ratelimit-{name}")))?.parse::<i64>().ok()
    };
    let retry_after = header(headers, "retry-after").and_then(parse_retry_after);
    let is_used_up = number("remaining") == Some(0);
    let reset = number("reset").filter(|_| is_used_up).map(|second| {
        Duration::from_secs(second.saturating_sub(Timestamp::now().as_second()).max(1) as u64)
    });
    // GitHub's secondary limits are a 403 that may differ from others only in its words.
    let is_limited = status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::FORBIDDEN && memchr::memmem::find(body, b"rate limit").is_some());
    let pause = retry_after.or(reset).or((is_limited || is_used_up).then_some(DEFAULT_PAUSE));
    pause.map(|pause| pause.min(LONGEST_PAUSE))
}
