//! Many runs at once, with agents that speak the protocol and run no engine.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::{in_turns, print_row, rounds, setting, spread};
use crate::server::harness::{Agent, Api, POOL_TOKEN, state_file, text};
use crate::storage::Storage;
use crate::support::{PATIENCE, Postgres};

const RUNS_IN_WORKSPACE: usize = 10;
const TARGET_RATE: f64 = 40.0;

/// The run and phase of each job that the agents have done, and when the latest of them ended.
struct Ledger {
    jobs: HashSet<(String, String)>,
    latest: Instant,
}

pub fn many_runs() {
    let size = setting("OUTRIDER_BENCH_WORKSPACES", 200);
    let work = format!("{} runs, {size} workspaces and agents", size * RUNS_IN_WORKSPACE);
    let rate = |elapsed: Duration| (2 * size * RUNS_IN_WORKSPACE) as f64 / elapsed.as_secs_f64();
    Postgres::make_durable();
    for (name, storage) in [("SQLite", Storage::Sqlite), ("PostgreSQL", Storage::Postgres)] {
        let (work, rates) = (format!("{work}, {name}"), RefCell::new(Vec::new()));
        let whole = || {
            let elapsed = serve(storage, size);
            rates.borrow_mut().push(rate(elapsed));
            elapsed
        };
        let tenth = || 10 * serve(storage, size / 10);
        let [whole, tenth] =
            in_turns(rounds(), [(&work, &whole), ("a tenth of each, times ten", &tenth)]);
        whole.against(&tenth, Some(1.3));
        let [least, median, most] = spread(rates.take().into_iter().skip(1));
        let result = format!("{median:.0} jobs/s ({least:.0}–{most:.0}), none lost or doubled");
        let target = (format!("≥ {TARGET_RATE} jobs/s"), median >= TARGET_RATE);
        print_row(&work, "", &result, Some(target));
    }
    let result = format!("{:.0} jobs/s, in one round", rate(serve(Storage::PostgresAndS3, size)));
    print_row(&format!("{work}, PostgreSQL and SeaweedFS"), "", &result, None);
}

/// From the first upload to the last apply's result, with `size` workspaces and as many agents.
fn serve(storage: Storage, size: usize) -> Duration {
    let site = storage.start();
    let (api, agent) = (&site.api, Agent::new(&site.address, POOL_TOKEN));
    let workspaces: Vec<_> = (0..size).map(|index| api.workspace(&format!("w{index}"))).collect();
    let (start, jobs) = (Instant::now(), 2 * size * RUNS_IN_WORKSPACE);
    let ledger = Mutex::new(Ledger { jobs: HashSet::new(), latest: start });
    thread::scope(|scope| {
        for workspace in &workspaces {
            scope.spawn(|| take_jobs(agent.clone(), &ledger, jobs));
            scope.spawn(move || {
                for _ in 0..RUNS_IN_WORKSPACE {
                    api.queue(workspace, json!({"auto-apply": true}));
                }
            });
        }
    });
    for workspace in &workspaces {
        let runs = api.get(&format!("workspaces/{workspace}/runs")).json()["data"].take();
        let statuses =
            runs.as_array().unwrap().iter().map(|run| text(&run["attributes"]["status"]));
        assert_eq!(Vec::from_iter(statuses), ["applied"; RUNS_IN_WORKSPACE]);
        assert_eq!(serial(api, workspace), RUNS_IN_WORKSPACE as u64);
    }
    ledger.into_inner().unwrap().latest - start
}

fn serial(api: &Api, workspace: &str) -> u64 {
    let state = api.current_state(workspace);
    state.map_or(0, |state| state.parse::<Value>().unwrap()["serial"].as_u64().unwrap())
}

/// Each job is a new registration, as it is for a single-shot agent.
fn take_jobs(mut agent: Agent, ledger: &Mutex<Ledger>, total: usize) {
    loop {
        agent.instance = Some(rand::random::<u128>().to_string());
        agent = agent.registered();
        agent.job = loop {
            let reply = agent.poll(2);
            if reply.status != 204 {
                break reply.is(200).json()["data"].take();
            }
            let ledger = ledger.lock().unwrap();
            assert!(ledger.latest.elapsed() < PATIENCE, "a job was lost");
            if ledger.jobs.len() == total {
                return;
            }
        };
        perform(&agent);
        agent.status(json!({"status": "exited"}), 0).is(200);
        let mut ledger = ledger.lock().unwrap();
        let job = (text(&agent.job["run_id"]), text(&agent.job["operation"]));
        assert!(ledger.jobs.insert(job), "a job was handed out twice");
        ledger.latest = Instant::now();
    }
}

/// The calls of a short job: its files and state, a heartbeat, its log, and what it made.
fn perform(agent: &Agent) {
    let (api, is_plan) = (agent.run_api(), agent.job["operation"] == "plan");
    let files = if is_plan { "configuration_version_url" } else { "filesystem_url" };
    api.download(&agent.job[files]).is(200);
    let serial = serial(&api, &text(&agent.job["outrider"]["workspace_id"]));
    agent.heartbeat().is(200);
    agent.log(Some(0), &"a line of the engine's output\n".repeat(30)).is(200);
    if !is_plan {
        agent.write_state(&state_file("lineage", serial + 1, &["a"]), false).is(200);
    }
    agent.finish();
}
