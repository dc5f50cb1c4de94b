//! The operator's programs around a plan or an apply, named as for `tfc-agent`. They run in the
//! sandbox, because they work in a directory and an environment that the run controls.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Context;
use super::files::{open_directory, open_regular, remove, write_private};
use super::hook_exports::Exports;
use super::prepare::Prepared;
use super::reach::Reach;
use super::session::Command;
use super::workdir::TMP;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Phase;

pub const MAX_HOOK_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_EXPORT_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct HookTimeouts {
    pub pre_plan: Duration,
    pub post_plan: Duration,
    pub pre_apply: Duration,
    pub post_apply: Duration,
}

pub struct Hooks {
    pub before: Option<Hook>,
    pub after: Option<Hook>,
}

pub struct Hook {
    name: String,
    program: PathBuf,
    timeout: Duration,
}

impl Hooks {
    pub fn find(context: Context<'_>, reach: &mut Reach<'_>) -> Result<Self> {
        let (directory, timeouts) =
            (context.settings.data_dir.join("hooks"), context.settings.hook_timeouts);
        let phase = context.job.phase;
        let (before, after) = match phase {
            Phase::Plan => (timeouts.pre_plan, timeouts.post_plan),
            Phase::Apply => (timeouts.pre_apply, timeouts.post_apply),
        };
        for name in misnamed(&directory) {
            context.log.line(&format!(
                "warning: the hook {name:?} is not run; hooks are named terraform-{{pre,post}}-{{plan,apply}}"
            ));
        }
        let hooks = Self {
            before: Hook::find(&directory, format!("pre-{phase}"), before, reach)?,
            after: Hook::find(&directory, format!("post-{phase}"), after, reach)?,
        };
        if hooks.before.is_some() || hooks.after.is_some() {
            reach.allow_reading([directory]);
        }
        Ok(hooks)
    }
}

/// Files such as `pre-plan.sh`, which stand where a hook is missing. Other files may be helpers.
fn misnamed(directory: &Path) -> Vec<String> {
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

impl Hook {
    fn find(
        directory: &Path,
        name: String,
        timeout: Duration,
        reach: &mut Reach<'_>,
    ) -> Result<Option<Self>> {
        let path = directory.join(format!("terraform-{name}"));
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        // A hook may be a policy check, so one that cannot run must not be passed over.
        if !path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        {
            return Err(Problem::new(format!(
                "the hook `{}` is not an executable file",
                path.display()
            ))
            .hint("run `chmod +x` on it, or remove it"));
        }
        Ok(Some(Self { name, program: reach.allow_running(&path)?, timeout }))
    }
}

/// Runs a hook, and adds what it wrote to `$TFC_AGENT_ENV` to the environment of later steps.
pub async fn run(job: &mut Prepared<'_>, hook: Option<Hook>) -> Result<()> {
    let Some(Hook { name, program, timeout }) = hook else { return Ok(()) };
    let context = job.session.context;
    context.stop.check()?;
    job.stopwatch.begin("hooks");
    let exports = Path::new(TMP).join(format!("{name}.env"));
    open_directory(job.workdir.root(), Path::new(TMP))?;
    write_private(&job.workdir.real(&exports), "")?;
    job.workdir.hand_over(&exports)?;
    let mut env = job.environment.all();
    env.insert("TFC_AGENT_ENV".to_owned(), job.workdir.seen_text(&exports));

    context.log.line(&format!("Running the {name} hook"));
    let command = Command::new(format!("the {name} hook"), &program, Vec::new(), env);
    let ended = job.session.run(Command { time_limit: Some(timeout), ..command }).await;
    ended.hint("check the hook's `#!` line, and that it has Unix line endings")?.success()?;

    let exported = read_exports(job.workdir.root(), &exports)
        .explain(format_args!("cannot read what the {name} hook exported"))?;
    // The file may hold credentials, and the directory is carried to the apply.
    remove(&job.workdir.real(&exports))?;
    job.environment.request(context, &exported.variables)?;
    exported.warnings.iter().for_each(|warning| context.log.line(&format!("warning: {warning}")));
    super::sensitive::mask(job).await;
    Ok(())
}

fn read_exports(root: &Path, file: &Path) -> Result<Exports> {
    let mut text = String::new();
    if open_regular(root, file)?.take(MAX_EXPORT_BYTES + 1).read_to_string(&mut text)? as u64
        > MAX_EXPORT_BYTES
    {
        return Err(Problem::new("it is larger than 1 MiB"));
    }
    Exports::parse(&text)
}
