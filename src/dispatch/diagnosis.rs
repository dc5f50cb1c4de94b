//! Explains a child's Nomad events and evaluations to the user who waits for it.

use crate::nomad::{Allocation, Evaluation, TaskEvent};

const START_FAILURES: &[&str] =
    &["Driver Failure", "Setup Failure", "Failed Validation", "Failed Artifact Download"];
const SIGKILL: &str = "9";
const MORE_MEMORY: &str = "raise `memory` in the agent job's `resources`";

/// Why Nomad has placed no allocation, if it has tried.
pub(super) fn unplaced(evaluations: &[Evaluation]) -> Option<String> {
    Some(format!("Nomad cannot place the agent: {}", placement_failure(evaluations)?))
}

pub(crate) fn placement_failure(evaluations: &[Evaluation]) -> Option<String> {
    let failed = evaluations.iter().filter(|evaluation| !evaluation.failures.is_empty());
    let failure =
        failed.max_by_key(|evaluation| evaluation.modify_index)?.failures.values().next()?;
    let exhausted = failure.dimension_exhausted.keys();
    let exhausted = exhausted.map(|resource| format!("no node has enough free {resource}"));
    let quotas =
        failure.quota_exhausted.iter().map(|quota| format!("a quota is used up ({quota})"));
    let mut reasons: Vec<_> = exhausted.chain(quotas).collect();
    // Constraints that rule out some nodes are normal, and matter only when they rule out all.
    if reasons.is_empty() {
        let unmet = failure.constraint_filtered.keys();
        reasons.extend(unmet.map(|constraint| format!("nodes are ruled out by `{constraint}`")));
    }
    if reasons.is_empty() {
        reasons.push("no node in the job's node pool and datacenters is eligible".to_owned());
    }
    Some(reasons.join("; "))
}

fn events(allocation: &Allocation) -> impl Iterator<Item = (&String, &TaskEvent)> {
    let tasks = allocation.task_states.iter();
    tasks.flat_map(|(task, state)| state.events.iter().map(move |event| (task, event)))
}

pub(super) fn start_failure(allocation: &Allocation) -> Option<String> {
    let (_, event) =
        events(allocation).find(|(_, event)| START_FAILURES.contains(&&*event.kind))?;
    let cause = event.display_message.trim();
    Some(if cause.contains("Failed to pull") {
        format!("the agent's image cannot be pulled: {cause}")
    } else {
        format!("Nomad cannot start the agent: {cause}")
    })
}

pub(super) fn has_exited(allocation: &Allocation) -> bool {
    events(allocation).any(|(_, event)| event.kind == "Terminated")
}

pub(super) struct Ending {
    pub what: String,
    pub remedy: Option<&'static str>,
    /// The task whose standard error would say more about the cause.
    pub task_to_quote: Option<String>,
}

pub(super) fn ending(allocation: &Allocation) -> Ending {
    let plain = |what: &str, remedy| Ending { what: what.to_owned(), remedy, task_to_quote: None };
    let decisive = ["Terminated", "Killing", "Restart Signaled", "Failed Restoring Task"];
    let found = events(allocation).find(|(_, event)| decisive.contains(&&*event.kind));
    let exit = found.filter(|(_, event)| event.kind == "Terminated");
    let Some((task, exit)) = exit else {
        return match (start_failure(allocation), found.map(|(_, event)| &*event.kind)) {
            (Some(what), _) => plain(&what, Some("correct the agent job, and register it again")),
            (_, Some("Restart Signaled")) => plain("Nomad restarted the agent's task", None),
            (_, Some("Failed Restoring Task")) => plain("the agent's node restarted", None),
            _ => plain("Nomad stopped the agent, for a drain or at an operator's request", None),
        };
    };
    let detail = |key: &str| exit.details.get(key).map_or("0", String::as_str);
    match (detail("oom_killed"), detail("signal")) {
        ("true", _) => {
            plain("the agent's task ran out of memory and was OOM-killed", Some(MORE_MEMORY))
        }
        // raw_exec does not always tell an OOM kill from any other.
        (_, SIGKILL) => plain(
            "the agent was killed (SIGKILL); it may have been OOM-killed",
            Some("if nobody killed it, raise `memory` in the agent job's `resources`"),
        ),
        (_, "0") => Ending {
            what: format!("the agent exited with status {}", detail("exit_code")),
            remedy: None,
            task_to_quote: Some(task.clone()),
        },
        (_, signal) => plain(&format!("the agent was killed by signal {signal}"), None),
    }
}
