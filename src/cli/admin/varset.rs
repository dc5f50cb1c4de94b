//! `outrider varset`

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use super::{project, workspace};
use crate::client::{Api, Resource};
use crate::problem::Result;

const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("GLOBAL", "/global"),
    ("PRIORITY", "/priority"),
    ("WORKSPACES", "/workspaces"),
    ("PROJECTS", "/projects"),
    ("DESCRIPTION", "/description"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the variable sets
    List,
    /// Show a set; `outrider variable list --varset NAME` shows its variables
    Show { name: String },
    /// Create a set
    Create(Settings),
    /// Change the settings that are given
    Update(Settings),
    /// Delete a set and its variables
    Delete { name: String },
    /// Give a set's variables to workspaces or projects
    Attach(Attachment),
    /// Take them away again
    Detach(Attachment),
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Every workspace gets it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    global: Option<bool>,
    /// Its values win over a workspace's and a run's own
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    priority: Option<bool>,
}

#[derive(Debug, clap::Args)]
pub struct Attachment {
    name: String,
    /// Names, or patterns in which * stands for any text
    #[arg(required_unless_present = "projects", value_name = "WORKSPACE")]
    workspaces: Vec<String>,
    /// Every workspace that is in this project, now or later; repeatable
    #[arg(long = "project", value_name = "PROJECT")]
    projects: Vec<String>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let find = async |name: &str| api.named("varsets", "varset", name).await;
    let done = |verb: &str, set: Resource| {
        Ok(Output::done(format!("{verb} the variable set {}.", set.text("name")), &set))
    };
    let attach = async |method: Method, attachment: Attachment| {
        let set = find(&attachment.name).await?;
        let workspaces = workspace::identifiers(api, &attachment.workspaces).await?;
        let projects = project::identifiers(api, &attachment.projects).await?;
        for (kind, named) in [("workspaces", workspaces), ("projects", projects)] {
            if named != json!([]) {
                let route = ["varsets", &set.id, "relationships", kind];
                api.change(method.clone(), &route, named).await?;
            }
        }
        Ok::<_, crate::problem::Problem>(set)
    };
    match verb {
        Verb::List => {
            let sets = api.list(&api.all("varsets"), &[]).await?;
            Ok(Output::List(with_workspaces(api, &sets).await?, COLUMNS))
        }
        Verb::Show { name } => {
            let mut shown = with_workspaces(api, &[find(&name).await?]).await?;
            Ok(Output::One(shown.pop().unwrap_or_default()))
        }
        Verb::Create(settings) => {
            done("Created", api.create(&api.all("varsets"), settings.data()).await?)
        }
        Verb::Update(settings) => {
            let id = find(&settings.name).await?.id;
            done("Updated", api.update(&["varsets", &id], settings.data()).await?)
        }
        Verb::Delete { name } => {
            let set = find(&name).await?;
            api.delete(&["varsets", &set.id]).await?;
            done("Deleted", set)
        }
        Verb::Attach(attachment) => done("Attached", attach(Method::POST, attachment).await?),
        Verb::Detach(attachment) => done("Detached", attach(Method::DELETE, attachment).await?),
    }
}

async fn with_workspaces(api: &Api, sets: &[Resource]) -> Result<Vec<Value>> {
    let workspaces = api.list(&api.all("workspaces"), &[]).await?;
    let names: HashMap<_, _> =
        workspaces.iter().map(|found| (found.id.as_str(), found.text("name"))).collect();
    let projects = project::names(api).await?;
    let shown = |set: &Resource| {
        let mut shown = set.flat();
        let ids = set.all_related("workspaces").into_iter();
        shown["workspaces"] = ids.map(|id| names.get(id).copied().unwrap_or(id)).collect();
        let ids = set.all_related("projects").into_iter();
        shown["projects"] = ids.filter_map(|id| projects.get(id).cloned()).collect();
        shown
    };
    Ok(sets.iter().map(shown).collect())
}

impl Settings {
    fn data(&self) -> Value {
        let Self { name, description, global, priority } = self;
        let attributes = json!({"name": name, "description": description, "global": global, "priority": priority});
        resource("varsets", attributes)
    }
}
