//! A large provider is hashed once for the node, which changes no run's outcome.

use std::os::unix::fs::FileExt;
use std::process::Command;

use super::publisher::PROCESSOR;
use super::registry::{PROGRAM, real_provider};
use crate::agent::other_plane::OtherPlane;
use crate::support::*;

const ADDRESS: &str = "registry.example/acme/null";

/// Prints how the installed provider begins: `#!` for a script, and `EL` for the program itself.
const GIVEN: &str =
    "echo given $(head -c 3 .terraform/providers/*/*/*/*/*/terraform-* | tr -cd '#!EL')";

struct Node {
    plane: OtherPlane,
    padding: std::fs::File,
    engine: &'static str,
}

impl Node {
    /// The real `null` provider with 100 MiB beside it, in the operator's unpacked mirror.
    fn new(engine: &'static str) -> Self {
        let plane = OtherPlane::with(&format!(
            "terraform {{\n required_providers {{\n null = {{ source = {ADDRESS:?} }}\n}}\n}}\n\
             resource \"null_resource\" \"a\" {{\n triggers = {{ at = timestamp() }}\n}}\n"
        ));
        let (folder, place) = (&plane.folder, format!("mirror/{ADDRESS}/1.0.0/linux_{PROCESSOR}"));
        let program = folder.write_script(&format!("{place}/{PROGRAM}"), "");
        std::fs::write(program, real_provider()).unwrap();
        let padding = std::fs::File::create(folder.path(&format!("{place}/padding"))).unwrap();
        padding.set_len(100 << 20).unwrap();
        let mirror = format!("filesystem_mirror {{ path = {:?} }}", folder.path("mirror"));
        folder.write("home/.terraformrc", format!("provider_installation {{\n{mirror}\n}}\n"));
        for phase in ["plan", "apply"] {
            folder.write_script(&format!("{phase}/hooks/terraform-post-{phase}"), GIVEN);
        }
        Self { plane, padding, engine }
    }

    /// Runs one job with the named cache, and returns its status and its log.
    fn job(&self, phase: &str, cache: &str) -> (String, String) {
        let log = format!("{phase}-log");
        self.plane.books().files.remove(&log);
        let mut agent: Command = self.plane.agent(&self.plane.job(phase));
        agent.env("TFC_AGENT_CACHE_DIR", self.plane.folder.path(cache));
        agent.env("OUTRIDER_ENGINE", self.engine).finish().succeeds();
        (self.plane.result()["status"].as_str().unwrap().to_owned(), self.plane.text(&log))
    }

    #[track_caller]
    fn finishes(&self, phase: &str, cache: &str, given: &str) -> String {
        let (status, log) = self.job(phase, cache);
        assert!(status == "finished" && log.contains(&format!("given {given}")), "{log}");
        log
    }
}

#[test]
fn plan_and_apply_agree_whichever_of_their_nodes_has_seen_the_provider() {
    for engine in ENGINES {
        let node = Node::new(engine);
        node.finishes("plan", "warm", "EL");
        assert!(!node.finishes("apply", "warm", "EL").contains("Initializing"));
        node.finishes("plan", "warm", "#!");
        assert!(!node.finishes("apply", "warm", "#!").contains("Initializing"));
        node.finishes("plan", "warm", "#!");
        assert!(node.finishes("apply", "cold", "EL").contains("Initializing"));
    }
}

#[test]
fn a_provider_that_changes_in_the_mirror_is_refused_by_the_apply_of_an_earlier_plan() {
    let node = Node::new("terraform");
    node.finishes("plan", "warm", "EL");
    node.finishes("plan", "warm", "#!");
    node.padding.write_all_at(b"another build", 0).unwrap();
    for _ in 0..2 {
        let (status, log) = node.job("apply", "warm");
        assert!(status == "errored" && log.contains("checksums"), "{log}");
        // The provider is still refused after another plan has made it known to the cache.
        let snapshot = node.plane.books().files["snapshot"].clone();
        assert_eq!(node.job("plan", "warm").0, "finished");
        node.plane.books().files.insert("snapshot".to_owned(), snapshot);
    }
}
