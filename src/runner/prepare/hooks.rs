//! Finds the operator's hooks for a job's phase, and lets the run execute them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use super::path_grants::PathGrants;
use crate::problem::{Problem, Result};
use crate::protocol::Phase;
use crate::runner::context::Context;
use crate::runner::workbench::{Hook, Hooks};

pub fn find(context: Context<'_>, grants: &mut PathGrants<'_>) -> Result<Hooks> {
    let (directory, timeouts) =
        (context.settings.data_dir.join("hooks"), context.settings.hook_timeouts);
    let phase = context.job.phase;
    let (before, after) = match phase {
        Phase::Plan => (timeouts.pre_plan, timeouts.post_plan),
        Phase::Apply => (timeouts.pre_apply, timeouts.post_apply),
    };
    for name in misnamed_hooks(&directory) {
        context.log.line(&format!(
            "warning: the hook {name:?} is not run; hooks are named terraform-{{pre,post}}-{{plan,apply}}"
        ));
    }
    let hooks = Hooks {
        before: find_one(&directory, format!("pre-{phase}"), before, grants)?,
        after: find_one(&directory, format!("post-{phase}"), after, grants)?,
    };
    if hooks.before.is_some() || hooks.after.is_some() {
        grants.allow_reading([directory]);
    }
    Ok(hooks)
}

/// Files such as `pre-plan.sh`, which look meant for a hook that is missing. Beside a hook with the
/// right name, such a file may be its helper.
fn misnamed_hooks(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
    let stands_in = |name: &&String| {
        let name = name.to_lowercase().replace('_', "-");
        ["pre-plan", "post-plan", "pre-apply", "post-apply"]
            .iter()
            .any(|hook| name.contains(hook) && !names.contains(&format!("terraform-{hook}")))
    };
    names.iter().filter(stands_in).cloned().collect()
}

fn find_one(
    directory: &Path,
    name: String,
    timeout: Duration,
    grants: &mut PathGrants<'_>,
) -> Result<Option<Hook>> {
    let path = directory.join(format!("terraform-{name}"));
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    // A hook may be a policy check, so one that cannot run fails the job.
    if !path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0) {
        return Err(Problem::new(format!(
            "the hook `{}` is not an executable file",
            path.display()
        ))
        .hint("run `chmod +x` on it, or remove it"));
    }
    Ok(Some(Hook { name, program: grants.allow_running(&path)?, timeout }))
}
