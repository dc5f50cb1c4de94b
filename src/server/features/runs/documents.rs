//! A run, its plan and its apply, as the API shows them.

use serde_json::{Value, json};

use super::actions::RunAction;
use crate::protocol::Phase;
use crate::server::authz::{Principal, may};
use crate::server::base::UrlPurpose;
use crate::server::http::Client;
use crate::server::http::jsonapi::link;
use crate::server::model::{Drawing, Export, Mode, Run, RunState, Status, Workspace, phase_id};

fn run_status(run: &Run, client: &Client) -> &'static str {
    let status = run.life.status;
    match status {
        _ if client.cli.is_none() => status.as_str(),
        // A CLI reads no log while a run is `pending` or `confirmed`, and the log says why it waits.
        // Once it does, only a run that is `pending` is canceled by its `-lock-timeout`.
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

pub fn run_resource(
    run: &Run,
    workspace: &Workspace,
    principal: &Principal,
    client: &Client,
) -> Value {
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
    json!({
        "type": "runs",
        "id": run.id,
        "attributes": {
            "status": run_status(run, client),
            "error": run.progress.error,
            "message": run.message,
            "created-at": run.created_at,
            "created-by-name": run.created_by.name,
            "has-changes": has_changes,
            "stale": is_stale,
            "allow-empty-apply": run.allow_empty_apply,
            "plan-only": life.mode == Mode::Speculative,
            "validate-only": options.validate_only,
            "save-plan": life.mode == Mode::Saved,
            "auto-apply": life.mode == Mode::AutoApply,
            "json-plan": !run.declines_json_plan && !options.validate_only,
            "allow-config-generation": options.generate_config,
            "is-destroy": options.destroy,
            "refresh": !options.skip_refresh,
            "refresh-only": options.refresh_only,
            "target-addrs": options.target_addrs,
            "exclude-addrs": options.exclude_addrs,
            "replace-addrs": options.replace_addrs,
            "actions": {
                "is-confirmable": (RunAction::Apply.suits(run) && !is_stale) || lags,
                "is-discardable": RunAction::Discard.suits(run) || lags,
                "is-cancelable": RunAction::Cancel.suits(run) || hides_end || is_at_prompt,
                "is-force-cancelable": RunAction::ForceCancel.suits(run),
            },
            "permissions": {
                "can-apply": is_allowed(RunAction::Apply),
                "can-discard": is_allowed(RunAction::Discard),
                "can-cancel": is_allowed(RunAction::Cancel),
                "can-force-cancel": is_allowed(RunAction::ForceCancel),
                "can-force-execute": false,
            },
        },
        "relationships": {
            "workspace": link("workspaces", run.workspace.as_str()),
            "configuration-version": link("configuration-versions", run.configuration.as_str()),
            "plan": link("plans", &phase_id(&run.id, Phase::Plan)),
            "apply": link("applies", &phase_id(&run.id, Phase::Apply)),
        },
    })
}

pub fn phase_resource(run: &Run, phase: Phase, client: &Client) -> Value {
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
    let mut resource = json!({
        "type": kind,
        "id": phase_id(&run.id, phase),
        "attributes": {
            "status": status,
            "log-read-url": client.signed_url(UrlPurpose::read_log(phase), run.id.as_str()),
            "has-changes": changes.has_changes,
            "resource-additions": changes.resource_additions,
            "resource-changes": changes.resource_changes,
            "resource-destructions": changes.resource_destructions,
            "resource-imports": changes.resource_imports,
        },
    });
    if phase == Phase::Plan {
        let can_be_read = run.progress.exports.contains_key(&Export::RedactedPlan);
        resource["attributes"]["generated-configuration"] =
            (run.options.generate_config && can_be_read).into();
    }
    resource
}
