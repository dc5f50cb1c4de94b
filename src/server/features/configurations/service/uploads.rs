//! Creates configuration versions, and stores and opens their archives.

use bytes::Bytes;
use futures_util::Stream;
use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, authorize, may, token_holder};
use crate::server::base::{
    Actor, ConfigurationId, Context, Download, Failure, Listing, Page, Result,
};
use crate::server::change::Change;
use crate::server::features::configurations::queries;
use crate::server::features::runs;
use crate::server::features::runs::service::NewRun;
use crate::server::model::{Configuration, TokenKey};

pub struct NewConfiguration {
    /// Whether its runs can only plan.
    pub speculative: bool,
    /// Whether it becomes the workspace's current one only when a run of it is confirmed.
    pub provisional: bool,
    /// Whether its upload queues a run.
    pub auto_queue: bool,
}

pub async fn create_configuration(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
    new: NewConfiguration,
) -> Result<Configuration> {
    let mut change = Change::begin_as(context, principal, Action::QueueRun, workspace).await?;
    // Otherwise one who may only plan could put code in the way of another's automatic apply.
    let provisional =
        new.provisional || !may(principal, Action::SetCurrentConfiguration, &change.workspace);
    let configuration = Configuration {
        id: ConfigurationId::random(),
        workspace: workspace.clone(),
        speculative: new.speculative,
        provisional,
        queues_as: Actor::from(principal).token.filter(|_| new.auto_queue),
        uploaded_by: Actor::from(principal).user,
        archive: None,
        error: None,
        first_run: None,
        revision: None,
    };
    change.db.save_configuration(&configuration).await?;
    let details = json!({"speculative": new.speculative});
    change.audit(principal, "configuration-version.create", &configuration.id, details).await?;
    change.commit().await.map(|_| configuration)
}

/// Stores the archive, and queues a run if that was asked for. The first upload stands, so that a
/// run's configuration never changes under it. With `reports_later`, a full disk is recorded with
/// the version and does not fail the upload.
pub async fn upload_configuration(
    context: &Context,
    announced: &Configuration,
    bytes: impl Stream<Item = Result<Bytes>>,
    reports_later: bool,
) -> Result<()> {
    let archive = match context.store.blobs().put(bytes).await {
        Err(failure) if failure.is_disk_full() && reports_later => Err(failure.detail),
        stored => Ok(stored?),
    };
    let queuer = match &announced.queues_as {
        Some(token) => Some(token_holder(context, TokenKey::Id(token)).await?),
        None => None,
    };
    let mut change = Change::begin(context, &announced.workspace).await?;
    let mut configuration = change.db.configuration(&announced.id).await?;
    if configuration.archive.is_some() {
        return Ok(());
    }
    configuration.error = archive.as_ref().err().cloned();
    configuration.archive = archive.ok().map(|archive| change.db.adopt(archive));
    change.db.save_configuration(&configuration).await?;
    if configuration.archive.is_some() && !configuration.speculative && !configuration.provisional {
        change.workspace.current_configuration = Some(configuration.id.clone());
    }
    let has_runs = configuration.archive.is_some() && !change.workspace.settings.local_execution;
    if let Some(principal) = queuer.filter(|_| has_runs) {
        authorize(&principal, Action::QueueRun, &change.workspace)?;
        let new = NewRun {
            configuration: Some(configuration.id),
            message: "Queued by an upload".to_owned(),
            ..NewRun::of(configuration.workspace)
        };
        runs::service::add_run(&mut change, &principal, new).await?;
    }
    change.commit().await.map(drop)
}

pub async fn get_configuration(context: &Context, id: &ConfigurationId) -> Result<Configuration> {
    context.store.read().configuration(id).await
}

/// Newest first.
pub async fn list_configurations(
    context: &Context,
    workspace: &WorkspaceId,
    page: Page,
) -> Result<Listing<Configuration>> {
    queries::configurations_of(&mut context.store.read(), workspace, page).await
}

pub async fn open_archive(context: &Context, id: &ConfigurationId) -> Result<Download> {
    let archive = get_configuration(context, id).await?.archive;
    context.store.blobs().get(&archive.ok_or_else(|| Failure::not_found("upload"))?).await
}
