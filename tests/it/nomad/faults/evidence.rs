//! What can be found out once the faults are over.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::ledger::Entry;
use super::stage::Stage;
use super::users::Run;
use crate::nomad::harness::{about, has_ended, processes_marked, text};
use crate::support::{SLOW_POLL, eventually, poll};

/// What is known of one run. Each state is given as the names of its resources.
#[derive(Clone, Default)]
pub struct Evidence {
    pub run: Run,
    pub ledger: BTreeMap<String, Entry>,
    pub ended: bool,
    pub applied: bool,
    pub error: String,
    pub apply_log: String,
    /// The stated reason, if the workspace is locked.
    pub lock: Option<String>,
    pub versions: usize,
    pub current: BTreeSet<String>,
    pub set_aside: BTreeSet<String>,
    pub rescued: BTreeSet<String>,
}

impl Evidence {
    /// Collects the evidence, and then breaks the workspace's lock, which has to succeed.
    pub fn gather(stage: &Stage, run: &Run) -> Self {
        let document = stage.read(&format!("runs/{}", run.id))["data"].clone();
        let path = format!("workspaces/{}", run.workspace);
        let workspace = stage.read(&path)["data"]["attributes"].clone();
        let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = |query: &str| {
            stage.read(&format!("{path}/state-versions{query}"))["data"].as_array().unwrap().clone()
        };
        let download = |version: &Value| {
            resources(&stage.read(&text(&version["attributes"]["hosted-state-download-url"])))
        };
        let current = stage.call(Method::GET, &format!("{path}/current-state-version"), json!({}));
        let (ended, applied) =
            (has_ended(&document), document["attributes"]["status"] == "applied");
        let evidence = Self {
            run: run.clone(),
            ledger: stage.ledger.entries(&run.id),
            ended,
            applied,
            error: words(&document["attributes"]["error"]),
            apply_log: if ended {
                log(stage, &document, "applies", "apply")
            } else {
                String::new()
            },
            lock: (workspace["locked"] == true).then(|| words(&workspace["locked-reason"])),
            versions: list("").len(),
            current: current.map(|version| download(&version["data"])).unwrap_or_default(),
            set_aside: list("?filter[status]=set_aside").iter().flat_map(download).collect(),
            rescued: rescued(stage, run),
        };
        if applied {
            let by_tofu = log(stage, &document, "plans", "plan").contains("OpenTofu");
            assert!(!by_tofu || run.engine == "tofu", "{} got the wrong engine", run.id);
        }
        if ended && evidence.lock.is_some() {
            let unlock = format!("{path}/actions/force-unlock");
            let freed =
                eventually("force-unlock works", || stage.call(Method::POST, &unlock, json!({})));
            assert_eq!(freed["data"]["attributes"]["locked"], false);
        }
        evidence
    }
}

fn resources(state: &Value) -> BTreeSet<String> {
    let all = state["resources"].as_array().into_iter().flatten();
    all.filter(|resource| resource["instances"][0].is_object()).map(|r| text(&r["name"])).collect()
}

/// Also removes a file from the agents' spare directories, which are the machine's own.
fn rescued(stage: &Stage, run: &Run) -> BTreeSet<String> {
    let places = [stage.cluster.scratch.path("agent/rescue"), "/dev/shm".into(), "/tmp".into()];
    let take = |place: &std::path::PathBuf| {
        let path = place.join(format!("{}.tfstate", run.id));
        let state = serde_json::from_slice(&fs::read(&path).ok()?).expect("a whole rescue file");
        fs::remove_file(path).unwrap();
        Some(resources(&state))
    };
    places.iter().filter_map(take).flatten().collect()
}

fn log(stage: &Stage, run: &Value, collection: &str, phase: &str) -> String {
    let id = text(&run["relationships"][phase]["data"]["id"]);
    let url =
        text(&stage.read(&format!("{collection}/{id}"))["data"]["attributes"]["log-read-url"]);
    stage.site.request(Method::GET, &url).send().and_then(|log| log.text()).unwrap_or_default()
}

/// Waits for every agent and all that it started to end, and returns the commands of any that do not.
pub fn processes_left(stage: &Stage) -> Vec<String> {
    let runs = stage.runs.lock().unwrap();
    let marks: Vec<_> = runs.iter().map(|run| format!("TFC_RUN_ID={}", run.id)).collect();
    let agents = stage.tasks_ever("agent");
    let is_in_a_task = |pid: &i32| {
        let group = about(*pid, "cgroup");
        agents.iter().any(|agent| group.contains(&agent.allocation))
    };
    let mut left = Vec::new();
    poll(SLOW_POLL, || {
        let everyone = processes_marked(&[String::new()]);
        let ours = everyone.into_iter().filter(is_in_a_task).chain(processes_marked(&marks));
        left = ours.map(|pid| about(pid, "cmdline")).filter(|c| !c.is_empty()).collect();
        left.is_empty().then_some(())
    });
    left
}
