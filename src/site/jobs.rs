//! The files of `jobs/`, with a site's values, as this cluster's Nomad takes them.

use std::collections::BTreeMap;
use std::fmt::Write;

use semver::Version;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::record::Site;
use super::values::DEFAULT_POOL;
use crate::cli_config::syntax;
use crate::problem::{Explain, Result};

pub const SERVER: &str = "outrider-server";
pub const PROXY: &str = "outrider-proxy";
pub const AGENT: &str = "outrider-agent";

const SERVER_FILE: &str = include_str!("../../jobs/server.nomad.hcl");
const PROXY_FILE: &str = include_str!("../../jobs/proxy.nomad.hcl");
const AGENT_FILE: &str = include_str!("../../jobs/agent.nomad.hcl");
const POLICY_FILE: &str = include_str!("../../jobs/dispatcher.policy.hcl");

/// Each file of `jobs/`, by name.
pub const FILES: [(&str, &str); 9] = [
    ("server.nomad.hcl", SERVER_FILE),
    ("proxy.nomad.hcl", PROXY_FILE),
    ("agent.nomad.hcl", AGENT_FILE),
    ("dispatcher.policy.hcl", POLICY_FILE),
    ("dispatcher.nomad.hcl", include_str!("../../jobs/dispatcher.nomad.hcl")),
    ("pool-agent.nomad.hcl", include_str!("../../jobs/pool-agent.nomad.hcl")),
    ("server.namespace.hcl", include_str!("../../jobs/server.namespace.hcl")),
    ("agents.namespace.hcl", include_str!("../../jobs/agents.namespace.hcl")),
    ("agents.node-pool.hcl", include_str!("../../jobs/agents.node-pool.hcl")),
];

const DISCONNECT_BLOCK: Version = Version::new(1, 8, 0);
const DEREGISTER_CAPABILITY: Version = Version::new(1, 11, 2);

/// A job file and its variables.
pub struct Job {
    pub id: &'static str,
    pub namespace: String,
    pub source: String,
    /// In the syntax of a `-var-file`.
    pub variables: String,
}

/// Replaces what an older Nomad lacks.
pub fn fitted(file: &str, nomad: &Version) -> String {
    let mut file = file.to_owned();
    if *nomad < DEREGISTER_CAPABILITY {
        file = file.replace("deregister-job", "submit-job");
    }
    if *nomad < DISCONNECT_BLOCK
        && let Some((before, block)) = file.split_once("disconnect {")
        && let Some((_, after)) = block.split_once('}')
    {
        file = format!("{before}max_client_disconnect = \"720h\"{after}");
    }
    file
}

/// What the server may do, in the namespaces of these pools.
pub fn policy<'a>(namespaces: impl IntoIterator<Item = &'a str>, nomad: &Version) -> String {
    let rules = fitted(POLICY_FILE, nomad);
    namespaces.into_iter().map(|namespace| rules.replace("outrider-agents", namespace)).collect()
}

fn quote(text: &str) -> String {
    syntax::quote(text).replace('%', "\\u0025")
}

impl Job {
    fn new(id: &'static str, file: &str, namespace: &str, site: &Site, cluster: &Cluster) -> Self {
        let source = fitted(file, &cluster.version);
        let job = Self { id, namespace: namespace.to_owned(), source, variables: String::new() };
        let has_registry = site.values.get("registry_username").map(|_| "true");
        job.with("namespace", Some(namespace))
            .with("driver", Some(site.values.driver()))
            .with("registry_auth", has_registry)
    }

    /// `secrets_index` is that of the variable with the server's secrets, so that a change of those
    /// replaces the servers.
    pub fn server(site: &Site, cluster: &Cluster, secrets_index: u64) -> Self {
        let values = &site.values;
        let mut job = Self::new(SERVER, SERVER_FILE, cluster.namespace(), site, cluster)
            .running_outrider(site);
        for (name, value) in values.under("server").filter(|(name, _)| !name.contains('.')) {
            job = job.with(name, Some(value));
        }
        job.with("hostname", values.get("hostname"))
            .with("agent_namespace", Some(values.namespace_of(DEFAULT_POOL)))
            .with("max_agents", values.of_pool(DEFAULT_POOL, "max_agents"))
            .with("reads_secrets", Some("true"))
            .with("revision", Some(&format!("{}.{secrets_index}", site.generation)))
            .with_settings(values.server_settings())
    }

    pub fn proxy(site: &Site, cluster: &Cluster) -> Option<Self> {
        let values = &site.values;
        let job = Self::new(PROXY, PROXY_FILE, cluster.namespace(), site, cluster)
            .with("hostname", Some(values.get("hostname")?))
            .with("node_pool", values.get("server.node_pool"))
            .with("nginx_image", values.get("proxy.image"))
            .with("nginx_binary", values.get("proxy.binary"));
        Some(job)
    }

    pub fn agent(site: &Site, cluster: &Cluster, pool: &str) -> Self {
        let (values, block) = (&site.values, format!("pool.{pool}"));
        let mut job = Self::new(AGENT, AGENT_FILE, values.namespace_of(pool), site, cluster)
            .running_outrider(site);
        let is_variable =
            |name: &str| !name.contains('.') && !["namespace", "max_agents"].contains(&name);
        for (name, value) in values.under(&block).filter(|(name, _)| is_variable(name)) {
            job = job.with(name, Some(value));
        }
        job.with_settings(values.under(&format!("{block}.settings")).collect())
    }

    fn running_outrider(self, site: &Site) -> Self {
        let ca = Some(site.ca.as_str()).filter(|ca| !ca.is_empty());
        self.with("image", site.values.get("image"))
            .with("binary", site.values.get("binary"))
            .with("ca", ca)
    }

    /// Nomad converts the text wherever it needs a number or a Boolean.
    fn with(mut self, name: &str, value: Option<&str>) -> Self {
        if let Some(value) = value {
            let _ = writeln!(self.variables, "{name} = {}", quote(value).replace("\\u000a", "\\n"));
        }
        self
    }

    fn with_settings(mut self, settings: BTreeMap<&str, &str>) -> Self {
        let lines: String = settings
            .iter()
            .map(|(name, value)| format!("  {} = {}\n", quote(name), quote(value)))
            .collect();
        if !lines.is_empty() {
            let _ = writeln!(self.variables, "settings = {{\n{lines}}}");
        }
        self
    }

    /// The job as Nomad's API takes it.
    pub async fn parse(&self, cluster: &Cluster) -> Result<Value> {
        let request = json!({"JobHCL": self.source, "Variables": self.variables});
        let parsed = cluster.nomad.put("/v1/jobs/parse", &[], &request).await;
        parsed.explain(format_args!("Nomad cannot read the job {} with the site's values", self.id))
    }
}
