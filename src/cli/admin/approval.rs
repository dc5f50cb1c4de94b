//! `outrider approval`

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use super::{matching, project};
use crate::client::{Api, Resource};
use crate::problem::{Explain, Result};

const COLUMNS: Columns =
    &[("ID", "/id"), ("ON", "/on"), ("COUNT", "/count"), ("TEAMS", "/teams"), ("WHEN", "/when")];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// Add a rule: no plan is applied until so many members of these teams have approved it
    Require {
        #[command(flatten)]
        place: Place,
        /// A team whose members may approve; repeatable
        #[arg(long = "team", value_name = "TEAM", required = true, value_delimiter = ',')]
        teams: Vec<String>,
        /// How many approvals; the run's author never counts
        #[arg(long, value_name = "N", default_value = "1")]
        count: usize,
        /// Which plans need them: all, those that destroy or replace, or those that a policy picks
        #[arg(long, value_parser = ["always", "destroy", "policy"], default_value = "always")]
        when: String,
    },
    /// List the rules of a project, or those of a workspace with its project's
    List(Place),
    /// Remove a rule
    Remove { id: String },
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Place {
    /// For this workspace; * stands for any text
    #[arg(long, short, value_name = "NAME")]
    workspace: Option<String>,
    /// For every workspace in this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
}

impl Place {
    /// The API's collection, and those of its members that are meant.
    async fn find(&self, api: &Api) -> Result<(&'static str, Vec<Resource>)> {
        Ok(match (&self.project, self.workspace.as_deref()) {
            (Some(name), _) => ("projects", vec![project::find(api, name).await?]),
            (None, name) => {
                ("workspaces", matching::workspaces(api, name.unwrap_or_default()).await?)
            }
        })
    }
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let mut rows = Vec::new();
    match verb {
        Verb::Require { place, teams, count, when } => {
            let (kind, places) = place.find(api).await?;
            let data =
                resource("approval-rules", json!({"count": count, "teams": teams, "when": when}));
            for place in &places {
                let added = api.create(&[kind, &place.id, "approval-rules"], data.clone()).await;
                let name = place.text("name");
                rows.push(row(
                    &added.explain(format_args!("cannot add the rule to {name}"))?,
                    place,
                ));
            }
        }
        Verb::List(place) => {
            let (kind, places) = place.find(api).await?;
            for place in &places {
                let rules = api.list(&[kind, &place.id, "approval-rules"], &[]).await?;
                rows.extend(rules.iter().map(|rule| row(rule, place)));
            }
        }
        Verb::Remove { id } => {
            api.delete(&["approval-rules", &id])
                .await
                .explain(format_args!("cannot remove {id}"))?;
            return Ok(Output::Done(format!("Removed {id}."), json!({"id": id})));
        }
    }
    Ok(Output::List(rows, COLUMNS))
}

fn row(rule: &Resource, place: &Resource) -> Value {
    let (mut row, name) = (rule.flat(), place.text("name"));
    let is_inherited = ![rule.related("workspace"), rule.related("project")].contains(&&*place.id);
    row["on"] =
        json!(if is_inherited { format!("the project of {name}") } else { name.to_owned() });
    row
}
