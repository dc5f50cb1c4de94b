//! The shipped agent job under each of Nomad's drivers.

use std::process::Command;

use serde_json::json;

use super::world::*;
use crate::nomad::harness::{Cluster, Image, Options, Site, docker};
use crate::support::*;

const CONTAINER: &str = "TEST_NETWORK_CONTAINER";

/// The images have no bash, so it travels with the configuration.
const BASH: &str = "LD_LIBRARY_PATH=. ./bash";

fn holds_with_the_rules_on_only(
    world: &World,
    site: &Site,
    scratch: &Scratch,
    name: &str,
    layers: &str,
) {
    let all = [ATTEMPTS, PERMITTED].concat();
    let workspace = site.workspace("terraform", name, "");
    let copy = r#"cp /usr/bin/bash $(ldd /usr/bin/bash | grep -o '/.*libtinfo[^ ]*') "work/$0""#;
    scratch.command("sh").args(["-c", copy, name]).finish().succeeds();
    for (mode, wanted, barred) in [("enforce", PERMITTED, ATTEMPTS), ("open", &all[..], &[][..])] {
        let mut set = scratch.outrider();
        set.args(["network", "set", "-w", name, "--mode", mode]).args(ALLOWED.split_whitespace());
        set.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &site.token).finish().succeeds();
        workspace.configure(&provisioned(mode, None, &script(BASH, &all)));
        let done = workspace.run("apply -auto-approve").succeeds().says(layers);
        world.assert_heard(wanted, barred, &done.output());
    }
}

#[test]
fn the_rules_hold_under_raw_exec_and_exec() {
    let Some(world) = World::enter() else { return };
    let cluster = Cluster::start(Options { exec: true, ..Options::default() });
    cluster.run_agent_job("raw_exec", None);
    let site = Site::deploy(&cluster, json!({}));
    holds_with_the_rules_on_only(&world, &site, &cluster.scratch, "raw", "user 65534, namespaces");
    cluster.wait_until_no_agent_is_left();
    cluster
        .scratch
        .command("sh")
        .args(["-c", "rm -rf agent/*; chown 65534 agent"])
        .finish()
        .succeeds();
    cluster.run_agent_job("exec", None);
    holds_with_the_rules_on_only(
        &world,
        &site,
        &cluster.scratch,
        "exec",
        "capabilities, namespaces",
    );
}

struct Container(String);

impl Drop for Container {
    fn drop(&mut self) {
        docker().args(["rm", "--force", &self.0]).finish();
    }
}

/// A container without a network lends its namespace to the test, and to the agents' containers.
#[test]
fn the_rules_hold_under_the_shipped_docker_job_needs_docker() {
    let entered = World::enter_with(|run_copy| {
        let image = Image::base(&Scratch::new(), &["/usr/bin/sleep"]);
        let mut start = docker();
        start.args(["run", "--detach", "--network=none", "--dns=127.0.0.1", &image.0]);
        let started = start.args(HANG.split(' ')).finish().succeeds();
        let container = Container(started.stdout.trim().to_owned());
        let pid =
            docker().args(["inspect", "--format={{.State.Pid}}", &container.0]).finish().stdout;
        run_copy(
            Command::new("nsenter")
                .args(["--net", "--target", pid.trim()])
                .env(CONTAINER, &container.0),
        );
    });
    let Some(world) = entered else { return };
    let image = Image::shipped(&Scratch::new());
    let cluster = Cluster::start(Options { docker: true, ..Options::default() });
    let network = format!("container:{}", std::env::var(CONTAINER).unwrap());
    cluster.run_shipped(
        "agent",
        json!({"driver": "docker", "image": image.0, "network_mode": network}),
    );
    let site = Site::deploy(&cluster, json!({}));
    holds_with_the_rules_on_only(
        &world,
        &site,
        &cluster.scratch,
        "app",
        "unprivileged user 65534\n",
    );
}
