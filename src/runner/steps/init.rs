//! Fetches modules and providers.
//!
//! These are two steps because fetching modules runs git in the job's environment, which can run any
//! code. Providers are then fetched by an `init` that runs none, so what it fetched may be cached.

use std::path::Path;

use super::sensitive;
use crate::problem::{Explain, Result};
use crate::protocol::Phase;
use crate::providers::{Locking, Offer};
use crate::runner::cli_config::write_cli_config;
use crate::runner::environment::Variables;
use crate::runner::root_module::RootModule;
use crate::runner::ssh::SshKey;
use crate::runner::workbench::{Prepared, early_variables};
use crate::runner::workdir::files::{blocking, open_directory, own_directory, remove};
use crate::runner::workdir::{BACKEND_RECORD, CONFIG, DATA_DIR, ENGINES_OWN, INPUTS, input};

const MIRROR: &str = "providers";

#[tracing::instrument(name = "init", skip_all, fields(metric = "terraform.terraform_init"))]
pub async fn run(job: &mut Prepared<'_>) -> Result<()> {
    job.stopwatch.begin("init");
    let mut module = inspect(job).await?;
    if job.session.context.job.phase == Phase::Plan && module.may_call_modules {
        get_modules(job).await?;
        module = inspect(job).await?;
        sensitive::read_modules(job).await;
    }
    // An `encryption` block can name a program for `init` to run.
    let runs_no_code = !module.uncertain && !module.encrypts_state;
    get_providers(job, runs_no_code).await?;
    let asked = job.session.context.job;
    if asked.phase == Phase::Plan && !asked.options.validate_only {
        sensitive::mark(job, &module).await?;
    }
    Ok(())
}

async fn inspect(job: &Prepared<'_>) -> Result<RootModule> {
    job.module_dir()?;
    let (tree, directory, engine) =
        (job.workdir.real(CONFIG), job.manifest.module_dir.clone(), job.manifest.engine.kind);
    blocking(move || RootModule::inspect(&tree, &directory, engine)).await
}

async fn get_modules(job: &mut Prepared<'_>) -> Result<()> {
    let mut command =
        job.engine_command(&["get"], with_registry_token(job, job.environment.without_cli_args()));
    command.args.extend(job.environment.passes("init", "upgrade").then(|| "-update".to_owned()));
    command.args.extend(early_variables(job));
    let key = SshKey::install(job.session.context, &job.workdir)?;
    let ended = job.session.run(command).await;
    key.map_or(Ok(()), SshKey::remove)?;
    let ended = ended?;
    if ended.summary.misses_module {
        ended.success().hint(
            "only the uploaded folder is here; for a module above it, set the workspace's working directory (with `outrider run`, give the top folder and --chdir), and check `.terraformignore`",
        )?;
    } else if ended.summary.mentions_ssh {
        ended.success().hint(
            "a module over SSH needs a key on the workspace or in OUTRIDER_SSH_KEY_FILE, and its host's key in OUTRIDER_SSH_KNOWN_HOSTS_FILE",
        )?;
    } else {
        ended.success()?;
    }
    Ok(())
}

async fn get_providers(job: &mut Prepared<'_>, runs_no_code: bool) -> Result<()> {
    let context = job.session.context;
    let is_apply = context.job.phase == Phase::Apply;
    let module_dir = job.module_dir()?;
    clear_data_dir(&module_dir)?;
    let locking = match job.environment.passes("init", "upgrade") {
        _ if is_apply => Locking::ReadOnly,
        true => Locking::Upgrade,
        false => Locking::Complete,
    };
    let mut offer = offer_cache(job, &module_dir, locking).await?;
    if is_apply && offer.install_locked()? {
        job.workdir.hand_over(module_dir.join(DATA_DIR))?;
        job.offer = Some(offer);
        return Ok(());
    }

    // `init` would set up the recorded backend, and that can name a program to run.
    remove(&module_dir.join(BACKEND_RECORD))?;
    let clean = job.environment.for_clean_init(&job.workdir).filter(|_| runs_no_code);
    let may_cache = clean.is_some();
    let mut env = with_registry_token(job, clean.unwrap_or_else(|| job.environment.all()));
    let mut words = vec!["init", "-get=false"];
    if !context.job.carries_state() {
        words.push("-backend=false");
    }
    if is_apply {
        // The apply must get the very builds that the plan had.
        words.push("-lockfile=readonly");
        for name in ["TF_CLI_ARGS", "TF_CLI_ARGS_init"] {
            if let Some(arguments) = env.get_mut(name) {
                *arguments = job.environment.cli_args(name).only(|flag| flag != "upgrade")?;
            }
        }
    }
    let mut command = job.engine_command(&words, env);
    command.args.extend(early_variables(job));
    job.session.run(command).await?.success()?;

    let module_dir = job.module_dir()?;
    job.manifest.uses_providers =
        module_dir.join(DATA_DIR).join("providers").symlink_metadata().is_ok();
    if !is_apply {
        offer.complete_lock_file()?;
    }
    if may_cache {
        let kept;
        (kept, offer) = blocking(move || Ok((offer.keep_downloads(), offer))).await?;
        if let Err(problem) = kept {
            context
                .log
                .line(&format!("warning: the providers were not cached: {}", problem.message()));
        }
    }
    job.offer = Some(offer);
    Ok(())
}

/// Sees to it that no uploaded or planted provider is taken as installed. The backend's record stays
/// for now: where no `init` follows, a hook's `terraform output` needs it.
fn clear_data_dir(module_dir: &Path) -> Result<()> {
    let data_dir = module_dir.join(DATA_DIR);
    if open_directory(module_dir, Path::new(DATA_DIR)).is_err() {
        return remove(&data_dir);
    }
    let record = module_dir.join(BACKEND_RECORD);
    let paths = ENGINES_OWN.iter().map(|name| data_dir.join(name));
    paths.filter(|path| *path != record).try_for_each(|path| remove(&path))
}

async fn offer_cache(job: &Prepared<'_>, module_dir: &Path, locking: Locking) -> Result<Offer> {
    let (mirror, seen) = (job.workdir.real(input(MIRROR)), job.workdir.seen(input(MIRROR)));
    own_directory(&mirror, 0o700)?;
    let (cache, installation, directory) =
        (job.cache.clone(), job.installation.clone(), module_dir.to_owned());
    let tree = job.workdir.real(CONFIG);
    let offer = blocking(move || {
        Offer::prepare(&cache, &installation, &tree, &directory, &mirror, &seen, locking)
    })
    .await?;
    write_cli_config(job.session.context.job, &job.workdir, &offer.cli_config())?;
    job.workdir.hand_over(INPUTS)?;
    // The offer may have added a hash to the lock file.
    let lock_file = module_dir.join(".terraform.lock.hcl");
    if lock_file.symlink_metadata().is_ok_and(|file| file.is_file()) {
        job.workdir.hand_over(lock_file)?;
    }
    Ok(offer)
}

/// Only these two steps get the token; no provider or provisioner runs in either.
fn with_registry_token(job: &Prepared<'_>, mut env: Variables) -> Variables {
    if let Some((host, token)) = job.session.context.home.registry_login() {
        let name = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
        env.entry(name).or_insert_with(|| token.expose().to_owned());
    }
    env
}
