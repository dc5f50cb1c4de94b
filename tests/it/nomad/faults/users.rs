//! Users who keep starting runs through the API, whatever happens to the server.

use std::sync::atomic::{AtomicBool, Ordering};

use flate2::write::GzEncoder;
use reqwest::Method;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::nomad::harness::{has_ended, text};
use crate::support::{SLOW_POLL, eventually, poll};

const CHAINS: usize = 2;
const LINKS: usize = 6;
pub const RESOURCES: usize = CHAINS * LINKS;

#[derive(Clone, Default)]
pub struct Run {
    pub id: String,
    pub workspace: String,
    pub engine: &'static str,
}

pub fn work(stage: &Stage, engine: &'static str, closed: &AtomicBool) {
    let archive = archive(&configuration(stage));
    while !closed.load(Ordering::Relaxed) {
        let run = eventually("a run is created", || start(stage, engine, &archive));
        stage.runs.lock().unwrap().push(run.clone());
        // A run that never ends is left for the verdict to report.
        let path = format!("runs/{}", run.id);
        poll(SLOW_POLL, || has_ended(&stage.read(&path)["data"]).then_some(()));
    }
}

/// Chains of resources that take a second each, so that at any moment some are done, some
/// begun and some to come.
fn configuration(stage: &Stage) -> String {
    let resource = |number: usize| {
        let note = |word| stage.ledger.command(word, &format!("r{number:02}"));
        let before =
            number.checked_sub(CHAINS).map(|before| format!("terraform_data.r{before:02}"));
        format!(
            r#"resource "terraform_data" "r{number:02}" {{
                 depends_on = [{}]
                 provisioner "local-exec" {{ command = "{} && sleep 1 && {}" }}
               }}
            "#,
            before.unwrap_or_default(),
            note("begin"),
            note("end")
        )
    };
    (0..RESOURCES).map(resource).collect()
}

fn archive(configuration: &str) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(configuration.len() as u64);
    header.set_mode(0o644);
    tar.append_data(&mut header, "main.tf", configuration.as_bytes()).unwrap();
    tar.into_inner().unwrap().finish().unwrap()
}

fn start(stage: &Stage, engine: &'static str, archive: &[u8]) -> Option<Run> {
    let create = |path: &str, attributes: Value| {
        let created =
            stage.call(Method::POST, path, json!({"data": {"attributes": attributes}}))?;
        Some(created["data"].clone())
    };
    let name = format!("w{:x}", rand::random::<u64>());
    let workspace = text(&create("organizations/default/workspaces", json!({"name": name}))?["id"]);
    let version = create(
        &format!("workspaces/{workspace}/configuration-versions"),
        json!({"auto-queue-runs": false}),
    )?;
    let upload = stage.site.request(Method::PUT, &text(&version["attributes"]["upload-url"]));
    upload.body(archive.to_vec()).send().ok()?.error_for_status().ok()?;

    let run = json!({"data": {
        "attributes": {"auto-apply": true},
        "relationships": {
            "workspace": {"data": {"id": workspace}},
            "configuration-version": {"data": {"id": version["id"]}},
        },
    }});
    // A run gets the engine of the CLI that asks for it.
    let request = stage.site.request(Method::POST, "runs").json(&run);
    let _ = match engine {
        "tofu" => request.header("user-agent", "OpenTofu/1.11").send(),
        _ => request.header("terraform-version", "1.14.0").send(),
    };
    // The answer may have been lost, so the run's id is taken from the workspace's list.
    let id =
        stage.read(&format!("workspaces/{workspace}/runs"))["data"][0]["id"].as_str()?.to_owned();
    Some(Run { id, workspace, engine })
}
