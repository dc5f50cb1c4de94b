//! Checks that the nodes have what each job needs, and names the client settings that they lack.

use super::cluster::{Cluster, Node};
use super::record::Site;
use crate::checks::Finding;
use crate::problem::Problem;

const DEFAULT_KILL_TIMEOUT_SECONDS: u64 = 30;
const MAX_NAMED_NODES: usize = 10;

/// What one job asks of a node.
struct Need<'a> {
    subject: String,
    place: String,
    nodes: Vec<&'a Node>,
    /// A host volume's name, the usual path for it, and its owner.
    volume: Option<(&'a str, &'a str, &'a str)>,
}

pub fn check_server_nodes(site: &Site, cluster: &Cluster) -> Vec<Finding> {
    let values = &site.values;
    let node_pool = values.get("server.node_pool").unwrap_or("default");
    let in_pool = |subject: &str| Need {
        subject: subject.to_owned(),
        place: in_node_pool(node_pool),
        nodes: cluster.nodes_in(node_pool).collect(),
        volume: None,
    };
    let mut needs = vec![match values.get("server.node") {
        None => in_pool("servers"),
        Some(name) => Need {
            subject: "server".to_owned(),
            place: format!(
                "no node `{name}` can take work\nhint: start it, or correct `server.node`"
            ),
            nodes: cluster.nodes.iter().filter(|node| node.name == name).collect(),
            volume: Some((
                values.get("server.host_volume").unwrap_or("outrider-server"),
                "/var/lib/outrider/server",
                "65534",
            )),
        },
    }];
    needs.extend(values.get("hostname").map(|_| in_pool("proxy")));
    let mut findings: Vec<_> = needs.iter().flat_map(|need| need.check(values.driver())).collect();
    if !cluster.has_acls {
        let problem =
            Problem::new("Nomad has ACLs off, so whoever reaches it can read the site's secrets");
        findings.push(Finding::warning(
            problem.hint("add `acl { enabled = true }` to its configuration"),
        ));
    }
    findings
}

pub fn check_agent_nodes(site: &Site, previous: &Site, cluster: &Cluster) -> Vec<Finding> {
    let (values, mut findings) = (&site.values, Vec::new());
    for pool in values.pools() {
        let node_pool = values.of_pool(pool, "node_pool").unwrap_or("default");
        let owner = if values.driver() == "docker" { "root" } else { "65534" };
        let need = Need {
            subject: format!("pool {pool}"),
            place: in_node_pool(node_pool),
            nodes: cluster.nodes_in(node_pool).collect(),
            volume: Some((
                values.of_pool(pool, "host_volume").unwrap_or("outrider-agent"),
                "/var/lib/outrider/agent",
                owner,
            )),
        };
        findings.extend(need.check(values.driver()));
        let advice = unseen_settings(site, previous, pool).into_iter();
        findings.extend(advice.map(|problem| Finding::warning(problem).about(&need.subject)));
    }
    findings
}

/// Nomad does not report these settings of a client. So each is named once, when it begins to matter.
fn unseen_settings(site: &Site, previous: &Site, pool: &str) -> Vec<Problem> {
    let (values, mut advice) = (&site.values, Vec::new());
    let is_new = |key| previous.values.of_pool(pool, key) != values.of_pool(pool, key);
    if values.driver() == "docker" && (is_new("node_pool") || previous.values.driver() != "docker")
    {
        let problem = Problem::new(
            "by default Nomad deletes the agents' image after three idle minutes, and the next run has to pull it",
        );
        advice.push(problem.hint(add_to_clients(
            "plugin \"docker\" {\n  config {\n    gc { image_delay = \"720h\" }\n  }\n}",
        )));
    }
    if previous.values.pools().contains(pool)
        && ["data_dir", "host_volume", "node_pool"].into_iter().any(is_new)
    {
        let problem = Problem::new("no agent will look in the old rescue directories any more");
        advice.push(problem.hint("recover each lost apply first, or copy the files of `rescue/`"));
    }
    let is_long = |text: &&str| {
        humantime::parse_duration(text).is_ok_and(|it| it.as_secs() > DEFAULT_KILL_TIMEOUT_SECONDS)
    };
    if let Some(timeout) =
        values.of_pool(pool, "kill_timeout").filter(is_long).filter(|_| is_new("kill_timeout"))
    {
        let problem = Problem::new("by default Nomad shortens a kill timeout to 30s, in silence");
        advice.push(
            problem.hint(add_to_clients(&format!(
                "client {{\n  max_kill_timeout = \"{timeout}\"\n}}"
            ))),
        );
    }
    advice
}

fn add_to_clients(block: &str) -> String {
    format!("have this in the clients' configuration, and restart Nomad there:\n{block}")
}

fn in_node_pool(node_pool: &str) -> String {
    let remedy = add_to_clients(&format!("client {{\n  node_pool = \"{node_pool}\"\n}}"));
    format!("no node of the node pool `{node_pool}` can take work\nhint: {remedy}")
}

impl Need<'_> {
    /// A node that lacks something gets no work, which is a failure only if no node is left.
    fn check(&self, driver: &str) -> Vec<Finding> {
        if self.nodes.is_empty() {
            return vec![Finding::failed(Problem::new(&self.place)).about(&self.subject)];
        }
        let volume = self.volume.filter(|_| driver != "raw_exec");
        let has_volume = |node: &Node| volume.is_none_or(|(name, ..)| node.has_volume(name));
        let fit = self.names(|node| node.has_driver(driver) && has_volume(node));
        let mut problems = Vec::new();
        if let Some(nodes) = self.names(|node| !node.has_driver(driver)) {
            let remedy = match driver {
                "raw_exec" => {
                    add_to_clients("plugin \"raw_exec\" {\n  config { enabled = true }\n}")
                }
                "docker" => "start Docker there, and let Nomad use its socket".to_owned(),
                _ => "run Nomad's client as root there".to_owned(),
            };
            problems.push(
                Problem::new(format!("the driver {driver} is off or unhealthy on {nodes}"))
                    .hint(remedy),
            );
        }
        if let (Some(nodes), Some((name, path, owner))) =
            (self.names(|node| !has_volume(node)), volume)
        {
            let block = add_to_clients(&format!(
                "client {{\n  host_volume \"{name}\" {{ path = \"{path}\" }}\n}}"
            ));
            let remedy = format!("run `install -d -o {owner} {path}` there, {block}");
            problems.push(
                Problem::new(format!("the host volume `{name}` is missing on {nodes}"))
                    .hint(remedy),
            );
        }
        let verdict = if fit.is_some() { Finding::warning } else { Finding::failed };
        let passed = fit.map(|nodes| Finding::passed(format!("{driver} on {nodes}")));
        passed
            .into_iter()
            .chain(problems.into_iter().map(verdict))
            .map(|it| it.about(&self.subject))
            .collect()
    }

    fn names(&self, is_wanted: impl Fn(&Node) -> bool) -> Option<String> {
        let names: Vec<_> =
            self.nodes.iter().filter(|node| is_wanted(node)).map(|node| &*node.name).collect();
        match names.len() {
            0 => None,
            1..=MAX_NAMED_NODES => Some(names.join(", ")),
            count => Some(format!(
                "{} and {} more",
                names[..MAX_NAMED_NODES].join(", "),
                count - MAX_NAMED_NODES
            )),
        }
    }
}
