//! URLs that carry their own authority: uploads, downloads and logs.

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::Deserialize;

use super::body::{Named, Params, chunks};
use super::client::{header, is_go_client, log_dialect};
use super::{Need, Route, Shared};
use crate::protocol::header::LOG_OFFSET;
use crate::protocol::{JobId, MAX_CHANGE_LIST_BYTES, MAX_LOG_BYTES, MAX_LOG_CHUNK_BYTES, Phase};
use crate::server::control::Control;
use crate::server::failure::{Failure, Result};
use crate::server::settings::{
    MAX_CONFIGURATION_BYTES, MAX_EXPORT_BYTES, MAX_SNAPSHOT_BYTES, MAX_STATE_BYTES,
};
use crate::server::signing::Right;
use crate::server::store::{BlobId, Download, Export, StateVersionId};

const MAX_LOG_READ_BYTES: usize = 1 << 20;

type Grant = Named<String>;

pub fn routes() -> Vec<Route> {
    let path = |right: Right| format!("/signed/{}/{{grant}}", right.name());
    let signed = Need::SignedUrl;
    let log = |phase| {
        let read =
            move |state, grant, range, headers| read_log(state, grant, range, headers, phase);
        Route::get(&path(Right::read_log(phase)), signed, read)
    };
    let export = |export| {
        let upload = move |state, grant, body| upload_export(state, grant, export, body);
        Route::put(&path(Right::export(export)), signed, upload)
    };
    vec![
        Route::put(&path(Right::UploadConfiguration), signed, upload_configuration),
        Route::put(&path(Right::UploadState), signed, upload_state),
        Route::put(&path(Right::UploadJsonState), signed, drop_json_state),
        Route::get(&path(Right::DownloadState), signed, download_state),
        log(Phase::Plan),
        log(Phase::Apply),
        Route::get(&path(Right::JobConfiguration), signed, download_configuration),
        Route::get(&path(Right::JobSnapshot), signed, download_snapshot),
        Route::put(&path(Right::JobSnapshot), signed, upload_snapshot),
        export(Export::JsonPlan),
        export(Export::ProviderSchemas),
        export(Export::ChangeList),
        export(Export::RedactedPlan),
        Route::patch(&path(Right::JobLog), signed, append_log),
        Route::put(&path(Right::JobLog), signed, complete_log),
    ]
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let headers = [
            (CONTENT_TYPE, "application/octet-stream".to_owned()),
            (CONTENT_LENGTH, self.size.to_string()),
        ];
        (headers, Body::from_stream(self.bytes)).into_response()
    }
}

async fn download(control: &Control, blob: Option<BlobId>, what: &str) -> Result<Download> {
    control.store.blobs().get(&blob.ok_or_else(|| Failure::not_found(what))?).await
}

async fn upload_configuration(
    State(control): Shared,
    Named(grant): Grant,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let id = control.signer.verify(Right::UploadConfiguration, &grant)?;
    let announced = control.store.read().configuration(&id).await?;
    let archive = chunks(body, "the configuration", MAX_CONFIGURATION_BYTES);
    let archive = match control.store.blobs().put(archive).await {
        // A CLI shows no more than the number of a refusal here, so it is told when it asks next.
        Err(failure) if failure.is_disk_full() && is_go_client(&headers) => Err(failure.detail),
        stored => Ok(stored?),
    };
    control.deliver_configuration(&announced, archive).await
}

async fn upload_state(State(control): Shared, Named(grant): Grant, body: Body) -> Result<()> {
    let id = control.signer.verify(Right::UploadState, &grant)?;
    let announced = control.store.read().state_version(&id).await?;
    let file = control.store.blobs().put(chunks(body, "the state", MAX_STATE_BYTES)).await?;
    control.deliver_state(&announced, file).await.map(drop)
}

/// The CLI insists on sending a second rendering of the state, for which there is no use.
async fn drop_json_state(State(control): Shared, Named(grant): Grant, body: Body) -> Result<()> {
    control.signer.verify::<StateVersionId>(Right::UploadJsonState, &grant)?;
    chunks(body, "the JSON state", 2 * MAX_STATE_BYTES).try_for_each(async |_| Ok(())).await
}

async fn download_state(State(control): Shared, Named(grant): Grant) -> Result<Download> {
    control.open_state(&control.signer.verify(Right::DownloadState, &grant)?).await
}

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    offset: u64,
    limit: Option<usize>,
}

async fn read_log(
    State(control): Shared,
    Named(grant): Grant,
    Params(range): Params<Range>,
    headers: HeaderMap,
    phase: Phase,
) -> Result<Response> {
    let run = control.signer.verify(Right::read_log(phase), &grant)?;
    let limit = range.limit.unwrap_or(MAX_LOG_READ_BYTES).clamp(1, MAX_LOG_READ_BYTES);
    let bytes = match log_dialect(&headers) {
        Some(dialect) => control.read_cli_log(&run, phase, dialect, range.offset, limit).await?,
        None => control.read_log(&run, phase, range.offset, limit).await?,
    };
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], bytes).into_response())
}

async fn download_configuration(State(control): Shared, Named(grant): Grant) -> Result<Download> {
    let job = control.leased_job(&control.signer.verify(Right::JobConfiguration, &grant)?).await?;
    let mut db = control.store.read();
    let run = db.run(&job.run).await?;
    download(&control, db.configuration(&run.configuration).await?.archive, "configuration").await
}

async fn download_snapshot(State(control): Shared, Named(grant): Grant) -> Result<Download> {
    let job = control.leased_job(&control.signer.verify(Right::JobSnapshot, &grant)?).await?;
    if job.phase != Phase::Apply {
        return Err(Failure::forbidden("only its run's apply downloads a snapshot"));
    }
    let run = control.store.read().run(&job.run).await?;
    download(&control, run.progress.snapshot, "snapshot").await
}

async fn upload_snapshot(State(control): Shared, Named(grant): Grant, body: Body) -> Result<()> {
    let job = control.leased_job(&control.signer.verify(Right::JobSnapshot, &grant)?).await?;
    if job.phase != Phase::Plan {
        return Err(Failure::forbidden("only a plan uploads a snapshot"));
    }
    let snapshot = control.store.blobs().put(chunks(body, "the snapshot", MAX_SNAPSHOT_BYTES));
    control.save_snapshot(&job.id, snapshot.await?).await
}

async fn upload_export(
    State(control): Shared,
    Named(grant): Grant,
    export: Export,
    body: Body,
) -> Result<()> {
    let job = control.exporting_job(&control.signer.verify(Right::export(export), &grant)?).await?;
    let limit = match export {
        Export::ChangeList => MAX_CHANGE_LIST_BYTES as u64,
        _ => MAX_EXPORT_BYTES,
    };
    let file = control.store.blobs().put(chunks(body, "the plan's JSON", limit)).await?;
    control.save_export(&job.id, export, file).await
}

async fn append_log(
    State(control): Shared,
    Named(grant): Grant,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let job = control.signer.verify(Right::JobLog, &grant)?;
    let offset = header(&headers, LOG_OFFSET).map(str::parse).transpose().map_err(|_| {
        Failure::new(StatusCode::BAD_REQUEST, format!("`{LOG_OFFSET}` is not a number of bytes"))
    })?;
    receive_log(&control, &job, offset, body).await
}

/// An agent of the base protocol ends by sending its whole log, of which only the rest is new.
async fn complete_log(State(control): Shared, Named(grant): Grant, body: Body) -> Result<()> {
    receive_log(&control, &control.signer.verify(Right::JobLog, &grant)?, Some(0), body).await
}

async fn receive_log(
    control: &Control,
    job: &JobId,
    mut offset: Option<u64>,
    body: Body,
) -> Result<()> {
    let mut chunks = std::pin::pin!(chunks(body, "the job's log", MAX_LOG_BYTES));
    let mut batch = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        if batch.len() >= MAX_LOG_CHUNK_BYTES {
            control.append_log(job, offset, &batch).await?;
            offset = offset.map(|offset| offset + batch.len() as u64);
            batch.clear();
        }
        batch.extend_from_slice(&chunk);
    }
    control.append_log(job, offset, &batch).await
}
