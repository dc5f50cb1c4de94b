//! How an update stands in one workspace, in a few words.

use crate::server::features::git::records::{Outcome, Plan};
use crate::server::features::git_hosts::service::StatusState;
use crate::server::http::page::parts::describe;
use crate::server::model::{Review, Run, Status, Verdict};

pub struct Standing {
    pub state: StatusState,
    pub words: String,
}

impl Standing {
    pub fn of(plan: &Plan, run: Option<&Run>) -> Self {
        let (state, words) = match (run, &plan.outcome) {
            (Some(run), _) => of_run(run),
            (None, Outcome::NeedsConsent) if plan.is_allowed => (StatusState::Pending, "Allowed"),
            (None, Outcome::NeedsConsent) => (StatusState::Pending, "Waits for consent"),
            (None, _) => (StatusState::Failure, "Not planned"),
        };
        Self { state, words: words.to_owned() }
    }
}

fn of_run(run: &Run) -> (StatusState, &'static str) {
    let (status, words) = (run.life.status, describe(run.life.status, run).1);
    match (status, &run.review) {
        (Status::Errored | Status::Canceled | Status::Discarded, _) => {
            (StatusState::Failure, words)
        }
        _ if run.life.gate.verdict == Verdict::Failed => {
            (StatusState::Failure, "A policy has failed")
        }
        (Status::Applied | Status::PlannedAndFinished, _) => (StatusState::Success, words),
        (Status::Planned, Some(Review::Awaited { .. })) => {
            (StatusState::Pending, "Comparing with the reviewed plan")
        }
        (Status::Planned, Some(Review::Different { .. })) => {
            (StatusState::Pending, "Differs from the reviewed plan")
        }
        (Status::Confirmed, _) if run.gate_needs_a_person() => {
            (StatusState::Pending, "Needs approval")
        }
        _ => (StatusState::Pending, words),
    }
}
