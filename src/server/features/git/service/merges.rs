//! Cuts a branch's new commits into moves: one for each pull request that was merged, and one for
//! whatever was pushed after the last.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::look::{Branch, Look, or_refusal};
use super::mirror::{Merge, ObjectId};
use crate::server::base::{Result, UpdateId};
use crate::server::features::git::queries;
use crate::server::features::git::records::{Kind, Pull, Update};
use crate::server::features::git_hosts;
use crate::server::features::git_hosts::service::PullRequest;

/// The host is asked about this many commits.
const MAX_COMMITS: usize = 100;
const QUESTIONS_AT_ONCE: usize = 4;
/// A host moves the branch before it marks the pull request as merged.
const MERGE_LAG: Duration = Duration::from_secs(5);
const MERGE_LAG_PAUSE: Duration = Duration::from_millis(250);
const LATELY: Duration = Duration::from_secs(10 * 60);

/// The moves that take the branch from `from`, which is in its history, to its tip.
pub async fn moves(look: &Look<'_>, branch: &Branch, from: &ObjectId) -> Result<Vec<Update>> {
    let commits = look.mirror.steps(from, &branch.tip, MAX_COMMITS + 1).await?;
    // Only a host that has pull requests tells of its default branch.
    let has_pulls = look.repository.facts.default_branch.is_some();
    let mut doubt = (has_pulls && commits.len() > MAX_COMMITS)
        .then(|| format!("more than {MAX_COMMITS} commits have come at once"));
    let questions = Vec::from_iter(commits.iter().map(|it| look.host.merged_by(it.as_str())));
    let answers: Vec<_> = stream::iter(questions).buffered(QUESTIONS_AT_ONCE).try_collect().await?;
    let (mut moves, mut previous) = (Vec::new(), from);
    for (commit, request) in commits.iter().zip(answers) {
        let mut request = request.filter(|request| has_merged(request, branch, commit));
        if request.is_none() && *commit == branch.tip {
            // A merge that passed for a push would be applied without its comparison.
            if let Some(number) = absorbed_pull(look, branch, previous).await? {
                request = await_merge(look, branch, number).await?;
                let reason = format!("it has the changes of #{number}, but is not its merge");
                doubt = doubt.or(request.is_none().then_some(reason));
            }
        } else if request.is_none() {
            continue;
        }
        let mut update = pushed(look, branch, commit, doubt.take());
        if let (Some(request), Kind::Move { approvers, .. }) = (request, &mut update.kind) {
            let accounts = look.host.approvals(&request).await?;
            let (mut db, connection) = (look.context.store.read(), &look.repository.connection);
            *approvers = git_hosts::service::linked_users(&mut db, connection, &accounts).await?;
            update.pull = Some(look.pull(&request).await?);
        }
        moves.push(update);
        previous = commit;
    }
    Ok(moves)
}

/// A move that merges no pull request.
pub fn pushed(
    look: &Look<'_>,
    branch: &Branch,
    commit: &ObjectId,
    doubt: Option<String>,
) -> Update {
    Update {
        id: UpdateId::random(),
        repository: look.repository.id.clone(),
        branch: branch.name.clone(),
        commit: commit.to_string(),
        pull: None,
        is_complete: false,
        kind: Kind::Move { approvers: Vec::new(), doubt },
    }
}

fn has_merged(request: &PullRequest, branch: &Branch, commit: &ObjectId) -> bool {
    request.base_branch == branch.name && request.merge_commit.as_deref() == Some(commit.as_str())
}

/// A planned pull request whose changes the branch lacked at `before`, and has at its tip.
async fn absorbed_pull(look: &Look<'_>, branch: &Branch, before: &ObjectId) -> Result<Option<u64>> {
    let (mut db, lately) = (look.context.store.read(), Timestamp::now() - LATELY);
    for update in queries::pulls_open_after(&mut db, &look.repository.id, lately).await? {
        let is_candidate = update.branch == branch.name && update.kind != Kind::Merged;
        let Some(pull) = update.pull.filter(|_| is_candidate) else { continue };
        if queries::plans(&mut db, &update.id).await?.is_empty() {
            continue;
        }
        if is_absorbed(look, &pull, &branch.tip).await? && !is_absorbed(look, &pull, before).await?
        {
            return Ok(Some(pull.link.number));
        }
    }
    Ok(None)
}

/// Whether merging the pull request into `commit` would change nothing.
async fn is_absorbed(look: &Look<'_>, pull: &Pull, commit: &ObjectId) -> Result<bool> {
    // A head that a newer push has replaced may be gone.
    let Ok(head) = look.obtain_head(pull).await else { return Ok(false) };
    let Ok(Merge::Tree(merged)) = or_refusal(look.mirror.merge(commit, &head).await)? else {
        return Ok(false);
    };
    Ok(or_refusal(look.mirror.changed_paths(commit, &merged).await)?.is_ok_and(|it| it.is_empty()))
}

async fn await_merge(look: &Look<'_>, branch: &Branch, number: u64) -> Result<Option<PullRequest>> {
    let deadline = tokio::time::Instant::now() + MERGE_LAG;
    let mut pause = MERGE_LAG_PAUSE;
    loop {
        let Ok(request) = or_refusal(look.host.pull_request(number).await)? else {
            return Ok(None);
        };
        if request.merge_commit.is_some() || tokio::time::Instant::now() + pause > deadline {
            return Ok(Some(request).filter(|request| has_merged(request, branch, &branch.tip)));
        }
        tokio::time::sleep(pause).await;
        pause *= 2;
    }
}
