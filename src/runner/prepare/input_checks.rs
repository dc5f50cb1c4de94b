//! Checks that a job's inputs may run: the upload for a plan, or the snapshot for an apply.

use std::path::{Component, Path, PathBuf};

use super::fetch::Fetched;
use crate::problem::{Problem, Result};
use crate::runner::context::Context;
use crate::runner::engine::Build;
use crate::runner::job_source::StateSource;
use crate::runner::local_backend;
use crate::runner::own_backend::OwnBackend;
use crate::runner::root_module::RootModule;
use crate::runner::snapshot::Manifest;
use crate::runner::state::{self, FetchedState};
use crate::runner::workdir::files::blocking;
use crate::runner::workdir::{CONFIG, Workdir};

pub const PLAN_AGAIN: &str = "nothing was changed; plan again";

/// Returns the job's manifest: a new one for a plan, and the plan's own for an apply.
pub async fn run(context: Context<'_>, fetched: &mut Fetched, engine: Build) -> Result<Manifest> {
    if let Some(planned) = fetched.planned.take() {
        return check_against_plan(context, planned, &engine, &fetched.state);
    }
    let mut manifest = check_upload(context, &fetched.workdir, engine, &fetched.state).await?;
    if fetched.engine.wrapped.is_some() {
        // A wrapper may start the engine several times, and each start needs the override file.
        manifest.hidden_override = None;
    }
    Ok(manifest)
}

/// Checks an upload, gives it the local backend, and records what the apply will need to know.
#[tracing::instrument(skip_all, fields(metric = "terraform.setup_backend"))]
async fn check_upload(
    context: Context<'_>,
    workdir: &Workdir,
    engine: Build,
    fetched: &FetchedState,
) -> Result<Manifest> {
    let tree = workdir.real(CONFIG);
    let module_dir = resolve_working_directory(&tree, &context.job.working_directory)?;
    let (inspected, kind) = ((tree.clone(), module_dir.clone()), engine.kind);
    let module = blocking(move || RootModule::inspect(&inspected.0, &inspected.1, kind)).await?;
    // With only the override file in it, an empty directory would plan to destroy everything.
    let is_unit = context.job.terragrunt.is_some();
    if !module.has_files && !context.job.options.destroy && !is_unit {
        return Err(Problem::new(format!(
            "there are no configuration files in `{}`",
            Path::new(".").join(&module_dir).display()
        ))
        .hint("check the working directory, and what `.terraformignore` leaves out"));
    }
    local_backend::remove_uploaded_state(&tree.join(&module_dir))?;
    let (mut state, mut own_backend, mut hidden_override) = (fetched.stamp().cloned(), None, None);
    if is_unit {
        // The root module is not there until Terragrunt has run, whose step does the rest.
    } else if context.job.carries_state() {
        local_backend::refuse_encryption(module.encrypts_state)?;
        if let Some(name) = &module.backend
            && let StateSource::Empty(notice) =
                context.source().state_for_backend(name, state.is_some())?
        {
            context.log.line(&notice);
            state = None;
        }
        hidden_override = Some(local_backend::install(workdir, &tree.join(&module_dir), &module)?);
    } else if !context.job.options.validate_only {
        own_backend = Some(OwnBackend::of(&module)?);
    }
    Ok(Manifest {
        run_id: context.job.run_id.clone(),
        workdir_name: workdir.name.clone(),
        module_dir,
        engine,
        lineage: state.as_ref().map_or_else(state::new_lineage, |state| state.lineage.clone()),
        state,
        sensitive_variables: module.sensitive_variables,
        ephemeral_variables: module.ephemeral_variables,
        uses_providers: true,
        provider_blocks: Some(module.provider_blocks)
            .filter(|_| !module.uncertain && !module.repeats_a_provider && !is_unit),
        own_backend,
        hidden_override,
        planned: None,
        terragrunt: None,
    })
}

fn resolve_working_directory(tree: &Path, asked: &str) -> Result<PathBuf> {
    let tree = fs_err::canonicalize(tree)?;
    let refuse = |why: &str| {
        Problem::new(format!("the working directory `{asked}` {why}"))
            .hint("name a directory inside the configuration, relative to its root")
    };
    let depth = Path::new(asked).components().try_fold(0usize, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        _ => None,
    });
    depth.ok_or_else(|| refuse("is outside the configuration"))?;
    let resolved = tree.join(asked).canonicalize().ok().filter(|path| path.is_dir());
    let resolved = resolved.ok_or_else(|| refuse("is not in the configuration"))?;
    resolved
        .strip_prefix(&tree)
        .map(Path::to_owned)
        .map_err(|_| refuse("is outside the configuration"))
}

/// Refuses an apply that would not be the one that was planned.
fn check_against_plan(
    context: Context<'_>,
    plan: Manifest,
    engine: &Build,
    state: &FetchedState,
) -> Result<Manifest> {
    if plan.run_id != context.job.run_id {
        return Err(
            Problem::new(format!("the snapshot belongs to {}", plan.run_id)).hint(PLAN_AGAIN)
        );
    }
    if plan.engine != *engine {
        return Err(Problem::new(format!("the plan was made by {}, and this agent has {engine}", plan.engine))
            .hint("nothing was changed; give all of the pool's nodes one engine and one architecture, and plan again"));
    }
    if plan.own_backend.is_some() != context.job.backend.is_some() {
        return Err(Problem::new("the workspace's backend has changed since the plan was made")
            .hint(PLAN_AGAIN));
    }
    if plan.state.as_ref() != state.stamp() {
        return Err(Problem::new("the plan is stale: the state has changed since it was made")
            .hint(PLAN_AGAIN));
    }
    Ok(plan)
}
