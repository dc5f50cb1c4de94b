//! Lets a handler take the context, and what the guard has found, as plain arguments.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use crate::server::authz::Principal;
use crate::server::base::{Context, Failure, FailureKind, Result};
use crate::server::model::Workspace;

impl FromRequestParts<Context> for Context {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, context: &Context) -> Result<Self, Infallible> {
        Ok(context.clone())
    }
}

/// A handler can take the `Principal` if its route needs a token.
impl FromRequestParts<Context> for Principal {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Context) -> Result<Self> {
        found_by_guard(parts)
    }
}

/// A handler can take the `Workspace` if its route has `Need::On`.
impl FromRequestParts<Context> for Workspace {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Context) -> Result<Self> {
        found_by_guard(parts)
    }
}

fn found_by_guard<T: Clone + Send + Sync + 'static>(parts: &Parts) -> Result<T> {
    let bug = || Failure::new(FailureKind::Internal, "this route's need does not fit its handler");
    parts.extensions.get().cloned().ok_or_else(bug)
}
