//! The Git hosts' APIs: on a real Gitea, and on stand-ins for GitHub and GitLab.

mod connections;
mod messages;
mod other_hosts;
mod reviews;
pub mod stand_in;

use super::harness::{self, Site, text};
use crate::support::eventually;

/// Plays the agent of the next plan. `lines` gives the changes that it prints, from its run's id.
fn plan_next<'a>(site: &Site, lines: impl FnOnce(&str) -> &'a str) {
    let mut agent = site.pool_agent();
    let reply = eventually("a job comes", || Some(agent.poll(20)).filter(|it| it.status != 204));
    agent.job = reply.is(200).json()["data"].take();
    let lines = lines(&text(&agent.job["run_id"]));
    let totals = "Plan: 1 to add, 0 to change, 0 to destroy.";
    let log = format!("Terraform will perform the following actions:\n\n{lines}\n\n{totals}\n");
    agent.log(Some(0), &log).is(200);
    agent.finish();
}
