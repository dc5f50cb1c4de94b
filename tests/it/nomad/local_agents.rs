//! Agents as processes beside the server.

use std::fs;

use rustix::process::Signal;

use super::harness::*;
use crate::support::{HANG, Scratch, binary, eventually};

#[test]
fn an_agent_gets_its_ticket_and_the_operators_settings_and_no_secret_of_the_server() {
    let scratch = Scratch::new();
    let seen = scratch.path("seen");
    let spy = format!("{{ echo \"arguments=$*\"; env; }} > {seen:?}\nexec {:?} agent", binary());
    let site = Site::start(&scratch, |server| {
        server
            .env("OUTRIDER_LOCAL_AGENT_COMMAND", scratch.write_script("spy", &spy))
            .env("NOMAD_META_OUTRIDER_KILL_TIMEOUT", "9s")
            .env("HTTP_PROXY", format!("http://127.0.0.1:{}", free_port()));
        for name in ["NOMAD_TOKEN", "TFC_AGENT_TOKEN", "AWS_SECRET_ACCESS_KEY", "NOMAD_META_X"] {
            server.env(name, "of-the-server");
        }
    });
    site.workspace("terraform", "app", ONE_RESOURCE).run("plan").succeeds();
    let seen = scratch.read("seen");
    assert!(!seen.contains("of-the-server"), "{seen}");
    for line in [
        "arguments=agent",
        "OUTRIDER_KILL_TIMEOUT=9s",
        "NO_PROXY=127.0.0.1",
        &format!("NOMAD_META_TFC_ADDRESS={}", site.address),
        &format!("TFC_AGENT_DATA_DIR={}", scratch.path("server/agent").display()),
    ] {
        assert!(seen.lines().any(|each| each == line), "{line} is not in:\n{seen}");
    }
}

#[test]
fn an_agent_that_cannot_start_fails_the_run_with_its_own_last_words() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, |server| {
        server.env("OUTRIDER_LOCAL_AGENT_COMMAND", scratch.path("wrapper"));
    });
    let app = site.workspace("terraform", "app", ONE_RESOURCE);
    app.run("plan").exits(1).says("cannot start").says("point OUTRIDER_LOCAL_AGENT_COMMAND at");
    scratch.write_script("wrapper", "echo 'error: no luck' >&2; echo 'hint: wish' >&2; exit 3");
    app.run("plan").exits(1).says("the agent exited with status 3: no luck").says("hint: wish");
}

#[test]
fn a_restarted_server_finds_its_agents_again() {
    let scratch = Scratch::new();
    let (pids, port) = (scratch.path("pids"), free_port());
    let idle = scratch.write_script("idle", &format!("echo $$ >> {pids:?}\nexec {HANG}"));
    let start = || {
        Site::start_on(&scratch, port, |server| {
            server.env("OUTRIDER_LOCAL_AGENT_COMMAND", &idle);
        })
    };
    let agent = |number: usize| -> i32 {
        eventually("an agent starts", || {
            fs::read_to_string(&pids).ok()?.lines().nth(number)?.parse().ok()
        })
    };
    let runs = |pid| !about(pid, "cmdline").is_empty();

    let site = start();
    let _plan = site.workspace("terraform", "app", ONE_RESOURCE).start("plan");
    let first = agent(0);
    let server = site.process.as_ref().unwrap();
    eventually("the launch is on record", || server.output().contains("launched").then_some(()));
    assert!(about(first, "stat").contains(&format!(" {} {first} ", server.pid())), "its own group");
    drop(site);
    let site = start();
    assert!(runs(first));

    // Its end is noticed although it is no child of this server, and the plan gets another agent.
    signal(first, Signal::KILL);
    let second = agent(1);
    drop(site);
    let site = start();
    site.cancel(&site.runs()[0]);
    eventually("the agent that nobody needs is stopped", || (!runs(second)).then_some(()));
}
