//! What can be found out about a run once it has ended, and its recovery.

use std::fs;

use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::ledger::{Event, Mark, now};
use super::stage::Stage;
use super::state::{Kind, Object, objects};
use super::users::{Run, plan_something_else};
use crate::nomad::harness::{AGENTS, about, has_ended, processes_marked, text};
use crate::support::{Launch, SLOW_POLL, poll};

/// How long the files of a dead agent wait for another user's agent, before the test starts one.
const COURIER_WAIT_MS: u64 = 3000;

#[derive(Clone, Default)]
pub struct Evidence {
    pub run: Run,
    pub ended: bool,
    pub applied: bool,
    pub error: String,
    pub apply_log: String,
    pub events: Vec<Event>,
    /// The stated reason, if the run left the workspace locked.
    pub lock: Option<String>,
    /// How many state versions the run itself has left.
    pub versions: usize,
    pub before: Vec<Object>,
    /// The files of `before` that still exist.
    pub untouched: Vec<Mark>,
    /// The current state, after any recovery.
    pub after: Vec<Object>,
    /// What `outrider recover` printed.
    pub recovery: Value,
    /// The addresses that it could not place.
    pub unplaced: Vec<String>,
    /// Whether a fault may have sent the run's files to a container's spare directory.
    pub in_a_container: bool,
    /// What went wrong while this was gathered.
    pub failures: Vec<String>,
}

impl Evidence {
    /// Collects the evidence, and recovers the workspace if the run has left it locked.
    pub fn gather(stage: &Stage, run: &Run, before: Vec<Object>) -> Self {
        let document = stage.servers.read(&format!("runs/{}", run.id))["data"].clone();
        let mut evidence = Self {
            run: run.clone(),
            ended: has_ended(&document),
            // After a kill in an apply's last moment, the recovery leaves its repeat nothing to do.
            applied: ["applied", "planned_and_finished"]
                .contains(&&*text(&document["attributes"]["status"])),
            error: document["attributes"]["error"].as_str().unwrap_or_default().to_owned(),
            in_a_container: stage.has_containers,
            before,
            ..Self::default()
        };
        if !evidence.ended {
            return evidence;
        }
        let is_gone = || !stage.tasks.agents().iter().any(|it| it.run() == Some(&run.id));
        if poll(SLOW_POLL, || is_gone().then_some(())).is_none() {
            evidence.failures.push("the run's agent does not end".into());
        }
        evidence.apply_log = apply_log(stage, &document);
        evidence.versions = versions(stage, run);
        if evidence.versions > 0 && stage.servers.keeps_journal(&run.workspace_id, &run.id) {
            evidence.failures.push("a later state has left an earlier apply's journal".into());
        }
        evidence.lock = lock(stage, run);
        if evidence.lock.is_some() {
            let failure = await_delivery(stage, &run.id).and_then(|()| evidence.recover(stage));
            evidence.failures.extend(failure.err());
        }
        evidence.events = stage.ledger.take(&run.workspace);
        let files = evidence.before.iter().filter(|it| it.kind == Kind::File).map(|it| &it.mark);
        evidence.untouched =
            files.filter(|mark| stage.ledger.has_file(&run.workspace, mark)).cloned().collect();
        evidence.after = current_state(stage, run);
        evidence
    }

    fn recover(&mut self, stage: &Stage) -> Result<(), String> {
        let (run, mut output) = (&self.run, String::new());
        let mut recover = |flag: &str| {
            let done =
                stage.servers.cli().args(["recover", &run.workspace, flag, "--json"]).finish();
            output = done.output();
            serde_json::from_str::<Value>(&done.stdout).ok().filter(|_| done.status.success())
        };
        // A fault can make the command fail, or lose its answer. The dry run's report then stands.
        let recovered = poll(SLOW_POLL, || {
            let proposal = recover("--dry-run")?;
            recover("--yes").or_else(|| lock(stage, run).is_none().then_some(proposal))
        });
        self.recovery = recovered.ok_or_else(|| format!("`outrider recover` fails: {output}"))?;
        let unplaced = self.recovery["unplaced"].as_array().expect("a list of what is unplaced");
        let addresses = unplaced.iter().flat_map(|it| it["addresses"].as_array().unwrap());
        self.unplaced = addresses.map(text).collect();
        lock(stage, run).map_or(Ok(()), |_| Err("recovery has left the workspace locked".into()))
    }
}

fn lock(stage: &Stage, run: &Run) -> Option<String> {
    let workspace = stage.servers.read(&format!("workspaces/{}", run.workspace_id));
    let workspace = &workspace["data"]["attributes"];
    let reason = workspace["locked-reason"].as_str().unwrap_or_default();
    (workspace["locked"] == true).then(|| reason.to_owned())
}

fn versions(stage: &Stage, run: &Run) -> usize {
    let path = format!("workspaces/{}/state-versions?page[size]=3", run.workspace_id);
    let is_own = |version: &&Value| version["relationships"]["run"]["data"]["id"] == run.id;
    stage.servers.read(&path)["data"].as_array().unwrap().iter().filter(is_own).count()
}

fn current_state(stage: &Stage, run: &Run) -> Vec<Object> {
    let path = format!("workspaces/{}/current-state-version", run.workspace_id);
    let version = poll(SLOW_POLL, || {
        let answer = stage.servers.request(Method::GET, &path).send().ok()?;
        match answer.status() {
            StatusCode::NOT_FOUND => Some(None),
            _ => answer.error_for_status().ok()?.json::<Value>().ok().map(Some),
        }
    });
    let Some(version) = version.expect("the current state is found") else { return Vec::new() };
    let state =
        stage.servers.read(&text(&version["data"]["attributes"]["hosted-state-download-url"]));
    for resource in state["resources"].as_array().into_iter().flatten() {
        let by_tofu = text(&resource["provider"]).contains("opentofu");
        assert_eq!(by_tofu, run.user.engine == "tofu", "{} got the wrong engine", run.id);
    }
    objects(&state)
}

fn apply_log(stage: &Stage, run: &Value) -> String {
    let id = text(&run["relationships"]["apply"]["data"]["id"]);
    let apply = stage.servers.read(&format!("applies/{id}"));
    let request =
        stage.servers.request(Method::GET, &text(&apply["data"]["attributes"]["log-read-url"]));
    request.send().and_then(|log| log.text()).unwrap_or_default()
}

/// Nothing but a later agent on the node may remove the run's files.
fn await_delivery(stage: &Stage, run: &str) -> Result<(), String> {
    let mut due = now() + COURIER_WAIT_MS;
    let delivered = poll(SLOW_POLL, || {
        if now() > due && stage.tasks.agents().is_empty() {
            plan_something_else(stage);
            due = now() + COURIER_WAIT_MS;
        }
        stage.rescued_files(run).is_empty().then_some(())
    });
    delivered.ok_or_else(|| format!("no agent delivers {:?}", stage.rescued_files(run)))
}

/// What the run's agents wrote, as far as Nomad still has it.
pub fn agents_logs(stage: &Stage, run: &Run) -> String {
    let allocations = stage.cluster.allocations(AGENTS);
    let own = allocations.iter().filter(|it| text(&it["JobID"]).contains(&run.id));
    let log = |allocation: &Value| {
        let path = format!("n/worker/alloc/{}/alloc/logs/agent.stderr.0", text(&allocation["ID"]));
        let log = fs::read_to_string(stage.cluster.scratch.path(&path)).unwrap_or_default();
        let events = allocation["TaskStates"]["agent"]["Events"].as_array().into_iter().flatten();
        let events: Vec<_> =
            events.map(|it| format!("{} {}", it["Time"], it["DisplayMessage"])).collect();
        format!("--- {}\n{}\n{log}", allocation["JobID"], events.join("\n"))
    };
    own.map(log).collect()
}

/// What should be gone once the faults are over: processes, rescued files and unexplained changes.
pub fn leftovers(stage: &Stage) -> Vec<String> {
    let files = fs::read_dir(stage.cluster.scratch.path("agent/rescue")).into_iter().flatten();
    let names = files.flatten().map(|file| file.file_name().into_string().unwrap());
    let runs: Vec<_> = names.filter_map(|name| Some(name.split_once('.')?.0.to_owned())).collect();
    let mut found: Vec<_> =
        runs.iter().filter_map(|run| await_delivery(stage, run).err()).collect();
    found.extend(processes_left(stage).iter().map(|command| format!("still running: {command}")));
    found.extend(stage.ledger.untaken().iter().map(|event| format!("after its run: {event:?}")));
    found
}

/// Waits for every agent and all that it started to end, and returns the commands of any that do not.
fn processes_left(stage: &Stage) -> Vec<String> {
    let workspaces = stage.runs.lock().unwrap();
    let marks: Vec<_> = workspaces.keys().map(|it| format!("TFC_WORKSPACE_NAME={it}")).collect();
    let mut allocations = stage.tasks.allocations_ever();
    for server in stage.cluster.allocations("outrider") {
        allocations.remove(&text(&server["ID"]));
    }
    let is_in_a_task = |pid: &i32| {
        let group = about(*pid, "cgroup");
        allocations.iter().any(|allocation| group.contains(allocation))
    };
    let mut left = Vec::new();
    poll(SLOW_POLL, || {
        let in_tasks = processes_marked(&[String::new()]).into_iter().filter(is_in_a_task);
        let agents = stage.tasks.agents().into_iter().map(|agent| agent.pid);
        let ours = in_tasks.chain(agents).chain(processes_marked(&marks));
        left = ours.map(|pid| about(pid, "cmdline")).filter(|c| !c.is_empty()).collect();
        left.is_empty().then_some(())
    });
    left
}
