//! Checks that an engine which exited with 0 has really applied the plan. A flag or a wrapper can
//! give that status to one that failed, did nothing, or wrote its state elsewhere.

use crate::problem::{Explain, Problem, Result};
use crate::protocol::Changes;
use crate::runner::state::{self, LastState};
use crate::runner::summary::Summary;

const CHECK_THE_ENGINE: &str =
    "check that no wrapper around the engine changes its flags, its output or its exit status";

/// Returns the changes that the engine reported, and fails if they contradict `planned`.
pub fn against_plan(summary: &Summary, planned: Option<Changes>) -> Result<Changes> {
    let done = summary.completed.ok_or_else(|| {
        Problem::new("the engine exited with 0, but never said that the apply was complete")
            .hint(CHECK_THE_ENGINE)
    })?;
    let Some(planned) = planned else { return Ok(Changes { has_changes: true, ..done }) };
    let counts = |changes: Changes| (changes.resource_additions, changes.resource_destructions);
    let ((added, destroyed), (to_add, to_destroy)) = (counts(done), counts(planned));
    // The engine may rightly report less than was planned: it counts two objects at one address as
    // one if it works on both at once, and skips an update that turns out to change nothing.
    let did_nothing = (added, destroyed) == (0, 0) && (to_add, to_destroy) != (0, 0);
    if did_nothing || added > to_add || destroyed > to_destroy {
        return Err(Problem::new(format!(
            "the engine added {added} and destroyed {destroyed} resources, but the plan was to add {to_add} and destroy {to_destroy}"
        ))
        .hint("check that no hook or wrapper replaces the saved plan, and plan again"));
    }
    Ok(Changes { has_changes: planned.has_changes, ..done })
}

/// Checks that the final state is consistent with the changes that the engine reported.
pub async fn against_state(done: Changes, last: &LastState) -> Result<()> {
    // One object can be both imported and replaced.
    let at_least = done.resource_additions.max(done.resource_imports);
    let has_objects = match last.file.clone().filter(|_| at_least > 0) {
        Some(file) => {
            state::count_objects(file).await.explain("cannot check the state")? >= at_least
        }
        None => true,
    };
    // A replacement may leave the state identical, so only a net loss of objects must change it.
    let hides_a_loss = last.is_as_before && done.resource_destructions > done.resource_additions;
    if last.was_written && has_objects && !hides_a_loss {
        return Ok(());
    }
    Err(Problem::new("the engine reported success, but its state file does not hold what it did")
        .hint(CHECK_THE_ENGINE))
}
