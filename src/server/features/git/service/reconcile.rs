//! Compares a repository with what has been run. A webhook only says when to do that, so one that
//! is lost or doubled changes nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::look::{Branch, Look};
use super::mirror::{Mirror, Mirrors};
use super::{branches, pulls, tags};
use crate::server::base::{Context, Failure, Result};
use crate::server::features::git::queries;
use crate::server::features::git_hosts;
use crate::server::features::git_hosts::service::Repository;
use crate::server::model::Workspace;

/// Runs of an update that has ended so long ago are no longer reported.
const KEEP_UPDATES_FOR: Duration = Duration::from_secs(90 * 24 * 60 * 60);

pub async fn follow_repositories(context: &Context) {
    git_hosts::service::look_forever(context, look_at).await
}

async fn look_at(context: Context, repository: Repository) -> Result<()> {
    let mirrors = context.part::<Mirrors>();
    let mut mirror = mirrors.take(&context, &repository.id).await?;
    let outcome = reconcile(&context, &repository, &mut mirror).await;
    mirrors.put_back(repository.id.clone(), mirror).await;
    let mut db = context.store.write().await?;
    let long_ago = Timestamp::now() - KEEP_UPDATES_FOR;
    queries::delete_updates_ended_before(&mut db, &repository.id, long_ago).await?;
    db.commit().await.and(outcome)
}

/// A failure of one branch or pull request holds up no other. The first is returned at the end.
async fn reconcile(context: &Context, repository: &Repository, mirror: &mut Mirror) -> Result<()> {
    let host = git_hosts::service::host_of(context, repository).await?;
    let remote = host.remote().await?;
    let mut look = Look { context, repository, host: &*host, remote, mirror, packed: None };
    let (mut followed, mut outcome) = (Vec::new(), Ok(()));
    let tips = look.mirror.branches(&look.remote).await?;
    for (name, workspaces) in by_branch(&look).await? {
        match name.as_ref().and_then(|name| tips.get_key_value(name)) {
            Some((name, tip)) => {
                followed.push(Branch { name: name.clone(), tip: tip.clone(), workspaces });
            }
            None => outcome = outcome.and(Err(no_such_branch(name, &workspaces[0]))),
        }
    }
    for branch in &followed {
        outcome = outcome.and(branches::follow(&mut look, branch).await);
    }
    outcome = outcome.and(pulls::follow(&mut look, &followed).await);
    outcome.and(tags::publish(&look).await)
}

/// The repository's workspaces, by their branch. `None` stands for a default branch that is missing.
async fn by_branch(look: &Look<'_>) -> Result<BTreeMap<Option<String>, Vec<Workspace>>> {
    let all = look.context.store.read().workspaces_of_repository(&look.repository.id).await?;
    let named = |workspace: &Workspace| workspace.settings.git.repository.as_ref()?.branch.clone();
    let mut default = look.repository.facts.default_branch.clone();
    if default.is_none() && all.iter().any(|workspace| named(workspace).is_none()) {
        default = look.mirror.default_branch(&look.remote).await?;
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for workspace in all {
        groups.entry(named(&workspace).or(default.clone())).or_default().push(workspace);
    }
    Ok(groups)
}

fn no_such_branch(name: Option<String>, workspace: &Workspace) -> Failure {
    let branch = name.map_or("default branch".to_owned(), |name| format!("branch `{name}`"));
    Failure::invalid(format!(
        "{} follows the {branch}, which does not exist; push it, or name another with `outrider \
         workspace update --branch`",
        workspace.name
    ))
}
