//! `outrider drift`

use serde_json::{Value, json};

use super::output::{Columns, Output};
use crate::client::{Api, Resource};
use crate::problem::Result;

const COLUMNS: Columns = &[
    ("WORKSPACE", "/workspace"),
    ("EVERY", "/interval"),
    ("RESULT", "/result"),
    ("CHECKED", "/created-at"),
    ("RUN", "/run"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// Show the last check of each workspace that you may read
    List,
    /// Queue a check now; `outrider workspace update --drift` sets the schedule
    Check { workspace: String },
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List => {
            let mut rows = Vec::new();
            for workspace in api.list(&api.all("workspaces"), &[]).await? {
                rows.push(row(api, &workspace).await?);
            }
            Ok(Output::List(rows, COLUMNS))
        }
        Verb::Check { workspace } => {
            let id = api.workspace(&workspace).await?.id;
            let mut answer = api.act(&["workspaces", &id], "assess", json!({})).await?;
            let run = Resource::of(answer["data"].take())?;
            Ok(Output::done(format!("Queued a drift check of {workspace} as {}.", run.id), &run))
        }
    }
}

async fn row(api: &Api, workspace: &Resource) -> Result<Value> {
    let check = match workspace.related("current-assessment-result") {
        "" => None,
        id => Some(api.read(&["assessment-results", id]).await?),
    };
    let result = |check: &Resource| {
        if !check.is("succeeded") {
            "failed"
        } else if check.is("drifted") {
            "drifted"
        } else {
            "in sync"
        }
    };
    Ok(json!({
        "workspace": workspace.text("name"),
        "interval": workspace.is("assessments-enabled").then(|| workspace.text("assessment-interval")),
        "result": check.as_ref().map(result),
        "created-at": check.as_ref().map(|check| check.text("created-at")),
        "run": check.as_ref().map(|check| check.related("run")),
    }))
}
