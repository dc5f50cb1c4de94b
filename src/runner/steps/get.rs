//! Fetches modules.
//!
//! A job can make this run its code, through git. Under network rules, that code must not find the
//! public registries open, since anybody can receive data at GitHub. So the engine gets either the
//! registries and nothing of the job's that git obeys, or else the job's environment alone.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::network;
use crate::problem::{Explain, Result};
use crate::runner::cli_config::RegistryAccess;
use crate::runner::environment::Variables;
use crate::runner::session::{Command, Ended};
use crate::runner::ssh::SshKey;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::CONFIG;
use crate::sandbox::Exit;

const MAX_HELD_OUTPUT_BYTES: usize = 1 << 20;

pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    let ended = if bench.egress.is_some() {
        get_under_rules(bench).await?
    } else {
        get(bench, None, |command| command).await?
    };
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

/// Tries the sealed environment, and then the job's. The engine keeps nothing of a failed try.
async fn get_under_rules(bench: &mut Workbench<'_>) -> Result<Ended> {
    let log = bench.context.log;
    let Some(sealed) = sealed_environment(bench).await? else {
        return get(bench, None, |command| command).await;
    };
    // The output waits, since a failure is none if the second try succeeds.
    let held = Arc::new(Mutex::new(Vec::new()));
    let own = held.clone();
    let hold = Box::new(move |bytes: &[u8]| {
        let mut held = own.lock();
        if held.len() < MAX_HELD_OUTPUT_BYTES {
            held.extend(bytes);
        }
    });
    let quietly = |command| Command { watcher: Some(hold), is_quiet: true, ..command };
    let mut ended = get(bench, Some(sealed), quietly).await?;
    if ended.exit != Exit::Code(0) {
        log.line(
            "Fetching modules with the job's environment, and so without the public registries.",
        );
        ended = get(bench, None, |command| command).await?;
        if ended.exit == Exit::Code(0) {
            return Ok(ended);
        }
        log.line("An earlier try, with the registries and without the job's environment, said:");
    }
    log.write(&held.lock());
    log.end_output();
    Ok(ended)
}

/// An environment in which git and Mercurial obey only the operator. `None` if the configuration
/// could name programs itself, or lies in what git could take for a repository, whose settings can.
async fn sealed_environment(bench: &Workbench<'_>) -> Result<Option<Variables>> {
    let (module_dir, top) = (bench.module_dir()?, bench.workdir.real(CONFIG));
    let is_repository = |directory: &Path| {
        [".git", "HEAD"].iter().any(|name| directory.join(name).symlink_metadata().is_ok())
    };
    if module_dir.ancestors().take_while(|it| it.starts_with(&top)).any(is_repository)
        || !bench.root_module().await?.runs_no_code()
    {
        return Ok(None);
    }
    let mut env = bench.environment.for_clean_init(&bench.workdir);
    env.retain(|name, _| !name.starts_with("TF_CLI_ARGS"));
    // The last `-F` counts. The first includes the run's own `~/.ssh/config`, which can name programs.
    env.entry("GIT_SSH_COMMAND".to_owned()).and_modify(|command| command.push_str(" -F /dev/null"));
    let top = bench.workdir.seen(CONFIG);
    let settings = [
        ("GIT_ALLOW_PROTOCOL", "http:https:ssh"),
        ("GIT_CEILING_DIRECTORIES", &top.parent().unwrap_or(&top).to_string_lossy()),
        ("HGRCSKIPREPO", "1"),
    ];
    env.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
    Ok(Some(env))
}

/// Runs `get` in the `sealed` environment with the registries open, or else in the job's.
async fn get(
    bench: &mut Workbench<'_>,
    sealed: Option<Variables>,
    adjust: impl FnOnce(Command) -> Command,
) -> Result<Ended> {
    let _registries = sealed.is_some().then(|| network::open_registries(bench));
    let env = sealed.unwrap_or_else(|| bench.environment.without_cli_args());
    let mut env = with_registry_token(bench, env);
    let access = RegistryAccess::open(bench.context.job, &bench.workdir, &mut env)?;
    let mut command = bench.engine_command(&["get"], env);
    command.args.extend(bench.environment.passes("init", "upgrade").then(|| "-update".to_owned()));
    command.args.extend(bench.early_variable_flags());
    let key = SshKey::install(bench.context, &bench.workdir)?;
    let ended = bench.session.run(adjust(command)).await;
    access.close()?;
    key.map_or(Ok(()), SshKey::remove)?;
    ended
}

/// Adds the private registry's token. Only `get` and `init` are given it, since no provider or
/// provisioner runs in either.
pub fn with_registry_token(bench: &Workbench<'_>, mut env: Variables) -> Variables {
    if let Some((host, token)) = bench.context.source().registry_login() {
        let name = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
        env.entry(name).or_insert_with(|| token.expose().to_owned());
    }
    env
}
