//! A run, its plan and its apply, as the API shows them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::actions::RunAction;
use crate::protocol::Phase;
use crate::server::authz::{Principal, may};
use crate::server::base::UrlPurpose;
use crate::server::http::Client;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{
    Drawing, Export, Mode, PullLink, Review, Revision, Run, RunState, Status, When, Workspace,
    phase_id, policy_check_id,
};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RunAttributes {
    status: &'static str,
    status_timestamps: BTreeMap<String, Timestamp>,
    error: Option<String>,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    git: Option<GitAttribute>,
    created_at: Timestamp,
    created_by_name: String,
    has_changes: bool,
    stale: bool,
    allow_empty_apply: bool,
    plan_only: bool,
    validate_only: bool,
    save_plan: bool,
    auto_apply: bool,
    json_plan: bool,
    allow_config_generation: bool,
    is_destroy: bool,
    refresh: bool,
    refresh_only: bool,
    target_addrs: Vec<String>,
    exclude_addrs: Vec<String>,
    replace_addrs: Vec<String>,
    /// Why the plan cannot be applied yet, even if it is confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_for: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    approvals: Vec<Approvals>,
    actions: Actions,
    permissions: Permissions,
}

/// How far one rule is met.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Approvals {
    count: usize,
    teams: Vec<String>,
    when: When,
    approved_by: Vec<String>,
}

/// Where the server has fetched the run's configuration.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct GitAttribute {
    repository: String,
    branch: String,
    pull_request: Option<PullLink>,
    review: Option<ReviewAttribute>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ReviewAttribute {
    status: &'static str,
    summary: String,
    reviewed_run: Option<String>,
    differences: Vec<String>,
}

fn git_attribute(revision: &Revision, review: Option<&Review>) -> GitAttribute {
    GitAttribute {
        repository: revision.repository.clone(),
        branch: revision.branch.clone(),
        pull_request: revision.pull_request.clone(),
        review: review.map(|review| ReviewAttribute {
            status: review.into(),
            summary: review.to_string(),
            reviewed_run: review.reviewed().map(ToString::to_string),
            differences: review.differences().to_vec(),
        }),
    }
}

/// What the run's status allows.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Actions {
    is_confirmable: bool,
    is_discardable: bool,
    is_cancelable: bool,
    is_force_cancelable: bool,
}

/// What the caller's rights allow.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Permissions {
    can_apply: bool,
    can_discard: bool,
    can_cancel: bool,
    can_force_cancel: bool,
    can_force_execute: bool,
}

pub fn run_resource(
    run: &Run,
    workspace: &Workspace,
    principal: &Principal,
    client: &Client,
) -> Resource<RunAttributes> {
    let (life, options) = (run.life, &run.options);
    let is_allowed =
        |action: RunAction| may(principal, action.needed_on(run, principal), workspace);
    let is_stale = run.awaits_with_stale_plan(workspace);
    // A CLI exits with 0 if it finds nothing to confirm or, when it is interrupted, to cancel.
    let lags = client.cli.is_some() && run.cli_lags();
    let hides_end = lags && run.hides_end_from_cli();
    let is_at_prompt = client.cli.is_some() && life.status == Status::Planned;
    // `outrider submit` follows the apply of a saved plan only while it is told of changes.
    let is_applying =
        matches!(life.status, Status::Confirmed | Status::ApplyQueued | Status::Applying);
    let has_changes = run.progress.planned.has_changes || (client.is_outrider && is_applying);
    let attributes = RunAttributes {
        status: run_status(run, client),
        status_timestamps: run_timestamps(run),
        error: run.progress.error.clone(),
        message: run.message.clone(),
        commit: run.revision.as_ref().map(|it| it.commit.clone()).or(run.commit.clone()),
        git: run.revision.as_ref().map(|revision| git_attribute(revision, run.review.as_ref())),
        created_at: run.created_at,
        created_by_name: run.created_by.name.clone(),
        has_changes,
        stale: is_stale,
        allow_empty_apply: run.allow_empty_apply,
        plan_only: life.mode == Mode::Speculative,
        validate_only: options.validate_only,
        save_plan: life.mode == Mode::Saved,
        auto_apply: life.mode == Mode::AutoApply,
        json_plan: !run.declines_json_plan && !options.validate_only,
        allow_config_generation: options.generate_config,
        is_destroy: options.destroy,
        refresh: !options.skip_refresh,
        refresh_only: options.refresh_only,
        target_addrs: options.target_addrs.clone(),
        exclude_addrs: options.exclude_addrs.clone(),
        replace_addrs: options.replace_addrs.clone(),
        waiting_for: run.why_gate_is_closed(),
        approvals: Vec::from_iter(run.progress.demands.iter().map(|demand| Approvals {
            count: demand.count,
            teams: demand.team_names.clone(),
            when: demand.when,
            approved_by: demand.approvers.clone(),
        })),
        actions: Actions {
            is_confirmable: (RunAction::Apply.suits(run) && !is_stale) || lags,
            is_discardable: RunAction::Discard.suits(run) || lags,
            is_cancelable: RunAction::Cancel.suits(run) || hides_end || is_at_prompt,
            is_force_cancelable: RunAction::ForceCancel.suits(run),
        },
        permissions: Permissions {
            can_apply: is_allowed(RunAction::Apply),
            can_discard: is_allowed(RunAction::Discard),
            can_cancel: is_allowed(RunAction::Cancel),
            can_force_cancel: is_allowed(RunAction::ForceCancel),
            can_force_execute: false,
        },
    };
    let resource = Resource::new("runs", &run.id, attributes)
        .link("workspace", "workspaces", &run.workspace)
        .link_optional("created-by", "users", run.created_by.user.as_ref())
        .link("configuration-version", "configuration-versions", &run.configuration)
        .link("plan", "plans", phase_id(&run.id, Phase::Plan))
        .link("apply", "applies", phase_id(&run.id, Phase::Apply));
    match run.policy_check() {
        Some(_) => resource.link_many("policy-checks", "policy-checks", [policy_check_id(&run.id)]),
        None => resource,
    }
}

/// The attributes of a plan or of an apply.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PhaseAttributes {
    status: &'static str,
    status_timestamps: BTreeMap<String, Timestamp>,
    log_read_url: String,
    has_changes: bool,
    resource_additions: u64,
    resource_changes: u64,
    resource_destructions: u64,
    resource_imports: u64,
    /// Only a plan has this member.
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_configuration: Option<bool>,
}

pub fn phase_resource(run: &Run, phase: Phase, client: &Client) -> Resource<PhaseAttributes> {
    let (kind, changes) = match phase {
        Phase::Plan => ("plans", run.progress.planned),
        Phase::Apply => ("applies", run.progress.applied),
    };
    let status = match phase_status(run.life, phase) {
        // A CLI would stop reading a log that is held back until the plan can be drawn.
        "finished"
            if client.cli.is_some()
                && phase == Phase::Plan
                && run.drawing() == Drawing::Undecided =>
        {
            "running"
        }
        status => status,
    };
    let has_generated =
        run.options.generate_config && run.progress.exports.contains_key(&Export::RedactedPlan);
    let attributes = PhaseAttributes {
        status,
        status_timestamps: phase_timestamps(run, phase, status),
        log_read_url: client.signed_url(UrlPurpose::read_log(phase), run.id.as_str()),
        has_changes: changes.has_changes,
        resource_additions: changes.resource_additions,
        resource_changes: changes.resource_changes,
        resource_destructions: changes.resource_destructions,
        resource_imports: changes.resource_imports,
        generated_configuration: (phase == Phase::Plan).then_some(has_generated),
    };
    Resource::new(kind, phase_id(&run.id, phase), attributes)
}

fn reached(run: &Run, status: Status) -> Option<Timestamp> {
    run.progress.reached.get(status.as_str()).copied()
}

/// When the plan succeeded. A run that needs no confirmation never has the status `planned`.
fn planned_at(run: &Run) -> Option<Timestamp> {
    use Status::*;
    let after_plan = [Planned, PlannedAndSaved, PlannedAndFinished, Confirmed, ApplyQueued];
    after_plan.into_iter().filter_map(|status| reached(run, status)).min()
}

fn timestamps<'a>(
    times: impl IntoIterator<Item = (&'a str, Option<Timestamp>)>,
) -> BTreeMap<String, Timestamp> {
    let member = |(name, time): (&str, Option<_>)| Some((name.replace('_', "-") + "-at", time?));
    times.into_iter().filter_map(member).collect()
}

fn run_timestamps(run: &Run) -> BTreeMap<String, Timestamp> {
    let own = run.progress.reached.iter().map(|(status, time)| (status.as_str(), Some(*time)));
    timestamps(own.chain([("plan_queueable", Some(run.created_at)), ("planned", planned_at(run))]))
}

fn phase_timestamps(run: &Run, phase: Phase, status: &str) -> BTreeMap<String, Timestamp> {
    let (queued, started, finished) = match phase {
        Phase::Plan => (Status::PlanQueued, Status::Planning, planned_at(run)),
        Phase::Apply => (Status::ApplyQueued, Status::Applying, reached(run, Status::Applied)),
    };
    let ended = match status {
        "finished" => finished,
        "errored" | "canceled" => reached(run, run.life.status),
        _ => None,
    };
    timestamps([
        ("queued", reached(run, queued)),
        ("started", reached(run, started)),
        (status, ended),
    ])
}

/// The run's status, or for a stock CLI the one that makes it behave correctly.
fn run_status(run: &Run, client: &Client) -> &'static str {
    let status = run.life.status;
    match status {
        _ if client.cli.is_none() => status.as_str(),
        // A CLI reads no log while a run is `pending` or `confirmed`, and the log says why it waits.
        // Once the CLI reads the log it is told `pending`, since `-lock-timeout` cancels no other run.
        Status::Pending if !run.progress.cli_at_plan => "queuing",
        Status::Confirmed => "queuing_apply",
        // A CLI would take a run that was discarded before its plan for one without changes.
        Status::Discarded if run.life.phase == Phase::Plan => Status::Canceled.as_str(),
        _ if run.hides_end_from_cli() => Status::Applying.as_str(),
        _ => status.as_str(),
    }
}

fn phase_status(life: RunState, phase: Phase) -> &'static str {
    match (phase, life.phase, life.status) {
        (Phase::Plan, Phase::Apply, _) if life.has_ended_plan_log() => "finished",
        (Phase::Plan, Phase::Apply, _) => "running",
        (Phase::Apply, Phase::Plan, status) if status.is_final() => "unreachable",
        (Phase::Apply, Phase::Plan, _) => "pending",
        (Phase::Apply, _, Status::Discarded) => "unreachable",
        (.., Status::PlanQueued | Status::ApplyQueued) => "queued",
        (.., Status::Planning | Status::Applying) => "running",
        (.., Status::PlannedAndFinished | Status::Applied) => "finished",
        (.., Status::Errored) => "errored",
        (.., Status::Canceled | Status::Discarded) => "canceled",
        (.., Status::Pending | Status::Planned | Status::PlannedAndSaved | Status::Confirmed) => {
            "pending"
        }
    }
}
