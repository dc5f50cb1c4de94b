//! Finds the run that a page's path names.

use crate::server::base::{Failure, Result};
use crate::server::http::page::request::Visit;
use crate::server::model::{Run, Workspace};

/// The run that the path names, if the visitor may read it.
pub async fn find_run(visit: &Visit) -> Result<(Run, Workspace)> {
    let workspace = visit.workspace().await?;
    let run = visit.control.store.read().run(&visit.parameter("run")?).await?;
    (run.workspace == workspace.id)
        .then_some((run, workspace))
        .ok_or_else(|| Failure::not_found("run"))
}
