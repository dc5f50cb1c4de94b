//! Cancel, timeout, and processes that do not want to end.

use rustix::process::Signal;

use crate::support::*;

fn three_in_a_row(second: &str) -> String {
    format!(
        "resource \"terraform_data\" \"a\" {{}}\n{}{}",
        provisioned("b", Some("a"), second),
        provisioned("c", Some("b"), "true")
    )
}

#[test]
fn a_signal_interrupts_the_engine_once_and_its_state_is_saved() {
    for (engine, signal) in ENGINES.into_iter().zip([Signal::INT, Signal::TERM]) {
        let folder = Folder::with(&three_in_a_row(&pause_at("paused")));
        let mut run = folder.apply().args(["--engine", engine]).start();
        folder.await_gate("paused");

        run.signal(signal);

        run.wait()
            .exits(1)
            .says("Interrupt received")
            .never_says("Two interrupts")
            .says("the run was canceled");
        assert_eq!(resources(&folder.state()), ["a", "b!"]);
        assert!(!a_process_runs(&folder.with_gates("GATES/go")));
    }
}

#[test]
fn a_second_signal_kills_and_the_last_whole_state_is_saved() {
    let folder =
        Folder::with(&three_in_a_row(&format!("kill -STOP $PPID; {}", pause_at("paused"))));
    let mut run = folder.apply().start();
    folder.await_gate("paused");

    // The signals differ, since two of one kind may arrive as one.
    run.signal(Signal::INT);
    run.signal(Signal::TERM);

    run.wait().exits(1).says("may lack the resources that were changing");
    assert_eq!(resources(&folder.state())[0], "a");
}

#[test]
fn a_hangup_never_kills_and_under_nohup_does_not_even_interrupt() {
    for (disposition, signals, created) in [
        ("--ignore-signal=HUP", &[Signal::HUP][..], &["a", "b", "c"][..]),
        ("--default-signal=HUP", &[Signal::HUP], &["a", "b!"]),
        ("--default-signal=HUP", &[Signal::TERM, Signal::HUP], &["a", "b!"]),
    ] {
        let folder = Folder::with(&three_in_a_row(&pause_at("paused")));
        let mut env = folder.command("env");
        let mut run = env.arg(disposition).arg(binary()).args(folder.apply().get_args()).start();
        folder.await_gate("paused");

        signals.iter().for_each(|signal| run.signal(*signal));
        if created.contains(&"c") {
            folder.open_gate("go");
        }

        run.wait().never_says("may lack");
        assert_eq!(resources(&folder.state()), created);
    }
}

#[test]
fn no_step_starts_after_a_cancel() {
    let folder = Folder::with("resource \"terraform_data\" \"a\" {}");
    folder.hook("pre-plan", &format!("trap 'exit 0' INT; {}", pause_at("paused")));
    folder.hook("post-plan", "touch GATES/later");
    let mut run = folder.apply().start();
    folder.await_gate("paused");

    run.signal(Signal::INT);

    run.wait().exits(1).says("the run was canceled").never_says("Initializing");
    assert!(!folder.path("gates/later").exists());
}

#[test]
fn a_run_that_outlasts_its_timeout_ends() {
    let folder = Folder::with("resource \"terraform_data\" \"a\" {}");
    folder.hook("pre-plan", &format!("trap '' INT; {HANG}"));
    folder.plan().args(["--timeout", "1s"]).finish().exits(1).says("timed out after 1s");
}

#[test]
fn no_process_outlives_its_step_or_stalls_the_run() {
    for sandbox in ["--no-sandbox=false", "--no-sandbox"] {
        let folder = Folder::with(&provisioned(
            "a",
            None,
            &format!("(setsid sh -c '{HANG}; : GATES/daemon' >/dev/null 2>&1 &)"),
        ));
        // Both keep the log's pipe open. The second writes to it, slowly enough not to flood it.
        let holder = format!("sh -c '{HANG}; : GATES/holder' &");
        let writer = "setsid sh -c 'while echo .; do sleep 0.01; done; : GATES/writer' &";
        folder.hook("pre-apply", &format!("{holder}\n{writer}"));

        folder.apply().arg(sandbox).finish().succeeds().says("Apply complete");

        assert!(!a_process_runs(&folder.with_gates("GATES/")));
    }
}

#[test]
fn orphans_are_reaped_while_the_engine_runs() {
    // The orphan ends only after its parent, and `kill -0` finds it until it has been reaped.
    let script = format!(
        "orphan=$(sh -c '{} >/dev/null & echo $!'); touch GATES/orphaned; {}",
        shell_until("[ -e GATES/orphaned ]"),
        shell_until("! kill -0 $orphan 2>/dev/null")
    );
    for sandbox in ["--no-sandbox=false", "--no-sandbox"] {
        Folder::with(&provisioned("a", None, &script)).apply().arg(sandbox).finish().succeeds();
    }
}
