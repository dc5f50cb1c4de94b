//! Masks the values of the root module's sensitive variables, wherever the engine finds them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::hcl::{Body, Expression};
use crate::logs::Secrets;
use crate::runner::root_module::{DefaultValue, read_inside};
use crate::runner::variables::mask_variable;
use crate::runner::workbench::Workbench;

/// The variables to mask.
#[derive(Clone)]
pub enum Names {
    Only(BTreeSet<String>),
    /// Every variable, because it is not known which are sensitive.
    All,
}

impl Names {
    fn include(&self, name: &str) -> bool {
        match self {
            Self::Only(names) => names.contains(name),
            Self::All => true,
        }
    }
}

/// Masks what the job, the environment and `-var` give. Returns the files that `-var-file` names.
pub fn mask_given(bench: &Workbench<'_>, names: &Names) -> Vec<PathBuf> {
    let context = bench.context;
    let variables = context.job.variables.iter().filter(|variable| names.include(&variable.key));
    variables.for_each(|variable| mask_variable(context.secrets, variable));
    for (key, value) in bench.environment.all() {
        // The variables in which the agent names the run and its workspace are never secret.
        let name = key.strip_prefix("TF_VAR_").filter(|name| !is_about_run(name));
        if name.is_some_and(|name| names.include(name)) {
            context.secrets.add_untyped(&value);
        }
    }

    let arguments = ["TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"];
    let arguments = arguments.map(|name| bench.environment.cli_args(name));
    let values_of = |name: &'static str| {
        let flags = arguments.iter().flat_map(|arguments| arguments.flags());
        flags.filter(move |flag| flag.name == name).filter_map(|flag| flag.value)
    };
    values_of("var")
        .filter_map(|assignment| assignment.split_once('='))
        .filter(|(name, _)| names.include(name))
        .for_each(|(_, value)| context.secrets.add_untyped(value));
    values_of("var-file").map(PathBuf::from).collect()
}

fn is_about_run(name: &str) -> bool {
    name == "TFC_RUN_ID" || name.starts_with("TFC_WORKSPACE_")
}

pub fn mask_defaults(secrets: &Secrets, defaults: &[DefaultValue], names: &BTreeSet<String>) {
    for default in defaults.iter().filter(|default| names.contains(&default.variable)) {
        let read = if default.is_json { Expression::json } else { Expression::native };
        secrets.add_expression(read(&default.source));
    }
}

/// Masks what `files` and the module's own variable files give. Returns a warning for each file
/// that was not understood.
pub fn mask_files(
    secrets: &Secrets,
    (tree, module): (&Path, &Path),
    mut files: Vec<PathBuf>,
    names: &Names,
) -> Vec<String> {
    let entries = tree.join(module).read_dir().into_iter().flatten().flatten();
    let present = entries.filter_map(|entry| entry.file_name().into_string().ok());
    files.extend(present.filter(|name| is_auto_loaded(name)).map(PathBuf::from));
    let mut warnings = Vec::new();
    for file in files {
        let (name, path) = (file.to_string_lossy(), module.join(&file));
        let Some(text) = read_inside(tree, &path) else {
            // The engine reports a file that is missing.
            if tree.join(path).exists() {
                warnings.push(format!(
                    "`{name}` is outside the configuration or larger than 64 MiB, so its values are not masked"
                ));
            }
            continue;
        };
        let body = Body::of_file(&name, &text);
        for (_, value) in body.attributes().filter(|(name, _)| names.include(name)) {
            secrets.add_expression(value);
            secrets.add_if_refused(value);
        }
        if let Some(fault) = body.fault() {
            mask_whole_file(secrets, &name, &text);
            warnings.push(format!(
                "`{name}` is not understood at {fault}; so every value in it is masked"
            ));
        }
    }
    warnings
}

/// Masks every value in a file with a syntax error. The engine will quote the faulty lines, and the
/// agent cannot tell which variables they belong to.
fn mask_whole_file(secrets: &Secrets, name: &str, text: &str) {
    let read = if name.ends_with(".json") { Expression::json } else { Expression::native };
    secrets.add_expression(read(text));
    for line in text.lines() {
        let value = line.split_once(['=', ':']).map_or(line, |(_, value)| value);
        secrets.add_value(value.trim().trim_matches(['"', '\'', ',']));
    }
}

fn is_auto_loaded(name: &str) -> bool {
    let name = name.strip_suffix(".json").unwrap_or(name);
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}
