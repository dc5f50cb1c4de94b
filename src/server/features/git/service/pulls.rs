//! Plans each open pull request's merge result, in the workspaces that it affects.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::affected::Inputs;
use super::look::{Branch, Look, add_configuration, begin, or_refusal};
use super::mirror::{Merge, ObjectId, unavailable};
use super::report::workspace_status;
use crate::protocol::RunId;
use crate::server::authz::Principal;
use crate::server::base::{Context, Db, Failure, NewBlob, Result, UpdateId, fingerprint, to_body};
use crate::server::change::Change;
use crate::server::features::git::queries;
use crate::server::features::git::records::{Kind, Outcome, Plan, Pull, Update};
use crate::server::features::git_hosts::service::{PullRequest, StatusState};
use crate::server::features::runs::service::NewRun;
use crate::server::features::{git_hosts, runs};
use crate::server::model::{Mode, Status, Workspace};

const MAX_LISTED_CONFLICTS: usize = 10;

pub async fn follow(look: &mut Look<'_>, branches: &[Branch]) -> Result<()> {
    let requests = look.host.open_pull_requests().await?;
    let (mut db, repository) = (look.context.store.read(), &look.repository.id);
    let due = queries::due_plans(&mut db, repository).await?;
    let known = queries::pulls_open_after(&mut db, repository, Timestamp::MAX).await?;
    let number = |update: Update| Some((update.pull.as_ref()?.link.number, update));
    let mut known = BTreeMap::from_iter(known.into_iter().filter_map(number));
    let mut work = Vec::new();
    for branch in branches {
        let setup = setup_of(branch)?;
        for request in requests.iter().filter(|request| request.base_branch == branch.name) {
            let basis = fingerprint(&format!("{} {setup}", request.head));
            let old = known.remove(&request.number);
            let is_settled = old.as_ref().is_some_and(|old| {
                matches!(&old.kind, Kind::Open { basis: planned, .. } if *planned == basis)
                    && old.is_complete
                    && !due.iter().any(|(update, _)| *update == old.id)
            });
            if !is_settled {
                work.push((
                    old.is_some_and(|old| old.commit == request.head),
                    branch,
                    request,
                    basis,
                ));
            }
        }
    }
    // Someone who has just pushed is waiting.
    work.sort_by_key(|(has_same_head, ..)| *has_same_head);
    let mut outcome = Ok(());
    for (_, branch, request, basis) in work {
        outcome = outcome.and(plan_pull(look, branch, request, basis).await);
    }
    for gone in known.into_values() {
        outcome = outcome.and(close(look.context, gone, Kind::Closed).await);
    }
    outcome
}

/// A hash of all that decides which workspaces a pull request affects, except its head.
fn setup_of(branch: &Branch) -> Result<String> {
    let mut settings =
        Vec::from_iter(branch.workspaces.iter().map(|Workspace { id, settings, .. }| {
            (id, &settings.git, &settings.triggers, &settings.execution.working_directory)
        }));
    settings.sort_by_key(|(id, ..)| *id);
    Ok(fingerprint(&to_body(&(&branch.name, branch.tip.as_str(), settings))?))
}

async fn plan_pull(
    look: &mut Look<'_>,
    branch: &Branch,
    request: &PullRequest,
    basis: String,
) -> Result<()> {
    let (context, repository) = (look.context, look.repository.id.clone());
    let pull = look.pull(request).await?;
    let old = queries::pull(&mut context.store.read(), &repository, request.number).await?;
    // The host's list may lag behind its branches.
    if old.as_ref().is_some_and(|old| old.kind == Kind::Merged) {
        return Ok(());
    }
    look.obtain_tip(branch).await?;
    let merged = or_refusal(merge_result(look, branch, &pull).await)?;
    let mut update = Update {
        id: old.map_or_else(UpdateId::random, |old| old.id),
        repository,
        branch: branch.name.clone(),
        commit: pull.head.clone(),
        pull: Some(pull),
        is_complete: false,
        kind: Kind::Open { basis, obstacle: merged.as_ref().err().cloned() },
    };
    let mut db = context.store.write().await?;
    queries::save_update(&mut db, &update).await?;
    db.commit().await?;

    // This is read only now, since a pull request that was closed has no plans that count as due.
    let due = queries::due_plans(&mut context.store.read(), &update.repository).await?;
    let plans = queries::plans(&mut context.store.read(), &update.id).await?;
    let mut left =
        BTreeMap::from_iter(plans.into_iter().map(|(plan, _)| (plan.workspace.clone(), plan)));
    if let Ok((tree, affected)) = &merged {
        for (workspace, inputs) in affected {
            let is_current = left.remove(&workspace.id).is_some_and(|plan| {
                plan.commit == update.commit
                    && plan.inputs == *inputs
                    && (plan.outcome != Outcome::NeedsConsent || needs_consent(&update, workspace))
                    && !due.contains(&(plan.update, plan.workspace))
            });
            if !is_current {
                plan_workspace(look, &update, workspace, tree, inputs).await?;
            }
        }
    }
    for plan in left.values() {
        drop_plan(context, &update, plan, merged.is_ok()).await?;
    }
    let mut db = context.store.write().await?;
    require_unchanged(&mut db, &update).await?;
    update.is_complete = true;
    queries::save_update(&mut db, &update).await?;
    db.commit().await
}

/// The tree that merging would give, and each workspace that it affects with a hash of its inputs.
async fn merge_result<'a>(
    look: &mut Look<'_>,
    branch: &'a Branch,
    pull: &Pull,
) -> Result<(ObjectId, Vec<(&'a Workspace, String)>)> {
    let (head, base) = (look.obtain_head(pull).await?, &branch.name);
    let merged = match look.mirror.merge(&branch.tip, &head).await? {
        Merge::Tree(tree) => tree,
        Merge::Conflict(files) => {
            let (listed, others) = files.split_at(files.len().min(MAX_LISTED_CONFLICTS));
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            return Err(Failure::conflict(format!(
                "it conflicts with {base} in {}{more}; resolve that, and push again",
                listed.join(", ")
            )));
        }
        Merge::Unrelated => {
            return Err(Failure::conflict(format!("it has no commit in common with {base}")));
        }
    };
    let changed = look.mirror.changed_paths(&branch.tip, &merged).await?;
    let tree = look.mirror.tree(&merged).await?;
    let planning = branch.workspaces.iter().filter(|it| it.settings.triggers.speculative_enabled);
    let affected = planning.filter_map(|workspace| {
        let inputs = Inputs::of(workspace, &tree);
        let directory = &workspace.settings.execution.working_directory;
        inputs
            .has_any(&changed)
            .then(|| (workspace, format!("{} {directory}", inputs.digest(&tree))))
    });
    Ok((merged, affected.collect()))
}

fn needs_consent(update: &Update, workspace: &Workspace) -> bool {
    workspace.settings.git.branches_need_consent || update.pull.iter().any(|pull| pull.is_fork)
}

/// Plans the merge result in one workspace, in place of any older plan.
async fn plan_workspace(
    look: &mut Look<'_>,
    update: &Update,
    workspace: &Workspace,
    tree: &ObjectId,
    inputs: &str,
) -> Result<()> {
    let context = look.context;

    loop {
        let old = queries::plan(&mut context.store.read(), &update.id, &workspace.id).await?;
        let of_same_head = old.as_ref().filter(|old| old.commit == update.commit);
        let mut plan = Plan {
            inputs: inputs.to_owned(),
            is_allowed: of_same_head.is_some_and(|old| old.is_allowed),
            ..Plan::new(update, &workspace.id, Outcome::NeedsConsent)
        };
        // Without consent not even a submodule is fetched.
        let may_run = plan.is_allowed || !needs_consent(update, workspace);
        let archive =
            if may_run { Some(or_refusal(look.archive(tree, workspace).await)?) } else { None };
        let Some(mut change) = begin(context, workspace).await? else { return Ok(()) };
        require_unchanged(&mut change.db, update).await?;
        // Someone may have given consent meanwhile.
        if queries::plan(&mut change.db, &update.id, &workspace.id).await? != old {
            continue;
        }
        if let Some(old) = of_same_head {
            plan.earlier = reviewed_run(&mut change.db, old).await?;
            plan.replaced = old.replaced.iter().chain(&plan.earlier).cloned().collect();
            plan.replaced.dedup();
            plan.replaced.truncate(Plan::MAX_COMPARED + 1);
        }
        if let Some(old) = &old {
            supersede(&mut change, update, old).await?;
        }
        plan.outcome = match archive {
            None => Outcome::NeedsConsent,
            Some(Err(reason)) => Outcome::Refused(reason),
            Some(Ok(archive)) => or_refusal(add_plan(look, &mut change, update, archive).await)?
                .map_or_else(Outcome::Refused, Outcome::Run),
        };
        queries::save_plan(&mut change.db, &plan, false).await?;
        return change.commit().await.map(drop);
    }
}

async fn add_plan(
    look: &Look<'_>,
    change: &mut Change<'_>,
    update: &Update,
    archive: NewBlob,
) -> Result<RunId> {
    let revision = look.revision(&update.branch, &update.commit, Some(update));
    let author = update.pull.as_ref().map(|pull| pull.author.clone());
    let new = NewRun {
        message: revision.pull_request.as_ref().map(ToString::to_string).unwrap_or_default(),
        configuration: Some(
            add_configuration(change, archive, revision, author.as_ref(), true).await?,
        ),
        mode: Some(Mode::Speculative),
        json_plan: Some(!change.workspace.settings.declines_json_plan),
        author,
        ..NewRun::of(change.workspace.id.clone())
    };
    Ok(runs::service::add_run(change, &Principal::Server, new).await?.id)
}

/// Fails if another replica has taken the pull request over, so that this one undoes none of its work.
async fn require_unchanged(db: &mut Db, update: &Update) -> Result<()> {
    if queries::update(db, &update.id).await?.as_ref() == Some(update) {
        return Ok(());
    }
    Err(unavailable("another replica is looking at the repository"))
}

/// The plan that the pull request last showed in full for this head.
pub async fn reviewed_run(db: &mut Db, plan: &Plan) -> Result<Option<RunId>> {
    let Some(id) = plan.run() else { return Ok(None) };
    Ok(match db.run(id).await?.life.status {
        Status::PlannedAndFinished => Some(id.clone()),
        Status::Errored => None,
        _ => plan.earlier.clone(),
    })
}

/// Cancels an older plan, and leaves no status pending on an older head.
async fn supersede(change: &mut Change<'_>, update: &Update, old: &Plan) -> Result<()> {
    let is_of_older_head = old.commit != update.commit;
    let cause = if is_of_older_head {
        "The pull request has a newer commit."
    } else {
        "The pull request's base or the workspace's state has changed."
    };
    if cancel(change, old, cause).await? && is_of_older_head {
        let status = workspace_status(&old.commit, &change.workspace, StatusState::Failure, cause);
        git_hosts::service::queue_status(&mut change.db, &update.repository, status).await?;
    }
    Ok(())
}

/// Returns whether the plan was still under way.
async fn cancel(change: &mut Change<'_>, plan: &Plan, cause: &str) -> Result<bool> {
    let Some(id) = plan.run() else { return Ok(false) };
    let mut run = change.db.run(id).await?;
    runs::service::withdraw_run(change, &mut run, cause).await
}

/// Takes a workspace off a pull request that no longer affects it, or that cannot be merged.
async fn drop_plan(
    context: &Context,
    update: &Update,
    plan: &Plan,
    is_mergeable: bool,
) -> Result<()> {
    let mut change = Change::begin(context, &plan.workspace).await?;
    require_unchanged(&mut change.db, update).await?;
    supersede(&mut change, update, plan).await?;
    if plan.commit == update.commit {
        let (state, text) = if is_mergeable {
            (StatusState::Success, "No longer affected")
        } else {
            (StatusState::Failure, "Not planned")
        };
        let status = workspace_status(&plan.commit, &change.workspace, state, text);
        git_hosts::service::queue_status(&mut change.db, &update.repository, status).await?;
    }
    queries::delete_plan(&mut change.db, plan).await?;
    change.commit().await.map(drop)
}

/// Cancels the plans of a pull request that has ended. They are made again if it is reopened.
pub async fn close(context: &Context, update: Update, end: Kind) -> Result<()> {
    for (plan, _) in queries::plans(&mut context.store.read(), &update.id).await? {
        let Some(id) = plan.run() else { continue };
        if !context.store.read().run(id).await?.life.status.is_final() {
            let mut change = Change::begin(context, &plan.workspace).await?;
            cancel(&mut change, &plan, "The pull request is no longer open.").await?;
            queries::save_plan(&mut change.db, &plan, true).await?;
            change.commit().await?;
        }
    }
    let mut db = context.store.write().await?;
    // This waits for a report that is being stored, which must not follow that of the merge.
    db.exclusive(update.id.as_str()).await?;
    queries::save_update(&mut db, &Update { kind: end, ..update }).await?;
    db.commit().await
}
