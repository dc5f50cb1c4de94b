//! Configuration versions: the uploads from which runs are planned.

use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::Caller;
use crate::server::base::{Actor, ConfigurationId, Control, NewBlob, Result};
use crate::server::features::runs::service::NewRun;
use crate::server::model::{Access, Configuration, TokenKey};

pub struct NewConfiguration {
    /// No run of it can be applied.
    pub speculative: bool,
    /// It becomes the workspace's current one only when a run of it is confirmed.
    pub provisional: bool,
    /// Its upload queues a run.
    pub auto_queue: bool,
}

impl Control {
    pub async fn create_configuration(
        &self,
        caller: &Caller,
        workspace: &WorkspaceId,
        new: NewConfiguration,
    ) -> Result<Configuration> {
        let mut change = self.change_as(caller, Access::Plan, workspace).await?;
        // Otherwise one who may only plan could put code in the way of another's automatic apply.
        let provisional = new.provisional || !caller.may(Access::Apply, &change.workspace.name);
        let configuration = Configuration {
            id: ConfigurationId::random(),
            workspace: workspace.clone(),
            speculative: new.speculative,
            provisional,
            queues_as: Actor::from(caller).token.filter(|_| new.auto_queue),
            archive: None,
            error: None,
            first_run: None,
        };
        change.db.save_configuration(&configuration).await?;
        let details = json!({"speculative": new.speculative});
        change.audit(caller, "configuration-version.create", &configuration.id, details).await?;
        change.commit().await.map(|_| configuration)
    }

    /// Takes the archive, or why it could not be stored. The first upload stands, so that a run's
    /// configuration never changes under it.
    pub async fn deliver_configuration(
        &self,
        announced: &Configuration,
        archive: Result<NewBlob, String>,
    ) -> Result<()> {
        let queuer = match &announced.queues_as {
            Some(token) => Some(self.holder_of(TokenKey::Id(token)).await?),
            None => None,
        };
        let mut change = self.change(&announced.workspace).await?;
        let mut configuration = change.db.configuration(&announced.id).await?;
        if configuration.archive.is_some() {
            return Ok(());
        }
        configuration.error = archive.as_ref().err().cloned();
        configuration.archive = archive.ok().map(|archive| change.db.adopt(archive));
        change.db.save_configuration(&configuration).await?;
        if configuration.archive.is_some()
            && !configuration.speculative
            && !configuration.provisional
        {
            change.workspace.current_configuration = Some(configuration.id.clone());
        }
        let has_runs =
            configuration.archive.is_some() && !change.workspace.settings.local_execution;
        if let Some(caller) = queuer.filter(|_| has_runs) {
            caller.require(Access::Plan, &change.workspace.name)?;
            let new = NewRun {
                configuration: Some(configuration.id),
                message: "Queued by an upload".to_owned(),
                ..NewRun::of(configuration.workspace)
            };
            change.add_run(&caller, new).await?;
        }
        change.commit().await.map(drop)
    }
}
