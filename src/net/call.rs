//! One HTTP call, how it can fail, and when it is worth repeating.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::read_body;
use super::tls::tls_cause;
use crate::problem::Problem;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
const MAX_ERROR_BODY_BYTES: usize = 16 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_DETAIL_CHARS: usize = 600;

/// A failed call. Its text never holds the URL's path or query, which may be a credential.
#[derive(Debug)]
pub struct CallError {
    pub problem: Problem,
    /// The peer's answer, if there was one.
    pub status: Option<StatusCode>,
    /// The `code` of a JSON:API error.
    pub code: Option<String>,
    /// Whether the answer held a JSON:API error.
    explained: bool,
    effect: Effect,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    /// The peer certainly did nothing, and may do better later.
    None,
    /// The peer may have acted.
    Unknown,
    /// The same call would fail again.
    Lasting,
}

/// Whether a call may be repeated after the peer might have acted on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Idempotent,
    OnlyIfUnheard,
}

impl CallError {
    fn new(problem: Problem, effect: Effect) -> Self {
        Self { problem, status: None, code: None, explained: false, effect, retry_after: None }
    }

    /// The peer stopped answering part of the way through.
    pub fn stalled(after: Duration) -> Self {
        let message = format!("no answer for {}", humantime::format_duration(after));
        Self::new(Problem::new(message), Effect::Unknown)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether repeating the call cannot help.
    pub fn is_lasting(&self) -> bool {
        self.effect == Effect::Lasting
    }

    /// For a peer that explains each refusal. A bare 404 then comes from a gateway that has no route
    /// to it for now, as Traefik and Fabio have none while it restarts, and says nothing of the peer.
    pub fn unless_unrouted(self) -> Self {
        if self.status != Some(StatusCode::NOT_FOUND) || self.explained {
            return self;
        }
        Self::new(self.problem.within("a gateway has no route to the server"), Effect::None)
    }

    async fn refusal(response: Response) -> Self {
        let status = response.status();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|v| parse_retry_after(v.to_str().ok()?));
        let body =
            tokio::time::timeout(ERROR_BODY_TIMEOUT, read_body(response, MAX_ERROR_BODY_BYTES))
                .await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        // Only JSON:API details are quoted: other error pages tend to repeat the signed URL.
        let document: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = &document["errors"][0];
        let detail = error["detail"].as_str().or(error["title"].as_str()).or(error.as_str());
        let message = match detail {
            Some(detail) => {
                let detail: String = detail.chars().take(MAX_ERROR_DETAIL_CHARS).collect();
                format!("HTTP {status}: {detail}")
            }
            None => format!("HTTP {status}"),
        };
        let effect = match status.as_u16() {
            429 => Effect::None,
            501 => Effect::Lasting,
            408 | 500.. => Effect::Unknown,
            _ => Effect::Lasting,
        };
        let code = error["code"].as_str().map(str::to_owned);
        let (problem, explained) = (Problem::new(message), !error.is_null());
        Self { problem, status: Some(status), code, explained, effect, retry_after }
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        let origin = error.url().map(|url| url.origin().ascii_serialization());
        let (connecting, malformed) = (error.is_connect(), error.is_builder());
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |e| (*e).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let problem = Problem::new(match origin {
            Some(origin) if !malformed => format!("no answer from {origin}: {cause}"),
            _ => cause,
        });
        if let Some(rustls::Error::InvalidCertificate(_)) = tls_cause(&error) {
            let hint = "if a private CA signed it, name the CA's PEM file in OUTRIDER_CA_FILE";
            return Self::new(problem.hint(hint), Effect::Lasting);
        }
        let effect = match (malformed, connecting) {
            (true, _) => Effect::Lasting,
            (_, true) => Effect::None,
            _ => Effect::Unknown,
        };
        Self::new(problem, effect)
    }
}

/// A failure on our side, such as a full disk, which no retry mends.
impl From<Problem> for CallError {
    fn from(problem: Problem) -> Self {
        Self::new(problem, Effect::Lasting)
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        error.problem
    }
}

/// Sends a request once. Any status but 2xx is an error.
pub async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    let response = request.send().await?;
    match response.status().is_success() {
        true => Ok(response),
        false => Err(CallError::refusal(response).await),
    }
}

/// Repeats `attempt` with back-off, or when `Retry-After` says, until `patience` has run out.
pub async fn with_retries<T, F>(
    patience: Duration,
    repeat: Repeat,
    attempt: impl FnMut() -> F,
) -> Result<T, CallError>
where
    F: Future<Output = Result<T, CallError>>,
{
    let started = Instant::now();
    let backoff = ExponentialBuilder::new()
        .with_min_delay(FIRST_DELAY)
        .with_max_delay(LONGEST_DELAY)
        .with_jitter()
        .without_max_times();
    attempt
        .retry(backoff)
        .when(|error| match error.effect {
            Effect::None => true,
            Effect::Unknown => repeat == Repeat::Idempotent,
            Effect::Lasting => false,
        })
        .adjust(|error, delay| {
            let left = patience.checked_sub(started.elapsed())?;
            match error.retry_after {
                Some(asked) => (asked <= left).then_some(asked.max(FIRST_DELAY)),
                None => delay.map(|delay| delay.min(left)),
            }
        })
        .notify(|error, delay| tracing::debug!(?delay, "retrying: {}", error.problem.message()))
        .await
}

/// Seconds, or an HTTP date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let when = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    when.duration_since(jiff::Timestamp::now()).try_into().ok()
}
