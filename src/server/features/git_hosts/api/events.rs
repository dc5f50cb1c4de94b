//! The route that a repository's webhook leads to.

use std::pin::pin;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use futures_util::TryStreamExt;

use crate::server::base::{Context, RepositoryId, Result};
use crate::server::features::git_hosts::service::{self, WebhookCheck};
use crate::server::http::{Named, Need, Route, chunks, header};

/// GitHub sends nothing larger.
const MAX_EVENT_BYTES: u64 = 25 << 20;

pub fn route() -> Route {
    Route::post("/hooks/git/{repository}", Need::Nothing, receive)
}

async fn receive(
    context: Context,
    Named(repository): Named<RepositoryId>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode> {
    // Gitea sends GitHub's header beside its own.
    let signature = header(&headers, "x-hub-signature-256");
    let token = header(&headers, "x-gitlab-token");
    let mut check = WebhookCheck::begin(&context, repository, signature, token).await?;
    let mut chunks = pin!(chunks(body, "the event", MAX_EVENT_BYTES));
    while let Some(chunk) = chunks.try_next().await? {
        check.update(&chunk);
    }
    service::take_hint(&context, check).await.map(|()| StatusCode::NO_CONTENT)
}
