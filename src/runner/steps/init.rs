//! Fetches modules and providers.
//!
//! These are two steps because fetching modules runs git in the job's environment, which can run any
//! code. Providers are then fetched by an `init` that runs none, so what it fetched may be cached.

use std::path::Path;

use super::get::{self, with_registry_token};
use super::{module_list, network, sensitive};
use crate::problem::Result;
use crate::protocol::Phase;
use crate::providers::{Directory, Locking, Offer};
use crate::runner::cli_config::write_cli_config;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, open_directory, own_directory, remove};
use crate::runner::workdir::{BACKEND_RECORD, CONFIG, DATA_DIR, ENGINE_ENTRIES, INPUTS, input};

const MIRROR: &str = "providers";

#[tracing::instrument(name = "init", skip_all, fields(metric = "terraform.terraform_init"))]
pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    bench.stopwatch.begin("init");
    let mut module = bench.root_module().await?;
    if bench.context.job.phase == Phase::Plan && module.may_call_modules {
        get::run(bench).await?;
        module_list::report(bench).await;
        module = bench.root_module().await?;
        sensitive::read_modules(bench).await;
    }
    get_providers(bench, module.runs_no_code()).await?;
    let asked = bench.context.job;
    if asked.phase == Phase::Plan && !asked.options.validate_only {
        sensitive::mark(bench, &module).await?;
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
    let may_cache = runs_no_code && !bench.environment.steers_init();
    let env = if may_cache || (runs_no_code && bench.egress.is_some()) {
        bench.environment.for_clean_init(&bench.workdir)
    } else {
        bench.environment.all()
    };
    let mut env = with_registry_token(bench, env);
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
