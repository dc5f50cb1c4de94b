//! `outrider install`, `outrider upgrade` and `outrider site move`

use std::path::{Path, PathBuf};

use super::common::{ChangeArgs, Place, assign, print};
use crate::cli::storage::secret;
use crate::problem::{Problem, Result};
use crate::server::{BackupHeader, SECRETS};
use crate::site::{self, Cluster, Options, Pair, REGISTRY_PASSWORD, Site};

const PASSWORD: &str = "TFE_ENCRYPTION_PASSWORD";

#[derive(Debug, clap::Args)]
#[command(after_help = "Secrets come from the environment: TFE_DATABASE_PASSWORD, \
                        TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID, TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY \
                        and OUTRIDER_REGISTRY_PASSWORD. Nomad then keeps them. The encryption \
                        password and the first admin's token are made, unless they are given too.")]
pub struct Args {
    /// The site file [default: the site that Nomad has, or else a single node with SQLite]
    file: Option<PathBuf>,
    /// Set a value over the file's, such as server.port=9000; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Make a new site from this backup, with its password in TFE_ENCRYPTION_PASSWORD
    #[arg(long, value_name = "FILE")]
    from_backup: Option<PathBuf>,
    /// Let the file undo what commands have changed since the last one
    #[arg(long, requires = "file")]
    overwrite: bool,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    place: Place,
}

#[derive(Debug, clap::Args)]
pub struct UpgradeArgs {
    /// The new image, under docker
    #[arg(long, value_name = "IMAGE", conflicts_with = "binary")]
    image: Option<String>,
    /// The new program on each node [default: restart from the same path or image]
    #[arg(long, value_name = "PATH")]
    binary: Option<String>,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    place: Place,
}

pub async fn install(args: Args) -> Result<()> {
    let cluster = args.place.cluster().await?;
    let previous = Site::load(&cluster.nomad).await?;
    let mut site = match &args.file {
        Some(file) => described_by(file, &previous, &cluster)?,
        None => previous.clone(),
    };
    assign(&mut site, "", &args.set)?;
    take_secrets(&mut site)?;
    if let Some(backup) = &args.from_backup {
        adopt_key(&mut site, backup)?;
    }
    let options = Options {
        is_from_file: args.file.is_some(),
        may_overwrite: args.overwrite,
        ..Options::default()
    };
    let site = args.change.make(&cluster, (&previous, site), options).await?;
    if args.change.dry_run {
        return Ok(());
    }
    if let Some(backup) = &args.from_backup {
        let api = site::api(&site, &cluster.nomad, &crate::cli::network::network(None)).await?;
        super::backup::upload(&api, backup, &[]).await.map_err(|problem| {
            Problem::new(format!(
                "{problem}\nThe site is installed, and empty. `outrider restore` tries again."
            ))
        })?;
        site::store_pools(&site, &api, &mut Vec::new()).await?;
    }
    print(&site::how_to_sign_in(&site, &cluster.nomad).await?)
}

pub async fn upgrade(args: UpgradeArgs) -> Result<()> {
    let edit = |site: &mut Site, _: &Cluster| {
        let (before, driver) = (site.values.clone(), site.values.driver());
        if args.image.is_some() && driver != "docker" {
            return Err(Problem::new(format!(
                "the site's driver is {driver}, which takes no image"
            ))
            .hint("name the new program with --binary"));
        }
        for (key, value) in [("image", &args.image), ("binary", &args.binary)] {
            value.iter().try_for_each(|value| site.values.set(key, value))?;
        }
        // The file or the tag may be new although its name is not.
        site.generation += u64::from(site.values == before);
        Ok(())
    };
    args.change.edit(&args.place, edit).await
}

pub async fn move_to(
    file: &Path,
    change: &ChangeArgs,
    place: &Place,
    overwrite: bool,
) -> Result<()> {
    let cluster = place.cluster().await?;
    let previous = Site::installed(&cluster.nomad).await?;
    let mut site = described_by(file, &previous, &cluster)?;
    take_secrets(&mut site)?;
    let options = Options {
        is_from_file: true,
        is_move: true,
        may_overwrite: overwrite,
        ..Options::default()
    };
    change.make(&cluster, (&previous, site), options).await.map(drop)
}

/// Without a `tls` block the site keeps the certificate and the CAs that it has.
fn described_by(file: &Path, previous: &Site, cluster: &Cluster) -> Result<Site> {
    let mut site = Site { values: site::read_file(file, cluster.namespace())?, ..previous.clone() };
    let mut path = |key| Some(file.parent()?.join(site.values.remove(key)?));
    let (chain, key, ca) = (path("tls.certificate"), path("tls.key"), path("tls.ca"));
    match (chain, key) {
        (Some(chain), Some(key)) => {
            (site.certificate, site.ca) = (Some(Pair::read(&chain, &key)?), String::new())
        }
        (None, None) => {}
        _ => {
            return Err(Problem::new("`tls.certificate` and `tls.key` need each other")
                .hint("name both files"));
        }
    }
    if let Some(ca) = ca {
        site.ca = Pair::read_certificates(&ca)?;
    }
    Ok(site)
}

fn take_secrets(site: &mut Site) -> Result<()> {
    for name in SECRETS.iter().chain([&REGISTRY_PASSWORD]) {
        let Some(given) = secret(name) else { continue };
        // A variable that was left in a shell must not change the key to all state.
        if *name == PASSWORD
            && site.is_installed
            && site.secrets.get(*name).is_some_and(|it| it != given.expose())
        {
            return Err(Problem::new(format!("{PASSWORD} is not the site's")).hint(format!(
                "unset it, or change the site's with `outrider site secret {PASSWORD}`"
            )));
        }
        site.set_secret(name, &given);
    }
    Ok(())
}

fn adopt_key(site: &mut Site, backup: &Path) -> Result<()> {
    if site.is_installed {
        return Err(Problem::new("there is a site in this namespace already").hint(
            "restore its own backups with `outrider restore`, or name another --site-namespace",
        ));
    }
    if secret(PASSWORD).is_none() {
        return Err(Problem::new("the backup cannot be read without its password")
            .hint(format!("set {PASSWORD}")));
    }
    site.set_secret(
        "OUTRIDER_INSTALLATION",
        &BackupHeader::of_file(backup)?.origin.installation.into(),
    );
    Ok(())
}
