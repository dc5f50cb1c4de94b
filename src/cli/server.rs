//! `outrider server`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::ArgMatches;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::endpoint::reachable;
use super::setup::Setup;
use super::storage::secret;
use crate::dispatch::Fleets;
use crate::problem::{Explain, Problem, Result};
use crate::server::{
    AdminBootstrap, BackupHeader, Certificate, DataDir, Encryption, HOSTNAME, ORGANIZATION, Ports,
    Server, Storage, period,
};

/// The limit on open files to ask for. Each waiting CLI and each agent holds a connection or two.
const WANTED_FILES: u64 = 65_536;

#[derive(Debug, clap::Args)]
#[command(after_help = "Secrets have no flags. OUTRIDER_ADMIN_TOKEN is the first admin's token, \
                        OUTRIDER_POOL_TOKEN admits agents that someone else starts, and \
                        TFE_ENCRYPTION_PASSWORD protects the data.")]
pub struct Args {
    /// Revoke the admin's tokens, and take OUTRIDER_ADMIN_TOKEN or write a new one to cli.tfrc
    #[arg(long, env = "OUTRIDER_RESET_ADMIN_TOKEN")]
    reset_admin_token: bool,

    /// End the runs that were open when the backup was made, verify the states, and exit
    #[arg(long)]
    after_restore: bool,

    /// Move a stopped server's data directory, or copy an unpacked backup, into this empty storage, and exit
    #[arg(long, value_name = "DIR", conflicts_with = "after_restore")]
    copy_from: Option<PathBuf>,

    /// How long requests that are under way may delay a stop
    #[arg(long, env = "OUTRIDER_DRAIN_TIMEOUT", default_value = "20s")]
    #[arg(value_parser = period, value_name = "DURATION")]
    drain_timeout: Duration,

    #[command(flatten)]
    setup: Setup,
}

/// The server's flags, for code that needs their names or their variables.
pub fn command() -> clap::Command {
    <Args as clap::Args>::augment_args(clap::Command::new("server"))
}

pub async fn main(args: Args, matches: &ArgMatches) -> Result<()> {
    let setup = &args.setup;
    setup.log.start();
    // With SIGXFSZ handled, a write past the limit on file size fails instead of killing the
    // process.
    let _file_too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let [stop, stop_now] = stop_signals()?;
    let hangups = setup.certificate_files().is_ok_and(|files| files.is_some());
    let hangups = hangups.then(|| signal(SignalKind::hangup())).transpose()?;
    raise_file_limit();

    let root = setup.data_dir()?;
    if args.after_restore {
        // Without this check, a forgotten setting would create and settle a new database instead of
        // the restored one.
        let existing = setup.storage()?.require_existing().await.explain("nothing was settled");
        existing.hint(
            "restore the database first, and run this with the server's own settings, such as \
             OUTRIDER_DATA_DIR or TFE_DATABASE_HOST",
        )?;
    }
    let is_unpacked_backup = BackupHeader::is_in(&root);
    if is_unpacked_backup && !args.after_restore {
        return Err(Problem::new(format!(
            "`{}` is a backup, whose open runs may have been applied since",
            root.display()
        ))
        .hint("run `outrider server --after-restore` once"));
    }
    // A mistake in the storage settings is left to the checks, which report it with all others.
    let data_dir =
        setup.storage().ok().map(|storage| DataDir::claim(&root, &storage)).transpose()?;
    crate::checks::enforce(&setup.findings(&command(), matches).await)?;
    let (storage, encryption, settings) =
        (setup.storage()?, setup.s3_encryption()?, setup.settings()?);
    let data_dir = data_dir.map_or_else(|| DataDir::claim(&root, &storage), Ok)?;
    if let Some(source) = &args.copy_from {
        copy_from(source, &data_dir, &storage, encryption.as_ref()).await?;
        if !BackupHeader::is_in(source) {
            return Ok(());
        }
    }
    if let Some(installation) = secret("OUTRIDER_INSTALLATION") {
        storage.adopt_key(installation.expose(), encryption.as_ref()).await?;
    }
    if args.after_restore || args.copy_from.is_some() {
        let (database, objects) = (storage.database.to_string(), storage.objects.to_string());
        let server = Server::open_with(
            data_dir,
            storage,
            encryption,
            settings,
            setup.git.clone(),
            Fleets::idle(),
        )
        .await?;
        server.settle_restore().await.explain(format_args!("cannot settle {database}"))?;
        if is_unpacked_backup {
            BackupHeader::remove_from(&root)?;
        }
        let _ = writeln!(std::io::stdout(), "Settled {database}, with the blobs in {objects}.");
        return Ok(());
    }

    let certificate = setup.certificate_files()?.map(Certificate::load).transpose()?.map(Arc::new);
    let ports = setup.endpoint.bind(certificate.clone()).await?;
    if let Some((certificate, mut hangups)) = certificate.zip(hangups) {
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                certificate.reload();
            }
        });
    }
    let own_address = format!("http://{}", reachable(ports.http.local_addr()?));
    let agent_address = setup.endpoint.hostname_address().unwrap_or(own_address.clone());
    let fleets = setup.launch.fleets(&agent_address, data_dir.root())?;
    let cli_config = data_dir.cli_config();
    let server =
        Server::open_with(data_dir, storage, encryption, settings, setup.git.clone(), fleets)
            .await?;
    let bootstrap = AdminBootstrap {
        address: setup.endpoint.public_address().unwrap_or(own_address),
        hostname: setup.endpoint.hostname(),
        given_token: setup.admin_token()?,
        reset: args.reset_admin_token,
    };
    let has_token = server.admit_admin(&bootstrap).await?;
    let greeting = addresses(&ports)? + &next_steps(bootstrap.hostname, &cli_config, has_token);
    // A closed standard output is no reason to stop the server.
    let _ = std::io::stdout().write_all(greeting.as_bytes());

    let draining = server.serve(ports, stop.cancelled()).await;
    tracing::info!("stopping; agents carry on, and report to another replica or the next server");
    let drained = stop_now.run_until_cancelled(tokio::time::timeout(args.drain_timeout, draining));
    if !matches!(drained.await, Some(Ok(_))) {
        tracing::warn!("cutting the requests that are still under way");
    }
    Ok(())
}

async fn copy_from(
    source: &Path,
    own: &DataDir,
    storage: &Storage,
    encryption: Option<&Encryption>,
) -> Result<()> {
    let copy = async {
        if !source.join("outrider.db").exists() {
            return Err(
                Problem::new("it has no outrider.db").hint("name a server's data directory")
            );
        }
        let is_backup = BackupHeader::is_in(source);
        if is_backup {
            BackupHeader::of_folder(source)?;
        }
        let (locked, scratch) = (DataDir::lock(source)?, tempfile::tempdir_in(own.root())?);
        storage.copy_from(source, scratch.path(), encryption).await?;
        if is_backup { Ok(()) } else { locked.mark_as_moved() }
    };
    copy.await.explain(format_args!("cannot copy `{}`", source.display()))?;
    let Storage { database, objects, .. } = storage;
    let _ =
        writeln!(std::io::stdout(), "Copied `{}` to {database} and {objects}.", source.display());
    Ok(())
}

/// Two tokens: the first SIGINT or SIGTERM cancels one, and the second cancels the other.
fn stop_signals() -> Result<[CancellationToken; 2]> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let tokens = [CancellationToken::new(), CancellationToken::new()];
    let to_cancel = tokens.clone();
    tokio::spawn(async move {
        for token in to_cancel {
            tokio::select! {
                _ = interrupt.recv() => token.cancel(),
                _ = terminate.recv() => token.cancel(),
            }
        }
    });
    Ok(tokens)
}

fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_FILES, |maximum| maximum.min(WANTED_FILES));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

fn addresses(ports: &Ports) -> Result<String> {
    let mut text = format!("Outrider is listening on http://{}\n", ports.http.local_addr()?);
    if let Some((listener, _)) = &ports.https {
        text += &format!("and with TLS on https://{}\n", listener.local_addr()?);
    }
    if let Some(listener) = &ports.metrics {
        text += &format!("Its metrics are at http://{}/metrics\n", listener.local_addr()?);
    }
    Ok(text)
}

fn next_steps(hostname: Option<&str>, cli_config: &Path, has_token: bool) -> String {
    let path = cli_config.to_string_lossy();
    // Only a NUL cannot be quoted, and no path holds one.
    let path = shlex::try_quote(&path).unwrap_or_default();
    let export = format!("export TF_CLI_CONFIG_FILE={path}");
    let sign_in = match hostname {
        _ if has_token => export,
        Some(hostname) => format!("terraform login {hostname}"),
        None => format!("{export} TF_TOKEN_{}=YOUR_TOKEN", HOSTNAME.replace('.', "_")),
    };
    let hostname = hostname.unwrap_or(HOSTNAME);
    format!(
        r#"
Add this to a configuration:

  terraform {{
    cloud {{
      hostname     = "{hostname}"
      organization = "{ORGANIZATION}"
      workspaces {{ name = "hello" }}
    }}
  }}

Then, with terraform or tofu:

  {sign_in}
  terraform init
  terraform apply

"#
    )
}
