//! Agents that fall silent, and a server that does.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::eventually;

const LEASE: Duration = Duration::from_secs(4);
const SHORT_LEASE: (&str, &str) = ("OUTRIDER_LEASE", "4s");

/// The workspace, its run, and the agent that is applying it.
pub fn applying(site: &Site, name: &str) -> (String, String, Agent) {
    let workspace = site.api.workspace(name);
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    site.pool_agent().claim(&run, "plan").finish();
    let agent = site.pool_agent().claim(&run, "apply");
    (workspace, run, agent)
}

#[test]
fn a_silent_planner_is_replaced_and_fenced() {
    let site = Site::without_agents(&[SHORT_LEASE]);
    let run = site.api.queue(&site.api.workspace("app"), json!({}));
    let silent = site.pool_agent().claim(&run, "plan");

    site.pool_agent().claim(&run, "plan").finish();

    silent.heartbeat().is(409).says("the lease is gone");
    silent.log(Some(0), "late").is(409);
    site.api.upload(&silent.job["filesystem_url"], "late").is(409);
    assert_eq!(site.api.status(&run), "planned");
    site.api.log(&run, "plan").says("sent no heartbeat for 4s");
}

#[test]
fn a_lost_apply_names_untracked_resources_and_keeps_the_lock_until_a_person_has_recovered() {
    let site = Site::without_agents(&[SHORT_LEASE]);
    let projects = ENGINES.map(|engine| site.project(engine, engine, ""));
    let checkpoint = state_file("l", 1, &["saved"]);
    let lost = ENGINES.map(|engine| {
        let (workspace, run, agent) = applying(&site, engine);
        let log = "\x1b[0m\x1b[1mterraform_data.saved: Creation complete after 0s [id=id-saved]\x1b[0m\n\
                   \x1b[0m\x1b[1mterraform_data.made: Creation complete after 1s [id=id-made]\x1b[0m\n\
                   \x1b[0m\x1b[1mterraform_data.slow: Creating...\x1b[0m\x1b[0m\n";
        agent.log(Some(0), log).is(200);
        agent.write_state(&checkpoint, true).is(200);
        (workspace, run, agent)
    });
    for (_, run, _) in &lost {
        site.api.await_status(run, "errored");
    }
    for ((engine, project), (workspace, run, agent)) in ENGINES.iter().zip(projects).zip(lost) {
        let untracked = "does:\n  terraform_data.made (created) [id=id-made]\n  terraform_data.slow (begun)\nThe log itself may lack";
        let recover = format!("outrider recover {engine}");
        assert!(text(&site.api.run(&run).attribute("error")).contains(untracked));
        site.api
            .log(&run, "apply")
            .says("Error: the agent was lost")
            .says(untracked)
            .says(&recover);

        // The agent wakes, and its state is neither dropped nor made current.
        let woken = state_file("l", 2, &["saved", "made"]);
        agent.heartbeat().is(409);
        for _repeat in 0..2 {
            agent.write_state(&woken, false).is(409).says("state-set-aside");
        }
        agent.report("finished", None, json!({})).is(409);
        assert_eq!(site.api.current_state(&workspace).unwrap(), checkpoint);
        assert_eq!(site.api.states(&workspace, "set_aside"), [woken.as_str()]);

        let next = site.api.queue(&workspace, json!({}));
        site.api.log(&next, "plan").says(&run).says("sent no heartbeat").says(&recover);
        site.api.locking(&workspace, "unlock").is(409).says(&run);
        project.write("aside.json", &woken);
        project.run(&["state", "push", "aside.json"]).exits(1).says(&run).says(&recover);
        project.run(&["state", "push", "-lock=false", "aside.json"]).succeeds();
        assert_eq!(project.resources(), ["terraform_data.made", "terraform_data.saved"]);
        assert_eq!(site.api.status(&next), "pending");

        project.run(&["force-unlock", "-force", &format!("default/{engine}")]).succeeds();
        assert_eq!(site.api.status(&next), "plan_queued");
        site.api.act(&next, "cancel").is(202);
    }
}

#[test]
fn an_apply_that_could_not_save_its_state_keeps_the_workspace_locked() {
    let site = Site::without_agents(&[]);
    for status in ["finished", "errored", "canceled"] {
        let (workspace, run, agent) = applying(&site, status);
        let waiting = site.api.queue(&workspace, json!({}));
        agent
            .report(status, Some("the state is in /rescue"), json!({"state_incomplete": true}))
            .is(200);

        assert_eq!(site.api.status(&run), if status == "canceled" { status } else { "errored" });
        assert!(site.api.lock_reason(&workspace).unwrap().contains("the state is in /rescue"));
        site.api.log(&waiting, "plan").says("the state is in /rescue");
    }
    let (workspace, _, agent) = applying(&site, "plain-failure");
    agent.report("errored", Some("a provider failed"), json!({})).is(200);
    assert_eq!(site.api.lock_reason(&workspace), None);
}

#[test]
fn time_in_which_the_server_is_down_or_frozen_does_not_count_against_an_agent() {
    let mut site = Site::without_agents(&[SHORT_LEASE]);
    let (_, run, agent) = applying(&site, "app");
    // The agent takes a moment to notice that the server is back. In that time a server that
    // counted the outage would end the lease.
    let comes_back = || {
        std::thread::sleep(Duration::from_secs(1));
        agent.heartbeat().is(200);
    };

    // Each outage lasts a whole lease.
    site.kill();
    std::thread::sleep(LEASE);
    site.resume();
    comes_back();

    site.server().signal(Signal::STOP);
    std::thread::sleep(LEASE);
    site.server().signal(Signal::CONT);
    comes_back();

    assert_eq!(site.api.status(&run), "applying");
    site.api.await_status(&run, "errored").says("sent no heartbeat");
}

#[test]
fn heartbeats_do_not_carry_a_job_past_its_timeout_or_a_force_cancel() {
    let cases = [
        ("1s", false, "timed out after 1s"),
        ("1h", true, "did not stop when the run was force-canceled"),
    ];
    std::thread::scope(|scope| {
        for (timeout, force_cancel, error) in cases {
            spawn_case(scope, timeout, move || {
                let timeouts =
                    [("OUTRIDER_JOB_TIMEOUT", timeout), ("OUTRIDER_TIMEOUT_GRACE", "1s")];
                let site = Site::without_agents(&[&timeouts[..], &[SHORT_LEASE]].concat());
                let (workspace, run, agent) = applying(&site, "app");
                if force_cancel {
                    site.api.act(&run, "force-cancel").is(202);
                }
                let deaf = json!({"status": "busy", "signal_seen": "force_cancel"});
                eventually("the lease is gone", || {
                    (agent.status(deaf.clone(), 1).status == 409).then_some(())
                });
                site.api.await_status(&run, "errored").says(error);
                assert!(site.api.lock_reason(&workspace).is_some());
            });
        }
    });
}
