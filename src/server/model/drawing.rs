//! Which forms of a plan its agent delivers, and who draws the plan for a CLI's user.

use std::collections::BTreeSet;

use super::lifecycle::Status;
use super::run::{Export, Run};
use crate::protocol::Phase;

/// How a plan is shown. Once decided it never changes, since a CLI's log depends on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drawing {
    /// The CLI draws it from the redacted plan, and its log leaves the engine's drawing out.
    ByCli,
    AsText,
    Undecided,
}

impl Run {
    pub fn drawing(&self) -> Drawing {
        let progress = &self.progress;
        let Some(cli) = self.drawing_cli else { return Drawing::AsText };
        let is_planned =
            self.life.phase == Phase::Apply || self.life.status == Status::PlannedAndFinished;
        if !is_planned {
            return if self.life.status.is_final() { Drawing::AsText } else { Drawing::Undecided };
        }
        // Without changes there is nothing to wait for.
        if !progress.planned.has_changes || !self.expects(Export::RedactedPlan) {
            return Drawing::AsText;
        }
        match progress.engine {
            Some(engine) if !cli.can_draw_plans_of(engine) => Drawing::AsText,
            Some(_) if progress.exports.contains_key(&Export::RedactedPlan) => Drawing::ByCli,
            _ if progress.exporting => Drawing::Undecided,
            _ => Drawing::AsText,
        }
    }

    /// Returns what an agent is to deliver with the plan. A base agent lacks Outrider's additions
    /// to the protocol.
    pub fn exports_from(&self, is_base_agent: bool, redacts_plans: bool) -> BTreeSet<Export> {
        if self.options.validate_only || self.drift_check {
            BTreeSet::new()
        } else if redacts_plans {
            let json_plan = (!self.declines_json_plan).then_some(Export::JsonPlan);
            let findings = self.progress.policies.as_ref().map(|_| Export::Findings);
            let always = [Export::ChangeList, Export::RedactedPlan];
            always.into_iter().chain(json_plan).chain(findings).collect()
        } else if self.json_plan || (is_base_agent && !self.declines_json_plan) {
            Export::UNREDACTED.into()
        } else {
            BTreeSet::new()
        }
    }

    pub fn expects(&self, export: Export) -> bool {
        match &self.progress.expected_exports {
            Some(expected) => expected.contains(&export),
            None => self.json_plan && Export::UNREDACTED.contains(&export),
        }
    }

    pub fn has_all_exports(&self) -> bool {
        let is_missing =
            |export| self.expects(export) && !self.progress.exports.contains_key(&export);
        !Export::ALL.into_iter().any(is_missing)
    }
}
