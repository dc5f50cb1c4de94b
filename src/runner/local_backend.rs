//! Gives the engine a local backend in place of the configuration's own. The agent carries the state.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::root_module::RootModule;
use super::workdir::files::{remove, write_private};
use super::workdir::{STATE, Workdir};
use crate::problem::{Problem, Result};

const OVERRIDE_SUFFIX: &str = "_override.tf.json";
const USUAL_OVERRIDE_STEM: &str = "zzz_outrider";
const STATE_FILE: &str = "terraform.tfstate";
const WORKSPACES: &str = "workspaces";

/// Where the engine leaves its state when it cannot write the state file.
pub const EMERGENCY_STATE_FILE: &str = "errored.tfstate";

/// Where the local backend keeps the state of `workspace`, relative to the state directory's
/// parent.
pub fn state_file(workspace: &str) -> Result<PathBuf> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if workspace.is_empty() || workspace.starts_with('.') || !workspace.chars().all(allowed) {
        return Err(Problem::new(format!(
            "the engine cannot use {workspace:?} as a workspace name"
        ))
        .hint("name the workspace with letters, digits, `-` and `_`"));
    }
    Ok(match workspace {
        "default" => Path::new(STATE).join(STATE_FILE),
        _ => Path::new(STATE).join(WORKSPACES).join(workspace).join(STATE_FILE),
    })
}

pub fn refuse_encryption(encrypts_state: bool) -> Result<()> {
    if !encrypts_state {
        return Ok(());
    }
    Err(Problem::new("the configuration encrypts its state, and Outrider must read state to keep it safe")
        .hint("let the workspace keep its own backend; or move the state in decrypted, then remove the `encryption` block and TF_ENCRYPTION"))
}

/// Removes state files that came with the upload, so that the engine neither uses them nor asks
/// about migrating them.
pub fn remove_uploaded_state(module_dir: &Path) -> Result<()> {
    [STATE_FILE, "terraform.tfstate.d", EMERGENCY_STATE_FILE]
        .into_iter()
        .try_for_each(|name| remove(&module_dir.join(name)))
}

/// Writes the override file, and returns its name. No run code may have touched `module_dir` yet.
pub fn install(workdir: &Workdir, module_dir: &Path, module: &RootModule) -> Result<String> {
    let state = Path::new(STATE);
    let backend = json!({"terraform": {"backend": {"local": {
        "path": workdir.seen(state.join(STATE_FILE)),
        "workspace_dir": workdir.seen(state.join(WORKSPACES)),
    }}}});
    let name = override_name(module.last_override.as_deref());
    write_private(&module_dir.join(&name), backend.to_string()).map(|()| name)
}

/// A name that sorts after every uploaded override, since the last one wins. A name always sorts
/// after its own prefix.
fn override_name(last_uploaded: Option<&str>) -> String {
    let stem =
        last_uploaded.filter(|&name| name >= USUAL_OVERRIDE_STEM).unwrap_or(USUAL_OVERRIDE_STEM);
    format!("{stem}{OVERRIDE_SUFFIX}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_override_sorts_after_any_other() {
        for uploaded in
            ["override.tf", "zzz_outrider_override.tf.json", "zzzz_override.tofu", "я_override.tf"]
        {
            assert!(override_name(Some(uploaded)).as_str() > uploaded, "{uploaded}");
        }
    }
}
