//! Fills in what a site file may leave out. A choice that is made here stays with the site.

use super::cluster::Cluster;
use super::record::{ADMIN_TOKEN, PASSWORD, Site};
use super::values::{DEFAULT_POOL, Values};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

const AGENTS_NODE_POOL: &str = "outrider-agents";

pub fn complete(site: &mut Site, previous: &Site, cluster: &Cluster) -> Result<()> {
    let (values, earlier) = (&mut site.values, &previous.values);
    let choose = |values: &mut Values, key: &str, choice: &dyn Fn(&Values) -> Result<String>| match (
        values.get(key),
        earlier.get(key),
    ) {
        (Some(_), _) => Ok(()),
        (None, Some(chosen)) => values.set(key, chosen),
        (None, None) => choice(values).and_then(|chosen| values.set(key, &chosen)),
    };
    values.add_pool(DEFAULT_POOL, cluster.namespace())?;
    let node_pool = if cluster.nodes_in(AGENTS_NODE_POOL).next().is_some() {
        AGENTS_NODE_POOL
    } else {
        "default"
    };
    for pool in values.clone().pools() {
        values.add_pool(pool, cluster.namespace())?;
        choose(values, &format!("pool.{pool}.node_pool"), &|_| Ok(node_pool.to_owned()))?;
    }
    if values.driver() != "docker" {
        choose(values, "binary", &|_| own_program())?;
    }
    if values.is_single() {
        choose(values, "server.node", &|values| first_node(values, cluster))?;
    }
    if values.get("hostname").is_none() && site.certificate == previous.certificate {
        site.certificate = None;
    }
    for name in [PASSWORD, ADMIN_TOKEN] {
        site.secrets.entry(name.to_owned()).or_insert_with(|| Secret::random().expose().to_owned());
    }
    // An item of the server's variable would silently outrank the value.
    let settings = site.values.server_settings();
    site.secrets.retain(|name, _| !settings.contains_key(name.as_str()));
    Ok(())
}

fn own_program() -> Result<String> {
    let program =
        std::env::current_exe().explain("cannot find this program").hint("name it as `binary`")?;
    Ok(program.to_string_lossy().into_owned())
}

/// Prefers a node that has the driver. The checks say what another one lacks.
fn first_node(values: &Values, cluster: &Cluster) -> Result<String> {
    let candidates = || {
        cluster.nodes_in(values.get("server.node_pool").unwrap_or("default")).chain(&cluster.nodes)
    };
    let node =
        candidates().find(|node| node.has_driver(values.driver())).or_else(|| candidates().next());
    let node = node
        .ok_or_else(|| Problem::new("Nomad has no client that can take work").hint("start one"))?;
    Ok(node.name.clone())
}
