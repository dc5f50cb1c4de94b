//! Everything before the first step: fetch the inputs, check them, and build the sandbox around them.

use std::path::{Path, PathBuf};

use tracing::Instrument;

use super::engine::{self, Build, Engine, Search};
use super::environment::{self, Environment, Variables};
use super::files::{blocking, open_directory};
use super::hooks::Hooks;
use super::intake::{PLAN_AGAIN, check_against_plan, take_in_configuration};
use super::own_backend::BackendSettings;
use super::reach::{Reach, open_cache};
use super::session::{Command, Session};
use super::snapshot::{self, Manifest};
use super::state::{FetchedState, LiveState};
use super::stopwatch::Stopwatch;
use super::variables::VariableFiles;
use super::workdir::{CONFIG, Workdir};
use super::{Context, Scratch, account, backend, carried, go_tuning, inputs, relaying};
use crate::cache::{Cache, KnownVersion};
use crate::problem::{Explain, Result};
use crate::protocol::Phase;
use crate::providers::{Installation, Offer};
use crate::sandbox::{Layers, Sandbox};

/// A job whose sandbox stands, and in which no run code has started.
pub struct Prepared<'a> {
    pub session: Session<'a>,
    pub stopwatch: &'a Stopwatch,
    pub environment: Environment,
    pub manifest: Manifest,
    pub hooks: Hooks,
    /// Absent unless the agent carries the state.
    pub state: Option<LiveState>,
    /// The engine, as the run sees it.
    pub program: PathBuf,
    /// This binary, if the run can start it.
    pub relay: Option<PathBuf>,
    /// The `-var-file` flags.
    pub variable_flags: Vec<String>,
    /// The same for the variables that the engine wants again beside a saved plan.
    pub apply_variable_flags: Vec<String>,
    pub cache: Cache,
    pub installation: Installation,
    /// These two keep what the run uses from being evicted from the cache.
    pub offer: Option<Offer>,
    _engine: Engine,
    pub workdir: Workdir,
    /// Out of the run's sight: downloads, and files on their way home.
    pub private: Scratch,
}

impl Prepared<'_> {
    /// The root module's directory, as the agent sees it. Run code may have swapped it for a link.
    pub fn module_dir(&self) -> Result<PathBuf> {
        let relative = Path::new(CONFIG).join(&self.manifest.module_dir);
        open_directory(self.workdir.root(), &relative)
            .explain("the run has removed or replaced its own working directory")?;
        Ok(self.workdir.real(relative))
    }

    /// `words` are the subcommand and its first flags.
    pub fn engine_command(&self, words: &[&str], env: Variables) -> Command {
        let name = format!("`{} {}`", self.manifest.engine.kind.program(), words[0]);
        let mut args: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        if !self.session.context.settings.colour {
            args.push("-no-color".to_owned());
        }
        Command::new(name, &self.program, args, env)
    }

    /// The job's `-parallelism`, unless the environment has its own.
    pub fn parallelism_flag(&self, command: &str) -> Option<String> {
        let from_job = self.session.context.job.options.parallelism.map(|count| count.to_string());
        let count = self.environment.get("TFE_PARALLELISM").map(str::to_owned).or(from_job)?;
        (!self.environment.passes(command, "parallelism")).then(|| format!("-parallelism={count}"))
    }

    /// Ends every process, then removes every file.
    pub async fn close(self) {
        self.session.sandbox.close().await;
        let directories = (self.workdir, self.private);
        let _ = tokio::task::spawn_blocking(move || drop(directories)).await;
    }
}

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
        super::this_node()
    ));
    let layers = if settings.sandbox {
        Layers::strongest(settings.run_as).await?
    } else {
        Layers::default()
    };
    log.line(&format!("Sandbox: {layers}"));

    let work_dir = settings.work_dir();
    let private = blocking(move || Scratch::within(&work_dir)).await?;
    super::own_directory(private.path(), 0o700)?;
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
    let relay = relaying::program(layers);
    reach.allow_reading(engine.wrapped.iter().chain(&relay).cloned());
    reach.allow_reading(installation.readable_paths().into_iter().chain(cache.readable_paths()));
    let hooks = Hooks::find(context, &mut reach)?;
    let mut pointers = inputs::trusted_roots(context, &workdir)?;
    pointers.extend(inputs::ssh_command(context, &workdir)?);
    pointers.extend(super::init::cli_config(job, &workdir, &installation)?);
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
        let file = backend::state_file(&job.workspace)?;
        state = Some(fetched_state.install(state_parent, file, &manifest).await?);
    }
    let workdir = blocking(move || {
        carried::restore(&workdir)?;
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

/// The work directory with the configuration or the snapshot in it, and the search for its engine.
async fn fetch_tree(
    context: Context<'_>,
    layers: Layers,
    cache: &Cache,
    private: &Path,
) -> Result<(Workdir, Search, Option<Manifest>)> {
    let Context { job, home, settings, .. } = context;
    let archive = private.join("download.tar.gz");
    let planned = match job.phase {
        Phase::Plan => None,
        Phase::Apply => {
            home.fetch_snapshot(&archive).await?;
            let archive = archive.clone();
            Some(blocking(move || snapshot::read_manifest(&archive)).await?)
        }
    };
    let tree = async {
        let name = planned.as_ref().map(|plan| plan.workdir_name.clone());
        let (owned_job, work_dir, log) = (job.clone(), settings.work_dir(), context.log.clone());
        let workdir =
            blocking(move || Workdir::create(&owned_job, name, &work_dir, layers, &log)).await?;
        match job.phase {
            Phase::Plan => {
                let span = tracing::info_span!(
                    "configuration",
                    metric = "terraform.setup_terraform_config"
                );
                home.fetch_configuration(&workdir.real(CONFIG), &archive).instrument(span).await?;
                Ok(workdir)
            }
            Phase::Apply => {
                let span = tracing::info_span!("restore", metric = "terraform.restore_filesystem");
                blocking(move || snapshot::unpack(&archive, workdir.root()).map(|()| workdir))
                    .instrument(span)
                    .await
            }
        }
    };
    let build = planned.as_ref().map(|plan| &plan.engine);
    let (workdir, search) = tokio::try_join!(tree, engine::begin(context, build, cache))?;
    Ok((workdir, search, planned))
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
