//! The unit for agents on plain machines. Tests have no systemd to run it, so they play its part.

use std::fs;

use super::harness::*;
use crate::support::{Launch, Scratch, binary, repository};

const UNIT: &str = "outrider-agent@.service";
const POOL_TOKEN: &str = "pool-token-of-a-plain-machine";

#[test]
fn the_unit_is_valid_and_its_command_serves_one_job_for_each_start() {
    let scratch = Scratch::new();
    let unit = fs::read_to_string(repository().join("systemd").join(UNIT)).unwrap();
    let unit = unit
        .replace("/usr/local/bin/outrider", binary().to_str().unwrap())
        .replace("/var/lib/outrider-agent", scratch.path("agent").to_str().unwrap());
    let mut verify = scratch.command("systemd-analyze");
    verify.arg("verify").arg(scratch.write(UNIT, &unit)).finish().succeeds().never_says(UNIT);

    let values = |key| unit.lines().filter_map(move |line| line.strip_prefix(key));
    assert!(values("Restart=").eq(["always"]) && values("KillMode=").eq(["mixed"]));
    assert!(values("TimeoutStopSec=").eq(values("Environment=OUTRIDER_KILL_TIMEOUT=")));
    let site = Site::start(&scratch, |server| {
        server.args(["--driver", "none"]).env("OUTRIDER_POOL_TOKEN", POOL_TOKEN);
    });
    let start = |token: &str| {
        let mut words = values("ExecStart=").next().unwrap().split(' ');
        let mut agent = scratch.command(words.next().unwrap());
        agent.args(words).envs(values("Environment=").map(|pair| pair.split_once('=').unwrap()));
        agent.env("TFC_ADDRESS", &site.address).env("TFC_AGENT_TOKEN", token).finish()
    };
    start("").exits(values("RestartPreventExitStatus=").next().unwrap().parse().unwrap());

    let mut apply = site.workspace("terraform", "app", ONE_RESOURCE).start("apply -auto-approve");
    for phase in ["plan", "apply"] {
        start(POOL_TOKEN).succeeds().says(&format!("operation={phase}"));
    }
    apply.wait().succeeds().says("1 added");
}
