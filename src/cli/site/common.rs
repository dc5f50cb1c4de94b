//! What the commands that change a site share: where it is, and how a change is made.

use std::io::Write;

use crate::cli::admin::unless_reader_left;
use crate::cli::network::network;
use crate::cli::nomad::ConnectionArgs;
use crate::cli::signals::stop_on_signals;
use crate::client::Api;
use crate::nomad::Nomad;
use crate::problem::{Problem, Result};
use crate::runner::StopReason;
use crate::site::{self, Cluster, Options, Site};

#[derive(Debug, clap::Args)]
pub struct Namespace {
    /// The Nomad namespace of the site's servers
    #[arg(
        long,
        env = "OUTRIDER_SITE_NAMESPACE",
        value_name = "NAME",
        default_value = "outrider",
        global = true,
        help_heading = "Nomad"
    )]
    site_namespace: String,
}

#[derive(Debug, clap::Args)]
pub struct Place {
    #[command(flatten)]
    pub namespace: Namespace,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Debug, clap::Args)]
pub struct ChangeArgs {
    /// Print what would be registered, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print that as JSON, with each job whole
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Leave out the checks of the agents and their canary, as when their nodes are down
    #[arg(long)]
    no_canary: bool,
    /// A new name of the database or the bucket leads to the one in use, and not to a copy
    #[arg(long)]
    same_storage: bool,
}

impl Place {
    pub async fn cluster(&self) -> Result<Cluster> {
        Cluster::survey(Nomad::new(
            self.connection.endpoint()?,
            self.namespace.site_namespace.clone(),
        )?)
        .await
    }
}

/// The site that `outrider install` has made on the Nomad at `NOMAD_ADDR`, if any, and its client.
pub async fn installed_api(
    namespace: &Namespace,
    connection: &ConnectionArgs,
) -> Result<Option<(Site, Api)>> {
    if connection.nomad_addr.is_none() {
        return Ok(None);
    }
    let nomad = Nomad::new(connection.endpoint()?, namespace.site_namespace.clone())?;
    nomad.require_operator().await?;
    let site = Site::load(&nomad).await?;
    if site.is_installed {
        site::api(&site, &nomad, &network(None)).await.map(|api| Some((site, api)))
    } else {
        Ok(None)
    }
}

impl ChangeArgs {
    /// The first signal rolls the change back, and the second leaves at once.
    pub async fn make(
        &self,
        cluster: &Cluster,
        sites: (&Site, Site),
        options: Options,
    ) -> Result<Site> {
        let stop = stop_on_signals(|earlier| {
            if earlier == 0 { StopReason::Canceled } else { StopReason::ForceCanceled }
        })?;
        let second = stop.clone();
        tokio::spawn(async move {
            second.kill_due().await;
            let _ = writeln!(std::io::stderr(), "Left half way. Run this command again.");
            std::process::exit(1);
        });
        let options = Options {
            dry_run: self.dry_run,
            json: self.json,
            without_canary: self.no_canary,
            is_same_storage: self.same_storage,
            ..options
        };
        let site = site::change(cluster, &network(None), sites, options, stop.requested()).await?;
        let _ = writeln!(
            std::io::stderr(),
            "{}",
            if self.dry_run {
                "Nothing was changed. Only a real change tries the settings, the storage and the program."
            } else {
                "Done."
            }
        );
        Ok(site)
    }

    /// Makes the change that `edit` makes to the installed site.
    pub async fn edit(
        &self,
        place: &Place,
        edit: impl FnOnce(&mut Site, &Cluster) -> Result<()>,
    ) -> Result<()> {
        let cluster = place.cluster().await?;
        let previous = Site::installed(&cluster.nomad).await?;
        let mut site = previous.clone();
        edit(&mut site, &cluster)?;
        self.make(&cluster, (&previous, site), Options::default()).await.map(drop)
    }
}

/// A name in capitals is short for one of the server's settings.
pub fn full_key(key: &str) -> String {
    let is_setting = key.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    if is_setting { format!("server.settings.{key}") } else { key.to_owned() }
}

/// Applies each `KEY=VALUE`, with `prefix` before the key.
pub fn assign(site: &mut Site, prefix: &str, assignments: &[String]) -> Result<()> {
    for assignment in assignments {
        let (key, value) = assignment.split_once('=').ok_or_else(|| {
            Problem::new("an assignment has no `=`")
                .hint("write it as KEY=VALUE, such as server.replicas=3")
        })?;
        let key = full_key(&format!("{prefix}{key}"));
        if key.starts_with("tls.") {
            return Err(Problem::new(format!("`{key}` is only for a site file"))
                .hint("use `outrider site certificate`"));
        }
        site.values.set(&key, value)?;
    }
    Ok(())
}

pub fn print(text: &str) -> Result<()> {
    unless_reader_left(std::io::stdout().write_all(text.as_bytes()))
}
