//! The signed URLs through which a state's file is uploaded and downloaded.

use axum::body::Body;
use axum::extract::State;
use futures_util::TryStreamExt;

use crate::server::base::{Download, MAX_STATE_BYTES, Result, Right, StateVersionId};
use crate::server::http::{Grant, Named, Need, Route, Shared, chunks, signed_path};

async fn upload_state(State(control): Shared, Named(grant): Grant, body: Body) -> Result<()> {
    let id = control.signer.verify(Right::UploadState, &grant)?;
    let announced = control.store.read().state_version(&id).await?;
    let file = control.store.blobs().put(chunks(body, "the state", MAX_STATE_BYTES)).await?;
    control.deliver_state(&announced, file).await.map(drop)
}

/// The CLI insists on sending a second rendering of the state, for which there is no use.
async fn drop_json_state(State(control): Shared, Named(grant): Grant, body: Body) -> Result<()> {
    control.signer.verify::<StateVersionId>(Right::UploadJsonState, &grant)?;
    chunks(body, "the JSON state", 2 * MAX_STATE_BYTES).try_for_each(async |_| Ok(())).await
}

async fn download_state(State(control): Shared, Named(grant): Grant) -> Result<Download> {
    control.open_state(&control.signer.verify(Right::DownloadState, &grant)?).await
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::put(&signed_path(Right::UploadState), Need::SignedUrl, upload_state),
        Route::put(&signed_path(Right::UploadJsonState), Need::SignedUrl, drop_json_state),
        Route::get(&signed_path(Right::DownloadState), Need::SignedUrl, download_state),
    ]
}
