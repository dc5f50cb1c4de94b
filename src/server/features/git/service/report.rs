//! What the Git host is told of an update: a status for each workspace, one for the whole, and the
//! pull request's comment.

use anstream::adapter::StripBytes;

use super::standing::Standing;
use crate::logs::PlanLog;
use crate::protocol::Phase;
use crate::server::base::{Context, Result};
use crate::server::features::git::records::{Kind, Outcome, Plan, Update};
use crate::server::features::git_hosts::service::{
    Counts, Note, Report, ReportRow, Status, StatusState,
};
use crate::server::features::{git_hosts, policies};
use crate::server::model::{Review, Run, Workspace, commit_path, run_path, workspace_path};

const NAME: &str = "outrider";
/// No host's comment holds more, so the plans of further workspaces are not read.
const MAX_COMMENT_BYTES: usize = 1 << 20;
const MAX_READ_LOG_BYTES: usize = 8 << 20;
const LOG_PIECE_BYTES: usize = 256 << 10;

/// A plan, with what it refers to.
pub struct Line {
    pub plan: Plan,
    pub workspace: Workspace,
    pub run: Option<Run>,
}

#[derive(Default)]
pub struct Messages {
    pub statuses: Vec<Status>,
    /// With the number of its pull request.
    pub comment: Option<(u64, Report)>,
}

pub async fn compose(context: &Context, update: &Update, lines: &[Line]) -> Result<Messages> {
    // While plans are being added and dropped, a report could pass too early, or bring one back.
    if !update.is_complete || update.kind == Kind::Merged {
        return Ok(Messages::default());
    }
    let (mut rows, mut statuses, mut bytes) = (Vec::new(), Vec::new(), 0);
    for line in lines.iter().filter(|line| line.plan.commit == update.commit) {
        let mut row = row(line);
        if update.pull.is_some() && bytes < MAX_COMMENT_BYTES {
            row.plan = details(context, line).await?;
            bytes += row.plan.as_ref().map_or(0, String::len);
        }
        let status = workspace_status(&update.commit, &line.workspace, row.state, &summary(&row));
        statuses.push(Status { path: Some(row.path.clone()), ..status });
        rows.push(row);
    }
    statuses.push(whole_status(context, update, &rows).await?);
    // A pull request's page shows the statuses of its head, even after the merge.
    if let Some(pull) = update.pull.as_ref().filter(|pull| pull.head != update.commit) {
        let on_head = |status: &Status| Status { commit: pull.head.clone(), ..status.clone() };
        statuses.extend(Vec::from_iter(statuses.iter().map(on_head)));
    }
    // Another pull request may have the same head by now.
    if update.kind == Kind::Closed {
        statuses.clear();
    }

    let comment = update.pull.as_ref().map(|pull| {
        let (commit, note) = (update.commit.clone(), note(update, lines));
        (pull.link.number, Report { commit, is_merged: update.is_move(), note, rows })
    });
    Ok(Messages { statuses, comment })
}

pub fn workspace_status(
    commit: &str,
    workspace: &Workspace,
    state: StatusState,
    text: &str,
) -> Status {
    Status {
        commit: commit.to_owned(),
        name: format!("{NAME}/{}", workspace.name),
        state,
        description: text.to_owned(),
        path: Some(workspace_path(workspace)),
    }
}

async fn whole_status(context: &Context, update: &Update, rows: &[ReportRow]) -> Result<Status> {
    let count = |state| rows.iter().filter(|row| row.state == state).count();
    let (failed, pending, all) =
        (count(StatusState::Failure), count(StatusState::Pending), rows.len());
    let (state, description) = match (&update.kind, rows) {
        (Kind::Open { obstacle: Some(obstacle), .. }, _) => {
            (StatusState::Failure, format!("Not planned: {obstacle}"))
        }

        (_, []) => (StatusState::Success, "No workspace is affected".to_owned()),
        (_, [row]) => (row.state, format!("{}: {}", row.workspace, summary(row))),
        _ if failed > 0 => {
            (StatusState::Failure, format!("{failed} of {all} workspaces have failed"))
        }
        _ if pending > 0 => {
            (StatusState::Pending, format!("Waiting for {pending} of {all} workspaces"))
        }
        _ => (StatusState::Success, format!("All {all} workspaces have passed")),
    };
    // One commit can be proposed to several branches, and must not pass for one because of another.
    let repository =
        git_hosts::service::repository(&mut context.store.read(), &update.repository).await?;
    let is_default = repository.facts.default_branch.as_ref() == Some(&update.branch);
    let name = if is_default { NAME.to_owned() } else { format!("{NAME} ({})", update.branch) };
    let first = rows.iter().find(|row| row.state == state);
    let path = first.map(|row| row.path.clone());
    Ok(Status { commit: update.commit.clone(), name, state, description, path })
}

fn note(update: &Update, lines: &[Line]) -> Option<Note> {
    let waits = |line: &Line| line.plan.outcome == Outcome::NeedsConsent && !line.plan.is_allowed;
    match &update.kind {
        Kind::Open { obstacle: Some(obstacle), .. } => {
            Some(Note { text: format!("Nothing is planned, because {obstacle}."), link: None })
        }
        Kind::Open { .. } if lines.iter().any(waits) => Some(Note {
            text: format!(
                "A plan runs this code with the workspace's credentials. So someone with the right \
                 to plan has to read it first, and then run: outrider git allow {}",
                update.commit
            ),
            link: Some(("Allow this commit".to_owned(), commit_path(&update.commit))),
        }),
        _ => None,
    }
}

fn row(Line { plan, workspace, run }: &Line) -> ReportRow {
    let Standing { state, words } = Standing::of(plan, run.as_ref());
    let planned = run.as_ref().map(|run| run.progress.planned).filter(|it| it.has_changes);
    ReportRow {
        workspace: workspace.name.clone(),
        path: match (run, &plan.outcome) {
            (Some(run), _) => run_path(workspace, &run.id),
            (None, Outcome::NeedsConsent) => commit_path(&plan.commit),
            (None, _) => workspace_path(workspace),
        },
        state,
        outcome: words,
        counts: planned.map(|planned| Counts {
            add: planned.resource_additions,
            change: planned.resource_changes,
            destroy: planned.resource_destructions,
            import: planned.resource_imports,
        }),
        policies: run.as_ref().and_then(|run| Some(run.policy_check()?.counts?.to_string())),
        plan: None,
        may_be_public: workspace.settings.git.plans_in_public_comments,
    }
}

fn summary(row: &ReportRow) -> String {
    match &row.counts {
        Some(Counts { add, change, destroy, .. }) => {
            format!("{}, {add} to add, {change} to change, {destroy} to destroy", row.outcome)
        }
        None => row.outcome.clone(),
    }
}

/// What is folded beneath a workspace's row: why it has failed or waits, and then its plan. All of
/// it comes from masked text.
async fn details(context: &Context, line: &Line) -> Result<Option<String>> {
    let run = match (&line.run, &line.plan.outcome) {
        (Some(run), _) if run.life.has_ended_plan_log() => run,
        (None, Outcome::Refused(reason)) => return Ok(Some(reason.clone())),
        _ => return Ok(None),
    };
    let mut log = PlanLog::default();
    read_log(context, run, Phase::Plan, &mut log).await?;
    if run.life.phase == Phase::Apply && run.progress.error.is_some() {
        read_log(context, run, Phase::Apply, &mut log).await?;
    }
    let mut parts = Vec::new();
    if log.errors.lines.is_empty() {
        parts.extend(run.progress.error.clone());
    } else {
        parts.push(log.errors.text());
    }
    let findings = policies::service::findings(context, run).await?.filter(|findings| {
        let counts = findings.counts();
        counts != crate::policy::Counts { passed: counts.passed, ..Default::default() }
    });
    parts.extend(findings.map(|findings| findings.text().trim_end().to_owned()));
    if let Some(review @ (Review::Different { .. } | Review::Unchecked { .. })) = &run.review {
        let differences = review.differences().iter().map(|line| format!("\n  {line}"));
        parts.push(review.to_string() + &String::from_iter(differences));
    }
    parts.extend(Some(log.plan.text()).filter(|plan| !plan.is_empty()));
    Ok(Some(parts.join("\n\n")).filter(|text| !text.is_empty()))
}

async fn read_log(context: &Context, run: &Run, phase: Phase, log: &mut PlanLog) -> Result<()> {
    let (mut db, mut colours) = (context.store.read(), StripBytes::new());
    log.begin(phase);
    for offset in (0..MAX_READ_LOG_BYTES).step_by(LOG_PIECE_BYTES) {
        let piece = db.log_bytes(&run.id, phase, offset as u64, LOG_PIECE_BYTES).await?;
        colours.strip_next(&piece).for_each(|text| log.read(text));
        if piece.len() < LOG_PIECE_BYTES {
            break;
        }
    }
    Ok(())
}
