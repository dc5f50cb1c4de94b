//! Workspaces that have the real Terragrunt as their wrapper.

use serde_json::json;

use super::Outrider;
use crate::server::harness::{Repo, Site, text};
use crate::support::{Finished, Launch, eventually, tool};

const PASSWORD: &str = "correct-horse-battery";

const ROOT: &str = r#"
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "GATES/${replace(path_relative_to_include(), "/", "-")}.tfstate" }
}
generate "stage" {
  path      = "stage.tf"
  if_exists = "overwrite"
  contents  = "output \"stage\" { value = \"${read_terragrunt_config(find_in_parent_folders("env.hcl")).locals.stage}\" }"
}
terraform {
  extra_arguments "files" {
    commands           = ["plan", "apply"]
    arguments          = ["-lock-timeout=1m"]
    optional_var_files = ["${get_terragrunt_dir()}/../app.tfvars"]
    env_vars           = { GREETING = "hello" }
  }
}
"#;

const APP_UNIT: &str = r#"
include "root" { path = find_in_parent_folders("root.hcl") }
terraform { source = "${get_repo_root()}/modules//app" }
dependency "net" {
  config_path = "../net"
  mock_outputs = {
    id       = "mock-id"
    password = "mock-password"
    later    = "mock-later"
  }
  mock_outputs_merge_strategy_with_state = "shallow"
}
inputs = {
  network  = dependency.net.outputs.id
  password = dependency.net.outputs.password
  optional = null
  big-list = [12345678901234567890]
  said     = run_cmd("echo", "a word")
}
"#;

const APP_MODULE: &str = r#"
variable "network" {}
variable "password" {}
variable "optional" { default = "the default" }
variable "big-list" { type = list(number) }
variable "token" { sensitive = true }
module "name" { source = "../name" }
resource "terraform_data" "app" {
  input = var.password
  provisioner "local-exec" { command = "echo $GREETING ${var.network} $TF_VAR_password ${nonsensitive(var.token)}" }
}
output "summary" {
  value = "${module.name.text} ${var.network} ${var.optional == null} ${var.big-list[0]}"
}
"#;

fn write_repository(site: &Site) {
    tool("terragrunt");
    let net = format!(
        "output \"id\" {{ value = \"net-1\" }}\noutput \"password\" {{\n  value = \"{PASSWORD}\"\n  sensitive = true\n}}\n"
    );
    for (path, content) in [
        (".git/HEAD", "ref: refs/heads/main\n"),
        ("live/root.hcl", &ROOT.replace("GATES", &site.gate("").display().to_string())),
        ("live/env.hcl", "locals { stage = \"prod\" }\n"),
        ("live/app.tfvars", "token = \"token-from-a-file\"\n"),
        (
            "live/net/terragrunt.hcl",
            "include { path = find_in_parent_folders(\"root.hcl\") }\nprevent_destroy = true\n",
        ),
        ("live/net/main.tf", &net),
        ("live/app/terragrunt.hcl", &APP_UNIT.replace('\n', "\r\n")),
        ("modules/app/main.tf", APP_MODULE),
        ("modules/name/main.tf", "output \"text\" { value = \"shop\" }\n"),
    ] {
        site.scratch.write(&format!("repo/{path}"), content);
    }
}

#[track_caller]
fn submit(site: &Site, unit: &str, flags: &str) -> Finished {
    let mut command = site.command(format!("submit -w live-{unit} {flags}").trim());
    command.current_dir(site.scratch.path(&format!("repo/live/{unit}"))).finish()
}

fn a_unit_is_applied_from_real_outputs(engine: &str) {
    let site = Site::start(&[]);
    let api = &site.api;
    write_repository(&site);
    site.ok("git discover repo --create");
    site.ok(&format!("workspace update * --engine {engine}"));
    if engine == "tofu" {
        site.ok("network set -w live-app --mode enforce");
    }

    submit(&site, "app", "").says("shop mock-id").says("mock outputs, if there are any");
    submit(&site, "app", "--apply").exits(1).says("live-net has no outputs").never_says("mock-id");
    submit(&site, "net", "--apply").succeeds();

    let app = api.workspace("live-app");
    let run =
        eventually("a plan starts", || Some(api.runs(&app)).filter(|it| it.len() == 3)).remove(0);
    api.await_status(&run, "planned_and_saved");
    api.act(&run, "apply").is(202);
    api.await_status(&run, "applied");
    let logs = api.log(&run, "plan").says("(sensitive value)").text
        + &api.log(&run, "apply").says("hello net-1 *** ***").text;
    assert!(!logs.contains(PASSWORD) && !logs.contains("token-from-a-file"), "{logs}");
    site.ok("output -w live-app").says("shop net-1 true 12345678901234567890").says("prod");
    assert_eq!(site.gate("").read_dir().unwrap().count(), 0, "`remote_state` has got a state");
    assert_eq!(site.json("dependency list")[0]["reads-state"], true);

    // A mock that would fill a gap in the real outputs does not.
    site.scratch
        .write("repo/live/app/terragrunt.hcl", APP_UNIT.replace("outputs.id", "outputs.later"));
    submit(&site, "app", "--apply").exits(1).says("later").never_says("shop mock-later");
}

#[test]
fn a_unit_is_applied_from_real_outputs_with_terraform() {
    a_unit_is_applied_from_real_outputs("terraform");
}

#[test]
fn a_unit_is_applied_from_real_outputs_with_tofu() {
    a_unit_is_applied_from_real_outputs("tofu");
}

#[test]
fn a_commit_runs_the_units_that_include_read_or_call_what_it_changes() {
    let site = Site::without_agents(&[]);
    let unit = |source: &str, rest: &str| {
        let include = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }";
        format!("{include}\nterraform {{ source = \"{source}\" }}\n{rest}\n")
    };
    let files = [
        (
            "live/root.hcl",
            "locals { env = read_terragrunt_config(find_in_parent_folders(\"env.hcl\")) }\n",
        ),
        ("live/a/env.hcl", "#"),
        ("live/b/env.hcl", "#"),
        ("live/a/net/terragrunt.hcl", &unit("../../../modules//net", "")),
        (
            "live/a/app/terragrunt.hcl",
            &unit(
                "${get_repo_root()}/modules/app",
                "dependency \"n\" { config_path = \"../net\" }",
            ),
        ),
        (
            "live/b/net/terragrunt.hcl",
            &unit("../../../modules//net", "inputs = yamldecode(file(\"../sizes.yaml\"))"),
        ),
        ("modules/net/main.tf", "module \"m\" { source = \"../names\" }\n"),
        ("modules/names/main.tf", "#"),
        ("modules/app/main.tf", "#"),
    ];
    let repo = Repo::new(&files);
    files
        .iter()
        .for_each(|(path, content)| drop(site.scratch.write(&format!("clone/{path}"), content)));
    site.connect_gitea(&["--poll-interval=1s"]);
    let discover = format!("git discover clone --repo gitea:{} --create", repo.name);
    site.ok(&discover);
    site.ok("workspace rename live-b-net other");
    site.ok(&discover).says("other").never_says("created");
    let workspaces = ["live-a-net", "live-a-app", "other"].map(|name| site.api.workspace(name));
    workspaces.iter().for_each(|workspace| site.await_configuration(workspace));

    let changes = [
        ("modules/names/main.tf", [1, 0, 1]),
        ("modules/app/main.tf", [0, 1, 0]),
        ("live/a/env.hcl", [1, 1, 0]),
        ("live/b/sizes.yaml", [0, 0, 1]),
        ("live/a/net/notes.md", [1, 0, 0]),
        ("live/root.hcl", [1, 1, 1]),
    ];
    // Commits are taken in order, so one is done with once the next has a run.
    let commits = changes.map(|(path, runs)| {
        let commit = repo.push("main", &[(path, "# changed")]);
        for (workspace, _) in workspaces.iter().zip(runs).filter(|(_, count)| *count > 0) {
            site.await_run_of(workspace, &commit);
        }
        commit
    });
    for ((path, runs), commit) in changes.into_iter().zip(commits) {
        assert_eq!(
            workspaces.each_ref().map(|it| site.runs_of_commit(it, &commit).len()),
            runs,
            "{path}"
        );
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_and_a_unit_is_confined() {
    let site = Site::start(&[]);
    write_repository(&site);
    site.ok("git discover repo --create");
    site.run("workspace update live-net --own-backend").exits(1).says("`wrapper`");
    submit(&site, "net", "--destroy").exits(1).says("prevent_destroy");
    site.ok("workspace update live-net --share-state-with=");
    submit(&site, "app", "")
        .exits(1)
        .says("cannot read the state of live-net")
        .says("--share-state-with");

    site.scratch.write("repo/live/net/main.tf", "variable \"once\" { ephemeral = true }\n");
    let outside = site.scratch.write("outside", "a file of the node");
    let reading = format!("inputs = {{ a = run_cmd(\"cat\", {outside:?}) }}");
    for (unit, refusal) in [
        (
            "terraform {\n before_hook \"seed\" {\n commands = [\"apply\"]\n execute = [\"true\"]\n }\n}",
            "`before_hook \"seed\"` for `apply` cannot",
        ),
        (
            "terraform {\n before_hook \"lint\" {\n commands = [\"plan\"]\n execute = [\"false\"]\n }\n}",
            "lint",
        ),
        (
            "terraform {\n extra_arguments \"a\" {\n commands = [\"plan\"]\n arguments = [\"-state=x\"]\n }\n}",
            "passes -state",
        ),
        ("terraform_binary = \"tofu\"", "`terraform_binary` cannot"),
        ("inputs = { once = \"a secret\" }", "sets TF_VAR_once"),
        ("exclude {\n if = true\n no_run = true\n actions = [\"plan\"]\n}", "`exclude`"),
        ("dependency \"other\" { config_path = \"../app\" }", "no workspace is known"),
        (&reading, "run_cmd"),
    ] {
        site.scratch.write("repo/live/net/terragrunt.hcl", unit);
        submit(&site, "net", "--apply").exits(1).says(refusal).never_says("a file of the node");
    }
}

#[test]
fn an_agent_that_does_not_know_terragrunt_is_not_given_the_job() {
    let site = Site::without_agents(&[]);
    site.ok("workspace create app --wrapper terragrunt");
    let run = site.api.queue(&site.api.workspace("app"), json!({}));
    site.pool_agent().poll(1).is(204);
    site.api.await_status(&run, "errored");
    site.api.log(&run, "plan").says("upgrade the pool's agents");
    assert_eq!(text(&site.json("workspace show app")["wrapper"]), "terragrunt");
}
