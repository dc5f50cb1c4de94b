//! Builds the sandbox around the fetched files, and the environment of the steps in it.

use std::path::{Path, PathBuf};

use super::fetch::Fetched;
use super::path_grants::PathGrants;
use super::{account, hooks, inputs, network, terragrunt};
use crate::cache::KnownVersion;
use crate::egress::Egress;
use crate::problem::{Explain, Result};
use crate::providers::Installation;
use crate::runner::context::Context;
use crate::runner::engine::Build;
use crate::runner::environment::{Environment, Variables};
use crate::runner::session::{Command, Session};
use crate::runner::workbench::Hooks;
use crate::runner::{cli_config, node, ssh};
use crate::sandbox::Layers;

/// A running sandbox in which nothing has been started.
pub struct Sandboxed<'a> {
    pub session: Session<'a>,
    pub egress: Option<Egress>,
    pub environment: Environment,
    pub hooks: Hooks,
    /// The engine's path as the run sees it.
    pub program: PathBuf,
    pub relay: Option<PathBuf>,
    pub terragrunt: Option<PathBuf>,
    pub installation: Installation,
}

pub async fn choose_layers(Context { settings, log, .. }: Context<'_>) -> Result<Layers> {
    let layers = node::layers(settings).await?;
    log.line(&format!("Sandbox: {layers}"));
    let warnings = [node::sandbox_warning(layers), node::volume_warning(settings, layers)];
    for problem in warnings.into_iter().flatten() {
        log.line(&format!("warning: {problem}"));
    }
    Ok(layers)
}

pub async fn build<'a>(
    context: Context<'a>,
    layers: Layers,
    fetched: &Fetched,
) -> Result<Sandboxed<'a>> {
    let Context { job, settings, .. } = context;
    let Fetched { workdir, engine, cache, .. } = fetched;
    let installation = Installation::of_operator(
        settings.cli_config.as_deref(),
        settings.operator_home.as_deref(),
    )?;

    let mut grants = PathGrants::new(context, workdir, layers)?;
    let program = grants.allow_running(&engine.program)?;
    let relay = relay_program(layers);
    grants.allow_reading(engine.wrapped.iter().chain(&relay).cloned());
    grants.allow_reading(installation.readable_paths().into_iter().chain(cache.readable_paths()));
    let hooks = hooks::find(context, &mut grants)?;
    let terragrunt = terragrunt::find(job, workdir, &mut grants)?;

    // Each of these writes files for the run, and returns the variables that point at them.
    let mut variables = inputs::trusted_roots(context, workdir)?;
    variables.extend(ssh::configure(context, workdir)?);
    variables.extend(cli_config::create(job, workdir, &installation)?);
    variables.extend(account::set_up(workdir, layers, &mut grants)?);
    let path = inputs::search_path(workdir, &grants)?;
    let mut environment = Environment::new(context, workdir, &path, variables)?;

    let (sandbox, egress) =
        network::start_sandbox(context, grants.into_policy()?, &mut environment).await?;
    let session = Session { context, sandbox, layers, directory: PathBuf::from("/") };
    Ok(Sandboxed { session, egress, environment, hooks, program, relay, terragrunt, installation })
}

/// Finds out which build the engine is, logs that, and puts the engine on the run's `PATH`. This
/// waits for the sandbox because a downloaded engine is never started outside it.
pub async fn identify_engine(sandboxed: &mut Sandboxed<'_>, fetched: &Fetched) -> Result<Build> {
    let Sandboxed { session, program, .. } = sandboxed;
    let build = match &fetched.engine.build {
        Some(build) => build.clone(),
        None => {
            let note = fetched.cache.version_of(&fetched.engine.program);
            ask_version(session, program, fetched.private.path(), note).await?
        }
    };
    session.context.log.line(&format!("Engine: {build}\n"));
    fetched.clues.warn_of_mismatches(&build, session.context);
    inputs::link_engine(&fetched.workdir, program, build.kind)?;
    Ok(build)
}

#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_version"))]
async fn ask_version(
    session: &mut Session<'_>,
    program: &Path,
    private: &Path,
    note: Option<KnownVersion>,
) -> Result<Build> {
    if let Some(build) = Build::recall(note.as_ref()) {
        return Ok(build);
    }
    let output = private.join("version");
    let env = Variables::from([("CHECKPOINT_DISABLE".to_owned(), "1".to_owned())]);
    let command =
        Command::new("its `version` command".to_owned(), program, vec!["version".to_owned()], env);
    let capture = Some(fs_err::File::create(&output)?.into_file());
    let asked = async {
        session.run(Command { capture, ..command }).await?.success()?;
        Build::parse_and_remember(&fs_err::read_to_string(&output)?, note)
    };
    asked
        .await
        .explain("cannot use the downloaded engine")
        .hint("check that the job names a release for this node's platform")
}

/// The path of this binary, which is also the provider relay. `None` if an upgrade has replaced it,
/// or if the run's user cannot reach it.
fn relay_program(layers: Layers) -> Option<PathBuf> {
    std::env::current_exe().ok().filter(|path| path.is_file() && layers.can_reach(path))
}
