//! `outrider pool`

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::project;
use super::token::{self, NewToken};
use super::values::{items, resource};
use crate::client::{Api, Resource, canary};
use crate::problem::Result;

const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("DRIVER", "/driver"),
    ("NAMESPACE", "/nomad-namespace"),
    ("JOB", "/nomad-job"),
    ("AGENTS", "/agent-count"),
    ("CAP", "/max-agents"),
    ("IMAGES", "/images"),
];

const AGENT_COLUMNS: Columns =
    &[("NAME", "/name"), ("STATUS", "/status"), ("RUN", "/run"), ("LAST CALL", "/last-ping-at")];

const TOKEN_COLUMNS: Columns = &[
    ("ID", "/id"),
    ("DESCRIPTION", "/description"),
    ("CREATED", "/created-at"),
    ("EXPIRES", "/expired-at"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the pools
    List,
    /// Show a pool
    Show { name: String },
    /// List a pool's idle and busy agents
    Agents { name: String },
    /// Run a canary in a pool, or in each, and list what is wrong
    Check { name: Option<String> },
    /// Create a pool; without --namespace, someone else starts its agents
    Create(Settings),
    /// Change the settings that are given; an empty value unsets one
    Update(Settings),
    /// Delete a pool that no workspace uses
    Delete { name: String },
    /// Manage the tokens of agents that someone else starts
    #[command(subcommand)]
    Token(TokenVerb),
}

#[derive(Debug, clap::Subcommand)]
pub enum TokenVerb {
    /// List a pool's tokens
    List { pool: String },
    /// Make a token, and print it
    Create {
        pool: String,
        #[command(flatten)]
        token: NewToken,
    },
    /// End a token at once
    Revoke { id: String },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// The Nomad namespace in which its agents are dispatched
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// The parameterized job in that namespace
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// How many of its agents may run at once
    #[arg(long, value_name = "N")]
    max_agents: Option<u32>,
    /// The images that its workspaces may pick; the first is the default
    #[arg(long, value_name = "IMAGE,…")]
    images: Option<String>,
    /// Admit only agents that show their Nomad workload identity
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    require_identity: Option<bool>,
    /// Open it only to these projects and to the workspaces that it already allows, or * for all
    #[arg(long, value_name = "PROJECT,…")]
    projects: Option<String>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let find = async |name: &str| api.named("agent-pools", "pool", name).await;
    let (done, pool) = match verb {
        Verb::List => {
            return Ok(Output::list(&api.list(&api.all("agent-pools"), &[]).await?, COLUMNS));
        }
        Verb::Show { name } => {
            let (pool, names) = (find(&name).await?, project::names(api).await?);
            let allowed = pool.all_related("allowed-projects").into_iter();
            let mut shown = pool.flat();
            shown["projects"] = allowed.filter_map(|id| names.get(id).cloned()).collect();
            return Ok(Output::One(shown));
        }
        Verb::Agents { name } => {
            let agents = api.list(&["agent-pools", &find(&name).await?.id, "agents"], &[]).await?;
            let with_run = |agent: &Resource| {
                let mut row = agent.flat();
                row["run"] = json!(agent.related("run"));
                row
            };
            return Ok(Output::List(agents.iter().map(with_run).collect(), AGENT_COLUMNS));
        }
        Verb::Check { name: Some(name) } => {
            return Ok(Output::Findings(canary::check_pool(api, &find(&name).await?).await));
        }
        Verb::Check { name: None } => return Ok(Output::Findings(canary::check_pools(api).await)),
        Verb::Create(settings) => {
            ("Created", api.create(&api.all("agent-pools"), settings.data(api).await?).await?)
        }
        Verb::Update(settings) => {
            let id = find(&settings.name).await?.id;
            ("Updated", api.update(&["agent-pools", &id], settings.data(api).await?).await?)
        }
        Verb::Delete { name } => {
            let pool = find(&name).await?;
            api.delete(&["agent-pools", &pool.id]).await?;
            ("Deleted", pool)
        }
        Verb::Token(TokenVerb::List { pool }) => {
            let route = ["agent-pools", &find(&pool).await?.id, "authentication-tokens"];
            return Ok(Output::list(&api.list(&route, &[]).await?, TOKEN_COLUMNS));
        }
        Verb::Token(TokenVerb::Create { pool, token }) => {
            return token.create(api, ["agent-pools", &find(&pool).await?.id], None).await;
        }
        Verb::Token(TokenVerb::Revoke { id }) => return token::revoke(api, &id).await,
    };
    Ok(Output::done(format!("{done} the pool {}.", pool.text("name")), &pool))
}

impl Settings {
    async fn data(&self, api: &Api) -> Result<Value> {
        let attributes = json!({
            "name": self.name,
            "nomad-namespace": self.namespace,
            "nomad-job": self.job,
            "max-agents": self.max_agents,
            "images": self.images.as_deref().map(items),
            "require-identity": self.require_identity,
            "organization-scoped": self.projects.as_deref().map(|names| ["", "*"].contains(&names)),
        });
        let mut data = resource("agent-pools", attributes);
        if let Some(names) = self.projects.as_deref() {
            let names = if names == "*" { Vec::new() } else { items(names) };
            let projects = project::identifiers(api, &names).await?;
            data["relationships"] = json!({"allowed-projects": {"data": projects}});
        }
        Ok(data)
    }
}
