//! What a run is asked for is honoured, or refused by name.

use serde_json::json;

use super::harness::*;
use crate::support::Launch;

const PAIR: &str = "resource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" {}";

#[test]
fn options_that_cannot_be_honoured_are_refused_by_name() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let environment = json!([{"key": "A", "value": "b", "category": "env"}]);
    for (attributes, name) in [
        (json!({"terraform-version": "1.9.0", "plan-only": true}), "terraform-version"),
        (json!({"invoke-action-addrs": ["action.a.b"]}), "invoke-action-addrs"),
        (json!({"debugging-mode": true}), "debugging-mode"),
        (json!({"plan_only": true}), "plan_only"),
        (json!({"save-plan": true, "auto-apply": true}), "auto-apply"),
        (json!({"save-plan": true, "plan-only": true}), "plan-only"),
        (json!({"allow-empty-apply": true, "plan-only": true}), "allow-empty-apply"),
        (json!({"target-addrs": ["a.b"], "exclude-addrs": ["a.c"]}), "exclude-addrs"),
        (json!({"variables": environment}), "category"),
    ] {
        api.post("runs", api.run_request(&workspace, b"", attributes)).is(422).says(name);
    }
    assert!(api.runs(&workspace).is_empty());
}

#[test]
fn a_runs_variable_can_be_a_plain_string_and_sensitive() {
    let site = Site::without_agents(&[]);
    let variables = json!([
        {"key": "a", "value": "[1]"},
        {"key": "b", "value": "[1]", "hcl": false, "sensitive": true},
    ]);
    let run = site.api.queue(&site.api.workspace("app"), json!({"variables": variables}));

    let job = site.pool_agent().claim(&run, "plan").job;

    let given = job["outrider"]["typed_variables"].as_array().unwrap().iter();
    let given = Vec::from_iter(given.map(|it| json!([it["key"], it["hcl"], it["sensitive"]])));
    assert_eq!(given, [json!(["a", true, false]), json!(["b", false, true])]);
}

#[test]
fn opentofu_excludes_a_resource_and_terraform_says_that_it_cannot() {
    let site = Site::start(&[]);
    site.scratch.write("app/main.tf", PAIR);
    let submit = |engine: &str| {
        let outrider = |args: &[&str]| site.client(&site.api.token, args).finish();
        outrider(&["workspace", "create", engine, "--engine", engine]).succeeds();
        outrider(&["submit", "app", "-w", engine, "--apply", "--exclude", "terraform_data.a"])
    };

    submit("terraform").exits(1).says("cannot exclude resources").says("OpenTofu 1.9");
    submit("tofu").succeeds().says("1 added");

    assert_eq!(site.project("tofu", "tofu", PAIR).resources(), ["terraform_data.b"]);
}

#[test]
fn the_plan_of_an_agent_that_does_not_know_exclusions_is_never_applied() {
    let site = Site::without_agents(&[]);
    let attributes = json!({"exclude-addrs": ["terraform_data.a"], "auto-apply": true});
    let run = site.api.queue(&site.api.workspace("app"), attributes);

    site.pool_agent().claim(&run, "plan").finish();

    site.api.await_status(&run, "errored").says("upgrade the agent");
}

#[test]
fn a_workspaces_cli_args_exclude_and_name_a_variable_file_for_opentofu() {
    let site = Site::start(&[]);
    let main_tf = PAIR.replace("{}", "{ input = var.v }") + "\nvariable \"v\" {}";
    let project = site.project("tofu", "app", &main_tf);
    project.write("prod.tfvars", "v = \"prod\"");
    let flags = "-var-file=prod.tfvars -exclude=terraform_data.a";
    let variable = json!({"key": "TF_CLI_ARGS_plan", "value": flags, "category": "env"});
    site.api.create(&format!("workspaces/{}/vars", site.api.workspace("app")), variable).is(201);

    project.run(&["apply", "-auto-approve"]).succeeds();

    assert_eq!(project.resources(), ["terraform_data.b"]);
    project.run(&["state", "pull"]).succeeds().says("\"prod\"");
}

#[test]
fn the_oldest_supported_cli_plans_and_applies_with_variables() {
    let site = Site::start(&[]);
    let main_tf = "variable \"v\" {}\nvariable \"w\" { type = list(number) }\n\
                   output \"both\" { value = \"${var.v} ${var.w[1]}\" }";
    let project = site.project("terraform-oldest", "app", main_tf);
    project.run(&["version"]).succeeds().says("v1.3.9");

    let variables = ["-var", "v=two", "-var", "w=[1, 3]"];
    project.command(&["plan", "-detailed-exitcode"]).args(variables).finish().exits(2);
    project.command(&["apply", "-auto-approve"]).args(variables).finish().succeeds();

    assert_eq!(project.run(&["output", "-raw", "both"]).succeeds().stdout, "two 3");
}
