//! `outrider drift`

use std::time::Duration;

use serde_json::{Value, json};

use super::matching;
use super::output::{Columns, Output};
use crate::checks::Finding;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

const PAUSE: Duration = Duration::from_millis(500);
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
    Check {
        /// * stands for any text
        workspace: String,
        /// Wait for the results, and fail unless all are in sync
        #[arg(long)]
        wait: bool,
    },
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
        Verb::Check { workspace, wait: false } if !matching::is_pattern(&workspace) => {
            let run = queue(api, &api.workspace(&workspace).await?).await?;
            Ok(Output::done(format!("Queued a drift check of {workspace} as {}.", run.id), &run))
        }
        Verb::Check { workspace, wait } => {
            let mut checks = Vec::new();
            for workspace in matching::workspaces(api, &workspace).await? {
                checks.push((queue(api, &workspace).await, workspace));
            }
            let mut findings = Vec::new();
            for (queued, workspace) in checks {
                let outcome = match queued {
                    Ok(run) if wait => await_result(api, run).await,
                    queued => queued.map(|run| format!("queued {}", run.id)),
                };
                findings.push(Finding::from(outcome).about(workspace.text("name")));
            }
            Ok(Output::Findings(findings))
        }
    }
}

async fn queue(api: &Api, workspace: &Resource) -> Result<Resource> {
    Resource::of(api.act(&["workspaces", &workspace.id], "assess", json!({})).await?["data"].take())
}

async fn await_result(api: &Api, mut run: Resource) -> Result<String> {
    while ["pending", "plan_queued", "planning"].contains(&run.text("status")) {
        tokio::time::sleep(PAUSE).await;
        run = api.read(&["runs", &run.id]).await?;
    }
    let problem = match run.text("status") {
        "planned_and_finished" if run.is("has-changes") => "it has drifted".to_owned(),
        "planned_and_finished" => return Ok("in sync".to_owned()),
        status => format!("its check is {status}"),
    };
    Err(Problem::new(problem).hint(format!("see `outrider runs logs {}`", run.id)))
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
