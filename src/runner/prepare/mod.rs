//! Everything before the first step: fetch the inputs, build the sandbox around them, check them,
//! and write the variables. No run code starts here.

mod account;
mod fetch;
mod go_tuning;
mod hooks;
mod input_checks;
mod inputs;
mod network;
mod path_grants;
mod sandbox;
mod terragrunt;
mod variables;

use std::path::Path;

use super::context::{Context, this_node};
use super::stopwatch::Stopwatch;
use super::workbench::Workbench;
use super::workdir::files::blocking;
use super::workdir::{CONFIG, Workdir};
use super::{environment, local_backend, node, snapshot};
use crate::logs::Log;
use crate::problem::Result;
use crate::protocol::Phase;

pub async fn run<'a>(context: Context<'a>, stopwatch: &'a Stopwatch) -> Result<Workbench<'a>> {
    mask_job_secrets(context);
    announce(context);

    let layers = sandbox::choose_layers(context).await?;
    network::announce(context, layers)?;
    if context.job.phase == Phase::Apply {
        check_rescue_directory(context)?;
    }
    let mut fetched = fetch::run(context, layers).await?;
    let mut sandboxed = sandbox::build(context, layers, &fetched).await?;
    let build = sandbox::identify_engine(&mut sandboxed, &fetched).await?;

    let mut manifest = input_checks::run(context, &mut fetched, build).await?;
    sandboxed.session.directory =
        fetched.workdir.seen(Path::new(CONFIG).join(&manifest.module_dir));

    let environment = &mut sandboxed.environment;
    variables::write_backend_settings(context, &fetched.workdir, &mut manifest, environment)?;
    let tuning = go_tuning::choose(manifest.provider_blocks, fetched.state.size());
    environment.suggest(tuning.engine);
    let (variable_flags, apply_variable_flags) =
        variables::write_files(context, &fetched.workdir, &manifest)?;

    let state = if context.job.carries_state() {
        let file = local_backend::state_file(&context.job.workspace)?;
        Some(fetched.state.install(fetched.state_parent, file, &manifest).await?)
    } else {
        None
    };
    let workdir = finish_workdir(fetched.workdir, context.log.clone()).await?;

    Ok(Workbench {
        context,
        session: sandboxed.session,
        egress: sandboxed.egress,
        has_reported_network: false,
        stopwatch,
        environment: sandboxed.environment,
        provider_tuning: tuning.providers,
        manifest,
        hooks: sandboxed.hooks,
        state,
        program: sandboxed.program,
        relay: sandboxed.relay,
        terragrunt: sandboxed.terragrunt,
        variable_flags,
        apply_variable_flags,
        cache: fetched.cache,
        installation: sandboxed.installation,
        offer: None,
        _engine: fetched.engine,
        workdir,
        private: fetched.private,
    })
}

fn mask_job_secrets(context: Context<'_>) {
    let Context { job, secrets, .. } = context;
    let variables = job.variables.iter().chain(job.backend.iter().flatten());
    let sensitive = variables.filter(|variable| variable.sensitive).map(|variable| &variable.value);
    for secret in sensitive
        .chain(&job.token)
        .chain(&job.ssh_key)
        .chain(job.shared_states.as_ref().map(|shared| &shared.token))
        .chain(job.registries.iter().map(|registry| &registry.token))
        .chain(job.identities.values())
    {
        secrets.add(secret.expose());
    }
    job.environment.iter().for_each(|variable| environment::mask_if_secret(context, variable));
}

fn announce(Context { job, log, .. }: Context<'_>) {
    log.line(&format!(
        "Outrider {}: {} of {} in {}/{}, on {}",
        env!("CARGO_PKG_VERSION"),
        job.phase,
        job.run_id,
        job.organization,
        job.workspace,
        this_node()
    ));
}

/// An operator who names a rescue directory counts on it. Without one, the spare ones may do.
fn check_rescue_directory(Context { settings, log, .. }: Context<'_>) -> Result<()> {
    match node::rescue_directory(settings) {
        Ok(line) => log.line(&line),
        Err(problem) if settings.rescue_dir == settings.data_dir.join("rescue") => {
            log.line(&format!("warning: {problem}"));
        }
        Err(problem) => return Err(problem.also("so the apply was not started")),
    }
    if let Some(problem) = node::rescue_warning(settings) {
        log.line(&format!("warning: {problem}"));
    }
    Ok(())
}

/// Restores the files that the plan wrote outside the configuration, then gives everything to the
/// run's user.
async fn finish_workdir(workdir: Workdir, log: Log) -> Result<Workdir> {
    blocking(move || {
        snapshot::restore(&workdir)?;
        for file in workdir.place_container_files() {
            let name = file.file_name().unwrap_or_default();
            log.line(&format!("warning: cannot restore the plan's temporary file {name:?}"));
        }
        workdir.hand_over_all().map(|()| workdir)
    })
    .await
}
