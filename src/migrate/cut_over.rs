//! Hands a workspace over. The original is locked before its copy is let go, so at no time can
//! both apply, wherever this is interrupted.

use super::arrival::{compare, let_go};
use super::ledger::Milestone;
use super::pass::Pass;
use super::states::{History, copied_ids};
use super::workspaces::copy_workspace;
use crate::client::Resource;
use crate::problem::{Problem, Result};

pub(super) async fn cut_over(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> Result<()> {
    let name = original.text("name");
    if pass.is_dry {
        require_free_or_ours(pass, original, copy)?;
        pass.tell(format!(
            "lock {name} at {} for good, and let its copy apply",
            pass.source.host()
        ));
        return Ok(());
    }
    let original = lock(pass, original, copy).await?;
    let checksum = hand_over(pass, &original, copy).await.map_err(|problem| {
        problem.also("it stays locked at the source").hint("repeat the command")
    })?;
    pass.tell(format!("cut {name} over, with {checksum}"));
    // Now that the copy is live, this links its repository and turns its notifications on.
    copy_again(pass, &original, copy).await
}

/// Says how the states were compared.
async fn hand_over(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> Result<String> {
    copy_again(pass, original, copy).await?;
    let history = History::read(pass.source, original).await?;
    if let Some(id) = history.later.iter().find(|id| !pass.asked.skipped_states.contains(id)) {
        return Err(Problem::new(format!("the state {id} is newer than the current one"))
            .hint(format!("look at it there, and leave it behind with --skip-state {id}")));
    }
    let state = history.download_current(pass.source).await?;
    if let Some(state) = &state {
        compare(pass.api, &copy.id, state).await?;
    }
    let now = pass.source.read(&["workspaces", &original.id]).await?;
    let current = pass.source.find(&["workspaces", &original.id, "current-state-version"]).await?;
    if !is_ours(pass, &now, copy) || current.as_ref().map(|it| &it.id[..]) != history.current_id() {
        return Err(Problem::new("somebody has unlocked it or written a state meanwhile"));
    }
    let md5 = state.map(|state| state.stamp.md5);
    let_go(pass.api, &copy.id, md5.as_deref()).await?;
    Ok(md5.map_or("no state".to_owned(), |md5| format!("the checksum {md5} on both sides")))
}

async fn copy_again(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> Result<()> {
    let here = [pass.api.read(&["workspaces", &copy.id]).await?];
    copy_workspace(pass, original, &here).await.map(drop)
}

/// Returns the original as it is under the lock.
async fn lock(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> Result<Resource> {
    let route = ["workspaces", original.id.as_str()];
    let seen = pass.source.read(&route).await?;
    require_free_or_ours(pass, &seen, copy)?;
    if seen.is("locked") {
        return Ok(seen);
    }
    pass.ledger.reach(&copy.id, Milestone::Locking).await?;
    let reason = format!(
        "{}{}/{} applies this state now. Do not unlock.",
        pointer(pass),
        pass.api.organization,
        copy.text("name")
    );
    let asked = pass.source.lock(&original.id, &reason).await;
    let seen = pass.source.read(&route).await?;
    require_free_or_ours(pass, &seen, copy)?;
    if !seen.is("locked") {
        let problem = asked.err().unwrap_or_else(|| Problem::new("the lock did not hold"));
        return Err(problem.within("cannot lock it at the source"));
    }
    Ok(seen)
}

/// How the reason for the lock begins. The workspace's page follows.
fn pointer(pass: &Pass<'_>) -> String {
    format!("Moved to Outrider: {}/app/", pass.api.address)
}

fn is_ours(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> bool {
    let has_reason = match original.attributes.get("locked-reason") {
        Some(_) => original.text("locked-reason").starts_with(&pointer(pass)),
        // Older releases show only who holds a lock.
        None => {
            pass.ledger.milestone(&copy.id) == Some(Milestone::Locking)
                && !original.related("locked-by").starts_with("run-")
        }
    };
    original.is("locked") && has_reason
}

fn require_free_or_ours(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> Result<()> {
    if !original.is("locked") || is_ours(pass, original, copy) {
        return Ok(());
    }
    let holder = [original.text("locked-reason"), original.related("locked-by")];
    let holder = holder.into_iter().find(|it| !it.is_empty()).unwrap_or("no reason given");
    Err(Problem::new(format!("it is locked at the source ({holder:.200}), and was not cut over"))
        .hint("let its run end or discard it, or have it unlocked, and repeat the command"))
}

pub(super) fn is_live(pass: &Pass<'_>, copy: &Resource) -> bool {
    pass.ledger.milestone(&copy.id) == Some(Milestone::Done)
}

/// Fails if the original of a live copy has come to life again.
pub(super) async fn check_original(
    pass: &Pass<'_>,
    original: &Resource,
    copy: &Resource,
) -> Result<()> {
    let current = pass.source.find(&["workspaces", &original.id, "current-state-version"]).await?;
    let copied = copied_ids(pass, copy).await?;
    if current.is_some_and(|current| !copied.contains(&current.id)) {
        return Err(Problem::new(
            "the source has a state from after the cut-over, which was not copied",
        )
        .hint(
            "stop runs on both servers, and compare the states; `outrider state push` stores one",
        ));
    }
    if !original.is("locked") {
        return Err(Problem::new(
            "it was cut over, but is not locked at the source, so both can apply",
        )
        .hint("lock it there"));
    }
    Ok(())
}
