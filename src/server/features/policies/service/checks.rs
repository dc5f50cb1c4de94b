//! A plan's way past its policies: which sets it gets, its verdict, and the override of a failure.

use serde_json::json;

use crate::policy::Findings;
use crate::protocol::{Policies, PolicySource, RunFacts, RunId};
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Actor, Context, Db, Failure, Result, shortened};
use crate::server::change::{Change, STALE};
use crate::server::features::policies::queries;
use crate::server::model::{
    Event, Export, Mode, Override, PolicyCheck, Run, TimelineEvent, UsedSet, Verdict, Workspace,
};

/// Half of what a job may hold.
const MAX_BYTES_FOR_PLAN: usize = crate::protocol::MAX_JOB_BYTES / 2;

/// Gives a plan that is about to begin the workspace's sets of this moment. Returns the reason if it
/// cannot be held to them, and so must not begin.
pub async fn assign_policies(
    change: &mut Change<'_>,
    run: &mut Run,
    agent_judges: bool,
) -> Result<Option<String>> {
    (run.progress.policies, run.life.gate.verdict) = (None, Verdict::NoPolicies);
    if run.options.validate_only || run.drift_check {
        return Ok(None);
    }
    let (mut sets, mut bytes) = (Vec::new(), 0);
    for set in queries::sets_over(&mut change.db, &change.workspace).await? {
        let (name, overridable) = (set.name, set.overridable);
        let Some(current) = set.current else {
            return Ok(Some(format!(
                "the policy set `{name}` applies to this workspace, and has no version yet\n\
                 hint: an operator can upload one with `outrider policy push`, or detach the set"
            )));
        };
        bytes += current.bytes;
        sets.push(UsedSet { name, version: current.id, number: current.number, overridable });
    }
    Ok(if sets.is_empty() {
        None
    } else if !agent_judges {
        Some("this workspace has policies, which the agent cannot evaluate\nhint: upgrade the pool's agents".into())
    } else if bytes > MAX_BYTES_FOR_PLAN {
        let limit = MAX_BYTES_FOR_PLAN >> 20;
        Some(format!("this workspace's policy sets have more than {limit} MiB\nhint: detach some"))
    } else {
        run.progress.policies = Some(PolicyCheck { sets, ..PolicyCheck::default() });
        run.life.gate.verdict = Verdict::Pending;
        None
    })
}

pub async fn policies_for_job(
    db: &mut Db,
    run: &Run,
    workspace: &Workspace,
) -> Result<Option<Policies>> {
    let Some(check) = &run.progress.policies else { return Ok(None) };
    let mut sets = Vec::new();
    for set in &check.sets {
        sets.push(PolicySource {
            name: set.name.clone(),
            version: Some(set.number),
            overridable: set.overridable,
            files: queries::files(db, &set.version).await?,
        });
    }
    let settings = &workspace.settings;
    let facts = RunFacts {
        created_at: format!("{:.3}", run.created_at),
        created_by: run.created_by.name.clone(),
        message: run.message.clone(),
        commit_sha: run.commit.clone(),
        speculative: run.life.mode == Mode::Speculative,
        project_id: workspace.project.to_string(),
        project_name: db.project(&workspace.project).await?.name,
        workspace_created_at: format!("{:.3}", workspace.created_at),
        workspace_description: settings.description.clone(),
        auto_apply: settings.auto_apply,
        tags: settings.tags.iter().cloned().collect(),
        vcs_repo: json!(settings.git.repository.as_ref().map(|link| json!({
            "identifier": link.identifier,
            "display_identifier": link.identifier,
            "branch": link.branch.as_deref().unwrap_or_default(),
            "ingress_submodules": link.submodules,
        }))),
    };
    Ok(Some(Policies { sets, run: facts }))
}

/// Turns the findings of a plan that has ended well into its verdict. Returns the reason if the run
/// is to fail, because nothing could ever open its gate.
pub async fn take_verdict(change: &mut Change<'_>, run: &mut Run) -> Result<Option<String>> {
    let Some(check) = &run.progress.policies else { return Ok(None) };
    let Some(counts) = check.counts else {
        return Ok(Some("the agent delivered no findings of the workspace's policies".into()));
    };
    let is_final = check.is_final && run.life.mode != Mode::Speculative;
    run.progress.policy_demands_approval = check.demands_approval;
    // The CLI stops at a failed policy.
    run.progress.cli_before_apply &= !counts.blocks();
    change.fire(run, Event::Judged { passed: !counts.blocks() }, None).await?;
    Ok(is_final.then(|| "the plan fails a policy set that allows no override".into()))
}

/// The run, if it has a verdict.
pub async fn get_checked_run(context: &Context, id: &RunId) -> Result<Option<Run>> {
    Ok(Some(context.store.read().run(id).await?).filter(|run| run.policy_check().is_some()))
}

/// What each policy found. `None` without a verdict, and once the run's logs have been deleted.
pub async fn findings(context: &Context, run: &Run) -> Result<Option<Findings>> {
    let Some(blob) = run.policy_check().and(run.progress.exports.get(&Export::Findings)) else {
        return Ok(None);
    };
    let parsed = context.store.blobs().get(blob).await?.parse(serde_json::from_reader).await?;
    parsed.map(Some).map_err(Failure::storage)
}

/// Lets a plan that has failed its policies be applied. It confirms nothing.
pub async fn override_failure(
    context: &Context,
    principal: &Principal,
    id: &RunId,
    reason: &str,
) -> Result<Run> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    authorize(principal, Action::OverridePolicies, &change.workspace)?;
    if !run.awaits_override() {
        return Err(Failure::conflict(format!("{id} has no plan that waits for an override")));
    }
    if run.is_stale(&change.workspace) {
        return Err(Failure::conflict(STALE));
    }
    let (by, reason) = (Actor::from(principal).name, shortened(reason.trim()));
    if reason.is_empty() {
        return Err(Failure::invalid("an override needs a reason; send it as `comment`"));
    }
    let check = run.progress.policies.get_or_insert_default();
    let sets = Vec::from_iter(check.sets.iter().map(|it| json!({&it.name: it.number})));
    let details = json!({"reason": reason, "sets": sets, "result": check.counts});
    check.overridden = Some(Override { by: by.clone(), reason: reason.clone() });
    let asked = TimelineEvent::Asked { action: "override".into(), by, comment: Some(reason) };
    change.db.add_to_timeline(id, asked).await?;
    change.fire(&mut run, Event::Overridden, None).await?;
    change.audit(principal, "run.override-policies", id, details).await?;
    change.commit().await.map(|_| run)
}
