//! `outrider network`

use serde::Deserialize;
use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::project;
use super::values::resource;
use crate::client::Api;
use crate::problem::{Problem, Result};
use crate::protocol::{HostRule, NetworkMode, NetworkRules, Phase};

const ROUTE: &str = "network-rules";
const COLUMNS: Columns =
    &[("PHASE", "/phase"), ("OF", "/of"), ("MODE", "/mode"), ("ALLOWS", "/host")];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// Show the rules; for a workspace, also those of its project and pool
    Show(Owner),
    /// Change the mode, or the allowed hosts
    Set {
        #[command(flatten)]
        owner: Owner,
        #[command(flatten)]
        changes: Changes,
        /// Change only the rules of this phase [default: both]
        #[arg(long, value_name = "plan|apply")]
        phase: Option<Phase>,
    },
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Owner {
    /// The rules of this workspace
    #[arg(short, long, value_name = "NAME")]
    workspace: Option<String>,
    /// The rules of this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The rules of this pool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
pub struct Changes {
    /// What becomes of a host that is not allowed
    #[arg(long)]
    mode: Option<NetworkMode>,
    /// Add a name, *.NAME, an address, a range, @aws, @gcp or @azure; repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,
    /// Remove a host, as `show` prints it; repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    remove_host: Vec<HostRule>,
    /// Remove every host before adding any
    #[arg(long)]
    clear: bool,
}

impl Owner {
    /// Its collection, its id, and what to call it.
    async fn find(&self, api: &Api) -> Result<(&'static str, String, String)> {
        let (collection, noun, found) = match (&self.workspace, &self.project) {
            (Some(name), _) => ("workspaces", "workspace", api.workspace(name).await?),
            (_, Some(name)) => ("projects", "project", project::find(api, name).await?),
            _ => {
                let name = self.pool.as_deref().unwrap_or_default();
                ("agent-pools", "pool", api.named("agent-pools", "pool", name).await?)
            }
        };
        let title = format!("the {noun} {}", found.text("name"));
        Ok((collection, found.id, title))
    }
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let (Verb::Show(owner) | Verb::Set { owner, .. }) = &verb;
    let (collection, id, title) = owner.find(api).await?;
    let route = [collection, &id, ROUTE];
    let stored = api.read(&route).await?.attributes;
    let Verb::Set { changes, phase, .. } = verb else {
        return Ok(Output::List(rows(&stored, &title), COLUMNS));
    };
    let mut all = Vec::new();
    for phase in phase.map_or(vec![Phase::Plan, Phase::Apply], |phase| vec![phase]) {
        all.push((phase, NetworkRules::deserialize(&stored[phase.as_str()])?));
    }
    let is_listed = |host: &&HostRule| all.iter().any(|(_, rules)| rules.allow.contains(host));
    if let Some(host) = changes.remove_host.iter().find(|host| !is_listed(host)) {
        return Err(Problem::new(format!("{title} does not list {host}"))
            .hint("`outrider network show` prints what it lists"));
    }
    let (mut attributes, mut outcomes) = (json!({}), Vec::new());
    for (phase, mut rules) in all {
        changes.apply_to(&mut rules);
        outcomes.push(match (rules.mode, rules.allow.len()) {
            (NetworkMode::Open, 1..) => format!("{phase}: open, so its hosts have no effect"),
            (NetworkMode::Open, 0) => format!("{phase}: open"),
            (mode, count) => format!("{phase}: {mode}, allowing {count}"),
        });
        attributes[phase.as_str()] = json!(rules);
    }
    let changed = api.update(&route, resource(ROUTE, attributes)).await?;
    Ok(Output::done(format!("Changed the rules of {title} ({}).", outcomes.join("; ")), &changed))
}

impl Changes {
    fn apply_to(&self, rules: &mut NetworkRules) {
        rules.mode = self.mode.unwrap_or(rules.mode);
        rules.allow.retain(|host| !self.clear && !self.remove_host.contains(host));
        for host in &self.allow_host {
            if !rules.allow.contains(host) {
                rules.allow.push(host.clone());
            }
        }
    }
}

/// One row for each host of each level, and one for a level that has none.
fn rows(stored: &Value, title: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    for phase in ["plan", "apply"] {
        let mut own = stored[phase].clone();
        own["of"] = json!(title);
        let in_force = stored["in-force"][phase].as_array().into_iter().flatten();
        for level in in_force.filter(|level| level["of"] != title).chain([&own]) {
            let hosts = level["allow"].as_array().filter(|hosts| !hosts.is_empty());
            for host in hosts.map_or(&[Value::Null][..], Vec::as_slice) {
                rows.push(
                    json!({"phase": phase, "of": level["of"], "mode": level["mode"], "host": host}),
                );
            }
        }
    }
    rows
}
