//! Compares what the ledger says happened with what the server says, as soon as a run has ended.

mod changes;
mod history;
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::configuration::OBJECTS;
use super::evidence::Evidence;
use super::fault::{FAULTS, Incident};
use super::state::{Kind, Object};

/// What a provider finished this long before a kill has to be in the recovered state.
pub const PROMISE_MS: u64 = 2000;
/// After an outage, how long a delayed request or an agent's back-off may still hold up the journal.
pub const AFTERMATH_MS: u64 = 6000;

#[derive(Default)]
pub struct Verdict {
    counts: BTreeMap<String, usize>,
    pub violations: Vec<String>,
}

/// What became of a run or a change: something to count, or a violation.
type Finding = Result<String, String>;

impl Verdict {
    /// Returns a full report if the run breaks a promise.
    pub fn judge(&mut self, run: &Evidence, incidents: &[Incident]) -> Option<String> {
        let mut wrong = run.failures.clone();
        let placed = run.recovery["placed"].as_array().into_iter().flatten();
        let placed = placed.filter_map(|it| it["operation"].as_str());
        let placed = placed.map(|it| Ok(format!("Recovery took from a journal: {it}s")));
        for finding in changes::judge(run, incidents).into_iter().chain([ending(run)]).chain(placed)
        {
            match finding {
                Ok(what) => *self.counts.entry(what).or_default() += 1,
                Err(what) => wrong.push(what),
            }
        }
        self.violations.push(format!("{}: {}", run.run.id, wrong.first()?));
        Some(format!("{}\n{}", wrong.join("\n"), history::of(run, incidents)))
    }

    pub fn has_recovered(&self, engine: &str) -> bool {
        let promised = changes::promised(engine);
        self.counts.keys().any(|what| what.starts_with(&promised))
    }

    pub fn progress(&self) -> String {
        let sum = |start| -> usize {
            self.counts.iter().filter(|it| it.0.starts_with(start)).map(|it| it.1).sum()
        };
        let (runs, applied, recovered) = (sum("Runs"), sum("Runs applied"), sum("Runs lost"));
        let violations = self.violations.len();
        format!("{runs} runs, {applied} applied, {recovered} recovered, {violations} violations")
    }

    pub fn tables(&self, incidents: &[Incident]) -> String {
        let mut text =
            "| Fault | Times | Plans hit | Applies hit |\n|---|--:|--:|--:|\n".to_owned();
        for fault in FAULTS {
            let own = || incidents.iter().filter(|incident| incident.fault == fault);
            let [plans, applies] = [false, true].map(|applies| {
                own().flat_map(|it| &it.struck).filter(|task| task.applies() == applies).count()
            });
            writeln!(text, "| {} | {} | {plans} | {applies} |", fault.title(), own().count())
                .unwrap();
        }
        text += "\n| Afterwards | Count |\n|---|--:|\n";
        for (what, count) in &self.counts {
            writeln!(text, "| {what} | {count} |").unwrap();
        }
        text + &format!("| Violations | {} |\n", self.violations.len())
    }
}

fn ending(run: &Evidence) -> Finding {
    let mut seen = BTreeSet::new();
    let mut beginnings = run.apply_log.lines().filter(|line| line.contains(": Creating..."));
    let violation = match &run.lock {
        _ if !run.ended => "the run has not ended",
        _ if run.applied && !is_complete(run) => "the run is applied, but not all of it",
        _ if !run.applied && run.error.is_empty() => "the run failed without saying why",
        _ if run.versions > 1 => "the apply left more than one state version",
        _ if !beginnings.all(|line| seen.insert(line)) => "part of the log is there twice",
        Some(_) if run.applied => "the run is applied, but its workspace is locked",
        Some(reason) if !reason.contains(&run.run.id) => "the lock's reason does not name the run",
        None if run.applied => return Ok(format!("Runs applied under {}", changes::user(run))),
        None => return Ok("Runs failed or canceled, with the workspace free".into()),
        Some(_) => return Ok(format!("Runs lost and recovered under {}", changes::user(run))),
    };
    Err(violation.into())
}

/// Whether the state has the whole generation, with each file naming its partner's value.
fn is_complete(run: &Evidence) -> bool {
    let (ballast, objects): (Vec<_>, Vec<_>) =
        run.after.iter().partition(|it| it.kind == Kind::Ballast);
    let is_right = |object: &&Object| {
        let is_partner = |other: &&Object| other.kind == Kind::Random && other.mark == object.mark;
        object.is_sound()
            && object.mark.generation == run.run.generation
            && objects.iter().any(is_partner)
    };
    ballast.len() == usize::from(run.run.user.is_large)
        && objects.len() == OBJECTS
        && objects.iter().all(is_right)
}
