//! How an HTTP call can fail.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;

use super::tls::tls_cause;
use crate::problem::Problem;

const MAX_ERROR_DETAIL_CHARS: usize = 600;

/// A failed call. Its text never holds the URL's path or query, which may be a credential.
#[derive(Debug)]
pub struct CallError {
    pub problem: Problem,
    /// The status of the peer's answer, if it answered.
    pub status: Option<StatusCode>,
    /// The `code` of a JSON:API error.
    pub code: Option<String>,
    /// Whether the answer held a JSON:API error.
    explained: bool,
    pub(super) effect: Effect,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    /// The peer certainly did nothing, and a later attempt may succeed.
    None,
    /// The peer may have acted.
    Unknown,
    /// The same call would fail again.
    Lasting,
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

    /// The answer ended early, although nothing in HTTP said so.
    #[cfg(feature = "server")]
    pub(crate) fn cut_short() -> Self {
        Self::new(Problem::new("the answer was cut short"), Effect::Unknown)
    }

    /// Whether the peer objects to what was sent, and not to the sender or the moment.
    #[cfg(feature = "server")]
    pub(crate) fn refuses_content(&self) -> bool {
        self.status.is_some_and(|status| [400, 413, 422].contains(&status.as_u16()))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether repeating the call cannot help.
    pub fn is_lasting(&self) -> bool {
        self.effect == Effect::Lasting
    }

    /// Makes a 404 without a JSON:API error retryable. Use it only for a peer that explains each
    /// refusal: a bare 404 then comes from a gateway, such as Traefik or Fabio, that has no route
    /// to the peer while it restarts.
    pub fn unless_unrouted(self) -> Self {
        if self.status != Some(StatusCode::NOT_FOUND) || self.explained {
            return self;
        }
        Self::new(self.problem.within("a gateway has no route to the server"), Effect::None)
    }

    /// The peer answered with a status other than 2xx.
    pub(super) fn refusal(status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Self {
        // Only JSON:API details are quoted: other error pages tend to repeat the signed URL.
        let document: Value = serde_json::from_slice(body).unwrap_or_default();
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
        let (connecting, refused) = (error.is_connect(), error.is_builder() || error.is_redirect());
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |e| (*e).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let problem = Problem::new(match origin {
            Some(origin) if !refused => format!("no answer from {origin}: {cause}"),
            _ => cause,
        });
        if let Some(rustls::Error::InvalidCertificate(_)) = tls_cause(&error) {
            let hint = "if a private CA signed it, name the CA's PEM file in OUTRIDER_CA_FILE";
            return Self::new(problem.hint(hint), Effect::Lasting);
        }
        let effect = if refused {
            Effect::Lasting
        } else if connecting {
            Effect::None
        } else {
            Effect::Unknown
        };
        Self::new(problem, effect)
    }
}

/// A local failure, such as a full disk, is not retried.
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
