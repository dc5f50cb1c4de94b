//! Runs the engine's `validate`.

use crate::problem::Result;
use crate::runner::workbench::Workbench;

pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    bench.stopwatch.begin("validate");
    let mut command = bench.engine_command(&["validate"], bench.environment.without_cli_args());
    command.args.extend(bench.early_variable_flags());
    bench.session.run(command).await?.success()?;
    Ok(())
}
