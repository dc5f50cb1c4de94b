//! What this node gives a job: a sandbox, and a place to rescue state to.

use std::fs::Metadata;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use super::settings::Settings;
use super::workdir::mounts::{forbids_programs, is_same_mount};
use crate::checks::Finding;
use crate::problem::{Explain, Problem, Result};
use crate::sandbox::{Layers, User};

const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Examines the node as a job would find it, and starts no run code.
pub async fn check(settings: &Settings) -> Vec<Finding> {
    let mut findings = vec![Finding::from(rescue_directory(settings))];
    findings.extend(rescue_warning(settings).map(Finding::warning));
    match layers(settings).await {
        Ok(layers) => {
            findings.push(Finding::passed(format!("Sandbox: {layers}")));
            let warnings = [sandbox_warning(layers), volume_warning(settings, layers)];
            findings.extend(warnings.into_iter().flatten().map(Finding::warning));
        }
        Err(problem) => findings.push(Finding::failed(problem)),
    }
    if forbids_programs(&settings.data_dir) {
        findings.push(Finding::warning(noexec_warning(&settings.data_dir)));
    }
    findings
}

pub(super) async fn layers(settings: &Settings) -> Result<Layers> {
    if !settings.sandbox {
        return Ok(Layers::default());
    }
    let layers = Layers::strongest(settings.run_as).await?;
    if !layers.confines_files() {
        require_closed_directories(settings, layers.user).explain(
            "without Landlock or namespaces, only file modes can protect the agent's files",
        )?;
    }
    Ok(layers)
}

/// Whoever can rename a directory on the way to the agent's files can make it write through a link.
fn require_closed_directories(settings: &Settings, user: Option<User>) -> Result<()> {
    let user = user.ok_or_else(|| {
        Problem::new("run code would be the agent's own user")
            .hint("start the agent as root, or pass --no-sandbox for code that you trust")
    })?;
    let is_open = |found: Metadata| {
        let writers = if found.gid() == user.gid { 0o022 } else { 0o002 };
        found.uid() == user.uid
            || (found.mode() & writers != 0 && found.mode() & libc::S_ISVTX == 0)
    };
    let own = [&settings.data_dir, &settings.cache_dir, &settings.rescue_dir];
    match own.iter().flat_map(|it| it.ancestors()).find(|it| it.metadata().is_ok_and(is_open)) {
        None => Ok(()),
        Some(open) => Err(Problem::new(format!("run code could write to `{}`", open.display()))
            .hint("let only root write there, or name other places in TFC_AGENT_DATA_DIR, TFC_AGENT_CACHE_DIR and OUTRIDER_RESCUE_DIR")),
    }
}

pub(super) fn sandbox_warning(layers: Layers) -> Option<Problem> {
    if layers.landlock.is_none() || layers.namespaces {
        return None;
    }
    if !layers.confines_files() {
        let problem = Problem::new(
            "without Landlock or namespaces, only file modes keep run code from the node's files",
        );
        return Some(problem.hint("use a kernel with Landlock, or a driver other than docker"));
    }
    let is_restricted = std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|it| it.trim() == "1");
    // A container has no namespaces to give, whatever the node's AppArmor says.
    (is_restricted && layers.user.is_none() && !rustix::process::getpid().is_init()).then(|| {
        Problem::new("AppArmor withholds namespaces, so runs cannot write to /tmp or /dev/shm")
            .hint("install Outrider's profile, apparmor/outrider")
    })
}

pub(super) fn noexec_warning(directory: &Path) -> Problem {
    Problem::new(format!("`{}` is mounted noexec, so no provider can start there", directory.display()))
        .hint("set TFC_AGENT_DATA_DIR to a directory that allows programs, and that the run's user can enter")
}

/// No layer but namespaces keeps a run from changing the modes of its user's files.
pub(super) fn volume_warning(settings: &Settings, layers: Layers) -> Option<Problem> {
    let user = layers.user.filter(|_| !layers.namespaces)?;
    let is_the_runs = |path: &&Path| path.metadata().is_ok_and(|found| found.uid() == user.uid);
    let highest = |directory: &'_ Path| {
        Some(directory.ancestors().filter(is_the_runs).last()?.display().to_string())
    };
    let path = highest(&settings.rescue_dir).or_else(|| highest(&settings.cache_dir))?;
    Some(
        Problem::new(format!(
            "the runs' user owns `{path}`, so one run can hide the cache and older rescued files from others"
        ))
        .hint("give it to root with `chown -R`, once no agent of that user needs it"),
    )
}

/// Makes sure that a file can be put into the rescue directory, and returns the line that says so.
pub(super) fn rescue_directory(settings: &Settings) -> Result<String> {
    let directory = &settings.rescue_dir;
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory);
    made.and_then(|()| tempfile::tempfile_in(directory))
        .explain(format_args!("state cannot be rescued to `{}`", directory.display()))
        .hint("let the agent write to that directory, or set OUTRIDER_RESCUE_DIR to another")?;
    Ok(format!("Rescue directory: {}", directory.display()))
}

/// Warns if Nomad removes the rescue directory together with this task's allocation.
pub fn rescue_warning(settings: &Settings) -> Option<Problem> {
    let directory = &settings.rescue_dir;
    let of_task = ["NOMAD_TASK_DIR", "NOMAD_ALLOC_DIR", "NOMAD_SECRETS_DIR"].map(std::env::var_os);
    // A task whose directory is `/local` has a root file system of its own, in which only a mounted
    // volume outlives the allocation.
    let has_own_root = of_task[0].as_ref().is_some_and(|own| own == "/local");
    let is_doomed = of_task.iter().flatten().any(|own| directory.starts_with(own))
        || (has_own_root && is_same_mount(directory, Path::new("/")));
    is_doomed.then(|| {
        Problem::new(format!(
            "state that cannot be stored would be rescued to `{}`, which Nomad removes with the \
             allocation; set OUTRIDER_RESCUE_DIR to a directory of the node or a volume",
            directory.display()
        ))
    })
}
