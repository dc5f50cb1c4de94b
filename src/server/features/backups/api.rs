//! The routes that give and take a backup.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::json;

use super::service::{self, SIGN_OF_LIFE, Terms};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::http::{Need, Params, Route, bearer, chunks};

const MAX_BACKUP_BYTES: u64 = 1 << 40;

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::BackUpAndRestore);
    vec![
        Route::post("/admin/backup", operator, back_up),
        Route::post("/admin/restore", operator, restore).taking(&["force", "replacing"]),
    ]
}

async fn back_up(context: Context, principal: Principal) -> Result<impl IntoResponse> {
    let archive = service::back_up(context, &principal).await?;
    Ok(([(CONTENT_TYPE, "application/x-tar")], Body::from_stream(archive)))
}

/// The work after the upload may outlast a proxy's patience. So the answer begins at once, and has
/// empty lines before its JSON.
async fn restore(
    context: Context,
    principal: Principal,
    Params(terms): Params<Terms>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let token = bearer(&headers)?.into();
    let archive = chunks(body, "the backup", MAX_BACKUP_BYTES);
    let received = service::receive(&context, &principal, archive).await?;
    let restoring = async move {
        match service::restore(&context, &principal, &token, received, terms).await {
            Ok(()) => json!({"restored": true}),
            Err(problem) => json!({"restored": false, "error": problem.to_string()}),
        }
    };
    let lines = stream::unfold(Some(restoring.boxed()), |restoring| async {
        let mut restoring = restoring?;
        Some(match tokio::time::timeout(SIGN_OF_LIFE, &mut restoring).await {
            Ok(outcome) => (outcome.to_string(), None),
            Err(_) => ("\n".to_owned(), Some(restoring)),
        })
    });
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(lines.map(Ok::<_, Infallible>))))
}
