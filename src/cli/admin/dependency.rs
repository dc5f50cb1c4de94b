//! `outrider dependency`

use serde_json::json;

use super::output::{Columns, Output};
use crate::client::{Api, Resource, link};
use crate::problem::{Problem, Result};

const COLUMNS: Columns = &[
    ("WORKSPACE", "/workspace-name"),
    ("DEPENDS ON", "/source-name"),
    ("RUN TRIGGER", "/has-run-trigger"),
    ("READS STATE", "/reads-state"),
    ("WHY ITS PLAN WAITS", "/plan-waits-because"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the dependencies between the workspaces that you may read
    List {
        /// Only those of this workspace, and those on it
        workspace: Option<String>,
    },
    /// Add a run trigger: plan a workspace whenever an apply has changed another's outputs
    Add(Pair),
    /// Remove a run trigger
    Remove(Pair),
}

#[derive(Debug, clap::Args)]
pub struct Pair {
    /// The workspace that depends on the other
    workspace: String,
    /// The workspace that it depends on
    #[arg(long, value_name = "SOURCE")]
    on: String,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List { workspace } => {
            let mut all = api.list(&api.all("dependencies"), &[]).await?;
            if let Some(name) = workspace {
                let id = api.workspace(&name).await?.id;
                all.retain(|it| it.related("workspace") == id || it.related("source") == id);
            }
            Ok(Output::list(&all, COLUMNS))
        }
        Verb::Add(Pair { workspace, on }) => {
            let (dependent, source) = (api.workspace(&workspace).await?, api.workspace(&on).await?);
            let trigger = add_trigger(api, &dependent.id, &source.id).await?;
            Ok(Output::done(format!("Added the run trigger of {workspace} on {on}."), &trigger))
        }
        Verb::Remove(Pair { workspace, on }) => {
            let route = ["workspaces", &api.workspace(&workspace).await?.id, "run-triggers"];
            let triggers = api.list(&route, &[("filter[run-trigger][type]", "inbound")]).await?;
            let trigger =
                triggers.iter().find(|it| it.text("sourceable-name").eq_ignore_ascii_case(&on));
            let trigger = trigger.ok_or_else(|| {
                Problem::new(format!("{workspace} has no run trigger on {on}")).hint(
                    "a dependency that comes from reading a state ends with the first apply that does not read it",
                )
            })?;
            api.delete(&["run-triggers", &trigger.id]).await?;
            Ok(Output::done(format!("Removed the run trigger of {workspace} on {on}."), trigger))
        }
    }
}

/// Takes the ids of the two workspaces.
pub async fn add_trigger(api: &Api, workspace: &str, source: &str) -> Result<Resource> {
    let relationships = json!({"sourceable": link("workspaces", source)});
    let data = json!({"type": "run-triggers", "relationships": relationships});
    api.create(&["workspaces", workspace, "run-triggers"], data).await
}
