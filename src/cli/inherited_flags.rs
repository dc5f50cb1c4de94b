//! Reads the caller's `TF_CLI_ARGS*` as the engine would, had the caller started it directly.

use crate::cli_args::{CliArgs, Flag};
use crate::folder::Module;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{PlanOptions, Variable};
use crate::runner::read_variable_file;

/// These flags change the engine's prompts and output but not its plan, so they are accepted
/// without a warning.
const COSMETIC: [&str; 9] = [
    "auto-approve",
    "compact-warnings",
    "concise",
    "consolidate-errors",
    "consolidate-warnings",
    "input",
    "lock",
    "lock-timeout",
    "no-color",
];

/// These flags ask for files or output that Outrider's commands do not give. They cause a warning,
/// since running without them does no harm.
const WITHOUT_EFFECT: [&str; 8] = [
    "backup",
    "deprecation",
    "detailed-exitcode",
    "ignore-remote-version",
    "json",
    "json-into",
    "out",
    "show-sensitive",
];

#[derive(Default)]
pub struct InheritedFlags {
    pub options: PlanOptions,
    /// Of two variables with one key, the later wins.
    pub variables: Vec<Variable>,
}

impl InheritedFlags {
    /// Reads `TF_CLI_ARGS`, and `TF_CLI_ARGS_<command>` for each of the engine's `commands`. It
    /// skips a variable for which `reaches_engine` is true, since the engine itself will read that
    /// one.
    pub fn read(
        module: &Module,
        commands: &[&str],
        reaches_engine: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut inherited = Self::default();
        // The engine puts a command's own flags first, so the general ones win.
        let names = commands.iter().map(|command| format!("TF_CLI_ARGS_{command}"));
        for name in names.chain(["TF_CLI_ARGS".to_owned()]).filter(|name| !reaches_engine(name)) {
            let Some(text) = std::env::var_os(&name) else { continue };
            let words = text.to_str().and_then(CliArgs::split).ok_or_else(|| {
                Problem::new(format!("{name} cannot be split into words")).hint("check its quotes")
            })?;
            for flag in words.flags() {
                inherited
                    .take(&flag, module)
                    .explain(format_args!("cannot follow -{} in {name}", flag.name))
                    .hint(format!(
                        "remove it from {name}; `--help` lists this command's own flags"
                    ))?;
            }
        }
        Ok(inherited)
    }

    fn take(&mut self, flag: &Flag, module: &Module) -> Result<()> {
        let value = || flag.value.ok_or_else(|| Problem::new("it has no value"));
        let switch = || match flag.value.unwrap_or("true") {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
            _ => Err(Problem::new("it is neither true nor false")),
        };
        let options = &mut self.options;
        match flag.name {
            "var" => {
                let (name, text) =
                    value()?.split_once('=').ok_or_else(|| Problem::new("it has no `=`"))?;
                self.variables.push(module.variable(name, text));
            }
            "var-file" => {
                self.variables.extend(read_variable_file(&module.directory.join(value()?))?)
            }
            "target" => options.target_addrs.push(value()?.to_owned()),
            "exclude" => options.exclude_addrs.push(value()?.to_owned()),
            "replace" => options.replace_addrs.push(value()?.to_owned()),
            "destroy" => options.destroy = switch()?,
            "refresh-only" => options.refresh_only = switch()?,
            "refresh" => options.skip_refresh = !switch()?,
            "parallelism" => {
                options.parallelism = Some(value()?.parse::<std::num::NonZeroU32>()?.get())
            }
            name if WITHOUT_EFFECT.contains(&name) => {
                tracing::warn!("-{name} in TF_CLI_ARGS* has no effect here");
            }
            name if COSMETIC.contains(&name) => {}
            _ => return Err(Problem::new("this command has nothing like it")),
        }
        Ok(())
    }

    pub fn add_to(&self, options: &mut PlanOptions) {
        let own = &self.options;
        options.destroy |= own.destroy;
        options.refresh_only |= own.refresh_only;
        options.skip_refresh |= own.skip_refresh;
        options.target_addrs.extend_from_slice(&own.target_addrs);
        options.exclude_addrs.extend_from_slice(&own.exclude_addrs);
        options.replace_addrs.extend_from_slice(&own.replace_addrs);
        options.parallelism = options.parallelism.or(own.parallelism);
    }
}

/// The engine commands whose `TF_CLI_ARGS_<command>` applies to a run.
pub fn commands(applies: bool, destroys: bool) -> &'static [&'static str] {
    if !applies {
        &["plan"]
    } else if destroys {
        &["plan", "apply", "destroy"]
    } else {
        &["plan", "apply"]
    }
}
