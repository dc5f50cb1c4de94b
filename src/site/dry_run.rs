//! Shows what a site would register, or writes the job files for use by hand.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::cluster::Cluster;
use super::jobs::{self, FILES, Job, SERVER};
use super::record::{SERVER_SECRETS, Site, read_variable};
use crate::problem::Result;

pub async fn print(site: &Site, cluster: &Cluster, as_json: bool) -> Result<()> {
    let (namespace, pools) = (cluster.namespace(), site.values.pools());
    let index =
        read_variable(&cluster.nomad, SERVER_SECRETS).await?.unwrap_or_default().modify_index;
    let agents = pools.iter().map(|pool| Job::agent(site, cluster, pool));
    let all: Vec<_> = [Job::server(site, cluster, index)]
        .into_iter()
        .chain(Job::proxy(site, cluster))
        .chain(agents)
        .collect();
    let policy =
        jobs::policy(pools.iter().map(|pool| site.values.namespace_of(pool)), &cluster.version);
    let variables = site.server_variables().into_iter().chain(site.proxy_variable());
    let variables: Vec<_> =
        variables.map(|(path, items)| (path, Vec::from_iter(items.into_keys()))).collect();

    let mut text = format!("# The ACL policy {namespace}, bound to the job {SERVER}\n{policy}\n");
    for (path, names) in &variables {
        text += &format!("# The variable {path} in {namespace}, with {}\n", names.join(", "));
    }
    let mut parsed = Vec::new();
    for job in &all {
        parsed.push(job.parse(cluster).await?);
        let file = job.id.trim_start_matches("outrider-");
        text += &format!(
            "\n# The job {} in {}: jobs/{file}.nomad.hcl, with\n{}",
            job.id, job.namespace, job.variables
        );
    }
    if as_json {
        let variables = serde_json::Map::from_iter(
            variables.into_iter().map(|(path, names)| (path.to_owned(), json!(names))),
        );
        text = format!("{:#}\n", json!({"policy": policy, "variables": variables, "jobs": parsed}));
    }
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

/// Writes every file of `jobs/` into `folder`, fitted to the cluster's version of Nomad.
pub fn write_files(cluster: &Cluster, folder: &Path) -> Result<String> {
    fs_err::create_dir_all(folder)?;
    for (name, file) in FILES {
        fs_err::write(folder.join(name), jobs::fitted(file, &cluster.version))?;
    }
    Ok(format!("Wrote the job files for Nomad {} to {}.\n", cluster.version, folder.display()))
}
