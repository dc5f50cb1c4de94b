//! Drift checks: what they plan, when they run, and who hears of them.

use std::fs;

use serde_json::{Value, json};

use super::harness::*;
use crate::support::{Launch, eventually};

fn set(api: &Api, workspace: &str, attributes: Value) {
    api.update(&format!("workspaces/{workspace}"), attributes).is(200);
}

fn assess(api: &Api, workspace: &str) -> Reply {
    api.post(&format!("workspaces/{workspace}/actions/assess"), json!({}))
}

fn result(api: &Api, workspace: &str) -> Reply {
    api.get(&format!("workspaces/{workspace}/current-assessment-result"))
}

fn apply(site: &Site, workspace: &str, mut attributes: Value) -> String {
    attributes["auto-apply"] = true.into();
    let run = site.api.queue(workspace, attributes);
    for phase in ["plan", "apply"] {
        site.pool_agent().claim(&run, phase).finish();
    }
    run
}

/// The run that the schedule has queued after `last`.
fn check_after(api: &Api, workspace: &str, last: &str) -> String {
    eventually("a check is queued", || {
        Some(api.runs(workspace).remove(0)).filter(|new| new != last)
    })
}

#[test]
fn a_change_behind_terraforms_back_is_found_on_schedule_and_reported() {
    let (site, receiver) = (Site::start(&[]), Receiver::start());
    let file = site.gate("motd");
    let configuration = format!(
        "variable \"motd\" {{}}\nresource \"local_file\" \"motd\" {{\n filename = {file:?}\n content = var.motd\n}}"
    );
    let project = site.project("terraform", "app", &configuration);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let outrider = |line: &str| {
        let mut command = site.scratch.outrider();
        command.env("TF_CLI_CONFIG_FILE", site.data_dir().join("cli.tfrc"));
        command.args(line.split(' ')).finish()
    };
    receiver.subscribe(api, &workspace, json!({})).is(201);
    receiver.next("verification");
    outrider("workspace update app --drift 24h").succeeds();
    outrider("drift check app").exits(1).says("apply one first");

    project.run(&["apply", "-auto-approve", "-var", "motd=hello"]).succeeds();
    let first =
        eventually("a check ends", || Some(result(api, &workspace)).filter(|it| it.status == 200));
    assert_eq!([first.attribute("succeeded"), first.attribute("drifted")], [true, false]);
    outrider("drift list").succeeds().says("in sync");

    fs::write(&file, "edited by hand").unwrap();
    outrider("workspace update app --drift 1s").succeeds();
    let details = receiver.next("assessment:drifted")["details"].clone();
    outrider("workspace update app --drift off").succeeds();
    assert_eq!(details["new_assessment_result"]["resource_additions"], 1);
    assert_eq!(details["prior_assessment_result"]["id"], first.id());
    let found =
        api.get(&format!("assessment-results/{}", text(&details["new_assessment_result"]["id"])));
    let check = text(&found.is(200).json()["data"]["relationships"]["run"]["data"]["id"]);
    api.log(&check, "plan").says("local_file.motd");
    api.act(&check, "apply").is(409);
    outrider("drift list").succeeds().says("drifted");
    assert_eq!(fs::read_to_string(&file).unwrap(), "edited by hand");
}

#[test]
fn checks_take_turns_yield_to_people_and_tell_only_what_is_new() {
    let (mut site, receiver) = (Site::without_agents(&[]), Receiver::start());
    let api = site.api.clone();
    let [one, two] = ["one", "two"].map(|name| api.workspace(name));
    let applied = [&one, &two].map(|workspace| apply(&site, workspace, json!({})));
    receiver.subscribe(&api, &one, json!({})).is(201);
    receiver.next("verification");
    // A check plans the applied configuration, and not this later upload.
    api.run_request(&one, b"never applied", json!({}));

    set(&api, &one, json!({"assessments-enabled": true}));
    let check = check_after(&api, &one, &applied[0]);
    set(&api, &two, json!({"assessments-enabled": true}));
    let later = api.queue(&two, json!({"plan-only": true}));
    site.restart();
    site.pool_agent().claim(&later, "plan").finish();
    let agent = site.pool_agent().claim(&check, "plan");
    assert_eq!(api.download(&agent.job["configuration_version_url"]).text, "the archive");
    assert_eq!(api.runs(&two)[0], later, "a pool had two checks at once");
    agent.finish();
    receiver.next("assessment:drifted");
    let second = check_after(&api, &two, &later);
    api.act(&second, "cancel").is(202);
    result(&api, &two).is(404);

    let check_once = |status, changes: Value| {
        let check = assess(&api, &one).is(201).id();
        assert_eq!(assess(&api, &one).id(), check);
        site.pool_agent().claim(&check, "plan").report(status, None, changes).is(200);
    };
    check_once("finished", json!({"has_changes": true}));
    check_once("errored", json!({}));
    check_once("errored", json!({}));
    assert_eq!(result(&api, &one).attribute("succeeded"), false);
    check_once("finished", json!({"has_changes": true, "resource_changes": 2}));
    receiver.next("assessment:failed");
    receiver.next("assessment:drifted");

    // An apply outdates the result, and voids a check that it overtakes.
    let overtaken = site.pool_agent().claim(&assess(&api, &one).id(), "plan");
    apply(&site, &one, json!({}));
    overtaken.finish();
    result(&api, &one).is(404);
    api.locking(&one, "lock").is(200);
    assess(&api, &one).is(409).says("it is locked");
    api.locking(&one, "unlock").is(200);
    apply(&site, &one, json!({"is-destroy": true}));
    assess(&api, &one).is(409).says("no configuration is applied");
}

#[test]
fn a_runs_own_variables_are_kept_only_while_checks_need_them() {
    let site = Site::without_agents(&[("OUTRIDER_DRIFT_CHECKS", "0")]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let with = |value: &str| json!({"variables": [{"key": "size", "value": format!("{value:?}")}]});
    let kept = || site.sql("SELECT COUNT(*) FROM baseline_variables");
    apply(&site, &workspace, with("small"));
    set(api, &workspace, json!({"assessments-enabled": true}));
    assess(api, &workspace).is(409).says("apply again");

    apply(&site, &workspace, with("medium"));
    apply(&site, &workspace, with("large"));
    let agent = site.pool_agent().claim(&assess(api, &workspace).id(), "plan");
    assert!(agent.job.to_string().contains("large"), "{}", agent.job);
    agent.finish();
    assert_eq!(kept(), "1");
    set(api, &workspace, json!({"assessments-enabled": false}));
    assert_eq!(kept(), "0");
}

#[test]
fn who_may_only_plan_cannot_change_what_counts_as_applied() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    apply(&site, &workspace, json!({}));
    site.pool_agent().claim(&assess(api, &workspace).is(201).id(), "plan").finish();

    let request = json!({"data": {
        "attributes": {"variables": [{"key": "size", "value": "2"}]},
        "relationships": {"workspace": {"data": {"id": workspace}}},
    }});
    let run = api.user("planner", json!({"app": "plan"})).post("runs", request).is(201).id();
    let agent = site.pool_agent().claim(&run, "plan");
    agent.report("finished", None, json!({"has_changes": false})).is(200);

    assert_eq!(api.status(&run), "planned_and_finished");
    assert_eq!(result(api, &workspace).is(200).attribute("drifted"), true);
    assess(api, &workspace).is(201);
}

#[test]
fn a_state_from_before_variables_were_declared_sensitive_has_not_drifted() {
    let site = Site::start(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let vars = format!("workspaces/{app}/vars");
    let variable = api.create(&vars, json!({"key": "p", "value": "hunter-2"})).is(201).id();
    let main_tf = "variable \"p\" {}\nresource \"terraform_data\" \"a\" { input = var.p }\n";
    let project = site.project("terraform", "app", main_tf);
    project.run(&["apply", "-auto-approve"]).succeeds();
    // This is how the earlier release left a sensitive variable: without a mark in the state.
    api.update(&format!("{vars}/{variable}"), json!({"sensitive": true})).is(200);
    site.sql("UPDATE runs SET body = replace(body, 'declares_variables', 'unknown')");

    let has_drifted = || {
        assert!(assess(api, &app).status < 300);
        let ended = || Some(result(api, &app)).filter(|it| it.status == 200);
        let check = eventually("the check ends", ended);
        assert_eq!(check.attribute("succeeded"), true);
        check.attribute("drifted")
    };
    assert_eq!(has_drifted(), false);
    project.run(&["apply", "-auto-approve"]).succeeds().says("1 changed");
    assert_eq!(has_drifted(), false);
}
