//! `outrider migrate`. The source is a second Outrider, behind a front that injects faults.

mod adoption;
mod blocks;
mod front;
mod modules_and_policies;
mod organization;

use std::process::Command;

use serde_json::Value;

use self::front::Front;
use crate::server::harness::{Site, text};
use crate::support::{Finished, Launch};

/// A server to leave, whose organization is `acme`, and one to move to.
struct Move {
    old: Site,
    front: Front,
    new: Site,
}

impl Move {
    fn new(start: fn(&[(&str, &str)]) -> Site) -> Self {
        let (old, new) = (start(&[]), start(&[]));
        ok(&old, "organization rename acme");
        Self { front: Front::of(&old), old, new }
    }

    /// `outrider migrate` with the words of `line`, and the source in its environment.
    fn command(&self, line: &str) -> Command {
        let words = Vec::from_iter(["migrate"].into_iter().chain(line.split(' ')));
        let mut command = self.new.client(&self.new.api.token, &words);
        command
            .env("OUTRIDER_FROM", &self.front.url)
            .env("OUTRIDER_FROM_ORGANIZATION", "acme")
            .env("OUTRIDER_FROM_TOKEN", &self.old.api.token);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Finished {
        self.command(line).finish().never_says(&self.old.api.token)
    }
}

#[track_caller]
fn run(site: &Site, line: &str) -> Finished {
    site.outrider_as(&site.api, line)
}

#[track_caller]
fn ok(site: &Site, line: &str) -> Finished {
    run(site, line).succeeds()
}

#[track_caller]
fn workspace(site: &Site, name: &str) -> Value {
    site.api.get(&format!("organizations/default/workspaces/{name}")).is(200).json()["data"].take()
}

#[track_caller]
fn id(site: &Site, name: &str) -> String {
    text(&workspace(site, name)["id"])
}
