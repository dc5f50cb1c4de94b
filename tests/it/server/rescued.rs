//! Files that an apply left on its node, and the later agents that deliver them.

use std::fs::{self, File};
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use super::journals::{journal_size, keeps_journal, lose};
use super::leases::applying;
use crate::support::{Finished, Launch, eventually};

/// A real agent on the node whose rescue directory is `rescue/`.
fn agent_on_node(site: &Site, token: &str) -> Command {
    let mut command = site.scratch.outrider();
    command.arg("agent").envs([("TFC_ADDRESS", site.address.as_str()), ("TFC_AGENT_TOKEN", token)]);
    command.env("OUTRIDER_RESCUE_DIR", site.scratch.path("rescue"));
    command
}

/// An agent comes, finds no job, and leaves.
pub fn visit(site: &Site, token: &str) -> Finished {
    agent_on_node(site, token).env("OUTRIDER_IDLE_TIMEOUT", "0s").finish().succeeds()
}

pub fn leave_file(site: &Site, run: &str, extension: &str, content: &str) -> PathBuf {
    site.scratch.write(&format!("rescue/{run}.{extension}"), content)
}

fn lost_apply(site: &Site, name: &str) -> (String, String) {
    let (workspace, run, agent) = applying(site, name);
    lose(&agent);
    (workspace, run)
}

#[test]
fn the_next_agent_delivers_state_and_journal_once_and_removes_them() {
    let site = Site::without_agents(&[]);
    let (workspace, run, agent) = applying(&site, "app");
    let [checkpoint, rescued] = [1, 2].map(|serial| state_file("l", serial, &["tell-tale"]));
    let journal = "tell-tale ".repeat(250_000);
    agent.write_state(&checkpoint, true).is(200);
    agent.journal(0, &journal[..7]).is(200);
    lose(&agent);

    for state in [&rescued, &rescued, &checkpoint] {
        leave_file(&site, &run, "tfstate", state);
        leave_file(&site, &run, "journal", &journal);
        leave_file(&site, &run, "lock", "");

        visit(&site, POOL_TOKEN).says(&format!("{run}.tfstate")).never_says("tell-tale");

        assert_eq!(site.scratch.path("rescue").read_dir().unwrap().count(), 0);
        assert_eq!(site.api.states(&workspace, "set_aside"), [rescued.as_str()]);
        assert_eq!(journal_size(&site, &run), Some(journal.len()));
    }
    assert_eq!(site.api.current_state(&workspace), Some(checkpoint));
    assert!(site.api.lock_reason(&workspace).is_some());
    assert!(!site.stored_bytes().contains("tell-tale"));
    let trail = site.api.audit_trail("filter[workspace]=app");
    let count = |what| trail.iter().filter(|line| **line == format!("{run} {what}")).count();
    assert_eq!([count("state-version.rescue"), count("journal.rescue")], [1, 3], "{trail:?}");
}

#[test]
fn after_a_later_state_a_rescued_state_is_kept_and_a_journal_goes_only_if_the_server_has_had_it() {
    let site = Site::without_agents(&[]);
    let (workspace, run, agent) = applying(&site, "app");
    agent.journal(0, "record").is(200);
    lose(&agent);
    let [current, rescued] = [1, 5].map(|serial| state_file("l", serial, &["a"]));
    site.api.locking(&workspace, "force-unlock").is(200);
    site.api.write_state(&workspace, &current, false).is(200);
    let journal = leave_file(&site, &run, "journal", "record");
    // This one lies in a spare directory.
    let state = Path::new("/dev/shm").join(format!("{run}.tfstate"));
    fs::write(&state, &rescued).unwrap();

    visit(&site, POOL_TOKEN);

    assert!(fs::remove_file(state).is_err() && !journal.exists());
    leave_file(&site, &run, "journal", "record, and more");
    visit(&site, POOL_TOKEN).says("stays on this node").says("records that the server never had");
    assert!(journal.exists() && !keeps_journal(&site, &run));
    assert_eq!(site.api.current_state(&workspace), Some(current));
    assert_eq!(site.api.states(&workspace, "set_aside"), [rescued]);
    let history = ["state", "history", "-w", "app", "--set-aside", "--json"];
    let listed = site.client(&site.api.token, &history).finish().succeeds();
    listed.says(&run).says("rescued from a node");
}

#[test]
fn a_waiting_agent_delivers_files_only_once_their_apply_has_ended_and_their_agent_is_dead() {
    let site = Site::without_agents(&[]);
    let (leased_workspace, leased, agent) = applying(&site, "leased");
    let (locked_workspace, locked) = lost_apply(&site, "locked");
    let state = state_file("l", 1, &["a"]);
    let files = [&leased, &locked].map(|run| leave_file(&site, run, "tfstate", &state));
    let lock = File::open(leave_file(&site, &locked, "lock", "")).unwrap();
    lock.lock().unwrap();
    let upload = site.pool_agent().call(Method::PUT, &format!("rescued/{leased}/state"));
    Reply::to(upload.body(state.clone())).is(409).says("apply-under-way");

    visit(&site, POOL_TOKEN);
    assert!(files.iter().all(|file| file.exists()));

    let mut waiting = agent_on_node(&site, POOL_TOKEN).start();
    waiting.wait_for("registered with");
    lose(&agent);
    eventually("the first file is gone", || (!files[0].exists()).then_some(()));
    assert!(files[1].exists());
    drop(lock);
    eventually("the second file is gone", || (!files[1].exists()).then_some(()));
    for workspace in [leased_workspace, locked_workspace] {
        assert_eq!(site.api.states(&workspace, "set_aside"), [state.as_str()]);
    }
}

#[test]
fn files_stay_that_are_not_this_pools_not_this_users_not_whole_or_links() {
    let site = Site::without_agents(&[]);
    let state = state_file("l", 1, &["tell-tale"]);
    let lost = ["pool", "user", "link", "hard-link", "cut"].map(|name| lost_apply(&site, name));
    let [of_pool, of_user, linked, hard_linked, cut] = lost.each_ref().map(|(_, run)| run);
    let place = |run: &str| site.scratch.path(&format!("rescue/{run}.tfstate"));

    let pool = site.api.create("organizations/default/agent-pools", json!({"name": "p"})).is(201);
    let token =
        site.api.create(&format!("agent-pools/{}/authentication-tokens", pool.id()), json!({}));
    let token = text(&token.is(201).attribute("token"));
    let files =
        ["tfstate", "journal"].map(|extension| leave_file(&site, of_pool, extension, &state));
    visit(&site, &token);
    let outsider = Agent::new(&site.address, &token).registered();
    for (method, file) in [(Method::PUT, "state"), (Method::PATCH, "journal")] {
        let request = outsider.call(method, &format!("rescued/{of_pool}/{file}"));
        Reply::to(request.header("Outrider-Journal-Offset", 0).body(state.clone())).is(404);
    }
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(journal_size(&site, of_pool), Some(0));

    let unknown = "run-0123456789abcdef";
    leave_file(&site, unknown, "tfstate", &state);
    chown(leave_file(&site, of_user, "tfstate", &state), Some(12345), None).unwrap();
    symlink(site.scratch.write("one", &state), place(linked)).unwrap();
    fs::hard_link(site.scratch.write("two", &state), place(hard_linked)).unwrap();
    leave_file(&site, cut, "tfstate", &state[..state.len() - 1]);
    let journal_of_cut = leave_file(&site, cut, "journal", "record");

    let said = visit(&site, POOL_TOKEN).never_says("tell-tale");

    said.says(&format!("a rescued file of {cut} stays")).says("not a whole state file");
    for run in [unknown, of_user, linked, hard_linked, cut] {
        assert!(place(run).exists(), "{run}");
    }
    assert_eq!((journal_of_cut.exists(), journal_size(&site, cut)), (false, Some(6)));
    assert!(lost.iter().all(|(workspace, _)| site.api.states(workspace, "set_aside").is_empty()));
}

#[test]
fn the_state_of_a_workspace_with_its_own_backend_stays_on_the_node() {
    let site = Site::without_agents(&[]);
    let path = format!("workspaces/{}", site.api.workspace("app"));
    site.api.update(&path, json!({"own-backend": true})).is(200);
    let (workspace, run, agent) = applying(&site, "app");
    agent.journal(0, "record").is(409).says("own backend");
    lose(&agent);
    let file = leave_file(&site, &run, "tfstate", &state_file("l", 1, &["a"]));

    visit(&site, POOL_TOKEN).says("keeps its own backend");

    assert!(file.exists() && site.api.states(&workspace, "set_aside").is_empty());
}

#[test]
fn a_living_agent_holds_its_lock_and_the_agent_of_another_job_clears_up_after_it() {
    let site = Site::start(&[]);
    let config = format!(
        "resource \"terraform_data\" \"first\" {{}}\n{}",
        site.gated_resource("second", "terraform_data.first")
    );
    let mut cli = site.project("terraform", "app", &config).start(&["apply", "-auto-approve"]);
    cli.wait_for("at gate second");
    let workspace = site.api.workspace("app");
    let run = site.api.runs(&workspace).remove(0);
    let rescue = site.data_dir().join("agent/rescue");
    let [state, lock] = ["tfstate", "lock"].map(|end| rescue.join(format!("{run}.{end}")));
    eventually("a copy is kept", || state.exists().then_some(()));
    assert!(File::open(lock).unwrap().try_lock().is_err());

    site.signal_agent(Signal::KILL);
    site.api.await_status(&run, "errored");
    let kept = fs::read_to_string(&state).unwrap();
    site.project("terraform", "other", "").run(&["plan"]).succeeds();

    eventually("nothing is left", || (rescue.read_dir().unwrap().count() == 0).then_some(()));
    let stored = ["finalized", "set_aside"].map(|status| site.api.states(&workspace, status));
    assert!(stored.concat().contains(&kept));
}

#[test]
fn a_run_has_at_most_ten_rescued_states() {
    let site = Site::without_agents(&[]);
    let ((workspace, run), courier) = (lost_apply(&site, "app"), site.pool_agent());
    let upload = |serial| {
        let request = courier.call(Method::PUT, &format!("rescued/{run}/state"));
        Reply::to(request.body(state_file("l", serial, &[])))
    };

    (1..=10).for_each(|serial| drop(upload(serial).is(200)));

    upload(11).is(409).says("--state-from");
    upload(10).is(200);
    assert_eq!(site.api.states(&workspace, "set_aside").len(), 10);
}

#[test]
fn a_run_for_which_the_server_fails_does_not_hold_back_older_ones() {
    let site = Site::without_agents(&[]);
    let [(_, older), (_, failing)] = ["older", "failing"].map(|name| lost_apply(&site, name));
    let files = [&older, &failing].map(|run| leave_file(&site, run, "journal", "record"));
    File::open(&files[0]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    // This row takes the place of the journal's first chunk.
    site.sql(&format!("INSERT INTO journal_chunks VALUES ('{failing}', 0, '')"));

    visit(&site, POOL_TOKEN);

    assert_eq!(files.map(|file| file.exists()), [false, true]);
}
