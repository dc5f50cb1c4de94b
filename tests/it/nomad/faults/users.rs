//! Users who keep applying the next generation, and recover what is lost, whatever happens.

use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::Method;
use serde_json::{Value, json};

use super::configuration;
use super::evidence::Evidence;
use super::ledger::now;
use super::stage::{Stage, outwait};
use crate::nomad::harness::{ONE_RESOURCE, has_ended, text};
use crate::support::{SLOW_POLL, poll};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct User {
    pub engine: &'static str,
    /// Whether the state has over 1 MiB, so that Terraform writes it rarely.
    pub is_large: bool,
}

pub const TERRAFORM: User = User { engine: "terraform", is_large: false };
pub const LARGE: User = User { engine: "terraform", is_large: true };
pub const TOFU: User = User { engine: "tofu", is_large: false };
pub const USERS: [User; 3] = [TERRAFORM, LARGE, TOFU];

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: String,
    pub workspace: String,
    pub workspace_id: String,
    pub user: User,
    pub generation: u64,
    pub created: u64,
}

pub fn work(stage: &Stage, user: User, closed: &AtomicBool) {
    // After a violation the workspace is in doubt, so the user moves on to a new one.
    while !closed.load(Ordering::Relaxed) {
        let (mut run, mut state) = (in_a_new_workspace(stage, user), Vec::new());
        while !closed.load(Ordering::Relaxed) {
            let archive = configuration::archive(stage, &run);
            run = start(stage, &run, &archive, false);
            stage.runs.lock().unwrap().insert(run.workspace.clone(), run.clone());
            await_end(stage, &run);
            let evidence = Evidence::gather(stage, &run, state);
            let incidents = stage.incidents.lock().unwrap().clone();
            let report = stage.verdict.lock().unwrap().judge(&evidence, &incidents);
            if let Some(report) = report {
                println!("VIOLATION\n{report}\n{}", super::evidence::agents_logs(stage, &run));
                break;
            }
            run.generation += u64::from(evidence.applied);
            state = evidence.after;
        }
    }
}

/// Makes an agent start on the node, as any other team's plan would.
pub fn plan_something_else(stage: &Stage) {
    let archive = configuration::packed(&[("main.tf", ONE_RESOURCE)]);
    await_end(stage, &start(stage, &in_a_new_workspace(stage, TERRAFORM), &archive, true));
}

/// A run that never ends is left for the verdict to report.
fn await_end(stage: &Stage, run: &Run) {
    let path = format!("runs/{}", run.id);
    outwait(SLOW_POLL * 2, || has_ended(&stage.servers.read(&path)["data"]).then_some(()));
}

fn create(stage: &Stage, path: &str, attributes: Value) -> Option<Value> {
    let body = json!({"data": {"attributes": attributes}});
    Some(stage.servers.call(Method::POST, path, body)?["data"].clone())
}

/// A run that is yet to be started.
fn in_a_new_workspace(stage: &Stage, user: User) -> Run {
    let created = poll(SLOW_POLL, || {
        let name = format!("w{:x}", rand::random::<u64>());
        create(stage, "organizations/default/workspaces", json!({"name": name}))
    });
    let created = created.expect("a workspace is created");
    let (workspace, workspace_id) = (text(&created["attributes"]["name"]), text(&created["id"]));
    Run { workspace, workspace_id, user, generation: 1, ..Run::default() }
}

fn start(stage: &Stage, last: &Run, archive: &[u8], plan_only: bool) -> Run {
    let created = now();
    let id = poll(SLOW_POLL, || try_to_start(stage, last, archive, plan_only));
    Run { id: id.expect("a run is created"), created, ..last.clone() }
}

fn try_to_start(stage: &Stage, last: &Run, archive: &[u8], plan_only: bool) -> Option<String> {
    let (servers, workspace) = (&stage.servers, &last.workspace_id);
    let versions = format!("workspaces/{workspace}/configuration-versions");
    let version = create(stage, &versions, json!({"auto-queue-runs": false}))?;
    let upload = servers.request(Method::PUT, &text(&version["attributes"]["upload-url"]));
    upload.body(archive.to_vec()).send().ok()?.error_for_status().ok()?;

    let run = json!({"data": {
        "attributes": {"auto-apply": !plan_only, "plan-only": plan_only},
        "relationships": {
            "workspace": {"data": {"id": workspace}},
            "configuration-version": {"data": {"id": version["id"]}},
        },
    }});
    // A run gets the engine of the CLI that asks for it.
    let request = servers.request(Method::POST, "runs").json(&run);
    let answer = match last.user.engine {
        "tofu" => request.header("user-agent", "OpenTofu/1.11").send(),
        _ => request.header("terraform-version", "1.14.0").send(),
    };
    let created = answer.and_then(|it| it.error_for_status()?.json::<Value>());
    // If the answer was lost, the workspace's list tells whether the run exists.
    let newest =
        || servers.read(&format!("workspaces/{workspace}/runs?page[size]=1"))["data"][0].clone();
    let run = created.map_or_else(|_| newest(), |created| created["data"].clone());
    run["id"].as_str().filter(|id| *id != last.id).map(str::to_owned)
}
