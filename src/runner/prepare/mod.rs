//! Everything before the first step: fetch the inputs, check them, and build the sandbox around them.

mod account;
mod fetch;
mod go_tuning;
mod hooks;
mod input_checks;
mod inputs;
mod path_grants;
mod sandbox;

use std::path::{Path, PathBuf};

use self::fetch::fetch_tree;
use self::input_checks::{PLAN_AGAIN, check_against_plan, take_in_configuration};
use self::path_grants::{Reach, open_cache};
use self::sandbox::ask_version;
use super::context::{Context, this_node};
use super::environment::{self, Environment};
use super::own_backend::BackendSettings;
use super::session::Session;
use super::state::FetchedState;
use super::stopwatch::Stopwatch;
use super::variables::VariableFiles;
use super::workbench::{Hooks, Prepared};
use super::workdir::files::{blocking, own_directory};
use super::workdir::{CONFIG, Scratch};
use super::{cli_config, engine, local_backend, snapshot, ssh};
use crate::problem::{Explain, Result};
use crate::protocol::Phase;
use crate::providers::Installation;
use crate::sandbox::{Layers, Sandbox};

pub async fn prepare<'a>(context: Context<'a>, stopwatch: &'a Stopwatch) -> Result<Prepared<'a>> {
    let Context { job, settings, log, secrets, .. } = context;
    mask_job_secrets(context);
    let version = env!("CARGO_PKG_VERSION");
    log.line(&format!(
        "Outrider {version}: {} of {} in {}/{}, on {}",
        job.phase,
        job.run_id,
        job.organization,
        job.workspace,
        this_node()
    ));
    let layers = if settings.sandbox {
        Layers::strongest(settings.run_as).await?
    } else {
        Layers::default()
    };
    log.line(&format!("Sandbox: {layers}"));

    let work_dir = settings.work_dir();
    let private = blocking(move || Scratch::within(&work_dir)).await?;
    own_directory(private.path(), 0o700)?;
    let cache = open_cache(settings, layers)?;
    let (fetched_state, (mut workdir, search, planned)) = tokio::try_join!(
        FetchedState::fetch(context, private.path()),
        fetch_tree(context, layers, &cache, private.path())
    )?;
    let upload = workdir.real(CONFIG);
    let (engine, clues) =
        engine::settle(context, search, (&upload, fetched_state.file()), &cache).await?;
    let state_parent = workdir.create_state_dir(fetched_state.size())?;

    let installation = Installation::of_operator(
        settings.cli_config.as_deref(),
        settings.operator_home.as_deref(),
    )?;
    let mut reach = Reach::new(context, &workdir, layers)?;
    let program = reach.allow_running(&engine.program)?;
    let relay = sandbox::program(layers);
    reach.allow_reading(engine.wrapped.iter().chain(&relay).cloned());
    reach.allow_reading(installation.readable_paths().into_iter().chain(cache.readable_paths()));
    let hooks = Hooks::find(context, &mut reach)?;
    let mut pointers = inputs::trusted_roots(context, &workdir)?;
    pointers.extend(ssh::ssh_command(context, &workdir)?);
    pointers.extend(cli_config::cli_config(job, &workdir, &installation)?);
    pointers.extend(account::set_up(&workdir, layers, &mut reach)?);
    let mut environment =
        Environment::new(context, &workdir, &inputs::search_path(&workdir, &reach)?, pointers)?;
    let sandbox = Sandbox::start(reach.into_policy()?).await.explain("cannot build the sandbox")?;
    let mut session = Session { context, sandbox, directory: PathBuf::from("/") };

    let build = match &engine.build {
        Some(build) => build.clone(),
        None => {
            let note = cache.version_of(&engine.program);
            ask_version(&mut session, &program, private.path(), note).await?
        }
    };
    log.line(&format!("Engine: {build}\n"));
    clues.remark_on(&build, context);
    inputs::link_engine(&workdir, &program, build.kind)?;
    let mut manifest = match planned {
        Some(manifest) => check_against_plan(context, manifest, &build, &fetched_state)?,
        None => take_in_configuration(context, &workdir, build, &fetched_state).await?,
    };
    if job.phase == Phase::Plan && engine.wrapped.is_some() {
        // A wrapper may start the engine several times, and each would need the file.
        manifest.hidden_override = None;
    }
    session.directory = workdir.seen(Path::new(CONFIG).join(&manifest.module_dir));
    if let Some(backend) = &mut manifest.own_backend {
        let settings = BackendSettings::sort(context, &workdir, &backend.kind, &manifest.engine)?;
        backend.hold_to(&settings).hint(PLAN_AGAIN)?;
        settings.install(context, &workdir, &mut environment)?;
    }

    environment.suggest(go_tuning::variables(manifest.provider_blocks, fetched_state.size()));
    let mut variables = VariableFiles::new(&job.variables, &manifest.sensitive_variables, secrets)?;
    let variable_flags = variables.write(&workdir, "run")?;
    if !manifest.engine.rereads_variables_at_apply() {
        variables.keep_only(&manifest.ephemeral_variables);
    }
    let apply_variable_flags = variables.write(&workdir, "apply")?;
    let mut state = None;
    if job.carries_state() {
        let file = local_backend::state_file(&job.workspace)?;
        state = Some(fetched_state.install(state_parent, file, &manifest).await?);
    }
    let workdir = blocking(move || {
        snapshot::restore(&workdir)?;
        workdir.hand_over_all().map(|()| workdir)
    })
    .await?;

    Ok(Prepared {
        session,
        stopwatch,
        environment,
        manifest,
        hooks,
        state,
        program,
        relay,
        variable_flags,
        apply_variable_flags,
        cache,
        installation,
        offer: None,
        _engine: engine,
        workdir,
        private,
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
        .chain(job.identities.values())
    {
        secrets.add(secret.expose());
    }
    job.environment.iter().for_each(|variable| environment::mask_if_secret(context, variable));
}
