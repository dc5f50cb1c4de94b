//! What `init` and `workspace select` have left in `.terraform`, or in `TF_DATA_DIR`.

use std::path::{Path, PathBuf};

use super::Backend;
use super::text::text_of;
use crate::cli_config::files::path_in;
use crate::hcl::without_bom;
use crate::problem::{Problem, Result};

pub const DEFAULT_WORKSPACE: &str = "default";

fn text_in(module: &Path, name: &str) -> Result<Option<String>> {
    let data_dir = path_in("TF_DATA_DIR").unwrap_or_else(|| PathBuf::from(".terraform"));
    text_of(&module.join(data_dir).join(name))
}

/// The backend's `type` and `config`, as the last `init` had them.
pub(crate) fn record_of_init(module: &Path) -> Option<serde_json::Value> {
    let record: serde_json::Value =
        serde_json::from_str(&text_in(module, "terraform.tfstate").ok()??).ok()?;
    record.get("backend").cloned()
}

pub(super) fn backend_on_record(module: &Path) -> Option<Backend> {
    Backend::recorded(&record_of_init(module)?)
}

/// The workspace that `workspace select` chose.
pub fn workspace_on_record(module: &Path) -> Result<Option<String>> {
    let text = text_in(module, "environment")?.unwrap_or_default();
    Ok(Some(without_bom(&text).trim().to_owned()).filter(|name| !name.is_empty()))
}

pub fn selected_workspace(module: &Path) -> Result<String> {
    let name = match path_in("TF_WORKSPACE") {
        Some(name) => name.to_string_lossy().into_owned(),
        None => workspace_on_record(module)?.unwrap_or_else(|| DEFAULT_WORKSPACE.to_owned()),
    };
    if name.contains('/') || name.starts_with('.') {
        return Err(Problem::new(format!("{name:?} cannot be the name of a workspace"))
            .hint("correct TF_WORKSPACE, or select another workspace"));
    }
    Ok(name)
}
