//! The three control calls of the agent protocol (`docs/agent-protocol.md`).

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::client::{Client, header};
use super::{Need, Route, Shared, auth, body};
use crate::protocol::header::{ACCEPT, AGENT_ID, INSTANCE, MESSAGE_INDEX, WAIT};
use crate::protocol::{
    AgentId, EXTENSION_VERSION, ExtensionTerms, Phase, Registered, Registration, StatusReply,
};
use crate::server::control::Credentials;
use crate::server::failure::Result;
use crate::server::settings::{LONGEST_AGENT_HOLD, MAX_AGENT_DOCUMENT_BYTES};
use crate::server::signing::fingerprint;
use crate::server::store::AgentLabel;

pub fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/agent/register", Need::Agent, register),
        Route::get("/api/agent/jobs", Need::Agent, claim),
        // Without its own answer a HEAD would be served as a GET, and claim the job.
        Route::head("/api/agent/jobs", Need::Agent, StatusCode::METHOD_NOT_ALLOWED),
        Route::put("/api/agent/status", Need::Agent, status),
    ]
}

pub fn credentials(headers: &HeaderMap) -> Result<Credentials> {
    let instance = header(headers, INSTANCE).filter(|secret| !secret.is_empty());
    Ok(Credentials {
        token: fingerprint(auth::bearer(headers)?),
        instance: instance.map(fingerprint),
    })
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
        body::json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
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
    let report = body::json(body, MAX_AGENT_DOCUMENT_BYTES).await?;
    let signal = control.report_status(agent, report, wait(&headers)).await?;
    let echo = headers.get(MESSAGE_INDEX).map(|index| [(MESSAGE_INDEX, index.clone())]);
    Ok((echo, Json(StatusReply { signal })).into_response())
}
