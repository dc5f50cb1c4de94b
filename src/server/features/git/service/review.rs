//! Compares the plan of a merge with the one that its pull request showed. Only if their changes
//! are equal do the pull request's approvals count, and may it be applied unasked.

use crate::json_plan::{Digests, Shown, describe_differences};
use crate::problem::Problem;
use crate::protocol::RunId;
use crate::server::authz::Principal;
use crate::server::base::{Context, Download, Failure, Result, Topic};
use crate::server::change::Change;
use crate::server::features::git::queries;
use crate::server::features::git::records::{Kind, Plan, Update};
use crate::server::features::{approvals, plans, runs};
use crate::server::model::{Export, Review, Run, Status};

/// Whether the run has a plan that is ready for its comparison.
pub fn is_due(run: &Run) -> bool {
    matches!(run.review, Some(Review::Awaited { .. }))
        && run.life.is_at_gate()
        && !run.progress.exporting
}

pub async fn review(context: &Context, update: &Update, run: &Run) -> Result<Run> {
    let Some(Review::Awaited { reviewed }) = run.review.clone() else { return Ok(run.clone()) };
    let review = match differences(context, &reviewed, &run.id).await {
        Ok(differences) if differences.is_empty() => Review::Same { reviewed },
        Ok(differences) => Review::Different { reviewed, differences },
        Err(failure) if failure.is_refusal() || failure.is_damage() => {
            Review::Unchecked { reason: format!("the plans cannot be compared: {failure}") }
        }
        Err(failure) => return Err(failure),
    };
    let is_same = matches!(review, Review::Same { .. });
    let approvals_count = is_same && has_only_shown(context, update, run).await?;
    let (mut change, mut run) = Change::of_run(context, &run.id).await?;
    if !matches!(run.review, Some(Review::Awaited { .. })) {
        return Ok(run);
    }
    run.review = Some(review);
    change.db.save_run(&run).await?;
    change.db.announce(Topic::Timeline(run.id.clone()));
    queries::add_news(&mut change.db, &update.id).await?;
    if let (true, Kind::Move { approvers, .. }, Some(pull)) = (is_same, &update.kind, &update.pull)
    {
        let source = format!("pull request #{}", pull.link.number);
        if approvals_count {
            approvals::service::add_review_approvals(&mut change, &mut run, approvers, &source)
                .await?;
        } else if !approvers.is_empty() && run.missing_approvals().is_some() {
            let why = format!(
                "the approvals of {source} do not count, since it has also shown another plan"
            );
            change.tell_delay(&mut run, &why).await?;
        }
        // A plan that a policy has failed is saved, and stays for a person.
        if change.workspace.settings.auto_apply && run.life.status == Status::Planned {
            let comment = format!("Its changes are those that {source} showed.");
            runs::service::confirm_run(&mut change, &Principal::Server, &mut run, &comment).await?;
        }
    }
    change.commit().await.map(|_| run)
}

/// Whether every plan of the pull request's head equals that of `merged`. A host ties an approval
/// to the commit, so it may have been given to any of them.
async fn has_only_shown(context: &Context, update: &Update, merged: &Run) -> Result<bool> {
    let mut db = context.store.read();
    let Some(pull) = &update.pull else { return Ok(false) };
    let Some(pull) = queries::pull(&mut db, &update.repository, pull.link.number).await? else {
        return Ok(false);
    };
    let plan = queries::plan(&mut db, &pull.id, &merged.workspace).await?;
    let Some(plan) = plan.filter(|plan| plan.replaced.len() <= Plan::MAX_COMPARED) else {
        return Ok(false);
    };
    for shown in &plan.replaced {
        match differences(context, shown, &merged.id).await {
            Ok(differences) if differences.is_empty() => {}
            Err(failure) if !failure.is_refusal() && !failure.is_damage() => return Err(failure),
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// Equality is decided on the whole plans. The words come from the redacted ones, which hold no secret.
async fn differences(context: &Context, reviewed: &RunId, merged: &RunId) -> Result<Vec<String>> {
    let mut digests = Vec::new();
    for run in [reviewed, merged] {
        let plan = open(context, run, Export::JsonPlan).await?;
        digests.push(plan.parse(Digests::read).await?.map_err(unreadable)?);
    }
    let differing = digests[0].differing(&digests[1]);
    if differing.is_empty() {
        return Ok(Vec::new());
    }
    let mut shown = Vec::new();
    for run in [reviewed, merged] {
        let (plan, wanted) = (open(context, run, Export::RedactedPlan).await?, differing.clone());
        shown.push(plan.parse(move |plan| Shown::read(plan, &wanted)).await?.map_err(unreadable)?);
    }
    Ok(describe_differences(&differing, &shown[0], &shown[1]))
}

async fn open(context: &Context, run: &RunId, export: Export) -> Result<Download> {
    plans::service::open_export(context, run, export)
        .await?
        .ok_or_else(|| Failure::not_found("plan"))
}

fn unreadable(problem: Problem) -> Failure {
    Failure::invalid(problem.message())
}
