//! A local apply that is cut short, the journal that it leaves, and `outrider recover --state`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

const FIRST: &str = "resource \"terraform_data\" \"a\" {}\n";
const STATE: &str = "app/terraform.tfstate";
const JOURNAL: &str = "app/terraform.tfstate.journal";

fn files_in(folder: &Folder, directory: &str) -> Vec<String> {
    let entries = folder.path(directory).read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Kills the apply at the gate `paused`, once `is_ready` holds.
fn kill_apply(folder: &Folder, engine: &str, is_ready: impl Fn() -> bool) {
    let mut run = folder.apply().args(["--engine", engine]).start();
    folder.await_gate("paused");
    eventually("the apply has recorded its work", || is_ready().then_some(()));
    run.signal(Signal::KILL);
    run.wait();
    let gate = folder.with_gates("GATES/go");
    eventually("the provisioner is gone", || (!a_process_runs(&gate)).then_some(()));
    folder.open_gate("go");
}

#[test]
fn a_journal_is_private_and_goes_with_the_end_of_its_apply() {
    let script = format!("{}; exit 1", pause_at("paused"));
    let folder = Folder::with(&format!("{FIRST}{}", provisioned("b", Some("a"), &script)));
    let mut run = folder.apply().start();
    folder.await_gate("paused");
    assert_eq!(folder.path(JOURNAL).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    folder.open_gate("go");
    run.wait().exits(1);
    assert_eq!(files_in(&folder, "app"), ["main.tf", "terraform.tfstate"]);

    folder.hook("pre-apply", "exit 1");
    folder.apply().finish().exits(1).says("pre-apply");
    assert_eq!(files_in(&folder, "app"), ["main.tf", "terraform.tfstate"]);
}

#[test]
fn an_empty_journal_is_no_part_of_the_upload_and_stops_nothing() {
    let folder = Folder::with("output \"seen\" { value = length(fileset(\".\", \"*.journal*\")) }");
    folder.write(JOURNAL, "");
    folder.write(&format!("{JOURNAL}.info"), "{");

    folder.plan().finish().succeeds().says("seen = 0").never_says("recover");
    assert!(folder.path(JOURNAL).exists());
    folder.apply().finish().succeeds().never_says("recover");

    assert_eq!(files_in(&folder, "app"), ["main.tf", "terraform.tfstate"]);
}

#[test]
fn a_state_that_only_the_rescue_directory_has_stops_the_next_apply() {
    let folder =
        Folder::with(&format!("{FIRST}{}", provisioned("b", Some("a"), &pause_at("paused"))));
    kill_apply(&folder, "terraform", || folder.read(STATE).contains("\"a\""));
    // The kill might as well have come before the checkpoint.
    folder.write(STATE, "");
    let command = format!("outrider recover --state {}", folder.path(STATE).display());

    folder.plan().finish().succeeds().says(&command);
    folder.apply().finish().exits(1).says("was cut short").says(&command).never_says("Creating");

    fs::remove_file(folder.path(JOURNAL)).unwrap();
    folder.apply().finish().succeeds();
}

#[test]
fn a_recovery_is_only_a_proposal_until_it_is_accepted_and_a_repeat_changes_nothing() {
    let first = "resource \"random_password\" \"a\" { length = 8 }\n";
    let slow = provisioned("b", None, &pause_at("paused")).replace("[]", "[random_password.a]");
    let folder = Folder::with(&format!("{first}{slow}"));
    let has_recorded = || {
        let journal = fs::read(folder.path(JOURNAL)).unwrap_or_default();
        memchr::memmem::find(&journal, b"bcrypt_hash\xd9").is_some()
    };
    kill_apply(&folder, "tofu", has_recorded);
    let recover =
        |flags: &[&str]| folder.outrider().args(["recover", "--state", STATE]).args(flags).finish();
    let before = folder.read(STATE);

    recover(&["--dry-run"]).succeeds().says("random_password.a: created").says("dry run");
    recover(&[]).exits(1).says("pass --yes");
    recover(&["--yes", "hello"]).exits(2).says("cannot be used with");
    assert_eq!(folder.read(STATE), before);

    recover(&["--yes"]).succeeds().says("Recovered: stored serial");
    assert_eq!(resources(&folder.state()), ["a"]);
    assert!(
        !folder.path(JOURNAL).exists() && files_in(&folder, "home/.tfc-agent/rescue").is_empty()
    );
    recover(&["--yes"]).succeeds().says("nothing to recover");
    let mut misspelt = folder.outrider();
    misspelt.args(["recover", "--state", "missing"]).finish().exits(1).says("is not a file");
}
