//! `outrider server`

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::launch::{LaunchArgs, http_url};
use super::settings::setting;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;
use crate::server::{DataDir, Deadlines, HOSTNAME, ORGANIZATION, Server, Settings};

const MIN_POOL_TOKEN_CHARS: usize = 16;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "OUTRIDER_POOL_TOKEN, which has no flag, admits agents that someone else starts."
)]
pub struct Args {
    /// Where the database, the blobs and cli.tfrc are kept [default: ~/.outrider]
    #[arg(long, env = "OUTRIDER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// The address to serve plain HTTP on; port 0 takes a free one
    #[arg(
        long,
        env = "OUTRIDER_LISTEN",
        default_value = "127.0.0.1:8080",
        value_name = "HOST:PORT"
    )]
    listen: String,

    /// The URL at which people reach this server, as through a proxy [default: the one they used]
    #[arg(long, env = "OUTRIDER_PUBLIC_ADDRESS", value_name = "URL", value_parser = http_url)]
    public_address: Option<String>,

    /// Revoke every admin token, and write a new one to cli.tfrc
    #[arg(long)]
    reset_admin_token: bool,

    #[command(flatten)]
    log: super::logging::LogArgs,

    #[command(flatten)]
    storage: super::storage::StorageArgs,

    #[command(flatten)]
    deadlines: Deadlines,

    #[command(flatten)]
    launch: LaunchArgs,
}

pub async fn main(args: Args) -> Result<()> {
    args.log.start();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // A write past the limit on file size then fails, and does not kill the process.
    let _file_too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;

    let settings = Settings {
        deadlines: args.deadlines,
        start_timeout: args.launch.start_timeout(),
        public_address: args.public_address.clone(),
        agent_address: args.launch.agent_address().map(str::to_owned),
        pool_token: pool_token()?,
    };
    let root = args.data_dir.map_or_else(default_data_dir, Ok)?;
    let storage = args.storage.storage(&std::path::absolute(&root)?)?;
    let data_dir = DataDir::claim(&root, &storage)?;
    crate::checks::enforce(&storage.check().await)?;
    let listener = TcpListener::bind(&args.listen)
        .await
        .explain(format_args!("cannot listen on `{}`", args.listen))
        .hint("name a free address, as HOST:PORT, with --listen or OUTRIDER_LISTEN")?;
    let bound = listener.local_addr()?;
    let own_address = format!("http://{}", reachable(bound));
    let fleet = args.launch.fleet(&own_address, data_dir.root()).await?;
    let cli_config = data_dir.cli_config();
    let server = Server::open(data_dir, storage, settings, fleet).await?;
    let address = args.public_address.unwrap_or(own_address);
    server.write_cli_config(&address, args.reset_admin_token).await?;
    // Nobody may be reading, which is no reason to stop.
    let _ = std::io::stdout().write_all(next_steps(bound, &cli_config).as_bytes());

    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping; agents carry on, and report when the server is back");
    };
    server.serve(listener, stop).await
}

fn default_data_dir() -> Result<PathBuf> {
    let home = std::env::home_dir().ok_or_else(|| {
        Problem::new("this user has no home to keep data in").hint("name a place with --data-dir")
    })?;
    Ok(home.join(".outrider"))
}

fn pool_token() -> Result<Option<Secret>> {
    let Some(token) = setting("OUTRIDER_POOL_TOKEN") else { return Ok(None) };
    let token = token.to_string_lossy();
    let token = token.trim();
    if token.len() < MIN_POOL_TOKEN_CHARS || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let rule = format!("{MIN_POOL_TOKEN_CHARS} or more ASCII characters without spaces");
        return Err(Problem::new(format!("OUTRIDER_POOL_TOKEN is not {rule}"))
            .hint("make one with `openssl rand -hex 32`"));
    }
    Ok(Some(token.into()))
}

/// Where this machine reaches a server that is bound to `address`.
fn reachable(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}

fn next_steps(bound: SocketAddr, cli_config: &Path) -> String {
    let path = cli_config.to_string_lossy();
    let plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    let path = if plain { path.into_owned() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!(
        r#"Outrider is listening on http://{bound}

Add this to a configuration:

  terraform {{
    cloud {{
      hostname     = "{HOSTNAME}"
      organization = "{ORGANIZATION}"
      workspaces {{ name = "hello" }}
    }}
  }}

Then, with terraform or tofu:

  export TF_CLI_CONFIG_FILE={path}
  terraform init
  terraform apply

"#
    )
}
