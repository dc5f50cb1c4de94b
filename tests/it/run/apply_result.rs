//! An apply succeeds only if the stored state holds what the engine did, and then it does succeed.

use std::fs;

use serde_json::json;

use crate::support::*;

const FIRST: &str = "resource \"terraform_data\" \"a\" {}\n";

/// Applies with a wrapper that runs `script` in place of the engine's `apply`.
fn apply_wrapped(folder: &Folder, engine: &str, script: &str) -> Finished {
    let engine = tool(engine);
    let wrapper = format!(
        "engine={engine:?}\n[ \"$1\" = apply ] || exec \"$engine\" \"$@\"\nshift\n{script}"
    );
    let wrapper = folder.write_script("wrapper", &folder.with_gates(&wrapper));
    folder.apply().arg("--engine").arg(wrapper).finish()
}

#[test]
fn an_engine_that_exits_with_0_has_not_thereby_applied() {
    for engine in ENGINES {
        for (script, message) in [
            (r#""$engine" apply -help"#, "never said that the apply was complete"),
            (r#""$engine" apply -state-out=elsewhere "$@""#, "does not hold what it did"),
            (
                "echo 'Apply complete! Resources: 0 added, 0 changed, 0 destroyed.'",
                "added 0 and destroyed 0 resources, but the plan was to add 1",
            ),
        ] {
            let folder = Folder::with(FIRST);
            apply_wrapped(&folder, engine, script).exits(1).says(message);
        }
    }
}

#[test]
fn a_failure_that_a_wrapper_hides_is_a_failure_and_keeps_its_state() {
    let folder = Folder::with(&format!("{FIRST}{}", provisioned("b", Some("a"), "exit 1")));
    apply_wrapped(&folder, "terraform", r#""$engine" apply "$@" || true"#)
        .exits(1)
        .says("never said that the apply was complete");
    assert_eq!(resources(&folder.state()), ["a", "b!"]);
}

#[test]
fn an_object_that_is_made_again_just_as_it_was_is_a_success() {
    for engine in ENGINES {
        let folder = Folder::with(
            "resource \"local_file\" \"f\" {\n  filename = \"GATES/f\"\n  content = \"x\"\n}",
        );
        let apply = || folder.apply().args(["--engine", engine]).finish().succeeds();
        apply();
        fs::remove_file(folder.path("gates/f")).unwrap();
        apply().says("1 added");
        assert_eq!(folder.read("gates/f"), "x");
        assert_eq!(resources(&folder.state()), ["f"]);
    }
}

#[test]
fn imports_that_replace_and_moves_and_removals_are_successes() {
    let id = |name: &str| format!("resource \"random_id\" \"{name}\" {{ byte_length = 8 }}\n");
    for engine in ENGINES {
        let folder = Folder::with("");
        let apply = |main_tf: &str| {
            folder.configure("main.tf", main_tf);
            folder.apply().args(["--engine", engine]).finish().succeeds()
        };
        apply(&format!("import {{\n  to = random_id.a\n  id = \"p-9hUg\"\n}}\n{}", id("a")))
            .says("1 imported, 1 added, 0 changed, 1 destroyed");
        apply(&format!("moved {{\n  from = random_id.a\n  to = random_id.b\n}}\n{}", id("b")));
        assert_eq!(resources(&folder.state()), ["b"]);
        apply("removed {\n  from = random_id.b\n  lifecycle { destroy = false }\n}");
        assert!(resources(&folder.state()).is_empty());
    }
}

#[test]
fn the_engines_state_file_can_vanish_during_the_apply() {
    for engine in ENGINES {
        for mischief in [
            "rm $state",
            "mv $state $state.old",
            "cp $state $state.old && mv $state.old $state",
            "rm $state && echo '{}' > $state",
        ] {
            let script = format!("state=../state/terraform.tfstate; {mischief}");
            let folder = Folder::with(&format!(
                "{FIRST}{}{}",
                provisioned("b", Some("a"), &script),
                provisioned("c", Some("b"), "true")
            ));
            folder.apply().args(["--engine", engine]).finish().succeeds();
            assert_eq!(resources(&folder.state()), ["a", "b", "c"], "{engine}: {mischief}");
        }
    }
}

#[test]
fn a_cleaner_can_empty_shared_memory_during_the_apply() {
    for engine in ENGINES {
        let folder = Folder::with(&format!(
            "{FIRST}{}{}",
            provisioned("b", Some("a"), &pause_at("paused")),
            provisioned("c", Some("b"), "true")
        ));
        // The cleaner and the run share a `/dev/shm` that nothing else has.
        let script = folder.with_gates(&format!(
            r#"mount -t tmpfs -o size=256m private /dev/shm || exit
            "$@" & run=$!
            {}
            find /dev/shm -mindepth 1 -print -delete > GATES/deleted
            touch GATES/go
            wait $run"#,
            shell_until("[ -e GATES/paused ] || ! kill -0 $run")
        ));
        let mut run = folder.command("unshare");
        run.args(["--mount", "sh", "-c", &script, "sh"]).arg(binary());
        run.args(folder.apply().get_args()).args(["--engine", engine]).finish().succeeds();

        assert!(folder.read("gates/deleted").contains("/terraform.tfstate\n"));
        assert_eq!(resources(&folder.state()), ["a", "b", "c"]);
    }
}

#[test]
fn an_apply_without_changes_stores_a_new_dependency_and_otherwise_nothing() {
    let pair = |depends_on: &str| {
        format!(
            r#"{FIRST}
            resource "terraform_data" "b" {{
              depends_on = [{depends_on}]
              lifecycle {{
                precondition {{
                  condition     = path.module != ""
                  error_message = "Never."
                }}
              }}
            }}"#
        )
    };
    for engine in ENGINES {
        let folder = Folder::with(&pair(""));
        let apply = || folder.apply().args(["--engine", engine]).finish().succeeds();
        let dependencies =
            || folder.state()["resources"][1]["instances"][0]["dependencies"].clone();
        apply();

        folder.configure("main.tf", &pair("terraform_data.a"));
        folder.plan().args(["--engine", engine]).finish().succeeds().says("No changes");
        assert!(dependencies().is_null());
        apply().says("No changes");
        assert_eq!(dependencies(), json!(["terraform_data.a"]));

        apply().says("No changes").never_says("Apply complete");
    }
}
