//! Compares what the ledger says happened with what the server says.

mod tests;

use std::collections::BTreeMap;
use std::fmt;

use super::evidence::Evidence;
use super::fault::{FAULTS, Fault, Incident};
use super::users::RESOURCES;

pub const CHECKPOINT_MS: u64 = 2000;
/// After an outage, how long a delayed request or an agent's back-off may still hold up a checkpoint.
const AFTERMATH_MS: u64 = 6000;

#[derive(Default)]
pub struct Verdict {
    /// For each fault: how often it happened, and how many plans and applies it struck.
    faults: Vec<(Fault, [usize; 3])>,
    counts: BTreeMap<String, usize>,
    pub violations: Vec<String>,
}

/// What became of a run or a resource: something to count, or a violation.
type Finding = Result<String, String>;

impl Verdict {
    pub fn reach(runs: &[Evidence], incidents: &[Incident], processes_left: &[String]) -> Self {
        let faults = FAULTS.map(|fault| tally(fault, incidents)).into();
        let violations = processes_left.iter().map(|left| format!("still running: {left}"));
        let mut verdict = Self { faults, violations: violations.collect(), ..Self::default() };
        for run in runs {
            let kill = kill_of(run, incidents);
            let places = run.ledger.keys().map(|name| place(run, name, kill));
            let checkpoints =
                run.ledger.keys().filter_map(|name| checkpoint(run, name, kill?, incidents));
            let mut wrong = Vec::new();
            for finding in [ending(run)].into_iter().chain(places).chain(checkpoints) {
                match finding {
                    Ok(what) => *verdict.counts.entry(what).or_default() += 1,
                    Err(what) => wrong.push(what),
                }
            }
            if !wrong.is_empty() {
                verdict.violations.push(format!(
                    "{}\n{}",
                    wrong.join("\n"),
                    history(run, incidents)
                ));
            }
        }
        verdict
    }
}

fn tally(fault: Fault, incidents: &[Incident]) -> (Fault, [usize; 3]) {
    let incidents = || incidents.iter().filter(move |incident| incident.fault == fault);
    let struck = |applies| {
        incidents().flat_map(|incident| &incident.struck).filter(|t| t.applies() == applies).count()
    };
    (fault, [incidents().count(), struck(false), struck(true)])
}

/// The fault after which the apply's agent did nothing more, if it was killed.
fn kill_of<'a>(run: &Evidence, incidents: &'a [Incident]) -> Option<&'a Incident> {
    let own = || incidents.iter().filter(|incident| incident.struck_apply_of(&run.run.id));
    let kill =
        own().filter(|incident| incident.killed).min_by_key(|incident| incident.during.start)?;
    let had_just_woken = |incident: &&Incident| {
        incident.fault == Fault::FreezeAgent
            && (incident.during.start..incident.during.end + CHECKPOINT_MS)
                .contains(&kill.during.start)
    };
    own().find(had_just_woken).or(Some(kill))
}

fn ending(run: &Evidence) -> Finding {
    let is_whole = run.ledger.keys().all(|name| run.current.contains(name));
    let logged_twice = |name: &String| {
        run.apply_log.matches(&format!("terraform_data.{name}: Creating...")).count() > 1
    };
    let violation = match &run.lock {
        _ if !run.ended => "the run has not ended",
        _ if run.applied && (run.current.len(), run.ledger.len()) != (RESOURCES, RESOURCES) => {
            "the run is applied, but not all of it"
        }
        _ if !run.applied && run.error.is_empty() => "the run failed without saying why",
        _ if run.versions > 1 => "the apply left more than one state version",
        _ if run.ledger.keys().any(logged_twice) => "part of the log is there twice",
        Some(_) if run.applied => "the run is applied, but its workspace is locked",
        Some(reason) if !reason.contains(&run.run.id) => "the lock's reason does not name the run",
        None if !is_whole => "the workspace is free, although its state lacks resources",
        None if run.applied => return Ok(format!("Runs applied by `{}`", run.run.engine)),
        None => return Ok("Runs failed or canceled, with the workspace free".into()),
        Some(_) => return Ok("Runs failed, with the workspace locked for a stated reason".into()),
    };
    Err(violation.into())
}

fn place(run: &Evidence, name: &str, kill: Option<&Incident>) -> Finding {
    let times = run.ledger[name].begun.len();
    let is_named = run.error.contains(&format!("terraform_data.{name} ("));
    match () {
        () if times != 1 => Err(format!("{name} was applied {times} times")),
        () if run.current.contains(name) => Ok("Resources in the current state".into()),
        () if run.set_aside.contains(name) => Ok("Resources in a set-aside state".into()),
        () if kill.is_some() && is_named => Ok("Resources named in the error, after a kill".into()),
        () => Err(format!("{name} is in no state, nor named in an error after a kill")),
    }
}

/// Judges a resource that Terraform finished long enough before the kill to be in a checkpoint.
fn checkpoint(
    run: &Evidence,
    name: &str,
    kill: &Incident,
    incidents: &[Incident],
) -> Option<Finding> {
    let finished = run.ledger[name].finished.filter(|_| run.run.engine == "terraform")?;
    let margin = kill.during.start.checked_sub(finished).filter(|ms| *ms >= CHECKPOINT_MS)?;
    let was_cut_off = incidents.iter().any(|incident| {
        incident.fault.cuts_off()
            && incident.during.start < kill.during.start
            && finished < incident.during.end + AFTERMATH_MS
    });
    let place = if run.current.contains(name) || run.set_aside.contains(name) {
        "on the server"
    } else if was_cut_off && run.rescued.contains(name) {
        "in the rescue file, another fault having cut the server off"
    } else if (margin as f64) < CHECKPOINT_MS as f64 * kill.overload {
        "not yet on the server, the machine being overloaded"
    } else {
        return Some(Err(format!("{name} finished {margin} ms before the kill, and is not saved")));
    };
    Some(Ok(format!("Terraform's resources finished 2 s before a kill: {place}")))
}

/// All that is known of one run, for whoever has to explain a violation.
fn history(evidence: &Evidence, incidents: &[Incident]) -> String {
    let Evidence { run, error, lock, current, set_aside, rescued, .. } = evidence;
    let mut lines = vec![
        format!("{} under {}: {error}\nlock: {lock:?}", run.id, run.engine),
        format!("current: {current:?}\nset aside: {set_aside:?}\nrescued: {rescued:?}"),
    ];
    let struck =
        incidents.iter().filter(|incident| incident.struck.iter().any(|task| task.run() == run.id));
    lines.extend(
        struck.map(|incident| format!("{:?} during {:?}", incident.fault, incident.during)),
    );
    lines.extend(evidence.ledger.iter().map(|(name, entry)| format!("{name}: {entry:?}")));
    let log = evidence.apply_log.lines().filter(|line| !line.contains("local-exec"));
    lines.extend(log.map(str::to_owned));
    lines.join("\n")
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Fault | Times | Plans struck | Applies struck |\n|---|--:|--:|--:|")?;
        for (fault, [times, plans, applies]) in &self.faults {
            writeln!(f, "| {} | {times} | {plans} | {applies} |", fault.title())?;
        }
        writeln!(f, "\n| Afterwards | Count |\n|---|--:|")?;
        for (what, count) in &self.counts {
            writeln!(f, "| {what} | {count} |")?;
        }
        writeln!(f, "| Violations | {} |", self.violations.len())
    }
}
