//! The Nomad cluster, as far as a site has to fit it.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::keys::is_name;
use crate::nomad::Nomad;
use crate::problem::{Problem, Result};

const OLDEST: Version = Version::new(1, 7, 0);
const READS_AT_ONCE: usize = 8;

pub struct Cluster {
    /// A client for the site's namespace.
    pub nomad: Nomad,
    pub(super) has_acls: bool,
    /// That of the oldest server.
    pub(super) version: Version,
    /// Those that can take work, by name.
    pub(super) nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Node {
    pub name: String,
    pub node_pool: String,
    drivers: Option<BTreeMap<String, Driver>>,
    host_volumes: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Driver {
    healthy: bool,
}

impl Node {
    pub fn has_driver(&self, name: &str) -> bool {
        self.drivers.as_ref().and_then(|all| all.get(name)).is_some_and(|driver| driver.healthy)
    }

    pub fn has_volume(&self, name: &str) -> bool {
        self.host_volumes.as_ref().is_some_and(|all| all.contains_key(name))
    }
}

impl Cluster {
    pub async fn survey(nomad: Nomad) -> Result<Self> {
        if !is_name(nomad.namespace()) {
            return Err(
                Problem::new("--site-namespace is not a name").hint("use letters, digits and `-`")
            );
        }
        nomad.require_operator().await?;
        let version = oldest_server(&nomad).await?;
        if version < OLDEST {
            return Err(Problem::new(format!("this is Nomad {version}"))
                .hint(format!("use Nomad {OLDEST} or later")));
        }
        let mut listed: Vec<Value> = nomad.list("/v1/nodes").await?;
        listed.retain(|node| {
            node["Status"] == "ready" && node["SchedulingEligibility"] == "eligible"
        });
        let read = async |node: Value| {
            nomad
                .find::<Node>(&format!("/v1/node/{}", node["ID"].as_str().unwrap_or_default()))
                .await
        };
        let nodes: Vec<_> =
            stream::iter(listed).map(read).buffered(READS_AT_ONCE).try_collect().await?;
        let mut nodes: Vec<_> = nodes.into_iter().flatten().collect();
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Self { has_acls: nomad.has_acls().await, nomad, version, nodes })
    }

    pub fn namespace(&self) -> &str {
        self.nomad.namespace()
    }

    pub(super) fn at(&self, namespace: &str) -> Nomad {
        self.nomad.in_namespace(namespace.to_owned())
    }

    pub(super) fn nodes_in<'a>(&'a self, node_pool: &'a str) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |node| node_pool == "all" || node.node_pool == node_pool)
    }
}

async fn oldest_server(nomad: &Nomad) -> Result<Version> {
    let answer: Value = nomad.find("/v1/agent/members").await?.unwrap_or_default();
    let members = answer["Members"].as_array().into_iter().flatten();
    let is_local = |member: &&Value| {
        member["Status"] == "alive" && member["Tags"]["region"] == answer["ServerRegion"]
    };
    let version = |member: &Value| Version::parse(member["Tags"]["build"].as_str()?).ok();
    let oldest = members.filter(is_local).filter_map(version).min();
    let oldest = oldest.ok_or_else(|| {
        Problem::new("Nomad names no server with its version").hint("check NOMAD_ADDR")
    })?;
    Ok(Version::new(oldest.major, oldest.minor, oldest.patch))
}
