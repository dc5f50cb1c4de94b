//! Applies that change no resource, and may still change the state.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::Launch;

/// Two resources, each of which notes in `ledger` when it is destroyed. `b` takes a while, so that
/// `a` comes first unless a dependency holds it back.
fn pair(site: &Site, ledger: &str, depends_on: &str) -> String {
    let ledger = site.gate(ledger).display().to_string();
    let resource = |name: &str, depends_on: &str, wait: &str| {
        format!(
            r#"
resource "terraform_data" "{name}" {{
  depends_on = [{depends_on}]
  provisioner "local-exec" {{
    when    = destroy
    command = "sleep {wait}; echo {name} >> {ledger}"
  }}
}}"#
        )
    };
    resource("a", "", "0") + &resource("b", depends_on, "0.5")
}

fn stored(site: &Site, workspace: &str) -> Value {
    serde_json::from_str(&site.api.current_state(&site.api.workspace(workspace)).unwrap()).unwrap()
}

fn dependencies(site: &Site, workspace: &str) -> Value {
    stored(site, workspace)["resources"][1]["instances"][0]["dependencies"].clone()
}

#[test]
fn a_new_dependency_is_stored_before_the_cli_exits_and_orders_the_destroy() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, &pair(&site, engine, ""));
        let workspace = site.api.workspace(engine);
        project.run(&["apply", "-auto-approve"]).succeeds();

        project.write("main.tf", &pair(&site, engine, "terraform_data.a"));
        project.run(&["plan"]).succeeds().says("No changes.");
        assert!(dependencies(&site, engine).is_null());
        project.run(&["apply"]).succeeds().says("The state is up to date.").never_says("Enter a");
        assert_eq!(dependencies(&site, engine), json!(["terraform_data.a"]));

        project.run(&["apply", "-auto-approve"]).succeeds().says("No changes.");
        let statuses = site.api.runs(&workspace).into_iter().map(|run| site.api.status(&run));
        assert_eq!(Vec::from_iter(statuses.take(2)), ["planned_and_finished", "applied"]);

        project.run(&["destroy", "-auto-approve"]).succeeds();
        assert_eq!(std::fs::read_to_string(site.gate(engine)).unwrap(), "b\na\n");
    }
}

#[test]
fn a_saved_plan_without_changes_can_be_applied() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, &pair(&site, engine, ""));
        let workspace = site.api.workspace(engine);
        project.run(&["apply", "-auto-approve"]).succeeds();
        let plan_and_apply = || {
            project.run(&["plan", "-out=p", "-detailed-exitcode"]).succeeds().says("No changes.");
            project.run(&["apply", "p"]).succeeds().says("0 added, 0 changed, 0 destroyed");
        };

        plan_and_apply();
        assert_eq!(site.api.states(&workspace, "finalized").len(), 1);

        project.write("main.tf", &pair(&site, engine, "terraform_data.a"));
        plan_and_apply();
        assert_eq!(dependencies(&site, engine), json!(["terraform_data.a"]));
    }
}

#[test]
fn a_pipeline_stores_a_new_dependency_in_one_stage_or_two() {
    let site = Site::start(&[]);
    site.api.workspace("app");
    let submit = |args: &[&str]| {
        site.client(&site.api.token, &["submit", "-w", "app"]).args(args).finish().succeeds()
    };
    let configure = |depends_on| site.scratch.write("app/main.tf", pair(&site, "x", depends_on));
    configure("");
    submit(&["app", "--apply"]);

    configure("terraform_data.a");
    submit(&["app", "--apply"]).says("No changes");
    assert_eq!(dependencies(&site, "app"), json!(["terraform_data.a"]));

    configure("");
    for _ in 0..2 {
        submit(&["app", "--save-plan", "--run-id-file", "id"]).says("No changes");
        submit(&["--apply-run", site.scratch.read("id").trim()]);
        assert!(dependencies(&site, "app").is_null());
    }
}

#[test]
fn an_empty_apply_stores_the_state_as_the_present_engine_writes_it() {
    let site = Site::start(&[]);
    let project = site.project("terraform", "app", "resource \"terraform_data\" \"a\" {}");
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    project.run(&["apply", "-auto-approve"]).succeeds();
    let mut state = stored(&site, "app");
    let version = std::mem::replace(&mut state["terraform_version"], "1.4.0".into());
    state["serial"] = 50.into();
    api.write_state(&workspace, &state.to_string(), false).is(200);

    let relationships = json!({"workspace": {"data": {"id": workspace}}});
    let attributes = json!({"allow-empty-apply": true});
    let request = json!({"data": {"attributes": attributes, "relationships": relationships}});
    let run = api.post("runs", request).is(201).id();
    assert_eq!(api.await_status(&run, "planned").attribute("has-changes"), false);
    api.act(&run, "apply").is(202);
    api.await_status(&run, "applied");

    let after = stored(&site, "app");
    assert_eq!((&after["terraform_version"], &after["resources"]), (&version, &state["resources"]));
}

/// Ends the plan of `run` without changes, but with a state that is out of date.
fn plan_an_update(site: &Site, run: &str) {
    let planner = site.pool_agent().claim(run, "plan");
    site.api.upload(&planner.job["filesystem_url"], "the snapshot").is(200);
    planner.report("finished", None, json!({"updates_state": true})).is(200);
}

#[test]
fn the_state_is_updated_unasked_only_for_someone_who_meant_to_apply_and_may() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let planner = api.user("planner", json!({"app": "plan"}));
    let from_cli = |api: &Api| {
        let request = api.request(Method::POST, "runs").header("Terraform-Version", "1.15.5");
        Reply::to(request.json(&api.run_request(&workspace, b"", json!({})))).is(201).id()
    };

    let run = from_cli(api);
    plan_an_update(&site, &run);
    let applier = site.pool_agent().claim(&run, "apply");
    applier.write_state(&state_file("l", 1, &["a"]), false).is(200);
    applier.report("finished", None, json!({})).is(200);
    assert_eq!(api.status(&run), "applied");

    for run in [from_cli(&planner), api.queue(&workspace, json!({}))] {
        plan_an_update(&site, &run);
        assert_eq!(api.status(&run), "planned_and_finished");
    }
}

#[test]
fn a_cli_fails_if_the_state_cannot_be_updated() {
    let site = Site::without_agents(&[]);
    for engine in ENGINES {
        let mut cli = site.project(engine, engine, "").start(&["apply", "-auto-approve"]);
        cli.wait_for("Waiting for the plan to start");
        let run = site.api.runs(&site.api.workspace(engine)).remove(0);
        plan_an_update(&site, &run);
        site.pool_agent()
            .claim(&run, "apply")
            .report("errored", Some("it broke"), json!({}))
            .is(200);
        cli.wait().exits(1).says("cannot update the state: it broke");
    }
}
