//! The variables and flags that Terragrunt would have given the engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::tree::Top;
use super::unit::Unit;
use crate::cli_args::CliArgs;
use crate::hcl::Expression;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::EnvVar;
use crate::runner::context::Context;
use crate::runner::environment::{Environment, Variables, is_secret};
use crate::runner::root_module::RootModule;
use crate::runner::snapshot::Additions;
use crate::runner::workbench::Workbench;
use crate::stand_in::Call;

/// Finds what Terragrunt has added to the command `plan`, and to the variables that it was `given`.
pub fn of(
    bench: &Workbench<'_>,
    module: &RootModule,
    unit: &Unit,
    (plan, given): (Call, &Variables),
    secrets: Vec<String>,
) -> Result<Additions> {
    let holds_secret = |value: &str| bench.context.secrets.mask(value) != value;
    let mut additions = Additions { secrets, ..Additions::default() };
    for (name, value) in plan.env {
        if name == "PWD" || given.get(&name) == Some(&value) {
            continue;
        }
        // The additions travel to the apply, where each job is to get its credentials afresh.
        let is_credential = match name.strip_prefix("TF_VAR_") {
            Some(input) if !module.variables.contains(input) && !module.uncertain => continue,
            Some(input) => {
                additions.sensitive_inputs.extend(holds_secret(&value).then(|| input.to_owned()));
                module.ephemeral_variables.contains(input)
            }
            None => is_secret(&name, &value, holds_secret(&value)),
        };
        if is_credential {
            return Err(Problem::new(format!(
                "Terragrunt sets {name}, and neither a credential nor an ephemeral variable is carried to the apply"
            ))
            .hint("set it as a variable of the workspace"));
        }
        additions.environment.insert(name, value);
    }
    let own = ["-destroy", "-no-color"];
    let of_plan = plan.args.into_iter().skip(1).filter(|word| !own.contains(&word.as_str()));
    let of_plan = Vec::from_iter(of_plan.map(|word| with_relative_file(bench, word)));
    // A saved plan has its variables already.
    let of_apply = CliArgs::of(unit.arguments_of("apply")).only(|flag| !flag.starts_with("var"))?;
    let joined = |words| CliArgs::of(words).only(|_| true);
    let flags = [
        ("init", joined(unit.arguments_of("init"))?),
        ("plan", joined(of_plan)?),
        ("apply", of_apply),
    ];
    let flags = flags.into_iter().filter(|(_, flags)| !flags.is_empty());
    additions.flags =
        BTreeMap::from_iter(flags.map(|(command, flags)| (command.to_owned(), flags)));
    Ok(additions)
}

/// Makes a variable file's path relative to the module. The agent reads such files for their
/// secrets, and does not see them where the run does.
fn with_relative_file(bench: &Workbench<'_>, word: String) -> String {
    let (flag, path) =
        word.strip_prefix("-var-file=").map_or(("", word.as_str()), |path| ("-var-file=", path));
    let Some(inside) = Top::of(&bench.workdir).relative(Path::new(path)) else { return word };
    let top = PathBuf::from_iter(bench.manifest.module_dir.iter().map(|_| ".."));
    format!("{flag}{}", top.join(inside).display())
}

pub fn apply(
    additions: &Additions,
    context: Context<'_>,
    environment: &mut Environment,
) -> Result<()> {
    for value in &additions.secrets {
        context.secrets.add_expression(Expression::json(value));
    }
    let mut variables = additions.environment.clone();
    for (command, flags) in &additions.flags {
        let name = format!("TF_CLI_ARGS_{command}");
        let earlier = variables.get(&name).map(String::as_str).or(environment.get(&name));
        let all = format!("{} {flags}", earlier.unwrap_or_default());
        variables.insert(name, all);
    }
    let variable =
        |(key, value): (String, String)| EnvVar { key, value: value.into(), sensitive: false };
    environment
        .request(context, &Vec::from_iter(variables.into_iter().map(variable)))
        .explain("cannot pass on the unit's `inputs` and `extra_arguments`")
}
