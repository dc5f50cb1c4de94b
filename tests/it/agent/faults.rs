//! A control plane that fails, and a task that is stopped.

use std::time::Duration;

use rustix::process::Signal;

use super::other_plane::*;
use crate::support::*;

const FIRST: &str = "resource \"terraform_data\" \"a\" {}\n";

fn paused_after_first(script: &str) -> OtherPlane {
    OtherPlane::with(&format!(
        "{FIRST}{}",
        provisioned("b", Some("a"), &format!("{script}{}", pause_at("paused")))
    ))
}

#[test]
fn safe_calls_are_repeated_when_the_control_plane_says_and_others_are_not() {
    let plane = OtherPlane::with(FIRST);
    let mut apply = plane.planned();
    let repeated = ["GET /files/snapshot", "PUT /files/state"];
    plane.books().requests.clear();
    plane.books().faults = vec![
        ("GET /api/agent/jobs", 429),
        (repeated[0], 502),
        (repeated[1], 503),
        ("PATCH /files/apply-log", 500),
    ];

    apply.finish().succeeds().says("part of the job's log may be missing");

    assert_eq!(resources(&plane.json("state")), ["a"]);
    assert!(
        !plane.text("apply-log").contains("Outrider")
            && plane.text("apply-log").contains("Apply complete")
    );
    for line in repeated {
        let times: Vec<_> = plane
            .books()
            .requests
            .iter()
            .filter(|request| request.line == line)
            .map(|request| request.at)
            .collect();
        assert!(times[1] - times[0] >= Duration::from_secs(1), "{line} ignored Retry-After");
    }
}

#[test]
fn a_result_that_may_have_arrived_is_not_sent_twice() {
    let plane = paused_after_first("");
    let mut apply = plane.planned().start();
    plane.folder.await_gate("paused");
    plane.books().broken = vec!["PUT /api/agent/status"];
    plane.folder.open_gate("go");

    apply.wait().exits(1).says("cannot report the job's result");

    let is_result = |request: &&Request| {
        request.body["job"]["type"] == "apply" && request.body["job"]["status"] == "finished"
    };
    assert_eq!(plane.books().requests.iter().filter(is_result).count(), 1);
}

#[test]
fn a_log_that_nobody_takes_does_not_hold_the_engine_up() {
    let plane = OtherPlane::with(&provisioned("a", None, "seq 200000"));
    let mut apply = plane.planned();
    plane.books().faults = vec![("PATCH /files/apply-log", 429); 1000];
    let mut apply = apply.start();

    eventually("the state is stored", || plane.books().files.contains_key("state").then_some(()));
    assert_eq!(plane.text("apply-log"), "");
    plane.books().faults.clear();

    apply.wait().succeeds();
    assert_eq!(plane.text("apply-log").matches("(local-exec):").count(), 200_001);
}

#[test]
fn state_that_cannot_be_stored_is_rescued_and_never_logged() {
    let plane = OtherPlane::with(FIRST);
    let mut apply = plane.planned();
    plane.books().broken = vec!["PUT /files/state"];

    let agent = apply.env("OUTRIDER_RETRY_FOR", "1s").finish();

    let rescued = plane.folder.path("apply/rescue/run-0a1b2c.tfstate");
    agent
        .says(&format!("terraform state push -lock=false {}", rescued.display()))
        .never_says("lineage");
    assert_eq!(
        resources(&serde_json::from_slice(&std::fs::read(rescued).unwrap()).unwrap()),
        ["a"]
    );
    assert_eq!(plane.result()["status"], "errored");
    assert!(!plane.text("apply-log").contains("lineage"));
}

#[test]
fn a_stopped_task_saves_its_state_and_reports() {
    let plane = paused_after_first("");
    let mut apply = plane.planned().env("OUTRIDER_KILL_TIMEOUT", "5m").start();
    plane.folder.await_gate("paused");

    apply.signal(Signal::TERM);
    apply.signal(Signal::INT);

    apply.wait().succeeds();
    assert_eq!(resources(&plane.json("state")), ["a", "b!"]);
    assert_eq!(plane.result()["status"], "errored");
    assert!(!plane.text("apply-log").contains("Two interrupts"));
}

#[test]
fn an_engine_that_does_not_stop_is_killed_in_time_to_save_its_state() {
    let plane = paused_after_first("kill -STOP $PPID; ");
    let mut apply = plane.planned().start();
    plane.folder.await_gate("paused");

    apply.signal(Signal::TERM);

    apply.wait().succeeds();
    assert_eq!(resources(&plane.json("state"))[0], "a");
    assert_eq!(plane.result()["data"]["state_incomplete"], true);
}

#[test]
fn an_apply_that_times_out_saves_its_state() {
    let plane = paused_after_first("");
    plane.agent(&plane.job("plan")).finish().succeeds();
    let mut job = plane.job("apply");
    job["data"]["timeout"] = "10s".into();

    plane.agent(&job).finish().succeeds();

    assert!(plane.result()["error"].as_str().unwrap().contains("timed out after 10s"));
    assert_eq!(resources(&plane.json("state")), ["a", "b!"]);
}
