//! `outrider submit` reads a folder and its caller's environment as the stock CLI would.

use std::process::Command;

use serde_json::{Value, json};

use super::Outrider;
use crate::server::harness::{Site, state_file, text};
use crate::support::{Finished, Launch};

const ONE: &str = "resource \"terraform_data\" \"a\" {}\n";

fn block(kind: &str, workspaces: &str) -> String {
    let settings = "hostname = \"outrider.internal\"\norganization = \"default\"";
    format!("terraform {{\n{kind} {{\n{settings}\nworkspaces {{ {workspaces} }}\n}}\n}}\n")
}

/// Where the command queued its run, at a site that has no agent to run it.
#[track_caller]
fn queued_in(command: &mut Command) -> String {
    let output = command.start().wait_for("/runs/run-");
    let (_, page) = output.split_once("/app/").unwrap();
    page.split_once("/runs/").unwrap().0.to_owned()
}

#[track_caller]
fn refused(finished: Finished, why: &str) {
    assert!(!finished.says(why).never_says("/runs/").status.success());
}

#[test]
fn a_block_chooses_the_workspace_and_nothing_overrules_it() {
    let site = Site::without_agents(&[]);
    for line in
        ["a", "b", "app-prod --tags net,eu", "nested --working-directory env", "t --engine tofu"]
    {
        site.ok(&format!("workspace create {line}"));
    }
    let submit = |workspace: &str| {
        let mut command = site.command("submit f --apply");
        command.env("TF_WORKSPACE", workspace);
        command
    };
    let configure = |text: &str| site.scratch.write("f/main.tf", text);
    configure(ONE);
    submit("").finish().exits(2).says("no workspace is named");

    for kind in ["cloud", "backend \"remote\""] {
        configure(&block(kind, "name = \"a\""));
        assert_eq!(queued_in(&mut submit("")), "default/a");
        refused(submit("b").finish().exits(2), "names the workspace `a`");
        refused(site.run("submit f -w b"), "names the workspace `a`");
        refused(site.run("submit f --organization acme"), "cannot read the workspace");
        assert_eq!(queued_in(&mut submit("A")), "default/a");
        assert_eq!(queued_in(&mut site.command("submit f -w b --validate")), "default/b");
    }
    assert_eq!(queued_in(&mut submit("default")), "default/a");
    let json = json!({"terraform": {"cloud": {"workspaces": {"name": "b"}}}});
    let overriding = site.scratch.write("f/override.tf.json", json.to_string());
    assert_eq!(queued_in(&mut submit("")), "default/b");
    refused(submit("").env("TF_CLOUD_ORGANIZATION", "acme").finish(), "organization `acme`");
    std::fs::remove_file(overriding).unwrap();

    let for_tofu = site.scratch.write("f/main.tofu", block("cloud", "name = \"t\""));
    assert_eq!(queued_in(&mut submit("t")), "default/t");
    refused(submit("a").finish(), "names the workspace `t`");
    std::fs::remove_file(for_tofu).unwrap();

    configure(&block("backend \"remote\"", "prefix = \"app-\""));
    assert_eq!(queued_in(&mut submit("prod")), "default/app-prod");
    site.scratch.write("f/data/environment", "prod");
    assert_eq!(queued_in(submit("").env("TF_DATA_DIR", "data")), "default/app-prod");

    configure(&block("cloud", "tags = [\"net\", \"eu\"]"));
    site.scratch.write("f/.terraform/environment", "app-prod\n");
    assert_eq!(queued_in(&mut submit("")), "default/app-prod");
    refused(submit("b").finish(), "the tag `net`, which `b` lacks");
    configure(&block("cloud", "tags = { net = \"core\" }"));
    refused(submit("").finish(), "the tag `net=core`");

    configure("");
    site.scratch.write("f/env/main.tf", block("cloud", "name = \"a\""));
    refused(submit("nested").finish(), "names the workspace `a`");
    assert!(site.api.runs(&text(&site.json("workspace show nested")["id"])).is_empty());
}

#[test]
fn what_init_is_told_counts_for_backend_remote() {
    let site = Site::without_agents(&[]);
    let project = site.bare_project("terraform", "unused", ONE);
    project.write("cloud.tf", &block("backend \"remote\"", "name = \"a\""));
    project.write("b.hcl", "workspaces { name = \"b\" }\n");
    site.ok("workspace create a");
    project.run(&["init", "-backend-config=b.hcl"]).succeeds();
    let submit = |line| {
        let mut command = site.command(line);
        command.current_dir(&project.dir);
        command
    };
    refused(submit("submit").finish().exits(2), "`init` last ran with `name` set to \"b\"");
    assert_eq!(queued_in(&mut submit("submit -w a")), "default/a");
    let told = [("TF_CLI_ARGS_init", "-backend-config b.hcl")];
    assert_eq!(queued_in(submit("submit").envs(told)), "default/b");

    project.write("cloud.tf", "terraform {\n  backend \"remote\" {}\n}\n");
    assert_eq!(queued_in(&mut submit("submit")), "default/b");
    refused(submit("submit -w a").finish(), "names the workspace `b`");
}

#[test]
fn both_stages_know_the_workspace_by_the_same_name() {
    let site = Site::start(&[]);
    site.ok("workspace create app-prod");
    site.scratch.write("f/main.tf", block("backend \"remote\"", "prefix = \"app-\"") + ONE);
    let in_folder = |line: &str| site.command(line).current_dir(site.scratch.path("f")).finish();
    in_folder("submit -w Prod --save-plan --run-id-file ../id").succeeds();
    let apply = |name| {
        in_folder(&format!("submit -w {name} --apply-run {}", site.scratch.read("id").trim()))
    };
    apply("test").exits(1).says("is a run of `app-prod`, not of `test`");
    apply("Prod").succeeds().says("1 added");
}

#[test]
fn a_blocks_host_is_the_server_but_gets_no_pipelines_token() {
    let (site, other) = (Site::without_agents(&[]), Site::without_agents(&[]));
    site.ok("workspace create a");
    let at = |host: &str| {
        let text = block("cloud", "name = \"a\"").replace("outrider.internal", host);
        site.scratch.write("f/main.tf", text);
        let mut command = site.scratch.outrider();
        command.args(["submit", "f"]);
        command
    };
    let config = site.scratch.read("user.tfrc").replace("outrider.internal", "runs.test");
    let config = site.scratch.write("runs.tfrc", config);
    assert_eq!(queued_in(at("runs.test").env("TF_CLI_CONFIG_FILE", &config)), "default/a");
    assert_eq!(queued_in(site.command("submit f").env("TF_CLI_CONFIG_FILE", &config)), "default/a");

    let elsewhere = other.address.trim_start_matches("http://");
    at(elsewhere).env("TFE_TOKEN", &site.api.token).finish().exits(2).says("no server is named");
    refused(site.run("submit f --apply"), &format!("leads to the host `{elsewhere}`"));
}

#[test]
fn a_block_for_another_control_plane_is_refused_only_where_it_could_build_again() {
    let site = Site::without_agents(&[]);
    let workspace = site.api.workspace("a");
    let former = block("cloud", "name = \"a\"").replace("\"default\"", "\"acme\"");
    let blocks = [
        (former.replace("outrider.internal", "127.0.0.1:1"), "host `127.0.0.1:1`"),
        (former.replace("hostname = \"outrider.internal\"", ""), "organization `acme`"),
    ];
    let warns = |command: &mut Command, leads: &str| {
        let output = command.start().wait_for("/app/default/a/runs/");
        assert!(output.contains(leads), "{output}");
    };
    for (text, leads) in &blocks {
        site.scratch.write("f/main.tf", text);
        warns(&mut site.command("submit f -w a"), leads);
        for stage in ["--apply", "--save-plan"] {
            let finished = site.run(&format!("submit f -w a {stage}")).says(leads);
            refused(finished, "could build everything again");
        }
    }

    site.ok("workspace lock a");
    site.api.write_state(&workspace, &state_file("l", 1, &["a"]), false).is(200);
    site.ok("workspace unlock a");
    for (text, leads) in &blocks {
        site.scratch.write("f/main.tf", text);
        warns(&mut site.command("submit f -w a --apply"), leads);
        let mut configured = site.scratch.outrider();
        configured.args(["submit", "f", "-w", "a", "--apply"]);
        warns(configured.env("TF_CLI_CONFIG_FILE", site.scratch.path("user.tfrc")), leads);
    }
}

#[test]
fn state_beside_the_code_is_not_built_again() {
    let site = Site::without_agents(&[]);
    let app = site.api.workspace("app");
    let submit = || site.command("submit f -w app --apply");
    site.scratch.write("f/main.tf", ONE);
    let encrypted = r#"{"serial": 1, "lineage": "l", "encrypted_data": "AAAA"}"#.to_owned();
    for (file, content) in [
        ("f/terraform.tfstate", state_file("l", 2, &["a"])),
        ("f/terraform.tfstate", encrypted),
        ("f/terraform.tfstate.d/app/terraform.tfstate", state_file("l", 2, &["a"])),
    ] {
        let file = site.scratch.write(file, content);
        refused(submit().finish(), "would build everything again");
        std::fs::remove_file(file).unwrap();
    }
    for harmless in [String::new(), state_file("l", 2, &[])] {
        site.scratch.write("f/terraform.tfstate", harmless);
        queued_in(&mut site.command("submit f -w app"));
    }

    let store = |state: String| {
        site.ok("workspace lock app");
        site.api.write_state(&app, &state, false).is(200);
        site.ok("workspace unlock app");
    };
    store(state_file("l", 1, &[]));
    site.scratch.write("f/terraform.tfstate", state_file("other", 9, &["a"]));
    let forced = submit().finish().says("state push --force -w app");
    refused(forced, "has no resources, so the run would build everything again");
    store(state_file("l", 2, &["a"]));
    site.scratch.write("f/terraform.tfstate", state_file("l", 3, &["a", "b"]));
    refused(submit().finish(), "is a newer version of the state");
    site.scratch.write("f/terraform.tfstate", state_file("l", 2, &["a"]));
    assert!(!submit().start().wait_for("/runs/").contains("tfstate"));
    site.scratch.write("f/terraform.tfstate", state_file("other", 9, &["a"]));
    assert!(submit().start().wait_for("/runs/").contains("terraform.tfstate` is not used"));
}

#[test]
fn the_callers_variables_give_what_they_give_the_stock_cli() {
    let site = Site::start(&[]);
    let main_tf = r#"
variable "text" {}
variable "count_of" { type = number }
variable "zones" { type = map(list(string)) }
variable "filed" { type = string }
variable "stored" {}
variable "flagged" {}
output "all" { value = [var.text, var.count_of, var.zones, var.filed, var.stored, var.flagged] }
"#;
    let project = site.project("terraform", "app", main_tf);
    project.write("a.auto.tfvars.json", r#"{"filed": "file"}"#);
    site.ok("variable set -w app stored workspace");
    let environment = [
        ("TF_VAR_text", "[\"${x}\"]\n"),
        ("TF_VAR_count_of", "3"),
        ("TF_VAR_zones", "{ eu = [\"a\"] }"),
        ("TF_VAR_filed", "env"),
        ("TF_VAR_stored", "env"),
        ("TF_VAR_flagged", "env"),
        ("TF_VAR_undeclared", "env"),
        ("TF_CLI_ARGS_plan", "-var 'flagged=a flag'"),
    ];
    let submit = || {
        let mut command = site.command("submit --apply");
        command.current_dir(&project.dir).envs(environment);
        command
    };
    submit().finish().succeeds().never_says("undeclared");

    let state: Value = serde_json::from_str(&site.ok("state pull -w app").stdout).unwrap();
    let expected = json!(["[\"${x}\"]\n", 3, {"eu": ["a"]}, "file", "env", "a flag"]);
    assert_eq!(state["outputs"]["all"]["value"], expected);
    project.command(&["plan", "-detailed-exitcode"]).envs(environment).finish().succeeds();
    refused(submit().env("TF_CLI_ARGS", "-state=x").finish().exits(2), "cannot follow -state");
}
