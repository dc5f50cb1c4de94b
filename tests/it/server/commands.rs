//! The rest of the stock CLIs' commands, with a `cloud` block and with `backend "remote"`.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::Launch;

const PAIR: &str = r#"
variable "word" { default = "unset" }
resource "terraform_data" "a" { input = var.word }
resource "terraform_data" "b" { input = sensitive("hunter2") }
output "word" { value = terraform_data.a.output }
"#;

const CLOUD: &str = "cloud";
const REMOTE: &str = "backend \"remote\"";

/// `workspaces` is the content of the block of that name.
fn connect(project: &Project, block: &str, workspaces: &str) {
    let settings = "hostname = \"outrider.internal\"\norganization = \"default\"";
    let text =
        format!("terraform {{\n{block} {{\n{settings}\nworkspaces {{ {workspaces} }}\n}}\n}}");
    project.write("cloud.tf", &text);
}

fn for_each_engine(test: impl Fn(&Site, &str) + Sync) {
    std::thread::scope(|scope| {
        for engine in ENGINES {
            spawn_case(scope, engine, || test(&Site::start(&[]), engine));
        }
    });
}

/// `state rm`, `import`, `mv`, `push` and `force-unlock`, on a state that holds `a` and `b`.
fn edit_state(site: &Site, project: &Project, workspace: &str) {
    let id = site.api.workspace(workspace);
    project.run(&["state", "rm", "terraform_data.b"]).succeeds();
    project.run(&["state", "mv", "terraform_data.a", "terraform_data.b"]).succeeds();
    project.run(&["import", "terraform_data.a", "an-id"]).succeeds();
    let mut state: Value =
        serde_json::from_str(&project.run(&["state", "pull"]).succeeds().says("an-id").stdout)
            .unwrap();
    assert_eq!(project.resources(), ["terraform_data.a", "terraform_data.b"]);
    state["resources"].as_array_mut().unwrap().pop();
    state["serial"] = (state["serial"].as_u64().unwrap() + 1).into();
    project.write("../pushed.json", &state.to_string());

    site.api.locking(&id, "lock").is(200);
    project.run(&["state", "push", "../pushed.json"]).exits(1).says("a test");
    project.run(&["force-unlock", "-force", &format!("default/{workspace}")]).succeeds();
    project.run(&["state", "push", "../pushed.json"]).succeeds();
    assert_eq!(project.resources(), ["terraform_data.a"]);
    assert_eq!(site.api.lock_reason(&id), None);
}

#[test]
fn with_a_cloud_block_plans_are_narrowed_saved_and_shown_and_state_is_edited() {
    for_each_engine(|site, engine| {
        let project = site.project(engine, "app", PAIR);
        let vars = format!("workspaces/{}/vars", site.api.workspace("app"));
        site.api.create(&vars, json!({"key": "word", "value": "stored ${x}"})).is(201);

        project
            .run(&["plan", "-detailed-exitcode", "-target=terraform_data.a"])
            .exits(2)
            .says("1 to add");
        project.run(&["plan", "-out", "saved"]).succeeds();
        project
            .run(&["show", "saved"])
            .succeeds()
            .says("stored $")
            .says("2 to add")
            .never_says("hunter2");
        let shown = project.run(&["show", "-json", "saved"]).succeeds().stdout;
        let shown: Value = serde_json::from_str(&shown).unwrap();
        assert_eq!(shown["resource_changes"][0]["change"]["after"]["input"], "stored ${x}");
        project.run(&["apply", "saved"]).succeeds().says("2 added");
        project.run(&["show"]).succeeds().says("terraform_data.b");

        let replace = ["apply", "-auto-approve", "-replace=terraform_data.b"];
        project.run(&replace).succeeds().says("1 added, 0 changed, 1 destroyed");
        project
            .run(&["plan", "-refresh-only", "-var=word=other"])
            .succeeds()
            .never_says("to change");
        edit_state(site, &project, "app");
    });
}

#[test]
fn with_the_remote_backend_state_moves_in_and_runs_and_workspaces_work() {
    for_each_engine(|site, engine| {
        let project = site.bare_project(engine, "app", PAIR);
        fs::remove_file(project.dir.join("cloud.tf")).unwrap();
        project.run(&["apply", "-auto-approve", "-target=terraform_data.a"]).succeeds();
        connect(&project, REMOTE, "name = \"app-main\"");
        project.run(&["init", "-force-copy"]).succeeds();

        project
            .run(&["plan", "-detailed-exitcode", "-target=terraform_data.b"])
            .exits(2)
            .says("1 to add");
        let replace = ["apply", "-auto-approve", "-replace=terraform_data.a"];
        project.run(&replace).succeeds().says("2 added, 0 changed, 1 destroyed");
        project.run(&["plan", "-refresh-only", "-detailed-exitcode"]).succeeds().says("No changes");
        edit_state(site, &project, "app-main");

        let project = site.bare_project(engine, "app", "");
        connect(&project, REMOTE, "prefix = \"app-\"");
        project.write(".terraform/environment", "main");
        project.run(&["init"]).succeeds();
        manage_workspaces(site, &project, "main", "app-");

        let main = site.api.workspace("app-main");
        let runs = site.api.runs(&main);
        site.api.update(&format!("workspaces/{main}"), json!({"execution-mode": "local"})).is(200);
        project.write("main.tf", PAIR);
        project.run(&["apply", "-auto-approve"]).succeeds().says("1 added");
        assert_eq!((site.api.runs(&main), project.resources().len()), (runs, 2));
    });
}

#[test]
fn a_cli_that_is_still_reading_the_plan_when_its_apply_ends_shows_why() {
    let failing = r#"resource "terraform_data" "a" {
      provisioner "local-exec" { command = "exit 3" }
    }"#;
    for_each_engine(|site, engine| {
        for (block, name, ending, words) in [
            (CLOUD, "cloud", "errored", "local-exec provisioner error"),
            (REMOTE, "remote", "errored", "local-exec provisioner error"),
            (CLOUD, "stopped", "canceled", "run was canceled"),
        ] {
            let is_canceled = ending == "canceled";
            let gated = site.gated_resource(name, "");
            let project =
                site.bare_project(engine, name, if is_canceled { &gated } else { failing });
            connect(&project, block, &format!("name = {name:?}"));
            let workspace = site.api.workspace(name);
            // With `remote`, the server confirms only if the workspace says so.
            let settings = json!({"auto-apply": block == REMOTE});
            site.api.update(&format!("workspaces/{workspace}"), settings).is(200);
            project.run(&["init"]).succeeds();

            site.api.locking(&workspace, "lock").is(200);
            let mut cli = project.start(&["apply", "-auto-approve"]);
            cli.wait_for("is locked");
            cli.signal(Signal::STOP);
            site.api.locking(&workspace, "unlock").is(200);
            let run = &site.api.runs(&workspace)[0];
            if is_canceled {
                site.api.await_status(run, "applying");
                site.api.act(run, "cancel").is(202);
            }
            site.api.await_status(run, ending);
            // Another reader of the log does not stand in for the CLI.
            site.api.log(run, "apply").says(words);
            cli.signal(Signal::CONT);
            cli.wait().exits(1).says(words);
        }
    });
}

/// The current workspace is `first`, and has resources. The server puts `prefix` before each name.
fn manage_workspaces(site: &Site, project: &Project, first: &str, prefix: &str) {
    site.api.workspace("unrelated");
    project.run(&["workspace", "new", "second"]).succeeds();
    let list = project.run(&["workspace", "list"]).succeeds().stdout;
    assert_eq!(list.split_whitespace().collect::<Vec<_>>(), [first, "*", "second"]);
    project.run(&["workspace", "delete", first]).exits(1).says("terraform_data.a");
    project.run(&["workspace", "select", first]).succeeds();
    project.run(&["workspace", "delete", "second"]).succeeds();
    let names = site.api.get("organizations/default/workspaces").each("name");
    assert_eq!(names, [format!("{prefix}{first}"), "unrelated".to_owned()]);
}

#[test]
fn state_moves_into_a_tagged_workspace_which_can_run_locally() {
    for_each_engine(|site, engine| {
        let project = site.bare_project(engine, "app", PAIR);
        fs::remove_file(project.dir.join("cloud.tf")).unwrap();
        project.run(&["workspace", "new", "main"]).succeeds();
        project.run(&["apply", "-auto-approve", "-target=terraform_data.a"]).succeeds();
        connect(&project, CLOUD, "tags = [\"net\", \"eu\"]");
        let mut init = project.start(&["init"]);
        init.wait_for("Enter a value:");
        init.type_line("2");
        init.wait().succeeds();
        assert_eq!(project.resources(), ["terraform_data.a"]);
        manage_workspaces(site, &project, "main", "");

        let main = site.api.workspace("main");
        site.api.update(&format!("workspaces/{main}"), json!({"execution-mode": "local"})).is(200);
        project.run(&["apply", "-auto-approve"]).succeeds().says("1 added");
        assert!(site.api.runs(&main).is_empty());
        assert!(site.api.current_state(&main).unwrap().contains("hunter2"));
        project.run(&["workspace", "new", "last"]).succeeds();
        project.run(&["workspace", "delete", "-force", "main"]).succeeds();
        site.api.get(&format!("workspaces/{main}")).is(404);

        if engine == "terraform" {
            let project = site.bare_project(engine, "app", "");
            connect(&project, CLOUD, "tags = { layer = \"db\" }");
            let mut init = project.start(&["init"]);
            init.wait_for("Enter a value:");
            init.type_line("db");
            init.wait().succeeds();
            assert_eq!(project.run(&["workspace", "list"]).succeeds().stdout.trim(), "* db");
        }
    });
}

#[test]
fn a_run_reads_the_state_that_is_shared_with_it() {
    let source = r#"
  backend = "remote"
  config = {
    hostname     = "outrider.internal"
    organization = "default"
    workspaces   = { name = "net" }
  }"#;
    let reader = &format!(
        r#"
resource "terraform_data" "first" {{}}
data "terraform_remote_state" "in_plan" {{ {source}
}}
data "terraform_remote_state" "in_apply" {{ {source}
  depends_on = [terraform_data.first]
}}
output "read" {{
  value = "${{data.terraform_remote_state.in_plan.outputs.cidr}}+${{data.terraform_remote_state.in_apply.outputs.cidr}}"
}}
"#
    );
    for_each_engine(|site, engine| {
        let net = site.api.workspace("net");
        let mut state: Value = serde_json::from_str(&state_file("l", 1, &[])).unwrap();
        state["outputs"] = json!({"cidr": {"value": "ten", "type": "string"}});
        site.api.write_state(&net, &state.to_string(), false).is(200);
        let project = site.project(engine, "app", reader);

        project.run(&["plan"]).exits(1).says("remote-state-consumers");
        site.api.share_state(&net, &site.api.workspace("app"));
        project.run(&["apply", "-auto-approve"]).succeeds().says("ten+ten");
    });
}

#[test]
fn login_stores_a_token_that_carries_its_users_rights() {
    for_each_engine(|site, engine| {
        site.api.workspace("app");
        let planner = site.api.user("planner", json!({"app": "plan"}));
        let config = site.scratch.read("user.tfrc");
        site.scratch.write("home/.terraformrc", config.split("credentials").next().unwrap());
        // Terraform does not make this folder before it saves the token there.
        site.scratch.shared_dir("home/.terraform.d");
        let project = site.bare_project(engine, "app", PAIR);
        // With nothing on its PATH the CLI opens no browser.
        let cli = |args: &[&str]| {
            let mut command = project.command(args);
            command.env_remove("TF_CLI_CONFIG_FILE").env("PATH", "/nonexistent");
            command
        };

        let mut login = cli(&["login", "outrider.internal"]);
        let mut login = login.env_remove("TF_CLI_ARGS").start();
        login.wait_for("Enter a value:");
        login.type_line("yes");
        login.wait_for("Token for outrider.internal");
        login.type_line(&planner.token);
        login.wait().succeeds().says("planner");

        cli(&["init"]).finish().succeeds();
        cli(&["plan"]).finish().succeeds().says("2 to add");
        cli(&["apply", "-auto-approve"]).finish().exits(1).says("Insufficient rights");
    });
}
