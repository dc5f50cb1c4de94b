//! Dispatch meta is readable, so a ticket alone must not be enough.

use std::fs;

use serde_json::json;

use super::harness::*;
use crate::support::{Launch, binary, eventually, shell_until};

#[test]
fn a_ticket_works_once_and_only_with_the_identity_of_its_own_child() {
    let cluster = Cluster::start(Options::default());
    let scratch = &*cluster.scratch;
    let (copies, gate) = (scratch.shared_dir("identities"), scratch.path("gate"));
    let wait = shell_until(&format!("[ -e {gate:?} ]"));
    let held = format!(
        "cp \"$NOMAD_SECRETS_DIR/nomad_outrider.jwt\" {copies:?}/$$\n\
         mv {copies:?}/$$ {copies:?}/\"${{NOMAD_JOB_ID#*/}}\"\n\
         {wait}\nexec {:?} agent",
        binary()
    );
    cluster.run_shipped("agent", json!({"binary": scratch.write_script("held", &held)}));
    let site = Site::deploy(&cluster, json!({}));
    let app = site.workspace("terraform", "app", ONE_RESOURCE);
    let mut plans = [app.start("plan"), app.start("plan")];
    let children = eventually("both are dispatched", || {
        Some(cluster.children()).filter(|children| children.len() == 2)
    });
    let [own, neighbours] = [0, 1].map(|index| {
        let copy = copies.join(text(&children[index]["ID"]).split_once('/').unwrap().1);
        eventually("the child has started", || fs::read_to_string(&copy).ok())
    });
    let agent = |identity: Option<&str>| {
        let mut agent = scratch.outrider();
        agent.env("NOMAD_META_TFC_ADDRESS", &site.address);
        agent.env("NOMAD_META_TFC_AGENT_TOKEN", text(&children[0]["Meta"]["TFC_AGENT_TOKEN"]));
        if let Some(identity) = identity {
            scratch.write("secrets/nomad_outrider.jwt", identity);
            agent.env("NOMAD_SECRETS_DIR", scratch.path("secrets"));
        }
        agent.arg("agent").finish().exits(1)
    };

    agent(None).says("requires a Nomad workload identity");
    agent(Some(&neighbours)).says("not that of the agent dispatched for this job");
    let (claims, signature) =
        (own.rsplit_once('.').unwrap().0, neighbours.rsplit_once('.').unwrap().1);
    agent(Some(&format!("{claims}.{signature}"))).says("identity is not valid");
    agent(Some("garbage")).says("identity is not valid");

    // The refused attempts have not used up the ticket.
    scratch.write("gate", "");
    for plan in &mut plans {
        plan.wait().succeeds().says("1 to add");
    }
    assert_eq!(cluster.children().len(), 2);
    agent(Some(&own)).says("401");
}

#[test]
fn an_agent_job_without_an_identity_fails_the_run_and_names_the_block() {
    let cluster = Cluster::start(Options::default());
    let anonymous = shipped("agent.nomad.hcl").replace("file = true", "file = false");
    cluster.run_job("agent", &anonymous, json!({}));
    let site = Site::deploy(&cluster, json!({"settings": {"OUTRIDER_ATTEMPTS": "1"}}));
    let plan = site.workspace("terraform", "app", ONE_RESOURCE).run("plan");
    plan.exits(1).says("requires a Nomad workload identity").says("identity { name = \"outrider\"");
}
