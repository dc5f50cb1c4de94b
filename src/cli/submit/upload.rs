//! Uploads a folder as the stock CLI would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::inputs::{RootModule, upload_root};
use crate::archive;
use crate::client::{Api, Resource};
use crate::net::{Repeat, send, with_file_body, with_retries};
use crate::problem::{Explain, Result};
use crate::runner::blocking;

const CANNOT_UPLOAD: &str = "cannot upload the configuration";

/// Returns the configuration version's id. `run` holds the attributes of the run that it is for, and
/// `outputs` are this command's own files.
pub(super) async fn upload(
    api: &Api,
    workspace: &Resource,
    (directory, module): (&Path, &RootModule),
    run: &Value,
    outputs: &[PathBuf],
) -> Result<String> {
    let root = upload_root(&fs_err::canonicalize(directory)?, workspace.text("working-directory"));
    let inside =
        |file: &PathBuf| Some(file.canonicalize().ok()?.strip_prefix(&root).ok()?.to_owned());
    let left_out: Vec<_> = outputs.iter().filter_map(inside).collect();
    let packing = format!("cannot pack `{}`", root.display());
    let file = Arc::new(
        blocking(move || archive::pack_upload(&root, &|path| left_out.iter().any(|it| it == path)))
            .await
            .explain(packing)?,
    );

    let attributes = json!({
        "auto-queue-runs": false, "speculative": run["plan-only"], "provisional": run["save-plan"],
    });
    let data = json!({"type": "configuration-versions", "attributes": attributes});
    let route = ["workspaces", &workspace.id, "configuration-versions"];
    let version = api.create(&route, data).await.explain(CANNOT_UPLOAD)?;
    let (url, size) = (version.text("upload-url"), file.metadata()?.len());
    module.check_server(api, workspace, url, run["plan-only"] != true).await?;
    let put = || send(with_file_body(api.http.put(url), file.clone(), size));
    with_retries(api.patience, Repeat::Idempotent, put).await.explain(CANNOT_UPLOAD)?;
    Ok(version.id)
}
