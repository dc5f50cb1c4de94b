//! Where a setting comes from: its flag, then the environment's `X`, then `NOMAD_META_X`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};

/// The value of the setting `name`, and the variable that gave it.
///
/// Nomad delivers an optional meta key that was not sent as empty, and leaves a reference to an
/// undeclared key unexpanded. Both mean unset.
fn lookup(name: &str) -> Option<(String, OsString)> {
    let mut variables = vec![name.to_owned(), format!("NOMAD_META_{name}")];
    if name.ends_with("_PROXY") {
        variables.insert(1, name.to_lowercase());
    }
    variables.into_iter().find_map(|variable| {
        let value = std::env::var_os(&variable)?;
        let bytes = value.as_bytes();
        let unexpanded = bytes.starts_with(b"${NOMAD_META_") && bytes.ends_with(b"}");
        (!bytes.is_empty() && !unexpanded).then_some((variable, value))
    })
}

/// Reads a setting from the environment, for one that has no flag.
pub fn setting(name: &str) -> Option<OsString> {
    lookup(name).map(|(_, value)| value)
}

/// Like [`setting`], as text.
pub(super) fn text(name: &str) -> Option<String> {
    setting(name).map(|value| value.to_string_lossy().into_owned())
}

/// Warns of each variable that begins with one of `prefixes` and that `command` does not read.
pub(super) fn warn_of_unknown(command: &Command, prefixes: &[&str]) {
    for (name, _) in std::env::vars_os() {
        let is_known = command.get_arguments().any(|arg| arg.get_env() == Some(&*name));
        let name = name.to_string_lossy();
        if !is_known && prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            tracing::warn!("{name} is no setting of this {}, and is ignored", command.get_name());
        }
    }
}

/// The items of a list of names, however they are separated.
pub(super) fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || ",:;".contains(c)).filter(|name| !name.is_empty())
}

/// Parses `args`, taking each absent flag that declares an `env` from the environment.
pub fn parse(command: Command, mut args: Vec<OsString>) -> Result<clap::ArgMatches, clap::Error> {
    let command = command.mut_subcommands(|sub| sub.mut_args(prepare));
    let flags_only = command.clone().mut_subcommands(|sub| sub.mut_args(|arg| arg.env(None)));
    // Help comes from the command that still knows its variables.
    let given = match flags_only.clone().ignore_errors(true).try_get_matches_from(&args) {
        Ok(given) => given,
        Err(error) => return Err(command.try_get_matches_from(&args).err().unwrap_or(error)),
    };
    let mut sources = Vec::new();
    if let Some((name, given)) = given.subcommand() {
        let absent = |arg: &&Arg| {
            given.value_source(arg.get_id().as_str()) != Some(ValueSource::CommandLine)
        };
        let declared = command.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
        for arg in declared.filter(absent) {
            let found = arg.get_env().and_then(|name| lookup(name.to_str()?));
            if let (Some(long), Some((variable, value))) = (arg.get_long(), found) {
                args.splice(2..2, as_flags(arg, long, value));
                sources.push((format!("'--{long}"), variable));
            }
        }
    }
    flags_only.try_get_matches_from(args).map_err(|mut error| {
        let text = error.to_string();
        if let Some((_, variable)) = sources.iter().find(|(flag, _)| text.contains(flag)) {
            let tip = vec![format!("the value came from {variable}").into()];
            error.insert(
                clap::error::ContextKind::Suggested,
                clap::error::ContextValue::StyledStrs(tip),
            );
        }
        error
    })
}

fn prepare(arg: Arg) -> Arg {
    let is_switch = matches!(arg.get_action(), ArgAction::SetTrue) && arg.get_env().is_some();
    let arg = arg.hide_env_values(true);
    if !is_switch {
        return arg;
    }
    // A switch that a variable can turn on takes `=false`, so that a flag can turn it off.
    arg.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_name("BOOL")
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
        .value_parser(clap::builder::BoolishValueParser::new())
}

/// A repeatable flag's variable is a list, separated by colons as `PATH` is.
fn as_flags(arg: &Arg, long: &str, value: OsString) -> Vec<OsString> {
    let values = match arg.get_action() {
        ArgAction::Append => std::env::split_paths(&value).map(Into::into).collect(),
        _ => vec![value],
    };
    let flag = |value| [OsString::from(format!("--{long}=")), value].into_iter().collect();
    values.into_iter().filter(|value| !value.is_empty()).map(flag).collect()
}
