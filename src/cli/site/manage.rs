//! `outrider site`

use std::path::PathBuf;

use super::common::{ChangeArgs, Place, assign, full_key, print};
use crate::cli::input::read_value;
use crate::cli_config::files;
use crate::problem::{Problem, Result};
use crate::protocol::{EngineKind, check_id};
use crate::site::{self, Pair, Site};

/// The installer would make new ones, which no server would take.
const LASTING_SECRETS: [&str; 2] = ["TFE_ENCRYPTION_PASSWORD", "OUTRIDER_ADMIN_TOKEN"];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    place: Place,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// Print the site's values, as a site file
    Show,
    /// Change values, such as server.replicas=3, or the server's settings, such as OUTRIDER_LEASE=2m
    Set {
        #[arg(required = true, value_name = "KEY=VALUE")]
        assignments: Vec<String>,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Remove values, settings, secrets, or a whole pool such as pool.dev
    Unset {
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Change a secret, such as TFE_DATABASE_PASSWORD, to a value from a prompt or standard input
    Secret {
        name: String,
        /// Read the value from this file
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Add a pool with a namespace and an agent job of its own
    AddPool {
        name: String,
        /// Its values, such as max_agents=4 or node_pool=dev
        #[arg(value_name = "KEY=VALUE")]
        assignments: Vec<String>,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Replace the certificate, and perhaps its CA
    Certificate {
        /// The certificate and its chain, in PEM
        certificate: PathBuf,
        /// Its key
        key: PathBuf,
        /// All private CAs to trust from now on [default: as before]
        #[arg(long, value_name = "FILE")]
        ca: Option<PathBuf>,
        /// Trust no private CA from now on
        #[arg(long, conflicts_with = "ca")]
        no_ca: bool,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Take a single node's data to the PostgreSQL and S3 that a site file names
    Move {
        file: PathBuf,
        /// Let the file undo what commands have changed since the last one
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Let terraform, tofu and outrider on this machine act as the first admin
    Login {
        /// The CLI configuration to write [default: ~/.terraform.d/outrider.tfrc]
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
    },
    /// Print the site's private CAs
    Ca,
    /// Write the job files, fitted to this Nomad, for installing by hand
    Files { folder: PathBuf },
}

pub async fn main(Args { verb, place }: Args) -> Result<()> {
    let installed = async || {
        let cluster = place.cluster().await?;
        Site::installed(&cluster.nomad).await.map(|site| (site, cluster))
    };
    match verb {
        Verb::Show => print(&site::render(&installed().await?.0.values)),
        Verb::Ca => print(&installed().await?.0.ca),
        Verb::Files { folder } => print(&site::write_files(&place.cluster().await?, &folder)?),
        Verb::Login { file } => {
            let usual = || {
                files::directory(EngineKind::Terraform, &std::env::home_dir().unwrap_or_default())
                    .join("outrider.tfrc")
            };
            let (site, cluster) = installed().await?;
            print(&site::sign_in(&site, &cluster.nomad, &file.unwrap_or_else(usual)).await?)
        }
        Verb::Set { assignments, change } => {
            change.edit(&place, |site, _| set(site, &assignments)).await
        }
        Verb::Unset { keys, change } => {
            change.edit(&place, |site, _| keys.iter().try_for_each(|key| unset(site, key))).await
        }
        Verb::Secret { name, file, change } => {
            change.edit(&place, |site, _| set_secret(site, &name, file)).await
        }
        Verb::AddPool { name, assignments, change } => {
            let edit = |site: &mut Site, cluster: &site::Cluster| {
                if site.values.pools().contains(name.as_str()) {
                    return Err(Problem::new(format!("the site has a pool {name} already")).hint(
                        format!("change it with `outrider site set pool.{name}.KEY=VALUE`"),
                    ));
                }
                assign(site, &format!("pool.{name}."), &assignments)?;
                site.values.add_pool(&name, cluster.namespace())
            };
            change.edit(&place, edit).await
        }
        Verb::Certificate { certificate, key, ca, no_ca, change } => {
            let edit = |site: &mut Site, _: &site::Cluster| {
                site.certificate = Some(Pair::read(&certificate, &key)?);
                match ca {
                    Some(file) => site.ca = Pair::read_certificates(&file)?,
                    None if no_ca => site.ca.clear(),
                    None => {}
                }
                Ok(())
            };
            change.edit(&place, edit).await
        }
        Verb::Move { file, overwrite, change } => {
            super::install::move_to(&file, &change, &place, overwrite).await
        }
    }
}

fn set(site: &mut Site, assignments: &[String]) -> Result<()> {
    let before = site.values.clone();
    assign(site, "", assignments)?;
    match site.values.pools().difference(&before.pools()).next() {
        None => Ok(()),
        Some(pool) => Err(Problem::new(format!("the site has no pool {pool}"))
            .hint("correct the name, or use `outrider site add-pool`")),
    }
}

fn unset(site: &mut Site, key: &str) -> Result<()> {
    if LASTING_SECRETS.contains(&key) {
        return Err(Problem::new(format!("a site needs its {key}"))
            .hint("change it with `outrider site secret`"));
    }
    if site.values.unset(&full_key(key)) || site.secrets.remove(key).is_some() {
        return Ok(());
    }
    Err(Problem::new(format!("`{key}` is not set")).hint("`outrider site show` prints what is"))
}

fn set_secret(site: &mut Site, name: &str, file: Option<PathBuf>) -> Result<()> {
    if check_id(name).is_err() || full_key(name) == name {
        return Err(Problem::new("that is not the name of a setting")
            .hint("give one such as TFE_DATABASE_PASSWORD, and its value at the prompt"));
    }
    if site.values.server_settings().contains_key(name) {
        return Err(
            Problem::new(format!("the site's values set {name}")).hint("unset that value first")
        );
    }
    let value = read_value(file.as_deref())?;
    if value.expose().trim().is_empty() {
        return Err(Problem::new("the value is empty")
            .hint(format!("to remove it, run `outrider site unset {name}`")));
    }
    site.set_secret(name, &value);
    Ok(())
}
