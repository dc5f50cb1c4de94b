//! CLIs that are interrupted, go away or give up, and what becomes of their runs and exit statuses.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::{Launch, Running, eventually};

const ONE: &str = "resource \"terraform_data\" \"a\" {}";

/// A project for each engine and kind of block, with its workspace's name.
fn every_client(site: &Site, main_tf: impl Fn(&str) -> String) -> Vec<(String, Project)> {
    let both = |engine| {
        let (cloud, remote) = (format!("{engine}-cloud"), format!("{engine}-remote"));
        let with_cloud = site.project(engine, &cloud, &main_tf(&cloud));
        let with_remote = site.bare_project(engine, &remote, &main_tf(&remote));
        [(cloud, with_cloud), (remote, with_remote.with_remote_backend())]
    };
    ENGINES.into_iter().flat_map(both).collect()
}

fn newest_run(site: &Site, workspace: &str) -> String {
    site.api.runs(&site.api.workspace(workspace)).remove(0)
}

fn at_prompt(project: &Project) -> Running {
    let mut cli = project.start(&["apply"]);
    cli.wait_for("Enter a value:");
    cli
}

#[test]
fn an_interrupted_auto_approved_apply_fails_and_keeps_its_state() {
    let site = Site::start(&[]);
    let clients = every_client(&site, |name| site.gated_resource(name, ""));
    let signals = [Signal::INT, Signal::TERM, Signal::TERM, Signal::INT];
    for ((name, project), signal) in clients.into_iter().zip(signals) {
        let mut cli = project.start(&["apply", "-auto-approve"]);
        cli.wait_for(&format!("at gate {name}"));

        cli.signal(signal);

        cli.wait().exits(1).says("successfully cancelled");
        site.api.await_status(&newest_run(&site, &name), "canceled");
        assert_eq!(project.resources(), [format!("terraform_data.{name}")]);
    }
}

#[test]
fn a_cli_that_is_stopped_at_its_prompt_fails_and_frees_the_workspace() {
    let site = Site::start(&[]);
    let mut cli = at_prompt(&site.project("terraform", "app", ONE));

    cli.signal(Signal::TERM);
    cli.wait_for("Do you want to cancel the remote operation?");
    cli.type_line("yes");

    cli.wait().exits(1);
    assert_eq!(site.api.status(&newest_run(&site, "app")), "discarded");
    assert_eq!(site.api.lock_reason(&site.api.workspace("app")), None);
}

#[test]
fn a_plan_whose_cli_has_gone_gives_way_and_can_be_confirmed_until_it_is_stale() {
    let site = Site::start(&[("OUTRIDER_PROMPT_TIMEOUT", "1s")]);
    for engine in ENGINES {
        let project = site.project(engine, engine, ONE);
        let [first, second] = [(); 2].map(|()| {
            drop(at_prompt(&project));
            newest_run(&site, engine)
        });
        site.api.await_status(&second, "planned_and_saved");
        assert_eq!(site.api.status(&first), "planned_and_saved");

        site.api.act(&second, "apply").is(202);
        site.api.await_status(&second, "applied");
        assert_eq!(site.api.run(&first).attribute("stale"), true);
    }
}

#[test]
fn a_cli_that_only_slept_at_its_prompt_applies_or_hears_why_not() {
    let site = Site::start(&[("OUTRIDER_PROMPT_TIMEOUT", "1s")]);
    for is_overtaken in [false, true] {
        let name = format!("app-{is_overtaken}");
        let project = site.project("terraform", &name, ONE);
        let mut cli = at_prompt(&project);
        cli.signal(Signal::STOP);
        site.api.await_status(&newest_run(&site, &name), "planned_and_saved");
        if is_overtaken {
            project.run(&["apply", "-auto-approve"]).succeeds();
        }

        cli.type_line("yes");
        cli.signal(Signal::CONT);

        let (code, words) = if is_overtaken { (1, "is stale") } else { (0, "1 added") };
        cli.wait().exits(code).says(words);
    }
}

#[test]
fn a_plan_keeps_its_workspace_while_its_cli_is_there_or_if_no_cli_queued_it() {
    let site = Site::without_agents(&[("OUTRIDER_PROMPT_TIMEOUT", "10s")]);
    let api = &site.api;
    let as_cli =
        |method, path: &str| api.request(method, path).header("Terraform-Version", "1.9.0");
    let from_cli = |workspace: &str| {
        let request = api.run_request(workspace, b"", json!({}));
        let run = Reply::to(as_cli(Method::POST, "runs").json(&request)).is(201).id();
        site.pool_agent().claim(&run, "plan").finish();
        run
    };
    // A CLI's run writes the state, so that later runs inherit its engine.
    let workspace = api.workspace("app");
    let first = from_cli(&workspace);
    api.act(&first, "apply").is(202);
    let applier = site.pool_agent().claim(&first, "apply");
    applier.write_state(&state_file("l", 1, &["a"]), false).is(200);
    applier.finish();

    let run = api.queue(&workspace, json!({}));
    site.pool_agent().claim(&run, "plan").finish();
    let [watched, left] = ["watched", "left"].map(|name| from_cli(&api.workspace(name)));

    eventually("the last plan gives way", || {
        Reply::to(as_cli(Method::GET, &format!("runs/{watched}"))).is(200);
        (api.status(&left) == "planned_and_saved").then_some(())
    });
    assert_eq!([api.status(&run), api.status(&watched)], ["planned", "planned"]);
}

#[test]
fn whoever_is_queued_and_may_apply_can_run_the_command_that_they_are_told() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let [planner, applier] = ["plan", "apply"].map(|right| api.user(right, json!({"app": right})));
    let ahead = api.queue(&workspace, json!({}));
    site.pool_agent().claim(&ahead, "plan").finish();

    let own = applier.queue(&workspace, json!({}));
    let log = applier.log(&own, "plan").text;
    let command = log.lines().find_map(|line| line.strip_prefix("  outrider ")).unwrap();
    let command = Vec::from_iter(command.split(' '));
    site.client(&planner.token, &command).finish().exits(1).says("`apply`");
    site.client(&applier.token, &command).finish().succeeds();
    assert_eq!([api.status(&ahead), api.status(&own)], ["discarded", "plan_queued"]);

    // With the right to apply, a user may break their own lock and no other.
    applier.locking(&workspace, "force-unlock").is(403);
    api.act(&own, "cancel").is(202);
    applier.locking(&workspace, "lock").is(200);
    applier.locking(&workspace, "force-unlock").is(200);
    api.locking(&workspace, "lock").is(200);
    applier.locking(&workspace, "force-unlock").is(403).says("`admin`");
}

#[test]
fn a_lock_timeout_cancels_a_run_that_still_waits() {
    let site = Site::without_agents(&[]);
    let clients = every_client(&site, |_| String::new());
    let waiting = Vec::from_iter(clients.iter().map(|(name, project)| {
        site.api.locking(&site.api.workspace(name), "lock").is(200);
        let mut cli = project.start(&["apply", "-lock-timeout=10s"]);
        cli.wait_for("is locked");
        (name, cli)
    }));
    for (name, mut cli) in waiting {
        cli.wait().exits(1).says("Lock timeout exceeded");
        assert_eq!(site.api.status(&newest_run(&site, name)), "canceled");
    }
}

#[test]
fn a_cli_whose_run_is_discarded_in_the_queue_fails() {
    let site = Site::without_agents(&[]);
    let project = site.project("terraform", "app", "");
    site.api.locking(&site.api.workspace("app"), "lock").is(200);
    let mut cli = project.start(&["apply", "-auto-approve"]);
    cli.wait_for("is locked");

    site.api.act(&newest_run(&site, "app"), "discard").is(202);

    cli.wait().exits(1).says("The run was discarded.");
}

#[test]
fn the_remote_backend_fails_with_its_apply_when_auto_apply_is_switched_midway() {
    let failing = "resource \"terraform_data\" \"a\" {\n\
                   provisioner \"local-exec\" { command = \"exit 3\" }\n}";
    let site = Site::start(&[]);
    for engine in ENGINES {
        for (to, words) in [(true, "local-exec provisioner error"), (false, "was not confirmed")] {
            let name = format!("{engine}-{to}");
            let project = site.bare_project(engine, &name, failing).with_remote_backend();
            let path = format!("workspaces/{}", site.api.workspace(&name));
            site.api.update(&path, json!({"auto-apply": !to})).is(200);

            // The CLI has read the workspace when it says this, and queues its run 500 ms later.
            // If the switch comes too late for that, the run is as the CLI expects, and fails too.
            let mut cli = project.start(&["apply", "-auto-approve"]);
            cli.wait_for("Preparing the remote apply");
            cli.signal(Signal::STOP);
            let is_in_time = site.api.runs(&site.api.workspace(&name)).is_empty();
            site.api.update(&path, json!({"auto-apply": to})).is(200);
            cli.signal(Signal::CONT);

            cli.wait().exits(1).says(if is_in_time { words } else { "provisioner error" });
        }
    }
}
