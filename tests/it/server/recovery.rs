//! `outrider recover`, its API and its page, after the loss of an agent that the test plays.

use std::fs;
use std::process::Command;

use reqwest::Method;
use rustix::process::test_kill_process;
use serde_json::{Value, json};

use super::harness::*;
use super::leases::applying;
use crate::support::{Finished, Launch};

const LOG: &str = "terraform_data.saved: Creation complete after 0s [id=id-saved]\n\
                   terraform_data.late: Creation complete after 0s [id=id-late]\n\
                   terraform_data.named: Creation complete after 1s [id=id-named]\n\
                   terraform_data.slow: Creating...\n";

struct Lost {
    workspace: String,
    run: String,
    agent: Agent,
}

/// An apply in `app` that has logged [`LOG`], and whose checkpoint holds only `saved`.
fn lost_apply(site: &Site) -> Lost {
    let (workspace, run, agent) = applying(site, "app");
    agent.log(Some(0), LOG).is(200);
    agent.write_state(&state_file("l", 1, &["saved"]), true).is(200);
    lose(site, &run, &agent);
    Lost { workspace, run, agent }
}

fn lose(site: &Site, run: &str, agent: &Agent) {
    agent.status(json!({"status": "exited"}), 0).is(200);
    site.api.await_status(run, "errored");
}

impl Lost {
    /// Has the agent deliver, too late, a state that also holds `late`.
    fn set_aside(&self) -> String {
        let state = state_file("l", 3, &["saved", "late"]);
        self.agent.write_state(&state, false).is(409).says("outrider recover app");
        state
    }
}

fn command(site: &Site, token: &str, words: &str) -> Command {
    let mut command = site.client(token, &Vec::from_iter(words.split(' ')));
    command.current_dir(site.scratch.root());
    command
}

pub fn outrider(site: &Site, words: &str) -> Finished {
    command(site, &site.api.token, words).finish()
}

#[track_caller]
pub fn report(site: &Site, words: &str) -> Value {
    serde_json::from_str(&outrider(site, &format!("{words} --json")).succeeds().stdout).unwrap()
}

pub fn proposal(api: &Api, workspace: &str) -> Reply {
    api.get(&format!("workspaces/{workspace}/recovery"))
}

fn accept(api: &Api, workspace: &str, digest: &Value) -> Reply {
    let path = format!("workspaces/{workspace}/actions/recover?digest={}", text(digest));
    Reply::to(api.request(Method::POST, &path))
}

#[test]
fn one_command_stores_the_newest_state_writes_imports_cancels_the_queue_and_unlocks() {
    let site = Site::without_agents(&[]);
    let (api, lost) = (&site.api, lost_apply(&site));
    let (app, checkpoint) = (&lost.workspace, api.current_state(&lost.workspace));
    let newest = lost.set_aside();
    lost.agent.write_state(&state_file("l", 2, &["saved"]), false).is(409);
    lost.agent.write_state(&state_file("foreign", 9, &["other"]), false).is(409);
    let waiting = [0, 1].map(|_| api.queue(app, json!({"message": "next\u{1b}[2J"})));
    outrider(&site, "workspace show app").succeeds().says("outrider recover app");

    outrider(&site, "recover app --dry-run")
        .succeeds()
        .says("its end cannot be confirmed: this server did not start it")
        .says("serial 3, set aside because")
        .says("which the current state lacks (1):\n  terraform_data.late\n")
        .says("not placed in the state (1):\n  terraform_data.named: create [id=id-named]")
        .says("unknown (1):\n  terraform_data.slow: create")
        .says("it has another lineage")
        .says("stores serial 3, cancels 2 waiting runs, unlocks the workspace")
        .never_says("\u{1b}");
    outrider(&site, "recover app").exits(1).says("nothing was changed").says("--yes");
    site.scratch.write("taken.tf", "# Mine.\n");
    outrider(&site, "recover app --yes --imports taken.tf").exits(1).says("nothing was changed");
    assert_eq!(site.scratch.read("taken.tf"), "# Mine.\n");
    assert_eq!(api.current_state(app), checkpoint);
    assert!(api.lock_reason(app).is_some());

    let done = report(&site, "recover app --yes");

    assert_eq!((&done["stored"], &done["serial"]), (&json!(true), &json!(3)));
    assert_eq!(done["imports"], json!([{"to": "terraform_data.named", "id": "id-named"}]));
    assert_eq!(done["unplaced"][1]["resource-type"], "terraform_data");
    assert_eq!(done["canceled-runs"], json!(waiting));
    assert_eq!(done["imports-file"], format!("imports-{}.tf", lost.run));
    assert_eq!(site.scratch.read(&text(&done["imports-file"])), text(&done["import-blocks"]));
    assert_eq!((api.current_state(app), api.lock_reason(app)), (Some(newest), None));
    for run in &waiting {
        assert_eq!(api.status(run), "canceled");
        api.log(run, "plan").says("canceled by admin, who recovered");
    }

    let (next, history) = (api.queue(app, json!({})), api.states(app, "finalized"));
    outrider(&site, "recover app --yes").succeeds().says("nothing to recover").never_says("sv-");
    assert_eq!(accept(api, app, &done["digest"]).is(200).attribute("accepted"), false);
    assert_eq!((api.status(&next), api.states(app, "finalized")), ("plan_queued".into(), history));
    let trail = api.audit_trail("");
    assert_eq!(trail.iter().filter(|line| *line == "admin workspace.recover").count(), 1);
}

#[test]
fn at_a_terminal_only_yes_accepts() {
    const IN_TERMINAL: &str =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let site = Site::without_agents(&[]);
    let lost = lost_apply(&site);
    let waiting = site.api.queue(&lost.workspace, json!({}));
    for (answer, code, status) in [("y", 1, "pending"), ("yes", 0, "plan_queued")] {
        let inner = command(&site, &site.api.token, "recover app --keep-runs");
        let mut python = site.scratch.command("python3");
        python.args(["-c", IN_TERMINAL]).arg(inner.get_program()).args(inner.get_args());
        python.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &site.api.token);
        let mut cli = python.current_dir(site.scratch.root()).start();
        cli.wait_for("Accept?");
        cli.type_line(answer);
        cli.wait().exits(code).says("leaves the state as it is, keeps 1 waiting run,");
        assert_eq!(site.api.status(&waiting), status);
    }
}

#[test]
fn an_acceptance_is_refused_if_anything_has_changed_since_the_proposal() {
    let site = Site::without_agents(&[]);
    let (api, lost) = (&site.api, lost_apply(&site));
    let app = &lost.workspace;
    let pushed = state_file("l", 4, &["saved", "named"]);
    let changes: [&dyn Fn(); 3] =
        [&|| drop(lost.set_aside()), &|| drop(api.queue(app, json!({}))), &|| {
            drop(api.write_state(app, &pushed, false).is(200))
        }];
    for change in changes {
        let digest = proposal(api, app).is(200).attribute("digest");
        change();
        accept(api, app, &digest).is(409).says("have changed since");
        assert!(api.lock_reason(app).is_some());
    }

    let shown = proposal(api, app).says("written by admin since the apply");
    assert_eq!(accept(api, app, &shown.attribute("digest")).is(200).attribute("stored"), false);
    assert_eq!((api.current_state(app), api.lock_reason(app)), (Some(pushed), None));
}

#[test]
fn a_planner_may_look_and_only_an_admin_may_accept() {
    let site = Site::without_agents(&[]);
    let lost = lost_apply(&site);
    let [reader, planner, applier, admin] = ["read", "plan", "apply", "admin"]
        .map(|right| site.api.user(&format!("may-{right}"), json!({"app": right})));
    let run = |api: &Api, words| command(&site, &api.token, words).finish();
    let page = format!("app/default/app/runs/{}/recover", lost.run);
    let digest = text(&proposal(&planner, &lost.workspace).is(200).attribute("digest"));

    run(&reader, "recover app --dry-run").exits(1).says("`plan`").never_says("id-named");
    Visitor::signed_in(&site.address, &reader.token).get(&page).is(403);
    run(&planner, "recover app --dry-run").succeeds().says("id-named");
    run(&applier, "recover app --yes").exits(1).says("`admin`");
    let visitor = Visitor::signed_in(&site.address, &applier.token);
    visitor.get(&page).is(200).says("Only an admin");
    visitor.post(&page, &[("digest", &digest)]).is(403);
    assert!(site.api.lock_reason(&lost.workspace).is_some());

    run(&admin, "recover app --yes").succeeds().says("Recovered:");
}

#[test]
fn the_pages_lead_to_the_proposal_and_accept_it() {
    let site = Site::without_agents(&[]);
    let (api, lost) = (&site.api, lost_apply(&site));
    let newest = lost.set_aside();
    let waiting = api.queue(&lost.workspace, json!({"message": "<script>"}));
    let visitor = Visitor::signed_in(&site.address, &api.token);
    let run_page = format!("app/default/app/runs/{}", lost.run);
    let page = format!("{run_page}/recover");
    visitor.get("app/default/app").is(200).says(&page);
    visitor.get(&run_page).is(200).says(&page);
    visitor.get(&format!("app/default/app/runs/{waiting}/recover")).says("nothing to recover");

    let shown = visitor.get(&page).is(200).says("to = terraform_data.named").says("&lt;script&gt;");
    let digest = &shown.text.split(r#"name="digest" value=""#).nth(1).unwrap()[..64];
    visitor.post(&page, &[("digest", "another")]).is(409).says("had changed").says(digest);
    visitor
        .post(&page, &[("digest", digest), ("runs", "keep")])
        .is(200)
        .says("stored serial 3, kept 1 waiting run")
        .says("to = terraform_data.named");

    assert_eq!(api.current_state(&lost.workspace), Some(newest));
    assert_eq!(api.status(&waiting), "plan_queued");
    assert!(!visitor.get(&run_page).says("Recovered by admin").text.contains(&page));
}

#[test]
fn an_unlocked_workspace_is_recovered_until_a_later_state_is_written() {
    let site = Site::without_agents(&[]);
    site.api.workspace("app");
    assert_eq!(report(&site, "recover app")["run"], Value::Null);
    let (api, lost) = (&site.api, lost_apply(&site));
    let (app, newest) = (&lost.workspace, lost.set_aside());
    outrider(&site, "workspace unlock --force app").succeeds().says("`outrider recover app`");

    let holder = api.queue(app, json!({}));
    outrider(&site, "recover app --yes").exits(1).says(&format!("{holder} holds the workspace"));
    api.act(&holder, "cancel").is(202);
    let done = report(&site, "recover app --yes");
    assert_eq!((&done["stored"], &done["unlocks"]), (&json!(true), &json!(false)));
    assert_eq!(api.current_state(app), Some(newest));

    let later = state_file("l", 4, &["later"]);
    api.write_state(app, &later, false).is(200);
    lost.agent.write_state(&state_file("l", 7, &["saved", "named"]), false).is(409);
    outrider(&site, "recover app --yes").succeeds().says("nothing to").says("a later state");
    assert_eq!(api.current_state(app), Some(later));
}

#[test]
fn a_file_from_the_node_is_used_only_if_it_is_newer_and_of_the_same_lineage() {
    let site = Site::without_agents(&[]);
    let (api, lost) = (&site.api, lost_apply(&site));
    let rescued = state_file("l", 5, &["saved", "late", "named"]);
    site.scratch.write("rescued", format!("\u{feff}{rescued}"));
    site.scratch.write("foreign", state_file("other", 5, &[]));
    site.scratch.write("old", state_file("l", 0, &[]));
    site.scratch.write("cut", &rescued[..rescued.len() - 1]);
    let dry_run = |file| outrider(&site, &format!("recover app --dry-run --state-from {file}"));

    dry_run("foreign").succeeds().says("the offered file: it has another lineage");
    dry_run("old").succeeds().says("the offered file: it is not newer");
    dry_run("cut").exits(1).says("not a whole state");
    dry_run("rescued").succeeds().says("stores serial 5");
    assert!(api.states(&lost.workspace, "set_aside").is_empty());

    assert_eq!(report(&site, "recover app --yes --state-from rescued")["imports"], json!([]));
    assert_eq!(api.current_state(&lost.workspace), Some(rescued));
}

#[test]
fn a_running_apply_is_refused_and_a_lost_agent_is_stopped_but_not_by_a_dry_run() {
    let site = Site::with_stand_ins(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({"auto-apply": true}));
    Agent::new(&site.address, &site.next_ticket().0).registered().claim(&run, "plan").finish();
    let (ticket, process) = site.next_ticket();
    let applier = Agent::new(&site.address, &ticket).registered().claim(&run, "apply");
    outrider(&site, "recover app --yes").exits(1).says("is still under way");
    assert!(test_kill_process(process).is_ok());
    lose(&site, &run, &applier);

    assert_eq!(report(&site, "recover app --dry-run")["agent"]["ended"], false);
    assert_eq!(report(&site, "recover app --yes")["agent"]["ended"], true);

    assert!(!site.agent_pids().contains(&process));
}

/// A lost apply in `app`, whose agent the server has started and is still running.
fn lost_with_a_process(site: &Site) -> (String, String) {
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    Agent::new(&site.address, &site.next_ticket().0).registered().claim(&run, "plan").finish();
    let applier =
        Agent::new(&site.address, &site.next_ticket().0).registered().claim(&run, "apply");
    lose(site, &run, &applier);
    (workspace, run)
}

#[test]
fn the_page_offers_to_stop_an_agent_that_is_running() {
    let site = Site::with_stand_ins(&[]);
    let (_, run) = lost_with_a_process(&site);
    let visitor = Visitor::signed_in(&site.address, &site.api.token);
    let page = format!("app/default/app/runs/{run}/recover");
    visitor.get(&page).says("Stop the agent").says("I know that it has ended");

    visitor.post(&page, &[("agent", "stop")]).is(303);

    assert!(!visitor.get(&page).says("has ended").text.contains("Stop the agent"));
}

#[test]
fn an_agent_that_is_reported_as_running_keeps_the_lock_unless_a_flag_says_otherwise() {
    let site = Site::with_stand_ins(&[]);
    let (app, _) = lost_with_a_process(&site);
    // A child without records on this machine counts as another replica's, which is running.
    site.sql(&format!(
        r#"UPDATE jobs SET body = REPLACE(body, '"child":"', '"child":"far-') WHERE workspace_id = '{app}'"#
    ));
    let shown = proposal(&site.api, &app).is(200);
    assert_eq!(shown.attribute("agent")["running"], true);

    accept(&site.api, &app, &shown.attribute("digest")).is(409).says("--ignore-running-agent");
    assert!(site.api.lock_reason(&app).is_some());

    outrider(&site, "recover app --yes --ignore-running-agent").succeeds().says("unlocked");
}

#[test]
fn after_an_unlock_the_log_still_gives_import_blocks_once() {
    let site = Site::without_agents(&[]);
    let lost = lost_apply(&site);
    site.api.locking(&lost.workspace, "force-unlock").is(200);

    outrider(&site, "recover app --yes").succeeds().says("to = terraform_data.named");

    outrider(&site, "recover app --yes").succeeds().says("nothing to recover");
}

#[test]
fn both_engines_import_exactly_the_ids_in_the_log_of_a_workspace_with_its_own_backend() {
    let site = Site::without_agents(&[]);
    let app = site.api.workspace("app");
    site.api.update(&format!("workspaces/{app}"), json!({"own-backend": true})).is(200);
    let (_, run, agent) = applying(&site, "app");
    let ids = [r#"a"b\n ${file("x")} %{ if }"#, "$${a} %%{b} $%{c} %${d} $$", "é\t]"];
    let line = |address: &str, id| format!("{address}: Creation complete after 0s [id={id}]\n");
    let address = |index| format!(r#"terraform_data.a["$${{{index}}} \"x\""]"#);
    let mut log = String::from_iter((0..3).map(|index| line(&address(index), ids[index])));
    log += &(line("random_password.p", "none") + &line("terraform_data.secret", "a-***"));
    agent.log(Some(0), &log).is(200);
    lose(&site, &run, &agent);

    outrider(&site, "recover app --yes --imports found.tf").succeeds().says("cannot look into");

    for engine in ENGINES {
        let main = r#"resource "terraform_data" "a" {
                        for_each = toset([for i in range(3) : "${"$"}{${i}} \"x\""])
                      }"#;
        let project = site.bare_project(engine, "unused", main);
        fs::remove_file(project.dir.join("cloud.tf")).unwrap();
        project.write("found.tf", &site.scratch.read("found.tf"));
        project.run(&["apply", "-auto-approve"]).succeeds().says("3 imported, 0 added");
        let state = project.run(&["state", "pull"]).succeeds().stdout;
        let state: Value = serde_json::from_str(&state).unwrap();
        let instances = state["resources"][0]["instances"].as_array().unwrap().iter();
        assert_eq!(Vec::from_iter(instances.map(|it| text(&it["attributes"]["id"]))), ids);
    }
}

#[test]
fn state_push_checks_lineage_and_serial_and_minds_the_lock() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let push = |state: &str, flags: &str| {
        site.scratch.write("pushed", state);
        outrider(&site, &format!("state push -w app pushed{flags}"))
    };
    let first = state_file("l", 2, &["a"]);
    push(&format!("\u{feff}{first}"), "").succeeds().says("is now serial 2.");
    push(&first, "").succeeds().says("this file already");
    push(&state_file("l", 2, &["b"]), "").exits(1).says("not above").says("--force");
    push(&state_file("m", 3, &["b"]), "").exits(1).says("lineage");
    push("{\"serial\": 4, \"secret-value", "").exits(1).never_says("secret-value");
    outrider(&site, "state push -w app missing").exits(1).says("`missing`");
    assert_eq!((api.current_state(&app), api.lock_reason(&app)), (Some(first), None));
    assert!(api.states(&app, "set_aside").is_empty());

    let bob = api.user("bob", json!({"app": "apply"}));
    bob.locking(&app, "lock").is(200);
    push(&state_file("l", 3, &["b"]), "").exits(1).says("by bob");
    bob.locking(&app, "unlock").is(200);
    push(&state_file("m", 1, &["b"]), " --force").succeeds().says("1, in place of serial 2");
    assert!(
        api.audit_trail("").ends_with(
            &[
                "workspace.lock",
                "workspace.read-states",
                "state-version.create",
                "state-version.read",
                "workspace.unlock"
            ]
            .map(|what| format!("admin {what}"))
        )
    );

    let (_, run, agent) = applying(&site, "app");
    let piped = state_file("m", 2, &["b", "c"]);
    push(&piped, "").exits(1).says("its apply is under way");
    lose(&site, &run, &agent);
    let mut cli = command(&site, &api.token, "state push -w app -");
    let output = cli.stdin(fs::File::open(site.scratch.path("pushed")).unwrap()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("stays locked: needs `outrider recover app`"), "{output:?}");
    assert_eq!(api.current_state(&app), Some(piped));
}
