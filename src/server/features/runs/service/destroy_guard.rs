//! Keeps destroy plans from a workspace whose `allow-destroy-plan` is off.

use crate::cli_args::CliArgs;
use crate::protocol::{Phase, Variable};
use crate::server::base::{Failure, Result};
use crate::server::features::variables;
use crate::server::model::{Category, Run, RunVariable, Workspace};

/// The values that turn off a boolean flag of the engines.
const FALSE: [&str; 6] = ["0", "f", "F", "false", "False", "FALSE"];

pub fn check(workspace: &Workspace, run: &Run, variables: &[RunVariable]) -> Result<()> {
    if !workspace.settings.refuse_destroy {
        return Ok(());
    }
    let environment = variables::service::variables_for_job(variables, Category::Env, Phase::Plan);
    let asker = match environment.iter().find(|variable| passes_destroy(variable)) {
        _ if run.options.destroy => "this run".to_owned(),
        Some(variable) => format!("its variable {}", variable.key),
        None => return Ok(()),
    };
    Err(Failure::invalid(format!(
        "{} allows no destroy plan, and {asker} asks for one; an admin of the workspace can turn \
         `allow-destroy-plan` on",
        workspace.name
    )))
}

/// A value that cannot be split stops the run before its plan.
fn passes_destroy(variable: &Variable) -> bool {
    matches!(variable.key.as_str(), "TF_CLI_ARGS" | "TF_CLI_ARGS_plan")
        && CliArgs::split(variable.value.expose()).is_some_and(|arguments| {
            let mut flags = arguments.flags().filter(|flag| flag.name == "destroy");
            flags.any(|flag| !flag.value.is_some_and(|value| FALSE.contains(&value)))
        })
}
