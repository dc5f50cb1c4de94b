//! The stock CLIs, through the server, with real agents and real providers.

use serde_json::Value;

use super::harness::*;

const PET: &str = r#"
variable "prefix" { default = "first" }
resource "random_pet" "name" { prefix = var.prefix }
output "name" { value = random_pet.name.id }
output "hidden" {
  value     = "${var.prefix}-secret"
  sensitive = true
}
"#;

fn create_change_and_destroy(engine: &str, own_name: &str) {
    let site = Site::start(&[]);
    site.api.get("organizations/default/workspaces/pets").is(404);
    let project = site.project(engine, "pets", PET);
    let workspace = site.api.get("organizations/default/workspaces/pets").is(200).id();

    let mut declined = project.start(&["apply"]);
    declined.wait_for("Enter a value:");
    declined.type_line("no");
    declined
        .wait()
        .exits(1)
        .says(&format!("{own_name} will perform the following"))
        .says("1 to add");
    assert_eq!(site.api.status(&site.api.runs(&workspace)[0]), "discarded");
    assert_eq!(site.api.current_state(&workspace), None);

    let mut confirmed = project.start(&["apply"]);
    confirmed.wait_for("Enter a value:");
    confirmed.type_line("yes");
    confirmed.wait().succeeds().says("Resources: 1 added");
    project.run(&["output", "-raw", "name"]).succeeds().says("first-");
    project.run(&["plan", "-detailed-exitcode"]).succeeds().says("No changes.");

    let prefix = "é \"${x}\"\n%{y}";
    project
        .run(&["apply", "-auto-approve", "-var", &format!("prefix={prefix}")])
        .succeeds()
        .says("1 added, 0 changed, 1 destroyed");
    assert_eq!(
        project.run(&["output", "-raw", "hidden"]).succeeds().stdout,
        format!("{prefix}-secret")
    );
    let state: Value =
        serde_json::from_str(&project.run(&["state", "pull"]).succeeds().stdout).unwrap();
    assert_eq!(state["resources"][0]["instances"][0]["attributes"]["prefix"], prefix);

    project.run(&["destroy", "-auto-approve"]).succeeds().says("1 destroyed");
    assert!(project.resources().is_empty());
    assert_eq!(site.api.states(&workspace, "finalized").len(), 3);
}

#[test]
fn terraform_creates_changes_and_destroys() {
    create_change_and_destroy("terraform", "Terraform");
}

#[test]
fn tofu_creates_changes_and_destroys() {
    create_change_and_destroy("tofu", "OpenTofu");
}

#[test]
fn logs_are_live_and_only_runs_of_one_workspace_wait_for_each_other() {
    let site = Site::start(&[]);
    let projects =
        ENGINES.map(|engine| site.project(engine, engine, &site.gated_resource(engine, "")));
    let mut applies = projects.each_ref().map(|project| project.start(&["apply", "-auto-approve"]));
    for (cli, engine) in applies.iter_mut().zip(ENGINES) {
        cli.wait_for(&format!("at gate {engine}"));
    }

    let ahead = site.api.runs(&site.api.workspace("terraform")).remove(0);
    let mut behind = projects[0].start(&["apply", "-auto-approve"]);
    behind.wait_for(&format!("{ahead} is ahead"));
    projects[0].run(&["plan"]).succeeds().says("1 to add");

    ENGINES.iter().for_each(|engine| site.open_gate(engine));
    for cli in &mut applies {
        cli.wait().succeeds().says("Resources: 1 added");
    }
    behind.wait().succeeds().says("No changes.");
}

#[test]
fn failures_show_the_engines_diagnostics_and_keep_what_was_created() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, "");
        let workspace = site.api.workspace(engine);
        // The CLI parses the files itself, so a syntax error gets as far as an agent only by the API.
        let mut archive =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        archive
            .append_path_with_name(site.scratch.write("broken.tf", "resource {{"), "main.tf")
            .unwrap();
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let run = site.api.queue_archive(&workspace, &archive, serde_json::json!({}));
        site.api.await_status(&run, "errored");
        site.api.log(&run, "plan").says("on main.tf line 1");

        project.write("main.tf", "output \"x\" { value = var.undeclared }");
        project.run(&["plan"]).exits(1).says("Reference to undeclared input variable");

        let half = r#"
resource "random_pet" "made" {}
resource "terraform_data" "fails" {
  input = random_pet.made.id
  provisioner "local-exec" { command = "exit 3" }
}
"#;
        project.write("main.tf", half);
        project.run(&["apply", "-auto-approve"]).exits(1).says("local-exec provisioner error");
        assert_eq!(project.resources(), ["random_pet.made", "terraform_data.fails"]);
        assert_eq!(site.api.status(&site.api.runs(&workspace)[0]), "errored");
        assert_eq!(site.api.lock_reason(&workspace), None);
    }
}

#[test]
fn a_saved_plan_is_applied_once_from_the_workspaces_working_directory() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let attributes = serde_json::json!({"name": engine, "working-directory": "envs/prod"});
        site.api.post("organizations/default/workspaces", document(attributes)).is(201);
        let mut project =
            site.bare_project(engine, engine, "resource \"terraform_data\" \"at_root\" {}");
        project.write("modules/net/main.tf", "resource \"terraform_data\" \"net\" {}");
        project.write("envs/prod/main.tf", "module \"net\" { source = \"../../modules/net\" }");
        std::fs::rename(project.dir.join("cloud.tf"), project.dir.join("envs/prod/cloud.tf"))
            .unwrap();
        project.dir.push("envs/prod");
        project.run(&["init"]).succeeds();

        project.run(&["plan", "-out", "saved"]).succeeds().says("1 to add");
        if engine == "tofu" {
            project.run(&["apply", "-auto-approve", "saved"]).exits(1).says("was not confirmed");
        }
        project.run(&["apply", "saved"]).succeeds().says("Resources: 1 added");
        project.run(&["apply", "saved"]).exits(1).says("already applied");
        assert_eq!(project.resources(), ["module.net.terraform_data.net"]);
    }
}
