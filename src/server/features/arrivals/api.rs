//! The API's routes for `outrider migrate`.

use axum::body::Body;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;

use super::records::CopyRecord;
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, MAX_DOCUMENT_BYTES, MAX_STATE_BYTES, Result};
use crate::server::features::states::service::{Original, keep_copied_state};
use crate::server::http::jsonapi::{self, Document, Paging, Resource};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route, Target, chunks};
use crate::server::model::Workspace;

pub fn routes() -> Vec<Route> {
    let (on_site, on_workspace) =
        (Need::OnSite(Action::Migrate), Need::On(Action::Migrate, Target::WORKSPACE));
    vec![
        Route::post("/workspaces/{workspace}/actions/await-cut-over", on_workspace, hold),
        Route::post("/workspaces/{workspace}/actions/cut-over", on_workspace, cut_over),
        Route::post("/workspaces/{workspace}/copied-states", on_workspace, copy_state).taking(&[
            "original",
            "created-at",
            "order",
            "md5",
        ]),
        Route::get("/admin/copy-records", on_site, list_records),
        Route::put("/admin/copy-records/{record}", on_site, save_record),
    ]
}

async fn hold(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<StatusCode> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        from: Option<String>,
    }
    let Attributes { from } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let from = from.ok_or_else(|| Failure::invalid("say in `from` where the workspace is now"))?;
    service::await_cut_over(&context, &principal, &workspace.id, &from).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn cut_over(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<StatusCode> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        md5: Option<String>,
    }
    let Attributes { md5 } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    service::cut_over(&context, &principal, &workspace.id, md5.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct CopiedState {
    original: String,
    created_at: Timestamp,
    order: u64,
    md5: String,
}

async fn copy_state(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(CopiedState { original, created_at, order, md5 }): Params<CopiedState>,
    body: Body,
) -> Result<StatusCode> {
    let original = Original { id: original, created_at, order, md5 };
    let file = chunks(body, "the state", MAX_STATE_BYTES);
    keep_copied_state(&context, &principal, &workspace.id, original, file).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn list_records(context: Context, Params(paging): Params<Paging>) -> Result<Document> {
    let records = service::list_records(&context, paging.page()).await?;
    Ok(paging.document(records, |it| Resource::new("copy-records", &it.id, it.facts.clone())))
}

async fn save_record(
    context: Context,
    principal: Principal,
    Named(id): Named<String>,
    body: Body,
) -> Result<StatusCode> {
    let facts = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    service::save_record(&context, &principal, &CopyRecord { id, facts }).await?;
    Ok(StatusCode::NO_CONTENT)
}
