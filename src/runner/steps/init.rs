//! Fetches modules and providers.
//!
//! These are two steps because fetching modules runs git in the job's environment, which can run any
//! code. Providers are then fetched by an `init` that runs none, so what it fetched may be cached.

use std::path::Path;

use super::{module_list, network, sensitive};
use crate::problem::{Explain, Result};
use crate::protocol::Phase;
use crate::providers::{Directory, Locking, Offer};
use crate::runner::cli_config::{RegistryAccess, write_cli_config};
use crate::runner::environment::Variables;
use crate::runner::root_module::RootModule;
use crate::runner::ssh::SshKey;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, open_directory, own_directory, remove};
use crate::runner::workdir::{BACKEND_RECORD, CONFIG, DATA_DIR, ENGINE_ENTRIES, INPUTS, input};

const MIRROR: &str = "providers";

#[tracing::instrument(name = "init", skip_all, fields(metric = "terraform.terraform_init"))]
pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    bench.stopwatch.begin("init");
    let mut module = inspect(bench).await?;
    if bench.context.job.phase == Phase::Plan && module.may_call_modules {
        let _registries = runs_no_code(&module).then(|| network::open_registries(bench));
        get_modules(bench).await?;
        module_list::report(bench).await;
        module = inspect(bench).await?;
        sensitive::read_modules(bench).await;
    }
    get_providers(bench, runs_no_code(&module)).await?;
    let asked = bench.context.job;
    if asked.phase == Phase::Plan && !asked.options.validate_only {
        sensitive::mark(bench, &module).await?;
    }
    Ok(())
}

/// An `encryption` block can name a program for `init` to run, and a file that was not understood
/// may hold such a block.
fn runs_no_code(module: &RootModule) -> bool {
    !module.uncertain && !module.encrypts_state
}

async fn inspect(bench: &Workbench<'_>) -> Result<RootModule> {
    bench.module_dir()?;
    let (tree, directory, engine) =
        (bench.workdir.real(CONFIG), bench.manifest.module_dir.clone(), bench.manifest.engine.kind);
    blocking(move || RootModule::inspect(&tree, &directory, engine)).await
}

async fn get_modules(bench: &mut Workbench<'_>) -> Result<()> {
    let mut env = with_registry_token(bench, bench.environment.without_cli_args());
    let access = RegistryAccess::open(bench.context.job, &bench.workdir, &mut env)?;
    let mut command = bench.engine_command(&["get"], env);
    command.args.extend(bench.environment.passes("init", "upgrade").then(|| "-update".to_owned()));
    command.args.extend(bench.early_variable_flags());
    let key = SshKey::install(bench.context, &bench.workdir)?;
    let ended = bench.session.run(command).await;
    access.close()?;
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

async fn get_providers(bench: &mut Workbench<'_>, runs_no_code: bool) -> Result<()> {
    let context = bench.context;
    let is_apply = context.job.phase == Phase::Apply;
    let module_dir = bench.module_dir()?;
    clear_data_dir(&module_dir)?;
    let locking = if is_apply {
        Locking::ReadOnly
    } else if bench.environment.passes("init", "upgrade") {
        Locking::Upgrade
    } else {
        Locking::Complete
    };
    let mut offer = offer_cache(bench, &module_dir, locking).await?;
    if is_apply && offer.install_locked()? {
        bench.workdir.hand_over(module_dir.join(DATA_DIR))?;
        return launch(bench, offer).await;
    }

    // `init` would set up the recorded backend, and that can name a program to run.
    remove(&module_dir.join(BACKEND_RECORD))?;
    let clean = bench.environment.for_clean_init(&bench.workdir).filter(|_| runs_no_code);
    let may_cache = clean.is_some();
    let mut env = with_registry_token(bench, clean.unwrap_or_else(|| bench.environment.all()));
    let mut words = vec!["init", "-get=false"];
    if !context.job.carries_state() {
        words.push("-backend=false");
    }
    if is_apply {
        // The apply must get exactly the provider builds that the plan had.
        words.push("-lockfile=readonly");
        for name in ["TF_CLI_ARGS", "TF_CLI_ARGS_init"] {
            if let Some(arguments) = env.get_mut(name) {
                *arguments = bench.environment.cli_args(name).only(|flag| flag != "upgrade")?;
            }
        }
    }
    let mut command = bench.engine_command(&words, env);
    command.args.extend(bench.early_variable_flags());
    let registries = runs_no_code.then(|| network::open_registries(bench));
    bench.session.run(command).await?.success()?;
    drop(registries);

    let module_dir = bench.module_dir()?;
    bench.manifest.uses_providers =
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
    launch(bench, offer).await
}

/// Puts launchers in the place of the providers that did not come from the cache.
async fn launch(bench: &mut Workbench<'_>, mut offer: Offer) -> Result<()> {
    let upload = Directory { real: bench.workdir.real(CONFIG), seen: bench.workdir.seen(CONFIG) };
    bench.offer = Some(blocking(move || offer.launch_installed(&upload).map(|()| offer)).await?);
    Ok(())
}

/// Empties `.terraform`, except for modules, so that no uploaded or planted provider counts as
/// installed. The backend's record stays too: if no `init` follows, a hook's `terraform output`
/// needs it.
fn clear_data_dir(module_dir: &Path) -> Result<()> {
    let data_dir = module_dir.join(DATA_DIR);
    if open_directory(module_dir, Path::new(DATA_DIR)).is_err() {
        return remove(&data_dir);
    }
    let record = module_dir.join(BACKEND_RECORD);
    let paths = ENGINE_ENTRIES.iter().map(|name| data_dir.join(name));
    paths.filter(|path| *path != record).try_for_each(|path| remove(&path))
}

async fn offer_cache(bench: &Workbench<'_>, module_dir: &Path, locking: Locking) -> Result<Offer> {
    let (mirror, seen) = (bench.workdir.real(input(MIRROR)), bench.workdir.seen(input(MIRROR)));
    own_directory(&mirror, 0o700)?;
    let (cache, installation, directory) =
        (bench.cache.clone(), bench.installation.clone(), module_dir.to_owned());
    let tree = bench.workdir.real(CONFIG);
    let offer = blocking(move || {
        Offer::prepare(&cache, &installation, &tree, &directory, &mirror, &seen, locking)
    })
    .await?;
    write_cli_config(bench.context.job, &bench.workdir, &offer.cli_config())?;
    bench.workdir.hand_over(INPUTS)?;
    // The offer may have added a hash to the lock file.
    let lock_file = module_dir.join(".terraform.lock.hcl");
    if lock_file.symlink_metadata().is_ok_and(|file| file.is_file()) {
        bench.workdir.hand_over(lock_file)?;
    }
    Ok(offer)
}

/// Adds the private registry's token. Only `get` and `init` are given it, since no provider or
/// provisioner runs in either.
fn with_registry_token(bench: &Workbench<'_>, mut env: Variables) -> Variables {
    if let Some((host, token)) = bench.context.source().registry_login() {
        let name = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
        env.entry(name).or_insert_with(|| token.expose().to_owned());
    }
    env
}
