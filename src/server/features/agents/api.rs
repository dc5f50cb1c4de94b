//! The agent protocol's calls, and the signed URLs of a job's files
//! (`docs/reference/agent-protocol.md`).

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Deserialize;

use super::documents::{agent_resource, status_of};
use super::records::Agent;
use super::service::{self, Credentials};
use crate::journal::MAX_JOURNAL_CHUNK_BYTES;
use crate::protocol::header::{ACCEPT, AGENT_ID, INSTANCE, MESSAGE_INDEX, WAIT};
use crate::protocol::{
    AgentId, EXTENSION_VERSION, ExtensionTerms, JOURNAL_OFFSET, Keeps, Phase, Registered,
    Registration, RescueTerms, RunId, StatusReply, Welcome,
};
use crate::server::authz::Action;
use crate::server::base::{
    Context, Download, Failure, FailureKind, LONGEST_AGENT_HOLD, MAX_AGENT_DOCUMENT_BYTES,
    MAX_SNAPSHOT_BYTES, MAX_STATE_BYTES, PoolId, Result, UrlPurpose, fingerprint,
};
use crate::server::http::jsonapi::{Document, Paging, one};
use crate::server::http::{
    Client, Grant, Named, Need, Params, Route, bearer, chunks, header, items, read_json,
    signed_path,
};
use crate::server::model::AgentLabel;

const AGENT: Need = Need::Agent(|context, headers| {
    Box::pin(async { service::recognize(context, &credentials(headers)?).await })
});

pub fn routes() -> Vec<Route> {
    let configuration = &signed_path(UrlPurpose::JobConfiguration);
    let snapshot = &signed_path(UrlPurpose::JobSnapshot);
    let operator = Need::OnSite(Action::ManagePools);
    vec![
        Route::post("/api/agent/register", AGENT, register),
        Route::get("/api/agent/jobs", AGENT, claim),
        // Without its own answer a HEAD would be served as a GET, and claim the job.
        Route::head("/api/agent/jobs", AGENT, StatusCode::METHOD_NOT_ALLOWED),
        Route::put("/api/agent/status", AGENT, status),
        Route::patch("/api/agent/journal", AGENT, append_journal),
        Route::get("/api/agent/rescued/{run}", AGENT, rescue_terms),
        Route::put("/api/agent/rescued/{run}/state", AGENT, upload_rescued_state),
        Route::patch("/api/agent/rescued/{run}/journal", AGENT, append_rescued_journal),
        Route::get("/api/v2/agent-pools/{pool}/agents", operator, list)
            .taking(&["filter[last-ping-since]", "filter[status]"]),
        Route::get("/api/v2/agents/{agent}", operator, read),
        Route::get(configuration, Need::SignedUrl, download_configuration),
        Route::get(snapshot, Need::SignedUrl, download_snapshot),
        Route::put(snapshot, Need::SignedUrl, upload_snapshot),
    ]
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "filter[status]")]
    status: Option<String>,
    #[serde(rename = "filter[last-ping-since]")]
    since: Option<Timestamp>,
}

async fn list(
    context: Context,
    Named(pool): Named<PoolId>,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let mut agents = service::agents_of(&context, &pool).await?;
    agents.retain(|agent| {
        filter.status.as_deref().is_none_or(|list| items(list).any(|it| it == status_of(agent)))
            && filter.since.is_none_or(|since| agent.last_call >= since)
    });
    Ok(paging.document(paging.select(agents), agent_resource))
}

async fn read(context: Context, Named(id): Named<AgentId>) -> Result<Document> {
    Ok(one(agent_resource(&service::present_agent(&context, &id).await?)))
}

fn credentials(headers: &HeaderMap) -> Result<Credentials> {
    let instance = header(headers, INSTANCE).filter(|secret| !secret.is_empty());
    Ok(Credentials { token: fingerprint(bearer(headers)?), instance: instance.map(fingerprint) })
}

fn agent_id(headers: &HeaderMap) -> Option<AgentId> {
    header(headers, AGENT_ID)?.parse().ok()
}

async fn caller(context: &Context, headers: &HeaderMap) -> Result<Agent> {
    service::authenticate_agent(context, &credentials(headers)?, agent_id(headers)).await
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

async fn register(context: Context, headers: HeaderMap, body: Body) -> Result<Json<Welcome>> {
    let Registration { name, outrider: offer, .. } =
        read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let label =
        AgentLabel::new(&name, offer.as_ref().and_then(|offer| offer.allocation.as_deref()));
    let id = service::register(&context, credentials(&headers)?, offer.as_ref(), label).await?;
    let terms = offer.map(|offer| ExtensionTerms { version: offer.version.min(EXTENSION_VERSION) });
    let outrider_keeps = terms.as_ref().map(|_| Keeps { journals: true, rescued_files: true });
    Ok(Json(Welcome { registered: Registered { id, outrider: terms }, outrider_keeps }))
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
    let agent = caller(&context, &headers).await?;
    let report = read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let signal = service::report_status(&context, agent, report, wait(&headers)).await?;
    let echo = headers.get(MESSAGE_INDEX).map(|index| [(MESSAGE_INDEX, index.clone())]);
    Ok((echo, Json(StatusReply { signal })).into_response())
}

/// Reads a chunk of a journal, and its offset.
async fn journal_chunk(headers: &HeaderMap, body: Body) -> Result<(u64, Vec<u8>)> {
    let chunk = chunks(body, "a chunk of the journal", MAX_JOURNAL_CHUNK_BYTES as u64);
    let chunk = chunk.map_ok(Vec::from).try_concat().await?;
    let offset = header(headers, JOURNAL_OFFSET).and_then(|text| text.parse().ok());
    let detail = || format!("`{JOURNAL_OFFSET}` must be a number of bytes");
    Ok((offset.ok_or_else(|| Failure::new(FailureKind::BadRequest, detail()))?, chunk))
}

async fn append_journal(context: Context, headers: HeaderMap, body: Body) -> Result<()> {
    let agent = caller(&context, &headers).await?;
    let (offset, chunk) = journal_chunk(&headers, body).await?;
    service::append_own_journal(&context, &agent, offset, &chunk).await
}

async fn rescue_terms(
    context: Context,
    Named(run): Named<RunId>,
    headers: HeaderMap,
) -> Result<Json<RescueTerms>> {
    service::rescue_terms(&context, &caller(&context, &headers).await?, &run).await.map(Json)
}

async fn upload_rescued_state(
    context: Context,
    Named(run): Named<RunId>,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let agent = caller(&context, &headers).await?;
    let state = chunks(body, "the state", MAX_STATE_BYTES);
    service::take_rescued_state(&context, &agent, &run, state).await
}

async fn append_rescued_journal(
    context: Context,
    Named(run): Named<RunId>,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let agent = caller(&context, &headers).await?;
    let (offset, chunk) = journal_chunk(&headers, body).await?;
    service::take_rescued_journal(&context, &agent, &run, offset, &chunk).await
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
