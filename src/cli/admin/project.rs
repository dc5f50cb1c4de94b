//! `outrider project`

use std::collections::HashMap;

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use crate::client::{Api, Resource};
use crate::problem::Result;

const COLUMNS: Columns = &[("NAME", "/name"), ("ID", "/id"), ("DESCRIPTION", "/description")];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the projects in which you have a right
    List,
    /// Show a project, with the workspaces in it that you may read
    Show { name: String },
    /// Create a project
    Create(Settings),
    /// Change a project's description
    Update(Settings),
    /// Give a project another name
    Rename {
        name: String,
        new_name: String,
        /// Go ahead even though the `sub` of its workspaces' cloud identities changes
        #[arg(long)]
        accept_new_subject: bool,
    },
    /// Delete a project that has no workspaces
    Delete { name: String },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

pub async fn find(api: &Api, name: &str) -> Result<Resource> {
    api.named("projects", "project", name).await
}

/// The projects of these names, as a relationship lists them.
pub async fn identifiers(api: &Api, names: &[impl AsRef<str>]) -> Result<Value> {
    let mut all = Vec::new();
    for name in names {
        all.push(json!({"type": "projects", "id": find(api, name.as_ref()).await?.id}));
    }
    Ok(Value::Array(all))
}

/// The name of each project that the caller may see, by its id.
pub async fn names(api: &Api) -> Result<HashMap<String, String>> {
    let all = api.list(&api.all("projects"), &[]).await?;
    Ok(all.iter().map(|found| (found.id.clone(), found.text("name").to_owned())).collect())
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let update = async |name: &str, attributes: Value| {
        let id = find(api, name).await?.id;
        api.update(&["projects", &id], resource("projects", attributes)).await
    };
    let (done, project) = match verb {
        Verb::List => {
            return Ok(Output::list(&api.list(&api.all("projects"), &[]).await?, COLUMNS));
        }
        Verb::Show { name } => {
            let project = find(api, &name).await?;
            let query = [("filter[project][id]", project.id.as_str())];
            let workspaces = api.list(&api.all("workspaces"), &query).await?;
            let mut shown = project.flat();
            shown["workspaces"] = workspaces.iter().map(|found| found.text("name")).collect();
            return Ok(Output::One(shown));
        }
        Verb::Create(Settings { name, description }) => {
            let data = resource("projects", json!({"name": name, "description": description}));
            ("Created", api.create(&api.all("projects"), data).await?)
        }
        Verb::Update(Settings { name, description }) => {
            ("Updated", update(&name, json!({"description": description})).await?)
        }
        Verb::Rename { name, new_name, accept_new_subject } => {
            let attributes = json!({"name": new_name, "accept-new-subject": accept_new_subject});
            let renamed = update(&name, attributes).await?;
            return Ok(Output::done(
                format!("Renamed the project {name} to {new_name}."),
                &renamed,
            ));
        }
        Verb::Delete { name } => {
            let project = find(api, &name).await?;
            api.delete(&["projects", &project.id]).await?;
            ("Deleted", project)
        }
    };
    Ok(Output::done(format!("{done} the project {}.", project.text("name")), &project))
}
