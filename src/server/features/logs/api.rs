//! The signed URLs through which agents write logs, and clients read them.

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::Deserialize;

use super::service::{self, Dialect};
use crate::protocol::header::LOG_OFFSET;
use crate::protocol::{JobId, MAX_LOG_BYTES, MAX_LOG_CHUNK_BYTES, Phase};
use crate::server::base::{Context, Failure, FailureKind, Result, UrlPurpose};
use crate::server::http::{
    Grant, Named, Need, Params, Route, chunks, header, signed_path, stock_cli, structured_cli,
};

const MAX_LOG_READ_BYTES: usize = 1 << 20;

pub fn routes() -> Vec<Route> {
    let log = |phase| {
        let read =
            move |context, grant, range, headers| read_log(context, grant, range, headers, phase);
        Route::get(&signed_path(UrlPurpose::read_log(phase)), Need::SignedUrl, read)
    };
    vec![
        log(Phase::Plan),
        log(Phase::Apply),
        Route::patch(&signed_path(UrlPurpose::JobLog), Need::SignedUrl, append_log),
        Route::put(&signed_path(UrlPurpose::JobLog), Need::SignedUrl, complete_log),
    ]
}

/// The form in which a stock CLI reads a log. Any other client takes the log as it is.
fn log_dialect(headers: &HeaderMap) -> Option<Dialect> {
    let is_structured = structured_cli(headers).is_some();
    stock_cli(headers).map(|_| if is_structured { Dialect::Messages } else { Dialect::Bracketed })
}

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    offset: u64,
    limit: Option<usize>,
}

async fn read_log(
    context: Context,
    Named(grant): Grant,
    Params(range): Params<Range>,
    headers: HeaderMap,
    phase: Phase,
) -> Result<Response> {
    let run = context.signer.verify(UrlPurpose::read_log(phase), &grant)?;
    let limit = range.limit.unwrap_or(MAX_LOG_READ_BYTES).clamp(1, MAX_LOG_READ_BYTES);
    let bytes = match log_dialect(&headers) {
        Some(dialect) => {
            service::read_cli_log(&context, &run, phase, dialect, range.offset, limit).await?
        }
        None => service::read_log(&context, &run, phase, range.offset, limit).await?,
    };
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], bytes).into_response())
}

async fn append_log(
    context: Context,
    Named(grant): Grant,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let job = context.signer.verify(UrlPurpose::JobLog, &grant)?;
    let offset = header(&headers, LOG_OFFSET).map(str::parse).transpose().map_err(|_| {
        Failure::new(FailureKind::BadRequest, format!("`{LOG_OFFSET}` is not a number of bytes"))
    })?;
    receive_log(&context, &job, offset, body).await
}

/// An agent of the base protocol ends by sending its whole log, of which only the rest is new.
async fn complete_log(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    receive_log(&context, &context.signer.verify(UrlPurpose::JobLog, &grant)?, Some(0), body).await
}

async fn receive_log(
    context: &Context,
    job: &JobId,
    mut offset: Option<u64>,
    body: Body,
) -> Result<()> {
    let mut chunks = std::pin::pin!(chunks(body, "the job's log", MAX_LOG_BYTES));
    let mut batch = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        if batch.len() >= MAX_LOG_CHUNK_BYTES {
            service::append_log(context, job, offset, &batch).await?;
            offset = offset.map(|offset| offset + batch.len() as u64);
            batch.clear();
        }
        batch.extend_from_slice(&chunk);
    }
    service::append_log(context, job, offset, &batch).await
}
