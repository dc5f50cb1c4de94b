//! The flags that the caller's `TF_CLI_ARGS*` would add, were it the engine that they had started.

use crate::cli_args::{CliArgs, Flag};
use crate::folder::Module;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{PlanOptions, Variable};
use crate::runner::read_variable_file;

/// These shape the engine's dialogue and output, and not what it plans.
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

/// These ask for files or output that Outrider's commands do not give. A run without it does no harm.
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
    /// A later one wins.
    pub variables: Vec<Variable>,
}

impl InheritedFlags {
    /// `commands` are the engine's that ours stands for. It skips the variables that `reaches_engine`
    /// picks, since the engine itself will read those.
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

/// The engine's commands that a plan stands for, with or without its apply.
pub fn commands(applies: bool, destroys: bool) -> &'static [&'static str] {
    if !applies {
        &["plan"]
    } else if destroys {
        &["plan", "apply", "destroy"]
    } else {
        &["plan", "apply"]
    }
}
