//! The signed URLs through which a state's file is uploaded and downloaded.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::TryStreamExt;

use crate::server::base::{Context, Download, MAX_STATE_BYTES, Result, StateVersionId, UrlPurpose};
use crate::server::features::states::service;
use crate::server::http::{Grant, Named, Need, Route, chunks, signed_path};

pub fn routes() -> Vec<Route> {
    vec![
        Route::put(&signed_path(UrlPurpose::UploadState), Need::SignedUrl, upload_state),
        Route::put(&signed_path(UrlPurpose::UploadJsonState), Need::SignedUrl, drop_json_state),
        Route::get(&signed_path(UrlPurpose::DownloadState), Need::SignedUrl, download_state),
        Route::get(&signed_path(UrlPurpose::DownloadOutputs), Need::SignedUrl, download_outputs),
    ]
}

async fn upload_state(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    let id = context.signer.verify(UrlPurpose::UploadState, &grant)?;
    let announced = service::get_version(&context, &id).await?;
    let file = chunks(body, "the state", MAX_STATE_BYTES);
    service::deliver_state(&context, &announced, file).await.map(drop)
}

/// The CLI insists on sending a second rendering of the state, for which there is no use.
async fn drop_json_state(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    context.signer.verify::<StateVersionId>(UrlPurpose::UploadJsonState, &grant)?;
    chunks(body, "the JSON state", 2 * MAX_STATE_BYTES).try_for_each(async |_| Ok(())).await
}

async fn download_state(context: Context, Named(grant): Grant) -> Result<Download> {
    service::open_state(&context, &context.signer.verify(UrlPurpose::DownloadState, &grant)?).await
}

async fn download_outputs(context: Context, Named(grant): Grant) -> Result<impl IntoResponse> {
    let id = context.signer.verify(UrlPurpose::DownloadOutputs, &grant)?;
    service::state_of_outputs(&context, &id).await.map(Json)
}
