//! `outrider run` takes the state, the workspace and the inputs that the engine would take.

use crate::support::*;

const NAMED: &str = "resource \"terraform_data\" \"a\" { input = terraform.workspace }\n";

fn local(settings: &str) -> String {
    format!("terraform {{\n  backend \"local\" {{\n    {settings}\n  }}\n}}\n")
}

#[track_caller]
fn by_hand(folder: &Folder, engine: &str, environment: &[(&str, &str)], lines: &[&str]) {
    for line in lines {
        let mut command = folder.command(tool(engine));
        command.arg("-chdir=app").args(line.split(' ')).envs(environment.iter().copied());
        command.finish().succeeds();
    }
}

const UNCHANGED: &str = "plan -detailed-exitcode";

#[test]
fn the_engine_finds_the_state_where_a_local_backend_puts_it() {
    for (engine, name, text) in [
        ("terraform", "backend.tf", local("path = \"../states/new/app.tfstate\"")),
        (
            "terraform",
            "b_override.tf.json",
            r#"{"terraform": {"backend": {"local": {"path": "x"}}}}"#.into(),
        ),
        ("tofu", "backend.tofu", local("path = \"tofu.tfstate\"").replace('\n', "\r\n")),
    ] {
        let folder = Folder::with(NAMED);
        folder.configure("backend.tf", &local("path = \"overruled.tfstate\""));
        folder.configure(name, &text);
        if engine == "tofu" {
            folder.apply().finish().exits(1).says("name another backend than the .tf files");
        }
        folder.apply().args(["--engine", engine]).finish().succeeds().says("1 added");
        by_hand(&folder, engine, &[], &["init", UNCHANGED]);
        folder.plan().args(["--engine", engine]).finish().succeeds().says("No changes");
        assert!(!folder.path("app/terraform.tfstate").exists());
    }
}

#[test]
fn the_selected_workspace_has_its_own_state_and_its_name() {
    let folder = Folder::with(&(local("workspace_dir = \"spaces\"") + NAMED));
    let data_dir = [("TF_DATA_DIR", "../data")];
    by_hand(
        &folder,
        "terraform",
        &data_dir,
        &["init", "workspace new prod", "apply -auto-approve"],
    );
    folder.plan().envs(data_dir).finish().succeeds().says("No changes");
    folder.plan().finish().succeeds().says("1 to add");

    folder.apply().envs(data_dir).env("TF_WORKSPACE", "test").finish().succeeds().says("1 added");
    by_hand(&folder, "terraform", &data_dir, &["workspace select test", UNCHANGED]);
    folder.apply().env("TF_WORKSPACE", "../up").finish().exits(2).says("name of a workspace");
}

#[test]
fn what_init_was_told_counts_and_a_state_that_has_not_moved_is_not_passed_over() {
    let folder = Folder::with(&(local("") + NAMED));
    let init = "init -backend-config=path=given.tfstate";
    by_hand(&folder, "terraform", &[], &[init, "apply -auto-approve"]);
    folder.plan().finish().succeeds().says("No changes");

    for main_tf in [local("path = \"new.tfstate\"") + NAMED, NAMED.to_owned()] {
        folder.configure("main.tf", &main_tf);
        folder.apply().finish().exits(1).says("given.tfstate").says("-migrate-state");
    }
    folder.configure("main.tf", &(local("path = \"${var.name}.tfstate\"") + NAMED));
    folder.apply().finish().exits(1).says("`path` in `backend \"local\"` is not a plain string");
    folder.plan().args(["--state", "app/given.tfstate"]).finish().succeeds().says("No changes");
}

#[test]
fn a_backend_config_outranks_the_block() {
    let folder = Folder::with(&(local("path = \"block.tfstate\"") + NAMED));
    let told = [("TF_CLI_ARGS_init", "-backend-config=path=told.tfstate")];
    by_hand(&folder, "terraform", &told, &["init"]);
    folder.apply().finish().exits(1).says("`init` last ran with `path` set to \"told.tfstate\"");
    folder.apply().envs(told).finish().succeeds().says("1 added");
    by_hand(&folder, "terraform", &[], &[UNCHANGED]);
}

#[test]
fn a_cloud_block_names_the_workspace() {
    let cloud = "terraform {\n  cloud {\n    workspaces { name = \"a\" }\n  }\n}\n";
    let folder = Folder::with(&format!("{cloud}{NAMED}"));
    folder.plan().finish().succeeds().says("input  = \"a\"");
    folder.plan().env("TF_WORKSPACE", "b").finish().exits(2).says("TF_WORKSPACE names `b`");
}

#[test]
fn what_a_run_does_not_use_is_named() {
    let folder = Folder::with(NAMED);
    folder.apply().finish().succeeds();
    for (name, value, warning) in [
        ("TF_WORKSPACE", "new", "the workspace `new` is new and starts from empty state"),
        ("TF_ENCRYPTION", "state {}", "TF_ENCRYPTION is not used"),
        ("TF_CLI_ARGS_plan", "-json", "-json in TF_CLI_ARGS* has no effect"),
    ] {
        folder.plan().env(name, value).finish().succeeds().says(warning);
    }
}

#[test]
fn the_callers_variables_and_flags_count_as_they_do_for_the_engine() {
    let declared = ["a", "b", "c", "d"].map(|name| format!("variable \"{name}\" {{}}\n")).concat();
    let folder = Folder::with(&format!(
        "{declared}variable \"list\" {{ type = list(string) }}\n{NAMED}\
         output \"all\" {{ value = join(\" \", concat([var.a, var.b, var.c, var.d], var.list)) }}"
    ));
    folder.configure("terraform.tfvars", "b = \"file\"");
    folder.configure("more.tfvars", "c = \"more\"\nd = \"more\"");
    let run = |flags: &str| {
        let mut command = folder.apply();
        command.envs(["a", "b", "c", "d"].map(|name| (format!("TF_VAR_{name}"), "env")));
        command.env("TF_CLI_ARGS", "-no-color").env("TF_CLI_ARGS_plan", flags);
        command.args(["--var", "d=flag"]).finish()
    };
    run("-var-file more.tfvars -var 'list=[\"x y\"]'").succeeds();
    assert_eq!(folder.output("all"), "env file more flag x y");
    run("-state=other").exits(2).says("cannot follow -state in TF_CLI_ARGS_plan");
    run("-var=list=[] -replace=terraform_data.a")
        .succeeds()
        .says("1 added, 0 changed, 1 destroyed");
}
