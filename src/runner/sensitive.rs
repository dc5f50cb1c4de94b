//! Masks the values that the engine finds by itself for the root module's sensitive variables.

use std::path::{Path, PathBuf};

use super::prepare::Prepared;
use super::root_module::read_inside;
use super::variables::{mask_value, parse_variable_file};
use super::workdir::CONFIG;

/// Call it again whenever a hook may have added a file or an export.
pub async fn mask(job: &Prepared<'_>) {
    let (names, secrets) = (job.manifest.sensitive_variables.clone(), job.session.context.secrets);
    if names.is_empty() {
        return;
    }
    let from_environment =
        names.iter().filter_map(|name| job.environment.get(&format!("TF_VAR_{name}")));
    from_environment.for_each(|value| mask_value(secrets, value));

    let arguments = ["TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"];
    let arguments = arguments.map(|name| job.environment.cli_args(name));
    let values_of = |name: &'static str| {
        let flags = arguments.iter().flat_map(|arguments| arguments.flags());
        flags.filter(move |flag| flag.name == name).filter_map(|flag| flag.value)
    };
    values_of("var")
        .filter_map(|assignment| assignment.split_once('='))
        .filter(|(name, _)| names.contains(*name))
        .for_each(|(_, value)| mask_value(secrets, value));

    let mut files: Vec<_> = values_of("var-file").map(PathBuf::from).collect();
    let (tree, module) = (job.workdir.real(CONFIG), job.manifest.module_dir.clone());
    let secrets = secrets.clone();
    let _ = tokio::task::spawn_blocking(move || {
        let Ok(tree) = tree.canonicalize() else { return };
        let entries = tree.join(&module).read_dir().into_iter().flatten().flatten();
        let present = entries.filter_map(|entry| entry.file_name().into_string().ok());
        files.extend(present.filter(|name| is_loaded_unasked(name)).map(PathBuf::from));
        // The engine reports a file that cannot be read.
        let read =
            |file: &Path| parse_variable_file(file, &read_inside(&tree, &module.join(file))?).ok();
        let variables = files.iter().filter_map(|file| read(file)).flatten();
        variables
            .filter(|variable| names.contains(&variable.key))
            .for_each(|variable| mask_value(&secrets, variable.value.expose()));
    })
    .await;
}

fn is_loaded_unasked(name: &str) -> bool {
    let name = name.strip_suffix(".json").unwrap_or(name);
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}
