//! Other programs' use of the API: two Python clients, unmodified, and a replay of the `tfe`
//! provider. The scripts are in `clients/`.

use std::process::Command;

use serde_json::{Value, json};

use super::git_hosts::stand_in::{self, Dialect, StandIn};
use super::harness::*;
use crate::support::{Launch, binary, repository, tools};

fn git_host() -> StandIn {
    StandIn::start(Dialect::GitHub, &[("main.tf", "")])
}

fn python(site: &Site, host: &StandIn, script: &str) -> Command {
    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.arg("-B").arg(repository().join(format!("tests/it/server/clients/{script}.py")));
    python.env("GIT_HOST", host.url()).env("GIT_TOKEN", stand_in::TOKEN);
    python
}

fn tour(script: &str) -> Site {
    let (site, receiver, host) = (Site::without_agents(&[]), Receiver::start(), git_host());
    site.api.user("member", json!({}));
    let mut tour = python(&site, &host, script);
    tour.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &site.api.token);
    tour.env("RECEIVER", &receiver.url).env("SIGNING_KEY", SIGNING_KEY).env("OUTRIDER", binary());
    tour.finish().succeeds().says("toured");
    site
}

#[test]
fn pytfe_works_for_every_feature() {
    let api = &tour("pytfe_tour").api;
    let applied = api.get("organizations/default/runs?filter[status]=applied").json();
    api.log(&text(&applied["data"][0]["id"]), "apply").says("it is ***");
}

#[test]
fn terrasnek_works_for_every_feature() {
    tour("terrasnek_tour");
}

#[test]
fn the_providers_requests_leave_nothing_to_change_in_its_next_plan() {
    let (site, host) = (Site::without_agents(&[]), git_host());
    site.api.update("organizations/default", json!({"name": "acme"})).is(200);
    for name in ["first", "second"] {
        site.api.user(name, json!({}));
    }
    let mut replay = python(&site, &host, "provider_replay");
    replay.arg(repository().join("examples/environments/main.tf"));
    replay.env("TFE_HOSTNAME", "outrider.internal");
    replay.env("TF_CLI_CONFIG_FILE", site.data_dir().join("cli.tfrc"));
    replay.finish().succeeds().says("replayed teams");
    site.api.get("organizations/acme/workspaces").says(r#""total-count":0"#);
}

const READER: &str = r#"
data "external" "like_tfe_outputs" { program = ["/usr/bin/python3", "-B", "provider_outputs.py"] }
data "terraform_remote_state" "net" {
  backend = "remote"
  config  = { hostname = "outrider.internal", organization = "default", workspaces = { name = "net" } }
}
locals { read = data.external.like_tfe_outputs.result }
output "read" { value = "${local.read.cidr}+${data.terraform_remote_state.net.outputs.cidr}, sees ${local.read.sees}" }
"#;

#[test]
fn a_provider_in_a_run_reads_shared_outputs_which_need_not_come_with_the_state() {
    let site = Site::start(&[]);
    let (api, net) = (&site.api, site.api.workspace("net"));
    let mut state: Value = serde_json::from_str(&state_file("l", 1, &["router"])).unwrap();
    state["outputs"] = json!({
        "cidr": {"value": "ten", "type": "string"},
        "password": {"value": "hunter2", "type": "string", "sensitive": true},
    });
    api.write_state(&net, &state.to_string(), false).is(200);
    let [terraform, tofu] = ENGINES.map(|engine| {
        let project = site.project(engine, "app", READER);
        project.write("provider_outputs.py", include_str!("clients/provider_outputs.py"));
        project.write("provider_wire.py", include_str!("clients/provider_wire.py"));
        project
    });

    api.update(&format!("workspaces/{net}"), json!({"project-remote-state": true})).is(200);
    terraform.run(&["plan"]).succeeds().says("ten+ten, sees resources");
    site.outrider_as(api, "workspace update net --share-only-outputs").succeeds();
    for project in [&terraform, &tofu] {
        project.run(&["plan"]).succeeds().says("ten+ten, sees outputs");
    }
    let elsewhere = format!("projects/{}/relationships/workspaces", api.new_project("elsewhere"));
    api.post(&elsewhere, workspace_links(&[&net])).is(204);
    terraform.run(&["plan"]).exits(1).says("remote-state-consumers");
}
