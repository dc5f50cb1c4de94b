//! Real agents and engines that are canceled, killed and frozen, or lose their server.

use std::fs;

use rustix::process::{Signal, kill_process};

use super::harness::*;
use crate::support::{Launch, Running, eventually};

struct Apply {
    project: Project,
    cli: Running,
    workspace: String,
    run: String,
}

/// An apply that has created `first`, is creating `slow`, and has not begun `last`.
fn apply_up_to_the_gate(site: &Site, engine: &str) -> Apply {
    let config = format!(
        "resource \"terraform_data\" \"first\" {{}}\n{}\n\
         resource \"terraform_data\" \"last\" {{ depends_on = [terraform_data.slow] }}",
        site.gated_resource("slow", "terraform_data.first")
    );
    let project = site.project(engine, "app", &config);
    let mut cli = project.start(&["apply"]);
    cli.wait_for("Enter a value:");
    cli.type_line("yes");
    cli.wait_for("at gate slow");
    let workspace = site.api.workspace("app");
    let run = site.api.runs(&workspace).remove(0);
    Apply { project, cli, workspace, run }
}

fn times_entered(site: &Site) -> usize {
    fs::read_to_string(site.gate("slow.ledger")).unwrap().lines().count()
}

#[test]
fn an_apply_carries_on_while_the_server_is_down() {
    let mut site = Site::start(&[]);
    let apply = apply_up_to_the_gate(&site, "terraform");

    site.kill();
    site.open_gate("slow");
    let rescued = site.data_dir().join(format!("agent/rescue/{}.tfstate", apply.run));
    let has_last = || fs::read_to_string(&rescued).ok().filter(|state| state.contains("\"last\""));
    eventually("the engine has finished with no server to tell", has_last);
    site.resume();

    site.api.await_status(&apply.run, "applied");
    assert_eq!(apply.project.resources().len(), 3);
    let log = site.api.log(&apply.run, "apply").says("Resources: 3 added").text;
    assert_eq!(log.matches("Creation complete").count(), 3, "{log}");
    assert_eq!(times_entered(&site), 1);
}

#[test]
fn ctrl_c_in_the_cli_cancels_the_apply_and_keeps_its_state() {
    for engine in ENGINES {
        let site = Site::start(&[]);
        let mut apply = apply_up_to_the_gate(&site, engine);

        apply.cli.signal(Signal::INT);
        apply.cli.wait_for("Do you want to cancel the remote operation?");
        apply.cli.type_line("yes");
        apply.cli.wait().says("successfully cancelled");

        site.api.await_status(&apply.run, "canceled");
        assert_eq!(apply.project.resources(), ["terraform_data.first", "terraform_data.slow"]);
        assert_eq!(site.api.lock_reason(&apply.workspace), None);
    }
}

#[test]
fn force_cancel_amid_600_resources_saves_what_was_recorded() {
    let site = Site::start(&[]);
    // The second half keeps the engine busy rewriting its state, and cannot end before the kill.
    let config = format!(
        "resource \"terraform_data\" \"early\" {{ count = 300 }}\n\
         resource \"terraform_data\" \"late\" {{\n count = 299\n depends_on = [terraform_data.early]\n}}\n{}",
        site.gated_resource("slow", "terraform_data.early")
    );
    let project = site.project("terraform", "app", &config);
    let workspace = site.api.workspace("app");
    let mut cli = project.start(&["apply", "-auto-approve"]);
    eventually("the second half is under way", || {
        cli.output()
            .lines()
            .any(|line| line.contains("late[") && line.contains("Creation complete"))
            .then_some(())
    });
    let run = site.api.runs(&workspace).remove(0);

    site.api.act(&run, "force-cancel").is(202);

    let output = cli.wait().exits(1).output();
    let error = text(&site.api.await_status(&run, "canceled").attribute("error"));
    let saved = project.resources();
    assert!((250..600).contains(&saved.len()), "{} resources were saved", saved.len());
    for line in output.lines().filter(|line| line.contains(": Creating...")) {
        let address = &line[line.find("terraform_data").unwrap()..line.find(": Creating").unwrap()];
        let is_saved = saved.iter().any(|known| known == address);
        assert_ne!(is_saved, error.contains(&format!("  {address} (")), "{address}:\n{error}");
    }
    // The kill may fall between a result and the state that records it.
    let is_ahead = error.contains("stays locked in spite of the force-cancel");
    assert_eq!(site.api.lock_reason(&workspace).is_some(), is_ahead, "{error}");
    site.client(&site.api.token, &["recover", "app", "--yes"])
        .current_dir(site.scratch.root())
        .finish()
        .succeeds();
    assert_eq!(site.api.lock_reason(&workspace), None);
}

#[test]
fn a_killed_agents_apply_is_not_repeated_and_each_resource_is_saved_or_named() {
    for engine in ENGINES {
        let site = Site::start(&[]);
        let mut apply = apply_up_to_the_gate(&site, engine);
        if engine == "terraform" {
            let has_first = |state: &String| state.contains("\"first\"");
            eventually("a checkpoint arrives", || {
                site.api.current_state(&apply.workspace).filter(has_first)
            });
        }

        site.signal_agent(Signal::KILL);

        let output =
            apply.cli.wait().exits(1).says("the agent was lost").says("stays locked").output();
        let state = site.api.current_state(&apply.workspace).unwrap_or_default();
        for (name, listed) in [("first", "first (created) [id="), ("slow", "slow (begun)")] {
            assert_ne!(
                state.contains(&format!("\"{name}\"")),
                output.contains(listed),
                "{name}: {output}"
            );
        }
        assert!(output.contains("terraform_data.last (planned)"), "{output}");
        assert!(site.api.lock_reason(&apply.workspace).unwrap().contains("killed by signal 9"));
        apply.project.run(&["force-unlock", "-force", "default/app"]).succeeds();
        assert_eq!(site.api.lock_reason(&apply.workspace), None);
        assert_eq!(times_entered(&site), 1);
    }
}

#[test]
fn a_frozen_agent_that_wakes_after_its_lease_has_its_state_set_aside_for_a_push() {
    let site = Site::start(&[("OUTRIDER_LEASE", "6s")]);
    let mut apply = apply_up_to_the_gate(&site, "tofu");

    let agent = site.signal_agent(Signal::STOP);
    site.open_gate("slow");
    apply.cli.wait().exits(1).says("sent no heartbeat for 6s");
    let kept = site.api.current_state(&apply.workspace);
    // The dispatcher, which stops lost agents, may have woken it already.
    let _ = kill_process(agent, Signal::CONT);
    eventually("the agent has gone", || site.agent_pids().is_empty().then_some(()));

    assert_eq!(site.api.current_state(&apply.workspace), kept);
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    assert!(apply.cli.output().contains(&format!("in default/app, on {host}")));
    let state = |words: &[&str]| {
        let mut command = site.scratch.outrider();
        command.env("TF_CLI_CONFIG_FILE", site.scratch.path("user.tfrc"));
        command.arg("state").args(words).args(["-w", "app"]).finish().succeeds().stdout
    };
    let listed = state(&["history", "--set-aside"]);
    let newest = listed.split_whitespace().find(|word| word.starts_with("sv-")).expect(&listed);
    apply.project.write("aside.tfstate", &state(&["pull", newest]));
    apply.project.run(&["state", "push", "-lock=false", "aside.tfstate"]).succeeds();
    apply.project.run(&["force-unlock", "-force", "default/app"]).succeeds();
    assert_eq!(apply.project.resources().len(), 3);
    assert_eq!(times_entered(&site), 1);
}
