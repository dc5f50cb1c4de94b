//! The three control calls of the agent protocol (`docs/agent-protocol.md`).

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::protocol::header::{ACCEPT, AGENT_ID, MESSAGE_INDEX, WAIT};
use crate::protocol::{
    AgentId, EXTENSION_VERSION, ExtensionTerms, Phase, Registered, Registration, StatusReply,
};
use crate::server::base::{
    BlobId, Control, Download, Failure, LONGEST_AGENT_HOLD, MAX_AGENT_DOCUMENT_BYTES,
    MAX_SNAPSHOT_BYTES, Result, Right,
};
use crate::server::http::{
    Client, Grant, Named, Need, Route, Shared, chunks, credentials, header, read_json, signed_path,
};
use crate::server::model::AgentLabel;

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/agent/register", Need::Agent, register),
        Route::get("/api/agent/jobs", Need::Agent, claim),
        // Without its own answer a HEAD would be served as a GET, and claim the job.
        Route::head("/api/agent/jobs", Need::Agent, StatusCode::METHOD_NOT_ALLOWED),
        Route::put("/api/agent/status", Need::Agent, status),
    ]
}

fn agent_id(headers: &HeaderMap) -> Option<AgentId> {
    header(headers, AGENT_ID)?.parse().ok()
}

fn wait(headers: &HeaderMap) -> Duration {
    let seconds = header(headers, WAIT).and_then(|text| text.parse().ok());
    seconds.map_or(Duration::ZERO, Duration::from_secs).min(LONGEST_AGENT_HOLD)
}

fn accepted_phases(headers: &HeaderMap) -> Vec<Phase> {
    let named = header(headers, ACCEPT).filter(|list| !list.trim().is_empty());
    let mut phases = vec![Phase::Plan, Phase::Apply];
    if let Some(list) = named {
        phases.retain(|phase| list.split(',').any(|name| name.trim() == phase.as_str()));
    }
    phases
}

async fn register(
    State(control): Shared,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Registered>> {
    let Registration { name, outrider: offer, .. } =
        read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let label =
        AgentLabel::new(&name, offer.as_ref().and_then(|offer| offer.allocation.as_deref()));
    let identity = offer.as_ref().and_then(|offer| offer.workload_identity.as_ref());
    let redacts_plans = offer.as_ref().is_some_and(|offer| offer.redacts_plans);
    let id = control.register(credentials(&headers)?, identity, label, redacts_plans).await?;
    let terms = offer.map(|offer| ExtensionTerms { version: offer.version.min(EXTENSION_VERSION) });
    Ok(Json(Registered { id, outrider: terms }))
}

async fn claim(State(control): Shared, client: Client, headers: HeaderMap) -> Result<Response> {
    let (credentials, id) = (credentials(&headers)?, agent_id(&headers));
    let accepted = accepted_phases(&headers);
    Ok(match control.claim(&credentials, id, &accepted, &client.origin, wait(&headers)).await? {
        Some(job) => Json(job.to_wire()).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

async fn status(State(control): Shared, headers: HeaderMap, body: Body) -> Result<Response> {
    let agent = control.authenticate(&credentials(&headers)?, agent_id(&headers)).await?;
    let report = read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let signal = control.report_status(agent, report, wait(&headers)).await?;
    let echo = headers.get(MESSAGE_INDEX).map(|index| [(MESSAGE_INDEX, index.clone())]);
    Ok((echo, Json(StatusReply { signal })).into_response())
}

async fn download(control: &Control, blob: Option<BlobId>, what: &str) -> Result<Download> {
    control.store.blobs().get(&blob.ok_or_else(|| Failure::not_found(what))?).await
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

pub fn signed_routes() -> Vec<Route> {
    vec![
        Route::get(&signed_path(Right::JobConfiguration), Need::SignedUrl, download_configuration),
        Route::get(&signed_path(Right::JobSnapshot), Need::SignedUrl, download_snapshot),
        Route::put(&signed_path(Right::JobSnapshot), Need::SignedUrl, upload_snapshot),
    ]
}
