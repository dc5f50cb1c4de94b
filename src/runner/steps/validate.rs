//! The steps of a job that only validates. It touches no state, gets no identity and runs no hook.

use super::init;
use crate::protocol::Changes;
use crate::runner::outcome::Failure;
use crate::runner::workbench::{Prepared, early_variables};

pub async fn run(job: &mut Prepared<'_>) -> Result<Changes, Failure> {
    init::run(job).await?;
    job.stopwatch.begin("validate");
    let mut command = job.engine_command(&["validate"], job.environment.without_cli_args());
    command.args.extend(early_variables(job));
    job.session.run(command).await?.success()?;
    Ok(Changes::default())
}
