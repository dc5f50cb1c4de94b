//! A workspace's settings, its state's history, its JSON plans and its deletion, by the API.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use super::leases::applying;
use crate::support::eventually;

#[test]
fn settings_reach_the_jobs_of_runs_that_are_queued_later() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let path = format!("workspaces/{app}");
    let settings = json!({"engine": "tofu", "terraform-version": "1.9.0", "timeout": "90m", "auto-apply": true});
    assert_eq!(api.update(&path, settings).is(200).attribute("timeout"), "1h 30m");
    for (attributes, cause) in [
        (json!({"terraform-version": "1.9"}), "exact version"),
        (json!({"timeout": "2d"}), "from 1s to 24h"),
        (json!({"engine": "make"}), "`terraform`"),
        (json!({"name": "an other"}), "ASCII letters"),
    ] {
        api.update(&path, attributes).is(422).says(cause);
    }

    let upload = api.create(&format!("{path}/configuration-versions"), json!({})).is(201);
    for _ in 0..2 {
        api.upload(&upload.attribute("upload-url"), "code").is(200);
    }
    let [run] = &api.runs(&app)[..] else { panic!("an upload queues one run") };
    api.update(&path, json!({"engine": null, "terraform-version": "latest", "timeout": ""}))
        .is(200);

    for phase in ["plan", "apply"] {
        let agent = site.pool_agent().claim(run, phase);
        let asked = ["iac_binary", "terraform_version", "timeout"].map(|name| &agent.job[name]);
        assert_eq!(asked, ["tofu", "1.9.0", "5400s"]);
        agent.finish();
    }
    api.update(&path, json!({"execution-mode": "local"})).is(200);
    api.post("runs", api.run_request(&app, b"", json!({}))).is(422).says("local execution mode");
}

#[test]
fn an_earlier_agent_makes_a_json_plan_only_if_asked_and_may_do_so_after_its_result() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let plan = |attributes: Value| {
        let run = api.queue(&app, attributes);
        (site.pool_agent().claim(&run, "plan"), format!("runs/{run}/plan/json-output"), run)
    };
    let (agent, json_output, _) = plan(json!({"plan-only": true}));
    assert!(
        agent.job["json_plan_url"].is_null() && agent.job["json_provider_schemas_url"].is_null()
    );
    agent.finish();
    api.get(&json_output).is(422).says("set `json-plan`");

    let (agent, json_output, run) = plan(json!({"save-plan": true}));
    api.get(&json_output).is(204);
    agent.finish();
    assert_eq!(api.status(&run), "planned_and_saved");
    std::thread::scope(|scope| {
        let early_reader = scope.spawn(|| api.get(&json_output));
        api.upload(&agent.job["json_plan_url"], "{\"a\":1}").is(200);
        assert_eq!(early_reader.join().unwrap().is(200).text, "{\"a\":1}");
    });
    api.upload(&agent.job["json_provider_schemas_url"], "{}").is(200);
    api.upload(&agent.job["json_plan_url"], "too late").is(409);

    api.update(&format!("workspaces/{app}"), json!({"json-plan": true})).is(200);
    let (agent, json_output, run) = plan(json!({}));
    agent.finish();
    agent.status(json!({"status": "exited"}), 0).is(200);
    api.get(&json_output).is(422).says("left without delivering");
    assert_eq!(api.status(&run), "planned");
}

#[test]
fn state_rolls_back_and_a_workspace_is_deleted_only_when_nothing_is_at_stake() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let (path, safely) = (format!("workspaces/{app}"), "actions/safe-delete");
    let current = || api.get(&format!("{path}/current-state-version")).id();
    let roll_back = |workspace: &str, to: &str| {
        let body =
            json!({"data": {"relationships": {"rollback-state-version": {"data": {"id": to}}}}});
        let route = format!("workspaces/{workspace}/state-versions");
        Reply::to(api.request(Method::PATCH, &route).json(&body))
    };
    api.write_state(&app, &state_file("l", 1, &["a"]), false).is(200);
    let first = current();
    api.write_state(&app, &state_file("l", 9, &[]), false).is(200);
    let saved = api.queue(&app, json!({"save-plan": true}));
    site.pool_agent().claim(&saved, "plan").finish();

    roll_back(&api.workspace("other"), &first).is(422).says("not in the history of other");
    assert_eq!(roll_back(&app, &first).is(201).attribute("serial"), 10);
    let history = [(10, &["a"][..]), (9, &[]), (1, &["a"])];
    assert_eq!(api.states(&app, "finalized"), history.map(|(n, names)| state_file("l", n, names)));
    api.act(&saved, "apply").is(202);
    api.await_status(&saved, "errored").says("stale");

    api.create(&format!("{path}/vars"), json!({"key": "a"})).is(201);
    let set = json!({"data": {"attributes": {"name": "s"}, "relationships": {"workspaces": workspace_links(&[&app])}}});
    api.post("organizations/default/varsets", set).is(201).says(&app);
    api.post(&format!("{path}/{safely}"), json!({})).is(409).says("has resources");
    let speculative = api.queue(&app, json!({"plan-only": true}));
    api.delete(&path).is(409).says(&speculative);
    api.act(&speculative, "cancel").is(202);
    let run = api.queue(&app, json!({}));
    let planner = site.pool_agent().claim(&run, "plan");
    roll_back(&app, &first).is(409).says(&run);
    api.delete(&path).is(409).says("its plan is under way");
    planner.finish();

    api.delete(&path).is(204);

    api.get(&format!("runs/{run}")).is(404);
    assert_eq!(api.current_state(&api.workspace("app")), None);
    for table in ["runs", "log_chunks", "variables", "state_versions", "variable_set_workspaces"] {
        assert_eq!(site.sql(&format!("SELECT COUNT(*) FROM {table}")), "0", "{table}");
    }
    eventually("its files are deleted", || {
        let due: usize = site.sql("SELECT COUNT(*) FROM loose_blobs").parse().unwrap();
        (site.blob_names().len() <= due).then_some(())
    });
    assert!(api.audit_trail("filter[workspace]=app").contains(&"admin workspace.delete".into()));
}

#[test]
fn the_only_record_of_an_applys_resources_is_not_deleted_without_force() {
    let site = Site::without_agents(&[]);
    let (api, (app, _, agent)) = (&site.api, applying(&site, "app"));
    let delete = || api.post(&format!("workspaces/{app}/actions/safe-delete"), json!({}));
    agent.status(json!({"status": "exited"}), 0).is(200);
    agent.write_state(&state_file("l", 1, &["made"]), false).is(409);
    api.locking(&app, "force-unlock").is(200);

    delete().is(409).says("set aside");

    api.write_state(&app, &state_file("l", 2, &[]), false).is(200);
    delete().is(204);
}

#[test]
fn no_backend_is_switched_on_under_a_run_that_would_write_its_state_here() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let switch = || api.update(&format!("workspaces/{app}"), json!({"own-backend": true}));
    let saved = api.queue(&app, json!({"save-plan": true}));
    switch().is(409).says("unfinished runs");
    api.act(&saved, "cancel").is(202);
    switch().is(200);
}
