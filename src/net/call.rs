//! Sends an HTTP request, and repeats it when that is safe.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response};

use super::body::read_body;
use super::error::{CallError, Effect};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
const MAX_ERROR_BODY_BYTES: usize = 16 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a call may be repeated after the peer might have acted on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Idempotent,
    /// The call is repeated only if the peer certainly did not act on it.
    OnlyIfUnheard,
}

/// Sends a request once. Any status but 2xx is an error.
pub async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    require_success(request.send().await?).await
}

/// Turns any status but 2xx into an error.
pub(crate) async fn require_success(response: Response) -> Result<Response, CallError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get(RETRY_AFTER);
    let retry_after = retry_after.and_then(|value| parse_retry_after(value.to_str().ok()?));
    let body = read_body(response, MAX_ERROR_BODY_BYTES);
    let body = tokio::time::timeout(ERROR_BODY_TIMEOUT, body).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    Err(CallError::refusal(status, retry_after, &body))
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
            match error.retry_after() {
                Some(asked) => (asked <= left).then_some(asked.max(FIRST_DELAY)),
                None => delay.map(|delay| delay.min(left)),
            }
        })
        .notify(|error, delay| tracing::debug!(?delay, "retrying: {}", error.problem.message()))
        .await
}

/// The header holds a number of seconds or an HTTP date.
pub(crate) fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let when = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    when.duration_since(jiff::Timestamp::now()).try_into().ok()
}
