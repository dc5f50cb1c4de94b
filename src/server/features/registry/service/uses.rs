//! Which workspaces use which versions. A plan's agent reports what the engine has installed, since
//! a CLI uploads the modules that it has, and those are never downloaded by the run.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::aliases::hosts;
use crate::cli_config::comparable;
use crate::protocol::{FetchedModule, JobId, MAX_FETCHED_MODULES, RegistrySource};
use crate::server::authz::{Principal, read_scope};
use crate::server::base::{Context, Result};
use crate::server::change::{Change, Observer};
use crate::server::features::registry::queries;
use crate::server::features::registry::records::{Module, address_of, number_of};
use crate::server::model::{Run, Workspace, require_lease};

/// No address and version that can be published are longer together.
const MAX_USE_BYTES: usize = 200;

/// Notes with the job's run those of `fetched` that come from this registry.
pub async fn record_fetched(
    context: &Context,
    job: &JobId,
    fetched: Vec<FetchedModule>,
) -> Result<()> {
    let hosts = Vec::from_iter(hosts(context).await?.iter().map(|host| comparable(host)));
    let own = fetched.iter().take(MAX_FETCHED_MODULES).filter_map(|module| {
        let source = RegistrySource::parse(&module.source)?;
        let (address, number) =
            (address_of(source.name, source.provider), number_of(&module.version).to_owned());
        let both = format!("{address}{number}");
        let is_plain = both.len() <= MAX_USE_BYTES && both.bytes().all(|it| it.is_ascii_graphic());
        (is_plain && hosts.contains(&comparable(source.host))).then_some((address, number))
    });
    let own = BTreeSet::from_iter(own);
    let (mut change, job) = Change::of_job(context, job).await?;
    require_lease(&job)?;
    let mut run = change.db.run(&job.run).await?;
    run.progress.modules = own.into_iter().collect();
    change.db.save_run(&run).await?;
    change.commit().await.map(drop)
}

/// The workspaces that use the module and that `principal` may read, each with a version's number.
pub async fn users_of(
    context: &Context,
    principal: &Principal,
    module: &Module,
) -> Result<Vec<(Workspace, String)>> {
    queries::users_of(&mut context.store.read(), &module.address(), &read_scope(principal)).await
}

/// Makes a workspace's uses those of the run that it last applied.
pub struct UseObserver;

#[async_trait]
impl Observer for UseObserver {
    async fn run_changed(&self, _: &mut Change<'_>, _: &Run) -> Result<()> {
        Ok(())
    }

    async fn workspace_changed(&self, change: &mut Change<'_>) -> Result<()> {
        let applied = |it: &Workspace| it.drift.baseline.as_ref().map(|it| it.run.clone());
        let uses = match applied(&change.workspace) {
            same if same == applied(&change.as_found) => return Ok(()),
            Some(run) => change.db.run(&run).await?.progress.modules,
            None => Vec::new(),
        };
        queries::replace_uses(&mut change.db, &change.workspace.id, &uses).await
    }
}
