//! The stock CLIs, through the shipped jobs.

use serde_json::json;

use super::harness::*;
use crate::support::{Launch, Scratch, repository, tool};

const PET: &str = r#"
variable "words" { default = 2 }
resource "random_pet" "name" { length = var.words }
output "words" { value = length(split("-", random_pet.name.id)) }
"#;

const SECOND_FAILS: &str = r#"
resource "terraform_data" "first" {}
resource "terraform_data" "second" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "exit 1" }
}
"#;

fn life_cycle(engine: &'static str, cluster: &Cluster, agent_job: &str) {
    let mirror = cluster.scratch.path("home/.terraformrc");
    cluster.run_job("agent", agent_job, json!({"settings": {"TF_CLI_CONFIG_FILE": mirror}}));
    let site = Site::deploy(cluster, json!({}));
    let app = site.workspace(engine, "app", PET);

    app.run("apply -auto-approve").succeeds().says("1 added, 0 changed, 0 destroyed");
    app.run("plan -detailed-exitcode").succeeds().says("No changes");
    app.run("apply -auto-approve -var words=3").succeeds().says("1 added, 0 changed, 1 destroyed");
    assert_eq!(app.run("output -raw words").succeeds().stdout, "3");
    app.run("destroy -auto-approve").succeeds().says("1 destroyed");
    app.run("state pull").succeeds().never_says("random_pet");

    cluster.wait_until_no_agent_is_left();
    let children = cluster.children();
    let phases: Vec<_> =
        children.iter().map(|job| text(&job["ID"]).split('.').nth(1).unwrap().to_owned()).collect();
    assert_eq!(phases, ["plan", "apply", "plan", "plan", "apply", "plan", "apply"]);
    let logs = cluster.logs(AGENTS) + &cluster.logs("outrider");
    for child in &children {
        assert_eq!(child["Meta"]["TFC_ADDRESS"], site.address);
        assert!(!logs.contains(&text(&child["Meta"]["TFC_AGENT_TOKEN"])), "a ticket was logged");
    }
    for allocation in cluster.allocations(AGENTS) {
        assert_eq!(allocation["ClientStatus"], "complete", "{logs}");
    }
}

#[test]
fn terraform_creates_changes_and_destroys_with_one_child_for_each_phase() {
    life_cycle("terraform", &Cluster::start(Options::default()), &shipped("agent.nomad.hcl"));
}

#[test]
fn tofu_creates_changes_and_destroys_with_one_child_for_each_phase() {
    life_cycle("tofu", &Cluster::start(Options::default()), &shipped("agent.nomad.hcl"));
}

#[test]
fn terraform_creates_changes_and_destroys_on_the_oldest_nomad() {
    let cluster = Cluster::start(Options { oldest: true, untouched: true, ..Options::default() });
    cluster.cli().arg("version").finish().says("v1.7.");
    let operator = Operator::new(&cluster);
    cluster.outrider("site files jobs").finish().succeeds().says("Nomad 1.7.");
    operator.follow("Create the namespaces and the policy");
    life_cycle("terraform", &cluster, &cluster.scratch.read("jobs/agent.nomad.hcl"));
    let log = cluster.logs("outrider");
    assert!(!log.contains("ERROR"), "{log}");
}

#[test]
fn under_exec_an_apply_that_fails_half_way_keeps_what_it_created() {
    let cluster = Cluster::start(Options { exec: true, ..Options::default() });
    cluster.run_agent_job("exec", None);
    let site = Site::deploy(&cluster, json!({"driver": "exec"}));
    let app = site.workspace("terraform", "app", SECOND_FAILS);
    app.run("apply -auto-approve").exits(1).says("exit status 1");
    app.run("state pull").succeeds().says(r#""name": "first""#).says("tainted");
}

#[test]
fn the_shipped_jobs_are_formatted() {
    let mut nomad = Scratch::new().command(tool("nomad"));
    nomad.current_dir(repository()).args(["fmt", "-check", "jobs"]).finish().succeeds();
}
