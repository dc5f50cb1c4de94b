//! Gives a plan an approval, from a person here or from the review of a pull request.

use serde_json::json;

use crate::protocol::RunId;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Context, Db, Failure, Result, UserId, shortened};
use crate::server::change::{Change, STALE};
use crate::server::model::{Approval, Run, TimelineEvent, User, Workspace};

pub async fn approve(
    context: &Context,
    principal: &Principal,
    id: &RunId,
    comment: Option<&str>,
) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    authorize(principal, Action::ApproveRun, &change.workspace)?;
    let user = &principal.person()?.user;
    change.review_gate(&mut run).await?;
    // A repeated request changes nothing, but the review may have found the gate open by now.
    if !has_approved(&run, &user.id) {
        if let Some(refusal) = refusal(&mut change.db, principal, &run, &change.workspace).await? {
            return Err(refusal);
        }
        let comment = comment.map(shortened);
        record(&mut change, &mut run, user, None, comment.clone()).await?;
        change.audit(principal, "run.approve", id, json!({"comment": comment})).await?;
        change.review_gate(&mut run).await?;
    }
    change.commit().await.map(drop)
}

/// The reason why `principal` cannot approve the plan now, if there is one.
pub async fn why_not_approver(
    context: &Context,
    principal: &Principal,
    run: &Run,
    workspace: &Workspace,
) -> Result<Option<Failure>> {
    refusal(&mut context.store.read(), principal, run, workspace).await
}

async fn refusal(
    db: &mut Db,
    principal: &Principal,
    run: &Run,
    workspace: &Workspace,
) -> Result<Option<Failure>> {
    let id = &run.id;
    if let Err(refusal) = authorize(principal, Action::ApproveRun, workspace) {
        return Ok(Some(refusal));
    }
    let person = principal.person()?;
    let unmet = || run.progress.demands.iter().filter(|demand| demand.missing() > 0);
    let is_asked =
        unmet().any(|it| person.holdings.teams.iter().any(|team| it.teams.contains(&team.id)));
    Ok(Some(match run.missing_approvals() {
        _ if !run.life.is_at_gate() => Failure::conflict(format!(
            "{id} is `{}`, and only a plan that waits to be applied can be approved",
            run.life.status.as_str()
        )),
        _ if run.is_stale(workspace) => Failure::conflict(STALE),
        None => Failure::conflict(match run.why_gate_is_closed() {
            Some(reason) => format!("{id} needs no approval now: {reason}"),
            None => format!("{id} needs no further approval"),
        }),
        _ if has_approved(run, &person.user.id) => {
            Failure::conflict(format!("you have approved {id}"))
        }
        _ if is_author(db, run, &person.user.id).await? => Failure::forbidden(format!(
            "you have queued {id} or uploaded its code, so someone else has to approve it"
        )),
        Some(missing) if !is_asked => Failure::forbidden(format!(
            "{id} needs {missing}, and {} is not a member",
            person.user.name
        )),
        Some(_) => return Ok(None),
    }))
}

/// Counts the approvals that `users` have given at `source` to a change whose plan equals this one.
/// The rules decide which of them matter.
pub async fn add_review_approvals(
    change: &mut Change<'_>,
    run: &mut Run,
    users: &[UserId],
    source: &str,
) -> Result<()> {
    if !run.life.is_at_gate() {
        return Ok(());
    }
    for id in users {
        let Some(user) = change.db.active_user(id).await? else { continue };
        if !has_approved(run, id) && !is_author(&mut change.db, run, id).await? {
            record(change, run, &user, Some(source), None).await?;
            let details = json!({"by": user.name, "source": source});
            change.audit(&Principal::Server, "run.approve", &run.id, details).await?;
        }
    }
    change.review_gate(run).await
}

fn has_approved(run: &Run, user: &UserId) -> bool {
    run.progress.approvals.iter().any(|approval| approval.user == *user)
}

/// Whoever uploaded the code is an author too, or they could have another queue it and approve that.
async fn is_author(db: &mut Db, run: &Run, user: &UserId) -> Result<bool> {
    let uploader = db.configuration(&run.configuration).await?.uploaded_by;
    Ok([&run.created_by.user, &uploader].iter().any(|author| author.as_ref() == Some(user)))
}

async fn record(
    change: &mut Change<'_>,
    run: &mut Run,
    user: &User,
    source: Option<&str>,
    comment: Option<String>,
) -> Result<()> {
    let comment = comment.or(source.map(|source| format!("in {source}")));
    let asked = TimelineEvent::Asked { action: "approve".into(), by: user.name.clone(), comment };
    run.progress.approvals.push(Approval {
        user: user.id.clone(),
        name: user.name.clone(),
        at: change.now,
        source: source.map(str::to_owned),
    });
    change.db.add_to_timeline(&run.id, asked).await
}
