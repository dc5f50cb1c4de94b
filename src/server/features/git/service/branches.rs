//! Queues a run for each move of a branch, in each workspace that it affects: once, and in order.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::affected::Inputs;
use super::look::{Branch, Look, add_configuration, begin, or_refusal};
use super::mirror::{ObjectId, unavailable};
use super::{merges, pulls};
use crate::protocol::{RunId, WorkspaceId};
use crate::server::authz::Principal;
use crate::server::base::{ConfigurationId, Context, Db, NewBlob, Result};
use crate::server::change::Change;
use crate::server::features::git::queries;
use crate::server::features::git::records::{Cursor, Kind, Outcome, Plan, Update};
use crate::server::features::runs::service::NewRun;
use crate::server::features::{dependencies, runs};
use crate::server::model::{Mode, Review, Run, Workspace};

const REWRITTEN: &str = "the branch's history was rewritten";
const RESTORED: &str = "the server was restored from a backup, and may have applied more since";

/// Notes that the data has come from a backup, so that each branch's next runs wait for a person.
pub async fn distrust_cursors(context: &Context) -> Result<()> {
    let mut db = context.store.write().await?;
    queries::mark_cursors_restored(&mut db).await?;
    db.commit().await
}

pub async fn follow(look: &mut Look<'_>, branch: &Branch) -> Result<()> {
    let (context, repository) = (look.context, &look.repository.id);
    let (following, new): (Vec<_>, Vec<_>) =
        branch.workspaces.iter().partition(|workspace| follows(workspace, branch));
    let stored = queries::cursor(&mut context.store.read(), repository, &branch.name).await?;
    let at_tip = Cursor { commit: branch.tip.to_string(), next: None };
    match stored {
        Some((cursor, false)) if cursor == at_tip => {}
        Some((cursor, is_restored)) if cursor != at_tip && !following.is_empty() => {
            catch_up(look, branch, &following, cursor, is_restored).await?;
        }
        _ => {
            let mut db = context.store.write().await?;
            let before = stored.as_ref().map(|(cursor, _)| cursor);
            move_cursor(&mut db, look, branch, before, &at_tip).await?;
            db.commit().await?;
        }
    }
    let mut outcome = Ok(());
    for (workspace, _) in in_order(context, &new).await? {
        outcome = outcome.and(start_following(look, branch, workspace).await);
    }
    outcome
}

fn follows(workspace: &Workspace, branch: &Branch) -> bool {
    workspace.commits.branch.as_ref() == Some(&branch.name)
}

/// The workspaces, sources first, each with those of them that it depends on.
async fn in_order<'a>(
    context: &Context,
    workspaces: &[&'a Workspace],
) -> Result<Vec<(&'a Workspace, Vec<WorkspaceId>)>> {
    if workspaces.len() < 2 {
        return Ok(workspaces.iter().map(|workspace| (*workspace, Vec::new())).collect());
    }
    let by_id = BTreeMap::from_iter(workspaces.iter().map(|it| (it.id.clone(), *it)));
    let ids = Vec::from_iter(by_id.keys().cloned());
    let steps = dependencies::service::in_order(context, &ids).await?;
    Ok(steps
        .into_iter()
        .filter_map(|step| Some((*by_id.get(&step.workspace)?, step.above)))
        .collect())
}

/// Gives a workspace that has just been connected the branch's tip as its configuration.
async fn start_following(
    look: &mut Look<'_>,
    branch: &Branch,
    workspace: &Workspace,
) -> Result<()> {
    look.obtain_tip(branch).await?;
    let archive = look.archive(&branch.tip, workspace).await?;
    let is_run = workspace.settings.triggers.queue_all_runs;
    let message = if is_run { Some(look.mirror.subject(&branch.tip).await?) } else { None };
    let Some(mut change) = begin(look.context, workspace).await? else { return Ok(()) };
    if follows(&change.workspace, branch) {
        return Ok(());
    }
    change.workspace.commits.branch = Some(branch.name.clone());
    let revision = look.revision(&branch.name, branch.tip.as_str(), None);
    let id = add_configuration(&mut change, archive, revision, None, false).await?;
    let details = json!({"commit": branch.tip.as_str()});
    change.audit(&Principal::Server, "configuration-version.create", &id, details).await?;
    if let Some(message) = message {
        let new = NewRun { message, ..new_run(&change, id, branch.tip.as_str()) };
        let added =
            dependencies::service::add_run_in_order(&mut change, &Principal::Server, new).await;
        if let Err(reason) = or_refusal(added)? {
            note_refusal(&mut change, branch.tip.as_str(), &reason).await?;
        }
    }
    change.commit().await.map(drop)
}

fn new_run(change: &Change<'_>, configuration: ConfigurationId, commit: &str) -> NewRun {
    let settings = &change.workspace.settings;
    NewRun {
        configuration: Some(configuration),
        commit: Some(commit.to_owned()),
        mode: Some(if settings.auto_apply { Mode::AutoApply } else { Mode::Interactive }),
        ..NewRun::of(change.workspace.id.clone())
    }
}

/// Sets the cursor if it is still as it was read, so that two replicas never make the same move.
async fn move_cursor(
    db: &mut Db,
    look: &Look<'_>,
    branch: &Branch,
    before: Option<&Cursor>,
    after: &Cursor,
) -> Result<()> {
    let repository = &look.repository.id;
    db.exclusive(&format!("{repository} {}", branch.name)).await?;
    let stored = queries::cursor(db, repository, &branch.name).await?;
    if stored.as_ref().map(|(cursor, _)| cursor) != before {
        return Err(unavailable("another replica is looking at the repository"));
    }
    queries::set_cursor(db, repository, &branch.name, after).await
}

async fn catch_up(
    look: &mut Look<'_>,
    branch: &Branch,
    workspaces: &[&Workspace],
    mut cursor: Cursor,
    is_restored: bool,
) -> Result<()> {
    look.obtain_tip(branch).await?;
    let unfinished = match cursor.next.as_ref().filter(|_| !is_restored) {
        Some(id) => queries::update(&mut look.context.store.read(), id).await?,
        None => None,
    };
    if let Some(update) = unfinished
        && look.mirror.is_in(&update.commit.parse()?, &branch.tip).await?
    {
        cursor = make_move(look, branch, workspaces, cursor, update).await?;
    }
    let from = cursor.commit.parse()?;
    // A move that was left unfinished above has lost its commit to a force push.
    let is_rewritten = cursor.next.is_some() || !look.mirror.is_in(&from, &branch.tip).await?;
    let moves = match is_restored.then_some(RESTORED).or(is_rewritten.then_some(REWRITTEN)) {
        Some(doubt) => vec![merges::pushed(look, branch, &branch.tip, Some(doubt.to_owned()))],
        None if from == branch.tip => Vec::new(),
        None => merges::moves(look, branch, &from).await?,
    };
    for update in moves {
        let begun = Cursor { next: Some(update.id.clone()), ..cursor.clone() };
        end_merged_pull(look.context, &update).await?;
        let mut db = look.context.store.write().await?;
        move_cursor(&mut db, look, branch, Some(&cursor), &begun).await?;
        queries::save_update(&mut db, &update).await?;
        db.commit().await?;
        cursor = make_move(look, branch, workspaces, begun, update).await?;
    }
    Ok(())
}

async fn merged_pull(db: &mut Db, update: &Update) -> Result<Option<Update>> {
    let Some(pull) = &update.pull else { return Ok(None) };
    queries::pull(db, &update.repository, pull.link.number).await
}

async fn end_merged_pull(context: &Context, update: &Update) -> Result<()> {
    match merged_pull(&mut context.store.read(), update).await? {
        Some(pull) => pulls::close(context, pull, Kind::Merged).await,
        None => Ok(()),
    }
}

/// Queues the runs of the cursor's next update that are still missing. Returns the cursor after it.
async fn make_move(
    look: &mut Look<'_>,
    branch: &Branch,
    workspaces: &[&Workspace],
    cursor: Cursor,
    mut update: Update,
) -> Result<Cursor> {
    let (context, commit) = (look.context, update.commit.parse()?);
    let affected = affected(look, workspaces, &cursor.commit.parse()?, &update).await?;
    let message = match &update.pull {
        Some(pull) => pull.link.to_string(),
        None => look.mirror.subject(&commit).await?,
    };
    let mut refused = BTreeMap::<WorkspaceId, &str>::new();
    for (workspace, above) in in_order(context, &affected).await? {
        let obstacle = match above.iter().find_map(|source| refused.get(source)) {
            Some(source) => Some(format!("it depends on {source}, which has no run")),
            None => why_older(look, workspace, &update).await?,
        };
        if !queue(look, workspace, &update, &message, obstacle).await? {
            refused.insert(workspace.id.clone(), &workspace.name);
        }
    }
    let after = Cursor { commit: update.commit.clone(), next: None };
    update.is_complete = true;
    let mut db = context.store.write().await?;
    move_cursor(&mut db, look, branch, Some(&cursor), &after).await?;
    queries::save_update(&mut db, &update).await?;
    db.commit().await.map(|()| after)
}

fn is_doubted(update: &Update) -> bool {
    matches!(update.kind, Kind::Move { doubt: Some(_), .. })
}

/// The workspaces that a move from `from` affects. Where Git cannot tell, that is all of them.
async fn affected<'a>(
    look: &mut Look<'_>,
    workspaces: &[&'a Workspace],
    from: &ObjectId,
    update: &Update,
) -> Result<Vec<&'a Workspace>> {
    let commit = update.commit.parse()?;
    let mut withdrawn = BTreeSet::new();
    for workspace in workspaces.iter().filter(|_| is_doubted(update)) {
        if withdraw_dropped_runs(look, workspace, &commit).await? {
            withdrawn.insert(workspace.id.clone());
        }
    }
    if !look.mirror.recover(&look.remote, from).await {
        return Ok(workspaces.to_vec());
    }
    let changed = or_refusal(look.mirror.changed_paths(from, &commit).await)?;
    let (Ok(changed), Ok(tree)) = (changed, or_refusal(look.mirror.tree(&commit).await)?) else {
        return Ok(workspaces.to_vec());
    };
    let is_affected = |workspace: &&Workspace| {
        workspace.commits.is_behind
            || withdrawn.contains(&workspace.id)
            || Inputs::of(workspace, &tree).has_any(&changed)
    };
    Ok(workspaces.iter().copied().filter(is_affected).collect())
}

/// Ends the runs of commits that a force push has taken off the branch. Returns whether any was open.
async fn withdraw_dropped_runs(
    look: &Look<'_>,
    workspace: &Workspace,
    tip: &ObjectId,
) -> Result<bool> {
    let mut dropped = Vec::new();
    for Run { id, revision, .. } in look.context.store.read().open_runs_of(&workspace.id).await? {
        if let Some(revision) = revision.filter(|revision| revision.position.is_some())
            && !look.mirror.is_in(&revision.commit.parse()?, tip).await?
        {
            dropped.push(id);
        }
    }
    if dropped.is_empty() {
        return Ok(false);
    }
    // In one change, so that the end of one run does not start the next.
    let Some(mut change) = begin(look.context, workspace).await? else { return Ok(false) };
    for id in dropped {
        let mut run = change.db.run(&id).await?;
        let cause = "A force push has taken this commit off the branch.";
        runs::service::withdraw_run(&mut change, &mut run, cause).await?;
    }
    change.commit().await.map(|_| true)
}

/// Refuses a branch that was set back to before a commit which the workspace has applied.
async fn why_older(
    look: &Look<'_>,
    workspace: &Workspace,
    update: &Update,
) -> Result<Option<String>> {
    // After one refusal, the branch may move forward and still be behind what was applied.
    if !is_doubted(update) && !workspace.commits.is_behind {
        return Ok(None);
    }
    // An apply may have begun since the workspace was read.
    let applied = look.context.store.read().workspace(&workspace.id).await?.commits.applied;
    let Some(applied) = applied.filter(|applied| applied.commit != update.commit) else {
        return Ok(None);
    };
    let newer = applied.commit.parse()?;
    let is_older = look.mirror.recover(&look.remote, &newer).await
        && look.mirror.is_in(&update.commit.parse()?, &newer).await?;
    Ok(is_older.then(|| applied.forbids(&update.commit)))
}

/// Gives the workspace its one run of the update, or notes why it has none. Returns whether it has.
async fn queue(
    look: &mut Look<'_>,
    workspace: &Workspace,
    update: &Update,
    message: &str,
    obstacle: Option<String>,
) -> Result<bool> {
    let archive = match obstacle {
        Some(reason) => Err(reason),
        None => or_refusal(look.archive(&update.commit.parse()?, workspace).await)?,
    };
    let Some(mut change) = begin(look.context, workspace).await? else { return Ok(true) };
    if let Some(plan) = queries::plan(&mut change.db, &update.id, &workspace.id).await? {
        return Ok(plan.run().is_some());
    }
    let run = match archive {
        Ok(archive) => or_refusal(add_run(look, &mut change, update, message, archive).await)?,
        Err(reason) => {
            change.workspace.commits.is_behind = true;
            Err(reason)
        }
    };
    if let Err(reason) = &run {
        note_refusal(&mut change, &update.commit, reason).await?;
    }
    let plan = Plan::new(update, &workspace.id, run.map_or_else(Outcome::Refused, Outcome::Run));
    queries::save_plan(&mut change.db, &plan, false).await?;
    change.commit().await.map(|_| plan.run().is_some())
}

async fn note_refusal(change: &mut Change<'_>, commit: &str, reason: &str) -> Result<()> {
    tracing::warn!(workspace = %change.workspace.name, "the commit {commit} gets no run: {reason}");
    change.audit(&Principal::Server, "commit.refuse", commit, json!({"reason": reason})).await
}

async fn add_run(
    look: &Look<'_>,
    change: &mut Change<'_>,
    update: &Update,
    message: &str,
    archive: NewBlob,
) -> Result<RunId> {
    let revision = look.revision(&update.branch, &update.commit, Some(update));
    let author = update.pull.as_ref().map(|pull| pull.author.clone());
    let id = add_configuration(change, archive, revision, author.as_ref(), false).await?;
    let mut new =
        NewRun { message: message.to_owned(), author, ..new_run(change, id, &update.commit) };
    new.review = review(change, update).await?;
    if new.review.is_some() {
        new.mode = Some(Mode::Interactive);
        new.json_plan = Some(!change.workspace.settings.declines_json_plan);
    }
    Ok(dependencies::service::add_run_in_order(change, &Principal::Server, new).await?.id)
}

/// What the run is to be compared with, or why it waits in any case. `None` is for a plain push.
async fn review(change: &mut Change<'_>, update: &Update) -> Result<Option<Review>> {
    if let Kind::Move { doubt: Some(reason), .. } = &update.kind {
        return Ok(Some(Review::Unchecked { reason: reason.clone() }));
    }
    let plans_pulls = change.workspace.settings.triggers.speculative_enabled;
    let Some(pull) = update.pull.as_ref().filter(|_| plans_pulls) else { return Ok(None) };
    let db = &mut change.db;
    if let Some(merged) = merged_pull(db, update).await?
        && let Some(plan) = queries::plan(db, &merged.id, &change.workspace.id).await?
        && plan.commit == pull.head
        && let Some(reviewed) = pulls::reviewed_run(db, &plan).await?
    {
        return Ok(Some(Review::Awaited { reviewed }));
    }
    let reason =
        format!("#{} was merged without a finished plan of its last commit", pull.link.number);
    Ok(Some(Review::Unchecked { reason }))
}
