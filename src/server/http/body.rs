//! Reading requests, within limits, with refusals that are JSON:API errors.

use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use crate::server::base::{Failure, FailureKind, MAX_DOCUMENT_BYTES, Result};

const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the server waits for a document in all. For a larger upload it is `STALL_TIMEOUT`.
const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(20);
/// Each byte earns its sender this much more time, so a body need only come at 1 kB/s.
const TIME_FOR_BYTE: Duration = Duration::from_millis(1);

/// The body's chunks. Fails if the body stalls, comes too slowly or is larger than `limit`.
pub fn chunks(body: Body, what: &'static str, limit: u64) -> impl Stream<Item = Result<Bytes>> {
    let declared = body.size_hint().lower();
    let time = if limit <= MAX_DOCUMENT_BYTES { DOCUMENT_TIMEOUT } else { STALL_TIMEOUT };
    let start = (body.into_data_stream(), 0, time);
    stream::try_unfold(start, move |(mut body, received, time_left)| async move {
        if declared.max(received) > limit {
            return Err(Failure::too_large(what, limit));
        }
        // Only the wait for the sender counts, and not the time that a chunk takes to store.
        let asked = Instant::now();
        let failure = |how| Failure::new(FailureKind::TooSlow, format!("{what} {how}"));
        match tokio::time::timeout(time_left.min(STALL_TIMEOUT), body.next()).await {
            Ok(None) => Ok(None),
            Ok(Some(Ok(chunk))) => {
                let earned = TIME_FOR_BYTE * u32::try_from(chunk.len()).unwrap_or(u32::MAX);
                let time_left = time_left.saturating_sub(asked.elapsed()) + earned;
                let received = received + chunk.len() as u64;
                Ok(Some((chunk, (body, received, time_left))))
            }
            Ok(Some(Err(_))) => Err(failure("was cut short")),
            Err(_) => Err(failure("came too slowly; send it again")),
        }
    })
}

pub async fn bytes(body: Body, limit: u64) -> Result<Vec<u8>> {
    chunks(body, "the request", limit).map_ok(Vec::from).try_concat().await
}

/// The body without a byte order mark. An empty body, or `null`, reads as `{}`.
pub fn json_text(body: &[u8]) -> &[u8] {
    match body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body).trim_ascii() {
        b"" | b"null" => b"{}",
        text => text,
    }
}

pub fn misshapen(error: serde_json::Error) -> Failure {
    let error: String = error.to_string().chars().take(300).collect();
    Failure::invalid(format!("the request is not the JSON that this route takes: {error}"))
}

/// Reads JSON and ignores unknown members, as the agent protocol requires.
pub async fn read_json<T: DeserializeOwned>(body: Body, limit: u64) -> Result<T> {
    serde_json::from_slice(json_text(&bytes(body, limit).await?)).map_err(misshapen)
}

/// The parameters in a route's path. One that is not a valid id gives 404.
pub struct Named<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Named<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let found = Path::from_request_parts(parts, state).await;
        found.map(|Path(found)| Self(found)).map_err(|_| Failure::not_found("object"))
    }
}

/// The parameters in a request's query.
pub struct Params<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(params)) => Ok(Self(params)),
            Err(error) => Err(Failure::new(FailureKind::BadRequest, error.body_text())),
        }
    }
}
