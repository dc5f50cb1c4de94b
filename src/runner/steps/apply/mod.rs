//! Runs the engine's `apply` of the saved plan, and makes sure that its state is not lost.

mod carried_state;
mod checks;
mod command;
mod own_backend;
mod safeguards;

use super::override_file::{self, OverrideFile};
use crate::problem::Result;
use crate::protocol::Changes;
use crate::runner::outcome::Failure;
use crate::runner::workbench::Workbench;

pub async fn run(bench: &mut Workbench<'_>) -> Result<Changes, Failure> {
    bench.stopwatch.begin("apply");
    let moved = override_file::move_away(bench)?;
    let applied = match bench.state.clone() {
        Some(state) => carried_state::apply(bench, state).await,
        None => own_backend::apply(bench).await,
    };
    if let Some(Err(problem)) = moved.map(OverrideFile::put_back) {
        bench.context.log.line(&format!("warning: {problem}"));
    }
    applied
}
