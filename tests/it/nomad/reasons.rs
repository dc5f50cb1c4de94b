//! The waiting user is told why no agent works for them.

use serde_json::json;

use super::harness::*;
use crate::support::{binary, eventually, shell_until};

#[test]
fn a_job_that_no_node_can_hold_says_so_and_its_child_is_withdrawn() {
    let cluster = Cluster::start(Options::default());
    cluster.run_shipped("agent", json!({"memory": 900_000}));
    let site = Site::deploy(&cluster, json!({"max_agents": 1}));
    let app = site.workspace("terraform", "app", ONE_RESOURCE);

    let mut first = app.start("plan");
    first.wait_for("no node has enough free memory");
    let mut second = app.start("plan");
    second.wait_for("the pool is at its cap (OUTRIDER_MAX_AGENTS is 1)");
    assert_eq!(cluster.children().len(), 1);

    for plan in [&mut second, &mut first] {
        let newest = site.runs().into_iter().find(|run| !has_ended(run)).unwrap();
        site.cancel(&newest);
        plan.wait().exits(1);
    }
    cluster.wait_until_no_agent_is_left();
    assert_eq!(cluster.children()[0]["Stop"], true);
}

#[test]
fn a_job_that_is_never_placed_times_out_with_nomads_reason() {
    let cluster = Cluster::start(Options::default());
    cluster.post("node/pool/empty", json!({"Name": "empty"}));
    cluster.run_shipped("agent", json!({"node_pool": "empty"}));
    let site = Site::deploy(&cluster, json!({"settings": {"OUTRIDER_START_TIMEOUT": "5s"}}));
    let plan = site.workspace("terraform", "app", ONE_RESOURCE).run("plan");
    plan.exits(1).says("no agent started within 5s: Nomad cannot place the agent: no node in");
    cluster.wait_until_no_agent_is_left();
}

#[test]
fn an_agent_that_dies_before_its_claim_has_its_end_explained() {
    let cluster = Cluster::start(Options { exec: true, ..Options::default() });
    let site = Site::deploy(&cluster, json!({"settings": {"OUTRIDER_ATTEMPTS": "1"}}));
    let app = site.workspace("terraform", "app", ONE_RESOURCE);

    let glutton = shipped("agent.nomad.hcl").replace(r#"["agent"]"#, r#"["/dev/zero"]"#);
    cluster.run_job(
        "agent",
        &glutton,
        json!({"driver": "exec", "binary": "/bin/tail", "memory": 64}),
    );
    app.run("plan").exits(1).says("OOM-killed").says("raise `memory`");

    cluster.run_shipped("agent", json!({"binary": "/no/such/outrider"}));
    app.run("plan").exits(1).says("Nomad cannot start the agent").says("/no/such/outrider");

    cluster.run_shipped("agent", json!({"settings": {"OUTRIDER_CA_FILE": "/no/such.pem"}}));
    let plan = app.run("plan").exits(1);
    plan.says("the agent exited with status")
        .says("/no/such.pem")
        .says("point OUTRIDER_CA_FILE at");
    site.assert_every_run_has_ended();
}

#[test]
fn an_image_that_cannot_be_pulled_is_named_needs_docker() {
    let cluster = Cluster::start(Options { docker: true, ..Options::default() });
    let image = format!("127.0.0.1:{}/outrider:none", free_port());
    cluster.run_shipped("agent", json!({"driver": "docker", "image": image}));
    let site = Site::deploy(&cluster, json!({"settings": {"OUTRIDER_ATTEMPTS": "1"}}));
    let plan = site.workspace("terraform", "app", ONE_RESOURCE).run("plan");
    plan.exits(1).says("the agent's image cannot be pulled").says(&image);
}

#[test]
fn a_freed_place_goes_to_the_workspace_that_has_had_none() {
    let cluster = Cluster::start(Options::default());
    let gate = cluster.scratch.path("gate");
    let wait = shell_until(&format!("[ -e {gate:?} ]"));
    let held = format!("{wait}\nexec {:?} agent", binary());
    cluster.run_shipped("agent", json!({"binary": cluster.scratch.write_script("held", &held)}));
    let site = Site::deploy(&cluster, json!({"max_agents": 1}));
    let [big, small] = ["big", "small"].map(|name| site.workspace("terraform", name, ONE_RESOURCE));

    let mut plans = vec![big.start("plan")];
    eventually("the first is dispatched", || cluster.children().pop());
    for workspace in [&big, &big, &small] {
        plans.push(workspace.start("plan"));
        plans.last_mut().unwrap().wait_for("at its cap");
    }
    let last_to_ask = text(&site.runs()[0]["id"]);
    cluster.scratch.write("gate", "");
    for plan in &mut plans {
        plan.wait().succeeds();
    }
    let place = cluster.children().iter().position(|job| text(&job["ID"]).contains(&last_to_ask));
    assert!(place.unwrap() < 3, "it waited for all of the other workspace's plans");
}
