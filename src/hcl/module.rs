//! Which of a directory's files an engine reads as a module.

use std::collections::BTreeSet;
use std::path::Path;

use crate::problem::Result;
use crate::protocol::EngineKind;

const EXTENSIONS: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];

/// The names, in the order in which the engine reads them: override files come last.
pub(crate) fn module_files(directory: &Path, engine: EngineKind) -> Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for entry in fs_err::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            names.insert(entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(loaded_files(&names, engine))
}

/// Those of a directory's file names that the engine reads, in its order.
pub(crate) fn loaded_files(names: &BTreeSet<String>, engine: EngineKind) -> Vec<String> {
    let mut loaded: Vec<_> =
        names.iter().filter(|name| is_loaded(name, names, engine)).cloned().collect();
    loaded.sort_by_key(|name| is_override(name));
    loaded
}

/// Whether either engine might read a file of this name.
pub(crate) fn is_module_file(name: &str) -> bool {
    !name.starts_with('.') && split_extension(name).is_some()
}

pub(crate) fn is_override(name: &str) -> bool {
    split_extension(name).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
}

fn split_extension(name: &str) -> Option<(&str, &str)> {
    EXTENSIONS.into_iter().find_map(|extension| Some((name.strip_suffix(extension)?, extension)))
}

/// Only OpenTofu reads `.tofu` files, and it then ignores the `.tf` file of the same name.
fn is_loaded(name: &str, names: &BTreeSet<String>, engine: EngineKind) -> bool {
    let Some((stem, extension)) = split_extension(name).filter(|_| !name.starts_with('.')) else {
        return false;
    };
    match (engine, extension.strip_prefix(".tf")) {
        (EngineKind::Terraform, for_terraform) => for_terraform.is_some(),
        (EngineKind::Tofu, Some(json)) => !names.contains(&format!("{stem}.tofu{json}")),
        (EngineKind::Tofu, None) => true,
    }
}
