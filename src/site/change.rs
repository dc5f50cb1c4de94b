//! One change of a site, from its checks to its proof or its rollback.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::jobs::SERVER;
use super::record::Site;
use super::steps::Steps;
use super::{defaults, dry_run, lock, nodes, probes, progress, rules};
use crate::net::Network;
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    pub json: bool,
    pub without_canary: bool,
    /// The values come from a site file, and not from a command that edits them.
    pub is_from_file: bool,
    pub may_overwrite: bool,
    pub is_move: bool,
    pub is_same_storage: bool,
}

/// Takes the installation from `previous` to `site`, and returns that with its defaults. When
/// `interrupted` ends first, the change is rolled back.
pub async fn change(
    cluster: &Cluster,
    network: &Network,
    (previous, mut site): (&Site, Site),
    options: Options,
    interrupted: impl Future<Output = ()>,
) -> Result<Site> {
    defaults::complete(&mut site, previous, cluster)?;
    rules::check_change(previous, &site, options.is_move)?;
    rules::check(&site, cluster.namespace())?;
    if !options.is_same_storage {
        rules::check_storage_stays(previous, &site)?;
    }
    if options.is_from_file && !options.may_overwrite {
        rules::check_overwrites(previous, &site)?;
    }
    let changes = describe(previous, &site);
    if options.is_from_file {
        site.edited.clear();
    } else if previous.is_installed {
        site.edited.extend(changes.iter().map(|(key, _)| key.clone()));
    }
    progress::step(format_args!(
        "The site in the namespace {}, on Nomad {}",
        cluster.namespace(),
        cluster.version
    ));
    if changes.is_empty() {
        progress::detail("no value changes");
    }
    changes.iter().for_each(|(key, change)| progress::detail(format_args!("{key}: {change}")));

    progress::step("Checking the nodes and the certificate");
    let mut findings = nodes::check_server_nodes(&site, cluster);
    if !options.without_canary {
        findings.extend(nodes::check_agent_nodes(&site, previous, cluster));
    }
    if let Some((pair, hostname)) = site.certificate.as_ref().zip(site.values.get("hostname")) {
        findings.extend(pair.check(hostname, &site.ca)?);
    }
    let checked = progress::findings(&findings).map_err(unchanged);
    if options.dry_run {
        dry_run::print(&site, cluster, options.json).await?;
        return checked.map(|()| site);
    }
    checked?;

    let created = create_namespaces(&site, cluster).await?;
    let outcome = lock::holding(
        &cluster.nomad,
        carry_out(cluster, network, (previous, &site), options, interrupted),
    )
    .await;
    for namespace in created.iter().filter(|_| outcome.is_err()) {
        // Nomad refuses if it holds anything.
        let _ = cluster.nomad.delete(&format!("/v1/namespace/{namespace}"), &[]).await;
    }
    outcome.map(|()| site)
}

async fn carry_out(
    cluster: &Cluster,
    network: &Network,
    (previous, site): (&Site, &Site),
    options: Options,
    interrupted: impl Future<Output = ()>,
) -> Result<()> {
    if Site::load(&cluster.nomad).await? != *previous {
        return Err(
            Problem::new("another command has just changed the site").hint("run this one again")
        );
    }
    let mut steps = Steps::new(cluster, network, previous, !options.without_canary);
    let work = async {
        progress::step("Trying the jobs on their nodes");
        let server: Option<Value> = cluster.nomad.find(&format!("/v1/job/{SERVER}")).await?;
        // A server that was set up by hand has data too.
        let has_data = !options.is_move
            && (previous.is_installed
                || server.is_some_and(|job| job["Stable"] == true && job["Stop"] == false));
        let findings = probes::probe(site, cluster, has_data, !options.without_canary).await;
        probes::clear_away(cluster, namespaces(site, cluster)).await?;
        progress::findings(&findings?)?;
        steps.reach(site).await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = interrupted => Err(Problem::new("the command was interrupted")),
    };
    let is_stuck = outcome.is_err() && steps.old_servers_cannot_return(site).await;
    if let Err(problem) = probes::clear_away(cluster, namespaces(site, cluster)).await {
        progress::detail(format_args!("warning: a probe is left in Nomad: {problem}"));
    }
    let Err(problem) = outcome else { return Ok(()) };
    if steps.has_moved {
        return Err(Problem::new(format!(
            "{problem}\nThe data has moved, so nothing was rolled back. Remove the cause, and run `outrider install`."
        )));
    }
    if is_stuck {
        site.save(&cluster.nomad).await?;
        return Err(Problem::new(format!(
            "{problem}\nThe old servers could no longer start, so nothing was rolled back. Remove the cause, and run `outrider install`."
        )));
    }
    Err(match steps.undo(site).await {
        Ok(false) => unchanged(problem),
        Ok(true) => Problem::new(format!("{problem}\nThe change was rolled back.")),
        Err(second) => Problem::new(format!(
            "{problem}\nThe rollback failed too: {second}\n`outrider install` tries again to reach the last good values."
        )),
    })
}

fn unchanged(problem: Problem) -> Problem {
    Problem::new(format!("{problem}\nNothing was changed."))
}

fn namespaces<'a>(site: &'a Site, cluster: &'a Cluster) -> impl Iterator<Item = &'a str> {
    [cluster.namespace()]
        .into_iter()
        .chain(site.values.pools().into_iter().map(|pool| site.values.namespace_of(pool)))
}

/// Returns those that were missing.
async fn create_namespaces<'a>(site: &'a Site, cluster: &'a Cluster) -> Result<Vec<&'a str>> {
    let mut created = Vec::new();
    for name in namespaces(site, cluster) {
        let path = format!("/v1/namespace/{name}");
        if cluster.nomad.find::<Value>(&path).await?.is_none() {
            cluster
                .nomad
                .put(
                    &path,
                    &[],
                    &json!({"Name": name, "Description": "Made by `outrider install`"}),
                )
                .await?;
            created.push(name);
        }
    }
    Ok(created)
}

/// Each key that changes, and how. No secret is shown.
fn describe(previous: &Site, site: &Site) -> Vec<(String, String)> {
    let of_value = |key: &str| {
        let change = match (previous.values.get(key), site.values.get(key)) {
            (Some(old), Some(new)) => format!("{old:?} becomes {new:?}"),
            (None, Some(new)) => format!("{new:?}"),
            (_, None) => "removed".to_owned(),
        };
        (key.to_owned(), change)
    };
    let mut changes: Vec<_> =
        previous.values.keys_that_differ(&site.values).into_iter().map(of_value).collect();
    if (&previous.certificate, &previous.ca) != (&site.certificate, &site.ca) {
        changes.push(("tls".to_owned(), "new".to_owned()));
    }
    let new =
        site.secrets.iter().filter(|(name, value)| previous.secrets.get(*name) != Some(value));
    changes.extend(new.map(|(name, _)| (name.clone(), "a new secret".to_owned())));
    let gone = previous.secrets.keys().filter(|name| !site.secrets.contains_key(*name));
    changes.extend(gone.map(|name| (name.clone(), "no longer a secret".to_owned())));
    changes
}
