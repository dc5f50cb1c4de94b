//! What Nomad and a real agent add to the waits that the stock CLI makes anyway.

use serde_json::json;

use crate::measure::{in_turns, rounds, to_exit};
use crate::nomad::harness::{Cluster, Image, ONE_RESOURCE, Options, Site};
use crate::server::harness::{Agent, Site as PlainSite};

const PLANNED: &str = "1 to add";

pub fn plan_through_nomad() {
    for (driver, target) in [("raw_exec", Some(1.15)), ("exec", None), ("docker", None)] {
        let (exec, docker) = (driver == "exec", driver == "docker");
        let cluster = Cluster::start(Options { exec, docker, ..Options::default() });
        let image = docker.then(|| Image::shipped(&cluster.scratch));
        cluster.run_agent_job(driver, image.as_ref());
        let site = Site::deploy(&cluster, json!({}));
        let workspace = site.workspace("terraform", "app", ONE_RESOURCE);

        let instant = PlainSite::without_agents(&[]);
        let project = instant.project("terraform", "app", ONE_RESOURCE);
        let floor = || {
            let agent = instant.pool_agent();
            std::thread::scope(|scope| {
                scope.spawn(|| answer_at_once(agent));
                to_exit(&mut project.command(&["plan"]), PLANNED)
            })
        };
        let [ours, floor] = in_turns(
            rounds(),
            [
                (&format!("Stock `plan` through Nomad, {driver}"), &|| {
                    let elapsed = to_exit(&mut workspace.command("plan"), PLANNED);
                    cluster.wait_until_no_agent_is_left();
                    elapsed
                }),
                ("the same, answered at once", &floor),
            ],
        );
        ours.against(&floor, target);
    }
}

/// Reports a plan without running one.
fn answer_at_once(mut agent: Agent) {
    agent.job = agent.poll(20).is(200).json()["data"].take();
    agent.log(Some(0), &format!("{PLANNED}\n"));
    agent.finish();
}
