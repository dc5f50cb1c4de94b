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
    let arguments = arguments.into_iter().filter_map(|name| job.environment.get(name));
    let words: Vec<_> = arguments.flat_map(shell_words).collect();
    values_of(&words, "var")
        .filter_map(|assignment| assignment.split_once('='))
        .filter(|(name, _)| names.contains(*name))
        .for_each(|(_, value)| mask_value(secrets, value));

    let mut files: Vec<_> = values_of(&words, "var-file").map(PathBuf::from).collect();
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

/// The values of `-flag=VALUE` and `-flag VALUE`.
fn values_of<'a>(words: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(index, word)| {
        match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(flag)? {
            "" => words.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        }
    })
}

/// Splits as the engine splits `TF_CLI_ARGS`.
fn shell_words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => word.extend(characters.next()),
            ('"' | '\'', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            (_, None) if c.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
