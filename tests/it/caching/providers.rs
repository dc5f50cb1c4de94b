//! A warm run downloads nothing, and ends as a cold one does.

use super::publisher::{PROCESSOR, sha256};
use super::registry::{Node, PROGRAM, ZIP};
use super::site::Fault;
use super::{ENGINES, entries, on_small_disk};
use crate::support::*;

const LAPTOP_H1: &str = "h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
const PLANNED: &str = "1 to add";

fn zip_hashes() -> [String; 2] {
    [sha256(b"laptop"), ZIP.1.clone()].map(|hash| format!("zh:{hash}"))
}

#[test]
fn without_a_lock_file_a_provider_is_downloaded_once_and_a_newer_one_is_still_found() {
    for engine in ENGINES {
        let node = Node::new(engine);
        node.run().arg("--apply").finish().succeeds().says("1 added");
        assert_eq!((node.registry.take_downloads(), node.cached()), (1, 1));
        node.run().finish().succeeds().says("No changes");
        assert_eq!(node.registry.take_downloads(), 0);

        node.publish(&["1.0.0", "1.1.0"]);
        node.run().finish().succeeds().says("v1.1.0");
        assert_eq!((node.registry.take_downloads(), node.cached()), (1, 2));
    }
}

#[test]
fn with_a_lock_file_a_warm_run_makes_no_request() {
    for engine in ENGINES {
        let node = Node::new(engine);
        let (h1, [laptop, own]) = (node.h1(), zip_hashes());
        for hashes in [&[&*h1][..], &[&laptop, &own], &[LAPTOP_H1, &laptop, &own]] {
            let _ = std::fs::remove_dir_all(node.scratch.path("cache"));
            node.lock("1.0.0", hashes);
            let committed = node.scratch.read("config/.terraform.lock.hcl");
            node.run().finish().succeeds().says(PLANNED);
            assert_eq!(node.registry.take_downloads(), 1, "{engine} {hashes:?}");
            node.run().finish().succeeds().says(PLANNED);
            assert_eq!(node.registry.take_requests(), [], "{engine} {hashes:?}");
            assert_eq!(node.scratch.read("config/.terraform.lock.hcl"), committed);
        }
    }
}

#[test]
fn a_cached_lock_holds_its_version_until_an_upgrade_is_asked_for() {
    let node = Node::new("terraform");
    node.run().finish().succeeds();
    node.publish(&["1.0.0", "1.1.0"]);
    let [laptop, own] = zip_hashes();
    node.lock("1.0.0", &[LAPTOP_H1, &laptop, &own]);
    node.registry.take_requests();
    node.run().arg("--apply").finish().succeeds().says("1 added").never_says("1.1.0");
    assert_eq!(node.registry.take_requests(), []);
    node.run().args(["--env", "TF_CLI_ARGS_init=-upgrade"]).finish().succeeds().says("v1.1.0");
}

#[test]
fn a_lock_file_that_does_not_match_fails_warm_as_it_does_cold() {
    for engine in ENGINES {
        let node = Node::new(engine);
        let wrong = format!("zh:{}", sha256(b"another build"));
        let refused = || {
            for hash in [LAPTOP_H1, &wrong] {
                node.lock("1.0.0", &[hash]);
                node.run().finish().exits(1).says("checksums").never_says(PLANNED);
            }
        };
        refused();
        assert_eq!(node.cached(), 0);
        // A wrong hash stays wrong, even after a lock file has listed it beside the right one.
        node.lock("1.0.0", &[&wrong, &zip_hashes()[1]]);
        node.run().finish().succeeds();
        assert_eq!(node.cached(), 1);
        refused();
    }
}

#[test]
fn a_linked_lock_file_and_a_deep_directory_are_served_from_the_cache() {
    let node = Node::new("terraform");
    let [laptop, own] = zip_hashes();
    node.lock("1.0.0", &[LAPTOP_H1, &laptop, &own]);
    let lock = node.scratch.path("config/.terraform.lock.hcl");
    std::fs::rename(&lock, node.scratch.path("config/shared.hcl")).unwrap();
    std::os::unix::fs::symlink("shared.hcl", lock).unwrap();
    let deep = node.scratch.shared_dir(&"deep/".repeat(30));
    for requested in [true, false] {
        let mut run = node.run();
        run.env("TMPDIR", &deep).env("TFC_AGENT_DATA_DIR", &deep).finish().succeeds().says(PLANNED);
        assert_eq!(!node.registry.take_requests().is_empty(), requested);
    }
}

#[test]
fn an_apply_keeps_the_plans_version_when_a_newer_one_appears() {
    let node = Node::new("terraform");
    let gate = node.scratch.shared_dir("gate");
    let wait = shell_until(&format!("[ -e {gate:?}/open ]"));
    let engine = node.scratch.write_script(
        "gate/terraform",
        &format!(
            "if [ \"$1\" = plan ]; then echo planning; {wait}; fi\n\
             exec {:?} \"$@\"",
            tool("terraform")
        ),
    );
    let mut command = super::run(&node.scratch);
    command.args(["--apply", "--ca-file", "ca.pem", "--engine"]).arg(engine);
    let mut run = command.arg("--allow-read").arg(&gate).arg("--allow-read").arg(tools()).start();
    run.wait_for("planning");
    node.publish(&["1.0.0", "1.1.0"]);
    node.scratch.write("gate/open", "");
    run.wait().succeeds().says("1 added").never_says("1.1.0");
    assert_eq!(node.registry.take_downloads(), 1);
}

#[test]
fn twenty_runs_at_once_leave_one_whole_entry() {
    let node = Node::new("terraform");
    node.lock("1.0.0", &[&zip_hashes()[1]]);
    let runs: Vec<_> = (0..20).map(|_| node.run().start()).collect();
    for mut run in runs {
        run.wait().succeeds().says(PLANNED).never_says("cannot cache");
    }
    assert_eq!((node.cached(), entries(&node.scratch, "staging").len()), (1, 0));
    node.registry.take_requests();
    node.run().finish().succeeds();
    assert_eq!(node.registry.take_requests(), []);
}

#[test]
fn a_run_killed_in_a_download_and_a_damaged_entry_cost_one_download_each() {
    let node = Node::new("terraform");
    node.registry.spoil_next_zip(Fault::Hang);
    let mut killed = node.run().env("TMPDIR", node.scratch.shared_dir("tmp")).start();
    eventually("the download starts", || (node.registry.take_downloads() == 1).then_some(()));
    killed.signal(rustix::process::Signal::KILL);
    killed.wait();
    assert_eq!(node.cached(), 0);

    node.run().finish().succeeds();
    std::fs::remove_file(entries(&node.scratch, "providers")[0].join("content").join(PROGRAM))
        .unwrap();
    node.run().finish().succeeds();
    node.run().finish().succeeds();
    assert_eq!(node.registry.take_downloads(), 2);
}

#[test]
fn a_full_or_unusable_cache_does_not_fail_a_run() {
    let node = Node::new("terraform");
    let script = r#""$@"; echo "left: $(find cache -type f -size +4k | wc -l)""#;
    let full = on_small_disk(&node.scratch, &node.run(), script);
    full.succeeds().says(PLANNED).says("No space left").says("left: 0");

    std::fs::remove_dir(node.scratch.path("cache")).unwrap();
    node.scratch.write("cache", "a file");
    node.run().finish().succeeds().says(PLANNED).says("cannot write to the cache");
}

#[test]
fn the_operators_network_mirror_fills_the_cache_for_that_mirror_alone() {
    for engine in ENGINES {
        let node = Node::new(engine);
        node.run().finish().succeeds();
        let (site, address) = (&node.registry, "registry.example/acme/null");
        let main = node.scratch.read("config/main.tf").replace(&node.address(), address);
        node.scratch.write("config/main.tf", main);
        let zip = format!("/{PROGRAM}_1.0.0_linux_{PROCESSOR}.zip");
        let archives =
            serde_json::json!({"archives": {format!("linux_{PROCESSOR}"): {"url": zip}}});
        site.take_requests();
        for (mirror, downloads) in [("one", 1), ("one", 0), ("two", 1)] {
            site.put(&format!("/{mirror}/{address}/index.json"), r#"{"versions": {"1.0.0": {}}}"#);
            site.put(&format!("/{mirror}/{address}/1.0.0.json"), archives.to_string());
            let method = format!("network_mirror {{ url = \"{}/{mirror}/\" }}", site.url());
            node.scratch.write("cli.tfrc", format!("provider_installation {{ {method} }}"));
            node.run().env("TF_CLI_CONFIG_FILE", "cli.tfrc").finish().succeeds().says(PLANNED);
            assert_eq!(site.take_downloads(), downloads, "{engine} {mirror}");
        }
    }
}
