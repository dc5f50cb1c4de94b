//! Compares the plan of a merge with the one that its pull request showed. Only if their changes
//! are equal do the pull request's approvals count, and may it be applied unasked.

use crate::json_plan::{Digests, Shown, describe_differences};
use crate::problem::Problem;
use crate::protocol::RunId;
use crate::server::authz::Principal;
use crate::server::base::{Context, Download, Failure, Result, Topic};
use crate::server::change::Change;
use crate::server::features::git::queries;
use crate::server::features::git::records::{Kind, Update};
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
    let (mut change, mut run) = Change::of_run(context, &run.id).await?;
    if !matches!(run.review, Some(Review::Awaited { .. })) {
        return Ok(run);
    }
    let is_same = matches!(review, Review::Same { .. });
    run.review = Some(review);
    change.db.save_run(&run).await?;
    change.db.announce(Topic::Timeline(run.id.clone()));
    queries::add_news(&mut change.db, &update.id).await?;
    if let (true, Kind::Move { approvers, .. }, Some(pull)) = (is_same, &update.kind, &update.pull)
    {
        let source = format!("pull request #{}", pull.link.number);
        approvals::service::add_review_approvals(&mut change, &mut run, approvers, &source).await?;
        // A plan that a policy has failed is saved, and stays for a person.
        if change.workspace.settings.auto_apply && run.life.status == Status::Planned {
            let comment = format!("Its changes are those that {source} showed.");
            runs::service::confirm_run(&mut change, &Principal::Server, &mut run, &comment).await?;
        }
    }
    change.commit().await.map(|_| run)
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
