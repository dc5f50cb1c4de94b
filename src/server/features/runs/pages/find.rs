//! Finds the run that a page's path names.

use crate::server::base::{Failure, Result};
use crate::server::features::runs::service;
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, Workspace};

/// The run that the path names, if the visitor may read it.
pub async fn find_run(request: &PageRequest) -> Result<(Run, Workspace)> {
    let workspace = request.workspace().await?;
    let run = service::get_run(&request.context, &request.parameter("run")?).await?;
    (run.workspace == workspace.id)
        .then_some((run, workspace))
        .ok_or_else(|| Failure::not_found("run"))
}
