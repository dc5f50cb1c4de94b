//! Many jobs at once, with requests that are sent twice.

use std::thread;

use serde_json::json;

use super::harness::*;
use crate::support::eventually;

const WORKSPACES: usize = 24;
const RUNS: usize = 3;

/// Sends a request twice at the same time, as an agent does whose first try was slow.
fn twice(request: impl Fn() -> Reply + Sync) {
    thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| request().is(200)))));
}

fn perform_a_job(site: &Site) {
    let mut agent = site.pool_agent();
    let reply = eventually("a job comes", || Some(agent.poll(20)).filter(|it| it.status != 204));
    agent.job = reply.is(200).json()["data"].take();
    let (run, workspace) =
        (text(&agent.job["run_id"]), text(&agent.job["outrider"]["workspace_id"]));
    assert!(agent.job.to_string().contains(&format!("secret of {workspace}")));
    twice(|| agent.log(Some(0), &format!("once in {run}\n")));
    if agent.job["operation"] == "plan" {
        assert_eq!(site.api.download(&agent.job["configuration_version_url"]).text, workspace);
        site.api.upload(&agent.job["filesystem_url"], run).is(200);
    } else {
        assert_eq!(site.api.download(&agent.job["filesystem_url"]).text, run);
        let state = agent.run_api().current_state(&workspace);
        let serial = state.map_or(0, |state| stamp(&state)["serial"].as_u64().unwrap());
        agent.write_state(&state_file(&workspace, serial + 1, &["a"]), false).is(200);
    }
    twice(|| agent.report("finished", None, json!({"has_changes": true})));
    twice(|| agent.status(json!({"status": "exited"}), 0));
}

#[test]
fn in_a_crowd_each_job_gets_its_own_inputs_and_a_repeated_request_counts_once() {
    let site = &Site::without_agents(&[]);
    thread::scope(|scope| {
        for index in 0..WORKSPACES {
            scope.spawn(|| (0..2 * RUNS).for_each(|_| perform_a_job(site)));
            scope.spawn(move || {
                let workspace = site.api.workspace(&format!("w{index}"));
                let variable = json!({"key": "a", "value": format!("\"secret of {workspace}\"")});
                let attributes = json!({"auto-apply": true, "variables": [variable]});
                let queue = |()| {
                    site.api.queue_archive(&workspace, workspace.as_bytes(), attributes.clone())
                };
                for run in [(); RUNS].map(queue) {
                    site.api.await_status(&run, "applied");
                    for phase in ["plan", "apply"] {
                        let log = site.api.log(&run, phase).says(&format!("once in {run}\n"));
                        assert_eq!(log.text.matches("once in").count(), 1);
                    }
                }
                let last = state_file(&workspace, RUNS as u64, &["a"]);
                assert_eq!(site.api.current_state(&workspace), Some(last));
            });
        }
    });
}
