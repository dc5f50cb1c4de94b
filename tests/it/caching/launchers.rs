//! Every provider is started through a launcher, which changes no run's outcome.

use std::os::unix::fs::FileExt;
use std::process::Command;

use super::entries;
use super::publisher::PROCESSOR;
use super::registry::{self, PROGRAM, real_provider};
use crate::agent::other_plane::OtherPlane;
use crate::support::*;

const ADDRESS: &str = "registry.example/acme/null";

/// Prints what the engine finds in the provider's place.
const GIVEN: &str = "grep -q __relay .terraform/providers/*/*/*/*/*/terraform-* \
    && echo given launcher || echo given provider";

/// Prints a checksum of the lock file and of the installed providers' names and contents.
const FILES: &str = "echo files $(find -L .terraform.lock.hcl .terraform/providers -type f ! -empty | sort | xargs cksum | cksum)";

fn files_seen(log: &str) -> &str {
    log.lines().find(|line| line.starts_with("files ")).unwrap()
}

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
            folder.write_script(
                &format!("{phase}/hooks/terraform-post-{phase}"),
                &format!("{GIVEN}\n{FILES}"),
            );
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
    for (engine, padding) in ENGINES.into_iter().zip([100 << 20, 0]) {
        let node = Node::new(engine);
        node.padding.set_len(padding).unwrap();
        for (apply_on, initializes) in [("warm", false), ("warm", false), ("cold", true)] {
            let plan = node.finishes("plan", "warm", "launcher");
            let apply = node.finishes("apply", apply_on, "launcher");
            assert_eq!(apply.contains("Initializing"), initializes);
            assert_eq!(files_seen(&plan), files_seen(&apply));
        }
    }
}

#[test]
fn a_provider_gets_a_launcher_wherever_it_comes_from() {
    for engine in ENGINES {
        let node = registry::Node::new(engine);
        let scratch = &node.scratch;
        let provisioner = format!("provisioner \"local-exec\" {{ command = {GIVEN:?} }}");
        node.configure(&format!(
            "resource \"null_resource\" \"a\" {{\ntriggers = {{ at = timestamp() }}\n{provisioner}\n}}"
        ));
        let applies = |env: &str| {
            node.run()
                .args(["--apply", "--env", env])
                .finish()
                .succeeds()
                .says("): given launcher");
        };
        // A download that may not be cached, one that is cached, and the cache's copy.
        for (env, downloads) in [("TF_CLI_ARGS_init=-no-color", 2), ("A=", 1), ("A=", 0)] {
            applies(env);
            assert_eq!(node.registry.take_downloads(), downloads, "{engine} {env}");
        }
        // A script stands in for the program, which would make the snapshot large.
        let real = entries(scratch, "providers")[0].join("content").join(PROGRAM);
        let unpacked = |mirror: &str| {
            let program = format!("config/{mirror}/{}/{PROGRAM}", node.place("1.0.0"));
            scratch.write_script(&program, &format!("exec {real:?}"));
        };
        unpacked("mine");
        applies("TF_CLI_ARGS_init=-plugin-dir=mine");
        unpacked("terraform.d/plugins");
        applies("A=");
        assert_eq!((node.registry.take_downloads(), node.cached()), (0, 1));
    }
}

#[test]
fn a_plan_that_had_no_launcher_is_applied_without_one() {
    for engine in ENGINES {
        let node = Node::new(engine);
        // The engine hashes a link to a file as it does the file, but no launcher is made for it.
        let place = node.plane.folder.path(&format!("mirror/{ADDRESS}/1.0.0/linux_{PROCESSOR}"));
        let licence = place.join("licence");
        for cache in ["cold", "warm"] {
            let _ = std::fs::remove_file(&licence);
            std::os::unix::fs::symlink(PROGRAM, &licence).unwrap();
            node.finishes("plan", "other", "provider");
            let snapshot = node.plane.books().files["snapshot"].clone();
            std::fs::remove_file(&licence).unwrap();
            std::fs::write(&licence, real_provider()).unwrap();
            node.finishes("plan", "warm", "launcher");
            node.plane.books().files.insert("snapshot".to_owned(), snapshot);
            node.finishes("apply", cache, "provider");
        }
    }
}

#[test]
fn a_provider_that_changes_in_the_mirror_is_refused_by_the_apply_of_an_earlier_plan() {
    let node = Node::new("terraform");
    node.finishes("plan", "warm", "launcher");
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
