//! Holds each request to the need that its route declares, before any of its body is read.

use std::collections::BTreeMap;

use axum::extract::{FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::body::Named;
use super::client::bearer;
use super::target::Target;
use crate::server::authz::{Action, Resource, authenticate, authorize};
use crate::server::base::{Context, Result};

/// What a route requires of its caller.
#[derive(Clone, Copy)]
pub enum Need {
    Nothing,
    /// The URL holds a grant, which the handler verifies to learn what it is about.
    SignedUrl,
    /// A page. Its `PageRequest` looks for a browser's session, and takes no token in its place.
    Session,
    /// A ticket or a pool's token, which this function recognizes.
    Agent(for<'a> fn(&'a Context, &'a HeaderMap) -> BoxFuture<'a, Result<()>>),
    AnyToken,
    /// Any user's token. The service confines the request to what this user may do.
    User,
    /// An action on the server as a whole.
    OnSite(Action),
    /// An action in the workspace to which the path leads.
    On(Action, Target),
}

/// Refuses a request that does not meet `need`. Otherwise leaves the `Principal`, and the
/// `Workspace` that the need is about, in the request's extensions.
pub async fn admit(context: &Context, need: Need, request: Request) -> Result<Request> {
    let (mut parts, body) = request.into_parts();
    match need {
        Need::Nothing | Need::SignedUrl | Need::Session => {}
        Need::Agent(recognize) => recognize(context, &parts.headers).await?,
        Need::AnyToken | Need::User | Need::OnSite(_) | Need::On(..) => {
            admit_token(context, need, &mut parts).await?
        }
    }
    Ok(Request::from_parts(parts, body))
}

async fn parameters(parts: &mut Parts) -> Result<BTreeMap<String, String>> {
    Named::from_request_parts(parts, &()).await.map(|Named(parameters)| parameters)
}

impl Need {
    pub fn action(self) -> Option<Action> {
        match self {
            Self::OnSite(action) | Self::On(action, _) => Some(action),
            _ => None,
        }
    }
}

/// A need as `meta/routes` shows it: a word, or its action's rule.
impl Serialize for Need {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = match self {
            Self::OnSite(action) | Self::On(action, _) => {
                return action.rule().serialize(serializer);
            }
            Self::Nothing => "nothing",
            Self::SignedUrl => "signed-url",
            Self::Session => "session",
            Self::Agent(_) => "agent",
            Self::AnyToken => "any-token",
            Self::User => "user",
        };
        serializer.serialize_str(name)
    }
}

async fn admit_token(context: &Context, need: Need, parts: &mut Parts) -> Result<()> {
    let principal = authenticate(context, bearer(&parts.headers)?).await?;
    if let Need::On(action, target) = need {
        let find = async { target.workspace(context, &principal, &parameters(parts).await?).await };
        // A job gets the same refusal whether or not the workspace exists.
        let workspace = find.await.map_err(|failure| match principal.person() {
            Err(refusal) if failure.is_refusal() => refusal,
            _ => failure,
        })?;
        authorize(&principal, action, &workspace)?;
        parts.extensions.insert(workspace);
    } else {
        match need {
            Need::OnSite(action) => authorize(&principal, action, Resource::Site)?,
            Need::User => principal.person().map(drop)?,
            _ => {}
        }
        if let Some(organization) = parameters(parts).await?.get("org") {
            context.store.read().require_organization(organization).await?;
        }
    }
    parts.extensions.insert(principal);
    Ok(())
}
