//! Whatever the engine has recorded ends up in the state file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

const FIRST: &str = "resource \"terraform_data\" \"a\" {}\n";

fn stored(folder: &Folder) -> Option<Vec<String>> {
    serde_json::from_str::<Value>(&fs::read_to_string(folder.path("app/terraform.tfstate")).ok()?)
        .ok()
        .map(|state| resources(&state))
}

#[test]
fn a_failed_apply_keeps_what_it_created() {
    for engine in ENGINES {
        let folder = Folder::with(&format!("{FIRST}{}", provisioned("b", Some("a"), "exit 1")));
        folder
            .apply()
            .args(["--engine", engine])
            .finish()
            .exits(1)
            .says("local-exec provisioner error");
        assert_eq!(resources(&folder.state()), ["a", "b!"]);
        assert_eq!(fs::read_dir(folder.path("home/.tfc-agent/rescue")).unwrap().count(), 0);
    }
}

#[test]
fn state_is_stored_during_the_apply_and_outlives_a_kill() {
    let folder =
        Folder::with(&format!("{FIRST}{}", provisioned("b", Some("a"), &pause_at("paused"))));
    let mut run = folder.apply().start();
    folder.await_gate("paused");
    eventually("the checkpoint is stored", || {
        stored(&folder).filter(|names| names.contains(&"a".to_owned()))
    });

    run.signal(Signal::KILL);
    run.wait();

    let gates = folder.with_gates("GATES/go");
    eventually("the provisioner is gone", || (!a_process_runs(&gates)).then_some(()));
    let rescued = fs::read_dir(folder.path("home/.tfc-agent/rescue"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let rescued = rescued
        .into_iter()
        .find(|path| path.extension().is_some_and(|end| end == "tfstate"))
        .unwrap();
    assert_eq!(rescued.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(resources(&serde_json::from_slice(&fs::read(rescued).unwrap()).unwrap())[0], "a");

    folder.plan().finish().succeeds().says("Plan: 1 to add");
    assert_eq!(
        fs::read_dir(folder.path("home/.tfc-agent/work")).unwrap().count(),
        0,
        "the next run sweeps up"
    );
}

#[test]
fn the_state_file_is_locked_as_the_engine_locks_it() {
    let folder =
        Folder::with(&format!("{FIRST}{}", provisioned("b", Some("a"), &pause_at("paused"))));
    let by_hand = |command: &[&str]| {
        folder.command(tool("terraform")).arg("-chdir=app").args(command).start()
    };
    let mut run = folder.apply().start();
    folder.await_gate("paused");
    eventually("the checkpoint is stored", || stored(&folder));

    by_hand(&["plan"]).wait().exits(1).says("Error acquiring the state lock").says("outrider run");
    folder.apply().finish().exits(1).says("is locked by another process");
    folder.open_gate("go");
    run.wait().succeeds();

    fs::remove_file(folder.path("gates/go")).unwrap();
    fs::remove_file(folder.path("gates/paused")).unwrap();
    let mut engine = by_hand(&["apply", "-auto-approve", "-replace=terraform_data.b"]);
    folder.await_gate("paused");
    folder.apply().finish().exits(1).says("is locked by another process");
    folder.open_gate("go");
    engine.wait().succeeds();
}

#[test]
fn a_configuration_with_a_backend_needs_a_state_file_to_apply() {
    let folder = Folder::with(&format!("terraform {{\n  backend \"s3\" {{}}\n}}\n{FIRST}"));
    folder.plan().finish().succeeds().says("starts from empty state");
    folder
        .apply()
        .finish()
        .exits(1)
        .says("`s3` backend")
        .says("pass --state FILE")
        .never_says("Creating");
    assert!(!folder.path("app/terraform.tfstate").exists());

    folder.apply().args(["--state", "copy.tfstate"]).finish().exits(1).never_says("Creating");
    folder.write("copy.tfstate", "");
    folder.apply().args(["--state", "copy.tfstate"]).finish().succeeds();
    folder.write(
        "copy.tfstate",
        format!("\u{feff}{}", folder.read("copy.tfstate").replace('\n', "\r\n")),
    );
    folder.plan().args(["--state", "copy.tfstate"]).finish().succeeds().says("No changes");
}

#[test]
fn state_that_cannot_be_used_is_refused_and_left_alone() {
    let folder = Folder::with(FIRST);
    folder.configure("terraform.tfstate", "{\"serial\": 3, \"password\": \"hunter2");
    folder.apply().finish().exits(1).says("not a whole state file").never_says("hunter2");
    assert!(folder.read("app/terraform.tfstate").ends_with("hunter2"));

    let folder = Folder::with("terraform {\n  encryption {}\n}\n");
    folder.plan().args(["--engine", "tofu"]).finish().exits(1).says("encrypts its state");

    folder.configure("env/terraform.tfstate", "{}");
    folder
        .apply()
        .args(["--chdir", "env"])
        .finish()
        .exits(1)
        .says("say which one to use with --state");
}

#[test]
fn a_selected_workspaces_state_is_not_passed_over() {
    let folder = Folder::with(FIRST);
    for arguments in [&["workspace", "new", "prod"][..], &["apply", "-auto-approve"]] {
        folder.command(tool("terraform")).arg("-chdir=app").args(arguments).finish().succeeds();
    }
    let state = "app/terraform.tfstate.d/prod/terraform.tfstate";

    folder.apply().finish().succeeds().says("No changes");
    assert!(!folder.path("app/terraform.tfstate").exists());

    folder.plan().args(["--state", state]).finish().succeeds().says("No changes");
}

#[test]
fn the_engines_emergency_state_is_stored_when_its_state_file_fails() {
    for engine in ENGINES {
        let large = "resource \"terraform_data\" \"c\" {\n  input = format(\"%50000s\", terraform_data.b.id)\n}";
        let fill = "cat /dev/zero > ../state/filler; true";
        let folder = Folder::with(&format!("{FIRST}{}{large}", provisioned("b", Some("a"), fill)));
        apply_with_small_disk(&folder, Path::new("/dev/shm"), engine)
            .exits(1)
            .says("errored.tfstate")
            .never_says("lineage");
        assert_eq!(resources(&folder.state()), ["a", "b", "c"]);
    }
}

/// Applies with 64 MiB of disk at `place`.
fn apply_with_small_disk(folder: &Folder, place: &Path, engine: &str) -> Finished {
    let mount = "mount -t tmpfs -o size=64m small \"$1\" && shift && exec \"$@\"";
    let mut run = folder.command("unshare");
    run.args(["--mount", "sh", "-c", mount, "sh"]).arg(place).arg(binary());
    run.args(folder.apply().get_args()).args(["--engine", engine]).finish()
}

#[test]
fn a_link_in_place_of_the_state_is_not_followed() {
    let folder = Folder::with("");
    let bait = folder.path("bait.tfstate");
    let swap = format!(
        "cp ../state/terraform.tfstate GATES/real; {}; ln -s {bait:?} errored.tfstate",
        pause_at("paused")
    );
    folder.configure("main.tf", &format!("{FIRST}{}", provisioned("b", Some("a"), &swap)));
    let mut run = folder.apply().args(["--engine", "tofu"]).start();
    folder.await_gate("paused");
    let mut state: Value = serde_json::from_str(&folder.read("gates/real")).unwrap();
    (state["serial"], state["outputs"]) =
        (99.into(), serde_json::json!({"leak": {"value": "outside", "type": "string"}}));
    fs::write(bait, state.to_string()).unwrap();
    folder.open_gate("go");

    run.wait().succeeds();

    assert_eq!(resources(&folder.state()), ["a", "b"]);
    assert!(!folder.read("app/terraform.tfstate").contains("outside"));
}

#[test]
fn a_replacement_that_restores_the_old_state_is_stored_whole() {
    let folder = Folder::with(&format!(
        r#"resource "local_file" "f" {{
             filename = "GATES/f"
             content  = "x"
             provisioner "local-exec" {{ command = "{}" }}
           }}"#,
        pause_at("paused")
    ));
    folder.open_gate("go");
    folder.apply().finish().succeeds();
    fs::remove_file(folder.path("gates/go")).unwrap();
    let before = folder.state();

    let mut replace = folder.apply().args(["--replace", "local_file.f"]).start();
    eventually("a checkpoint is stored", || (folder.state() != before).then_some(()));
    folder.open_gate("go");
    replace.wait().succeeds();
    assert_eq!(resources(&folder.state()), ["f"]);
}

#[test]
fn a_disk_that_fills_during_the_apply_loses_no_state() {
    let fill = "cat /dev/zero > filler; true";
    let folder = Folder::with(&format!(
        "{FIRST}{}{}",
        provisioned("b", Some("a"), fill),
        provisioned("c", Some("b"), "true")
    ));
    apply_with_small_disk(&folder, &folder.shared_dir("home/.tfc-agent"), "terraform").succeeds();
    assert_eq!(resources(&folder.state()), ["a", "b", "c"]);
}
