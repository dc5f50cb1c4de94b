//! The agent protocol's three control calls, and the signed URLs of a job's files
//! (`docs/reference/agent-protocol.md`).

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::service::{self, Credentials};
use crate::protocol::header::{ACCEPT, AGENT_ID, INSTANCE, MESSAGE_INDEX, WAIT};
use crate::protocol::{
    AgentId, EXTENSION_VERSION, ExtensionTerms, Phase, Registered, Registration, StatusReply,
};
use crate::server::base::{
    Context, Download, LONGEST_AGENT_HOLD, MAX_AGENT_DOCUMENT_BYTES, MAX_SNAPSHOT_BYTES, Result,
    UrlPurpose, fingerprint,
};
use crate::server::http::{
    Client, Grant, Named, Need, Route, bearer, chunks, header, read_json, signed_path,
};
use crate::server::model::AgentLabel;

const AGENT: Need = Need::Agent(|context, headers| {
    Box::pin(async { service::recognize(context, &credentials(headers)?).await })
});

pub fn routes() -> Vec<Route> {
    let configuration = &signed_path(UrlPurpose::JobConfiguration);
    let snapshot = &signed_path(UrlPurpose::JobSnapshot);
    vec![
        Route::post("/api/agent/register", AGENT, register),
        Route::get("/api/agent/jobs", AGENT, claim),
        // Without its own answer a HEAD would be served as a GET, and claim the job.
        Route::head("/api/agent/jobs", AGENT, StatusCode::METHOD_NOT_ALLOWED),
        Route::put("/api/agent/status", AGENT, status),
        Route::get(configuration, Need::SignedUrl, download_configuration),
        Route::get(snapshot, Need::SignedUrl, download_snapshot),
        Route::put(snapshot, Need::SignedUrl, upload_snapshot),
    ]
}

fn credentials(headers: &HeaderMap) -> Result<Credentials> {
    let instance = header(headers, INSTANCE).filter(|secret| !secret.is_empty());
    Ok(Credentials { token: fingerprint(bearer(headers)?), instance: instance.map(fingerprint) })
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

async fn register(context: Context, headers: HeaderMap, body: Body) -> Result<Json<Registered>> {
    let Registration { name, outrider: offer, .. } =
        read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let label =
        AgentLabel::new(&name, offer.as_ref().and_then(|offer| offer.allocation.as_deref()));
    let identity = offer.as_ref().and_then(|offer| offer.workload_identity.as_ref());
    let redacts_plans = offer.as_ref().is_some_and(|offer| offer.redacts_plans);
    let id =
        service::register(&context, credentials(&headers)?, identity, label, redacts_plans).await?;
    let terms = offer.map(|offer| ExtensionTerms { version: offer.version.min(EXTENSION_VERSION) });
    Ok(Json(Registered { id, outrider: terms }))
}

async fn claim(context: Context, client: Client, headers: HeaderMap) -> Result<Response> {
    let (credentials, id) = (credentials(&headers)?, agent_id(&headers));
    let (accepted, wait) = (accepted_phases(&headers), wait(&headers));
    let job = service::claim(&context, &credentials, id, &accepted, &client.origin, wait).await?;
    Ok(match job {
        Some(job) => Json(job.to_wire()).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

async fn status(context: Context, headers: HeaderMap, body: Body) -> Result<Response> {
    let agent =
        service::authenticate_agent(&context, &credentials(&headers)?, agent_id(&headers)).await?;
    let report = read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let signal = service::report_status(&context, agent, report, wait(&headers)).await?;
    let echo = headers.get(MESSAGE_INDEX).map(|index| [(MESSAGE_INDEX, index.clone())]);
    Ok((echo, Json(StatusReply { signal })).into_response())
}

async fn download_configuration(context: Context, Named(grant): Grant) -> Result<Download> {
    let job = context.signer.verify(UrlPurpose::JobConfiguration, &grant)?;
    service::open_configuration(&context, &job).await
}

async fn download_snapshot(context: Context, Named(grant): Grant) -> Result<Download> {
    let job = context.signer.verify(UrlPurpose::JobSnapshot, &grant)?;
    service::open_snapshot(&context, &job).await
}

async fn upload_snapshot(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    let job = context.signer.verify(UrlPurpose::JobSnapshot, &grant)?;
    service::save_snapshot(&context, &job, chunks(body, "the snapshot", MAX_SNAPSHOT_BYTES)).await
}
