//! Proves that a pool works: a plan and its apply in a workspace that exists only for them.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Api, Resource, link};
use crate::checks::Finding;
use crate::net::{read_body, send};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::random_id;

/// It needs no provider, and gives every engine something to store.
const CONFIGURATION: &str = "output \"canary\" {\n  value = \"alive\"\n}\n";
const NAME: &str = "outrider-canary";
const DESCRIPTION: &str = "Made by `outrider check`. Safe to delete.";
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(250);
const MAX_LOG_BYTES: usize = 1 << 20;
const QUOTED_LINES: usize = 8;
const FINAL: [&str; 5] = ["applied", "errored", "canceled", "discarded", "planned_and_finished"];
/// How the lines begin in which an agent reports on its node.
const REPORTS: [&str; 4] = ["Outrider ", "Sandbox: ", "Rescue directory: ", "Engine: "];

/// Checks every pool, side by side.
pub async fn check_pools(api: &Api) -> Vec<Finding> {
    match api
        .list(&api.all("agent-pools"), &[])
        .await
        .explain(format_args!("cannot use {}", api.address))
    {
        Ok(pools) => join_all(pools.iter().map(|pool| check_pool(api, pool)))
            .await
            .into_iter()
            .flatten()
            .collect(),
        Err(problem) => vec![Finding::failed(problem)],
    }
}

pub async fn check_pool(api: &Api, pool: &Resource) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(problem) = examine(api, pool, &mut findings).await {
        findings.push(Finding::failed(problem));
    }
    let subject = format!("pool {}", pool.text("name"));
    findings.into_iter().map(|finding| finding.about(&subject)).collect()
}

async fn examine(api: &Api, pool: &Resource, findings: &mut Vec<Finding>) -> Result<()> {
    let checks = api.open(&["agent-pools", &pool.id, "checks"]).await?;
    let checks: Value = serde_json::from_slice(&read_body(checks, MAX_LOG_BYTES).await?)?;
    for check in checks["data"].as_array().into_iter().flatten() {
        let check = Resource::of(check.clone())?;
        findings.push(match check.text("verdict") {
            "ok" => Finding::passed(check.text("message")),
            "warning" => Finding::warning(Problem::new(check.text("message"))),
            _ => Finding::failed(Problem::new(check.text("message"))),
        });
    }
    if findings.iter().any(|finding| matches!(finding, Finding::Failed(_))) {
        return Ok(());
    }
    if let Some(reason) = why_no_canary(api, pool, findings).await? {
        findings.push(Finding::warning(reason.also("so no canary was run")));
        return Ok(());
    }
    // It begins as a local one, which needs no pool, since the default pool may be closed to it.
    let attributes =
        json!({"name": random_id(NAME), "description": DESCRIPTION, "execution-mode": "local"});
    let data = json!({"type": "workspaces", "attributes": attributes});
    let workspace = api.create(&api.all("workspaces"), data).await?;
    let flown = fly(api, pool, &workspace).await;
    if let Err(problem) = remove(api, pool, &workspace).await {
        let name = workspace.text("name");
        findings.push(Finding::warning(
            problem.within(format_args!("cannot delete the workspace {name}")),
        ));
    }
    findings.extend(flown.explain("the canary failed")?);
    Ok(())
}

async fn why_no_canary(
    api: &Api,
    pool: &Resource,
    findings: &mut Vec<Finding>,
) -> Result<Option<Problem>> {
    if pool.text("driver") == "none" {
        let agents = api.list(&["agent-pools", &pool.id, "agents"], &[]).await?;
        let idle = agents.iter().filter(|agent| agent.text("status") == "idle");
        let names: Vec<_> =
            idle.map(|agent| agent.text("name").escape_debug().to_string()).collect();
        if names.is_empty() {
            return Ok(Some(
                Problem::new("no agent is idle").hint("start one with a token of the pool"),
            ));
        }
        findings.push(Finding::passed(format!("idle agents: {}", names.join(", "))));
    }
    let number = |name: &str| pool.attributes[name].as_u64();
    let is_full = number("max-agents").is_some_and(|cap| number("agent-count") >= Some(cap));
    Ok(is_full.then(|| Problem::new("it is at its cap").hint("check again when a run has ended")))
}

async fn fly(api: &Api, pool: &Resource, workspace: &Resource) -> Result<Vec<Finding>> {
    admit(api, pool, &workspace.id, true).await?;
    let attributes = json!({"agent-pool-id": pool.id, "execution-mode": "agent"});
    let data = json!({"type": "workspaces", "attributes": attributes});
    api.update(&["workspaces", &workspace.id], data).await?;
    let data = json!({"type": "configuration-versions", "attributes": {"auto-queue-runs": false}});
    let version =
        api.create(&["workspaces", &workspace.id, "configuration-versions"], data).await?;
    send(api.http.put(version.text("upload-url")).body(archive()?).timeout(PATIENCE)).await?;
    let data = json!({
        "type": "runs",
        "attributes": {"auto-apply": true, "message": "A canary of `outrider check`"},
        "relationships": {
            "workspace": link("workspaces", &workspace.id),
            "configuration-version": link("configuration-versions", &version.id),
        },
    });
    let run = await_end(api, api.create(&["runs"], data).await?).await?;
    if run.text("status") != "applied" {
        return Err(explain_failure(api, &run).await);
    }
    api.read(&["workspaces", &workspace.id, "current-state-version"])
        .await
        .explain("it stored no state")?;
    let log = log_of(api, &run, "applies", "apply").await?;
    let reports = log.lines().filter(|line| REPORTS.iter().any(|start| line.starts_with(start)));
    let reports: String = reports.map(|line| format!("\n{line}")).collect();
    let passed =
        Finding::passed(format!("a canary reached the server, and stored its state{reports}"));
    let warnings = log.lines().filter_map(|line| line.strip_prefix("warning: "));
    Ok([passed]
        .into_iter()
        .chain(warnings.map(|text| Finding::warning(Problem::new(text))))
        .collect())
}

/// Adds the workspace to a restricted pool's list, or takes it off.
async fn admit(api: &Api, pool: &Resource, workspace: &str, is_allowed: bool) -> Result<()> {
    if pool.is("organization-scoped") {
        return Ok(());
    }
    let pool = api.read(&["agent-pools", &pool.id]).await?;
    let mut allowed = pool.all_related("allowed-workspaces");
    allowed.retain(|id| *id != workspace);
    allowed.extend(is_allowed.then_some(workspace));
    let allowed: Vec<_> =
        allowed.iter().map(|id| json!({"type": "workspaces", "id": id})).collect();
    let data =
        json!({"type": "agent-pools", "relationships": {"allowed-workspaces": {"data": allowed}}});
    api.update(&["agent-pools", &pool.id], data).await.map(drop)
}

fn archive() -> Result<Vec<u8>> {
    let (folder, mut archive) = (tempfile::tempdir()?, Vec::new());
    fs_err::write(folder.path().join("main.tf"), CONFIGURATION)?;
    crate::archive::pack(folder.path(), &mut archive, &|_| false).map(|()| archive)
}

/// Returns the run as it is once it has ended, or has taken too long.
async fn await_end(api: &Api, mut run: Resource) -> Result<Resource> {
    let deadline = Instant::now() + PATIENCE;
    while !FINAL.contains(&run.text("status")) && Instant::now() < deadline {
        sleep(PAUSE).await;
        run = api.read(&["runs", &run.id]).await?;
    }
    Ok(run)
}

async fn explain_failure(api: &Api, run: &Resource) -> Problem {
    if !run.text("error").is_empty() {
        return Problem::new(run.text("error"));
    }
    let log = log_of(api, run, "plans", "plan").await.unwrap_or_default();
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n");
    Problem::new(format!(
        "its run is {} after {PATIENCE:?}, and its log ends:\n{last}",
        run.text("status")
    ))
}

async fn log_of(api: &Api, run: &Resource, collection: &str, phase: &str) -> Result<String> {
    let document = api.read(&[collection, run.related(phase)]).await?;
    let request = api.http.get(document.text("log-read-url")).query(&[("limit", MAX_LOG_BYTES)]);
    let log = read_body(send(request.timeout(PATIENCE)).await?, MAX_LOG_BYTES).await?;
    Ok(anstream::adapter::strip_str(&String::from_utf8_lossy(&log)).to_string())
}

/// Deletes the workspaces of canaries that were interrupted.
#[cfg(feature = "server")]
pub async fn clear_away(api: &Api) -> Result<()> {
    let found = api.list(&api.all("workspaces"), &[("search[name]", NAME)]).await?;
    for workspace in found.iter().filter(|it| it.text("description") == DESCRIPTION) {
        let pool = Some(workspace.related("agent-pool")).filter(|id| !id.is_empty());
        let pool = api.read(&["agent-pools", pool.unwrap_or("apool-default")]).await?;
        remove(api, &pool, workspace).await?;
    }
    Ok(())
}

async fn remove(api: &Api, pool: &Resource, workspace: &Resource) -> Result<()> {
    for run in api.list(&["workspaces", &workspace.id, "runs"], &[]).await? {
        if !FINAL.contains(&run.text("status")) {
            api.act(&["runs", &run.id], "cancel", json!({})).await?;
            await_end(api, run).await?;
        }
    }
    api.delete(&["workspaces", &workspace.id]).await?;
    admit(api, pool, &workspace.id, false).await
}
