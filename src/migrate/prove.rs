//! Proves a move: a plan in each copy, which must find nothing to change.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use globset::GlobMatcher;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::ledger::Ledger;
use super::pass::show_progress;
use crate::checks::Finding;
use crate::client::{Api, Resource, link};
use crate::problem::{Problem, Result};

const AT_ONCE: usize = 8;
const PAUSE: Duration = Duration::from_millis(500);
const ENDS: [&str; 5] =
    ["planned_and_finished", "errored", "canceled", "force_canceled", "discarded"];

/// Plans in the workspaces that match one of `patterns`, or without any in every copy.
pub(crate) async fn prove(
    api: &Api,
    patterns: &[GlobMatcher],
    limit: Duration,
) -> Result<Vec<Finding>> {
    let (ledger, mut workspaces) =
        (Ledger::read(api, true).await?, api.list(&api.all("workspaces"), &[]).await?);
    let matches = |pattern: &GlobMatcher, it: &Resource| pattern.is_match(it.text("name"));
    if let Some(odd) = patterns.iter().find(|glob| !workspaces.iter().any(|it| matches(glob, it))) {
        return Err(Problem::new(format!("no workspace matches `{}`", odd.glob())));
    }
    workspaces.retain(|it| match patterns {
        [] => ledger.milestone(&it.id).is_some(),
        _ => patterns.iter().any(|pattern| matches(pattern, it)),
    });
    if workspaces.is_empty() {
        return Err(
            Problem::new("no workspace has been copied").hint("run `outrider migrate copy`")
        );
    }
    let prove_one = async |workspace: &Resource| {
        let name = workspace.text("name");
        show_progress(&format!("  plan in {name}"));
        Finding::from(plan(api, workspace, limit).await.map(|()| "no changes".to_owned()))
            .about(name)
    };
    Ok(stream::iter(&workspaces).map(prove_one).buffered(AT_ONCE).collect().await)
}

async fn plan(api: &Api, workspace: &Resource, limit: Duration) -> Result<()> {
    let is_local = workspace.text("execution-mode") == "local";
    if is_local || workspace.related("current-configuration-version").is_empty() {
        let cause =
            if is_local { "it plans on its users' machines" } else { "it has no configuration" };
        return Err(Problem::new(format!("not proven, since {cause}"))
            .hint("point its folder here, and run `terraform plan -lock=false`"));
    }
    let data = json!({
        "type": "runs",
        "attributes": {"plan-only": true, "message": "The proof of `outrider migrate`"},
        "relationships": {"workspace": link("workspaces", &workspace.id)},
    });
    let (mut run, deadline) = (api.create(&["runs"], data).await?, Instant::now() + limit);
    let (id, mut pause) = (run.id.clone(), PAUSE);
    let failure =
        |cause: String| Err(Problem::new(cause).hint(format!("see `outrider runs logs {id}`")));
    while !ENDS.contains(&run.text("status")) {
        if Instant::now() > deadline {
            api.act(&["runs", &id], "cancel", json!({})).await?;
            return failure(format!("the plan was still {} at --timeout", run.text("status")));
        }
        sleep(pause).await;
        pause = (pause + PAUSE / 5).min(10 * PAUSE);
        run = api.read(&["runs", &id]).await?;
    }
    if run.text("status") != "planned_and_finished" {
        let error = run.text("error").lines().next().unwrap_or_default();
        return failure(format!("the plan is {} {error}", run.text("status")));
    }
    if !run.is("has-changes") {
        return Ok(());
    }
    let plan = api.read(&["plans", run.related("plan")]).await?.attributes;
    let [add, change, destroy] =
        ["additions", "changes", "destructions"].map(|it| &plan[format!("resource-{it}")]);
    failure(format!(
        "the plan is not empty: {add} to add, {change} to change, {destroy} to destroy"
    ))
}
