//! Holds each request to the need that its route declares, before any of its body is read.

use std::collections::BTreeMap;

use axum::extract::{FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde::Serialize;

use super::body::Named;
use super::client::header;
use super::target::workspace_at;
use crate::protocol::header::INSTANCE;
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, Result, fingerprint};
use crate::server::features::agents::service::Credentials;
use crate::server::model::{Access, Workspace};

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Nothing,
    /// The URL holds a grant, which the handler verifies to learn what it is about.
    SignedUrl,
    /// A page. The handler looks for a browser's session, and takes no token in its place.
    Session,
    /// A ticket or a pool's token.
    Agent,
    AnyToken,
    /// The handler confines the request to what this user may do.
    User,
    Operator,
    /// This and the next two are about the workspace to which the path leads.
    Right(Access),
    /// That right, or a job that may read the workspace's state.
    RightOrStateReader(Access),
    /// The right to apply, or one of the workspace's apply jobs.
    StateWriter,
}

pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    header(headers, AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
        .ok_or_else(|| Failure::unauthorized("send a token as `Authorization: Bearer TOKEN`"))
}

/// Leaves the `Caller`, and the `Workspace` that the need is about, in the request's extensions.
pub async fn admit(control: &Control, need: Need, request: Request) -> Result<Request> {
    let (mut parts, body) = request.into_parts();
    match need {
        Need::Nothing | Need::SignedUrl | Need::Session => {}
        Need::Agent => control.recognize(&credentials(&parts.headers)?).await?,
        _ => {
            let caller = control.caller(bearer(&parts.headers)?).await?;
            authorize(control, &caller, need, &mut parts).await?;
            require_organization(control, &mut parts).await?;
            parts.extensions.insert(caller);
        }
    }
    Ok(Request::from_parts(parts, body))
}

async fn authorize(
    control: &Control,
    caller: &Caller,
    need: Need,
    parts: &mut Parts,
) -> Result<()> {
    match need {
        Need::Nothing | Need::SignedUrl | Need::Session | Need::Agent | Need::AnyToken => Ok(()),
        Need::User => caller.person().map(drop),
        Need::Operator => caller.require_operator(),
        Need::Right(access) => {
            caller.person()?;
            caller.require(access, &workspace(control, caller, parts).await?.name)
        }
        Need::RightOrStateReader(access) => {
            caller.require_or_state_reader(access, &workspace(control, caller, parts).await?)
        }
        Need::StateWriter => {
            caller.require_state_writer(&workspace(control, caller, parts).await?).map(drop)
        }
    }
}

async fn parameters(parts: &mut Parts) -> Result<BTreeMap<String, String>> {
    Named::from_request_parts(parts, &()).await.map(|Named(parameters)| parameters)
}

async fn require_organization(control: &Control, parts: &mut Parts) -> Result<()> {
    // A workspace that was found has one.
    if parts.extensions.get::<Workspace>().is_none()
        && let Some(organization) = parameters(parts).await?.get("org")
    {
        control.store.read().require_organization(organization).await?;
    }
    Ok(())
}

async fn workspace(control: &Control, caller: &Caller, parts: &mut Parts) -> Result<Workspace> {
    let path = parameters(parts).await?;
    let workspace = match (path.get("org"), path.get("name")) {
        (Some(organization), Some(name)) => {
            control.find_workspace(caller, organization, name).await
        }
        _ => workspace_at(&mut control.store.read(), &path).await,
    };
    // Whether a workspace exists is not for a job to find out.
    let workspace = workspace.map_err(|failure| match caller.person() {
        Err(refusal) if failure.status.is_client_error() => refusal,
        _ => failure,
    })?;
    parts.extensions.insert(workspace.clone());
    Ok(workspace)
}

pub fn credentials(headers: &HeaderMap) -> Result<Credentials> {
    let instance = header(headers, INSTANCE).filter(|secret| !secret.is_empty());
    Ok(Credentials { token: fingerprint(bearer(headers)?), instance: instance.map(fingerprint) })
}
