//! The canary of `outrider check`, the list of a pool's agents, and agents that repeat.

use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::{Finished, Launch, eventually};

fn check(site: &Site) -> Finished {
    site.scratch.outrider().arg("check").env("OUTRIDER_DATA_DIR", site.data_dir()).finish()
}

#[test]
fn each_pool_gets_a_canary_and_its_idle_agents_are_listed() {
    let site = Site::start(&[]);
    let pool = json!({"name": "edge", "organization-scoped": false});
    let pool = site.api.create("organizations/default/agent-pools", pool).is(201).id();
    let found = check(&site).succeeds().says("pool default: a canary reached the server");
    found
        .says("Sandbox: Landlock")
        .says("Rescue directory: ")
        .says("warning pool edge: no agent is idle");

    let token =
        site.api.create(&format!("agent-pools/{pool}/authentication-tokens"), json!({})).is(201);
    let mut agents = site.scratch.outrider();
    agents.args(["agent", "--repeat", "--name", "branch-office", "--address", &site.address]);
    let mut agents = agents.args(["--token", &text(&token.attribute("token"))]).start();
    let listed = || site.api.get(&format!("agent-pools/{pool}/agents")).is(200).each("status");
    eventually("the agent is idle", || (listed() == ["idle"]).then_some(()));
    check(&site)
        .succeeds()
        .says("pool edge: idle agents: branch-office")
        .says("pool edge: a canary reached");

    eventually("a third agent waits", || {
        (agents.output().matches("registered with").count() == 3).then_some(())
    });
    agents.signal(Signal::TERM);
    agents.wait().succeeds();
    assert!(listed().is_empty());
    assert!(site.api.get("organizations/default/workspaces").each("name").is_empty());
    let allowed = &site.api.get(&format!("agent-pools/{pool}")).json()["data"]["relationships"]["allowed-workspaces"];
    assert_eq!(allowed["data"], json!([]));
}

#[test]
fn the_check_fails_if_agents_cannot_reach_the_server() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let address = format!("http://{closed}");
    let site = Site::start(&[
        ("OUTRIDER_AGENT_ADDRESS", &address),
        ("OUTRIDER_CONNECT_TIMEOUT", "0s"),
        ("OUTRIDER_ATTEMPTS", "1"),
    ]);
    check(&site).exits(1).says("FAILED  pool default: the canary failed").says("cannot register");
    assert!(site.api.get("organizations/default/workspaces").each("name").is_empty());
}

#[test]
fn agents_do_not_repeat_with_bad_settings() {
    let scratch = crate::support::Scratch::new();
    scratch.outrider().args(["agent", "--repeat"]).finish().exits(2).says("TFC_ADDRESS is not set");
}
