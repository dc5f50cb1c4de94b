//! Dependencies that come from reading a state, and dependencies with two replicas.

use serde_json::json;

use super::harness::*;
use super::replicas::replicas;
use super::run_triggers::{apply, claim, finish_apply, follower, play};
use crate::support::eventually;

fn reading(workspace: &str) -> String {
    format!(
        r#"data "terraform_remote_state" "other" {{
  backend = "remote"
  config  = {{ hostname = "outrider.internal", organization = "default", workspaces = {{ name = "{workspace}" }} }}
}}
"#
    )
}

#[test]
fn a_workspace_that_reads_a_state_is_planned_with_its_new_outputs_but_never_applied_unasked() {
    let site = Site::start(&[]);
    let api = &site.api;
    let output = |value: &str| format!("output \"id\" {{ value = {value} }}\n");
    let network = site.project("tofu", "network", &output("\"net-1\""));
    let copy = reading("network") + &output("data.terraform_remote_state.other.outputs.id");
    let app = site.project("tofu", "app", &copy);
    site.outrider_as(
        api,
        "workspace update * --share-state-with * --auto-apply --auto-apply-run-trigger",
    )
    .succeeds();
    let sources = || api.get("organizations/default/dependencies").is(200).each("source-name");
    network.run(&["apply", "-auto-approve"]).succeeds();
    app.run(&["plan"]).succeeds();
    assert!(sources().is_empty());
    app.run(&["apply", "-auto-approve"]).succeeds();
    assert_eq!(sources(), ["network"]);

    // Two workspaces that read each other still work.
    network.write("main.tf", &(reading("app") + &output("\"net-2\"")));
    network.run(&["apply", "-auto-approve"]).succeeds().says("that is a cycle");
    assert_eq!(sources(), ["network"]);
    let id = api.workspace("app");
    let run =
        eventually("a plan starts", || Some(api.runs(&id)).filter(|it| it.len() == 3)).remove(0);
    api.await_status(&run, "planned_and_saved");
    api.log(&run, "plan").says("net-2").says("no run trigger has started it");

    app.write("main.tf", &output("\"own\""));
    app.run(&["apply", "-auto-approve"]).succeeds();
    assert!(sources().is_empty());
}

#[test]
fn two_replicas_start_one_plan_for_each_change_even_if_one_dies() {
    let [mut first, second] = replicas();
    let [source, app] = ["source", "app"].map(|name| follower(&first, name));
    first.api.add_trigger(&app, &source).is(201);
    for (round, site) in [&first, &second, &first, &second].into_iter().enumerate() {
        apply(site, "source", &round.to_string());
        play(site, "app", "same");
    }
    first.api.queue(&source, json!({"auto-apply": true}));
    claim(&first, "plan", 1)["source"].finish();
    finish_apply(&claim(&first, "apply", 1)["source"], "last");
    first.kill();
    play(&second, "app", "same");
    assert_eq!(second.api.runs(&app).len(), 6);
}
