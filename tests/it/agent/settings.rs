//! How the agent is started, and what it says when it cannot work.

use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::Value;

use super::other_plane::*;
use crate::support::*;

#[test]
fn a_missing_or_bad_setting_is_named() {
    let scratch = Scratch::new();
    let address = ("NOMAD_META_TFC_ADDRESS", "http://127.0.0.1:1");
    for (settings, message) in [
        (&[][..], "TFC_ADDRESS is not set"),
        (&[address, ("NOMAD_META_TFC_AGENT_TOKEN", "")], "TFC_AGENT_TOKEN is not set"),
        (
            &[address, ("TFC_AGENT_TOKEN", "${NOMAD_META_TFC_AGENT_TOKEN}")],
            "TFC_AGENT_TOKEN is not set",
        ),
        (&[address, ("TFC_AGENT_TOKEN", "two words")], "holds spaces"),
        (
            &[("TFC_ADDRESS", "ftp://127.0.0.1"), ("TFC_AGENT_TOKEN", "t")],
            "TFC_ADDRESS is not an HTTP URL",
        ),
        (&[address, ("TFC_AGENT_TOKEN", "t"), ("TFC_AGENT_ACCEPT", "policy")], "names no job type"),
        (
            &[address, ("TFC_AGENT_TOKEN", "t"), ("TFC_AGENT_DATA_DIR", "/dev/null/x")],
            "set TFC_AGENT_DATA_DIR",
        ),
    ] {
        let agent = scratch
            .outrider()
            .arg("agent")
            .envs(settings.iter().copied())
            .finish()
            .exits(2)
            .says(message);
        assert_eq!(agent.stderr.lines().count(), 2, "{}", agent.stderr);
    }
}

#[test]
fn an_unreachable_or_refusing_control_plane_gives_one_message() {
    let plane = OtherPlane::with("");
    let closed =
        format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let not_the_api = format!("{}/elsewhere", plane.address);
    for (setting, cause, remedy) in [
        (("TFC_ADDRESS", &*closed), "Connection refused", "check that TFC_ADDRESS"),
        (("TFC_ADDRESS", &not_the_api), "404", "check that TFC_ADDRESS"),
        (("TFC_AGENT_TOKEN", "revoked-token"), "403", "check TFC_AGENT_TOKEN"),
    ] {
        let agent = plane
            .agent(&plane.job("plan"))
            .envs([setting, ("OUTRIDER_CONNECT_TIMEOUT", "2s")])
            .finish();
        let agent = agent.exits(1).says(cause).says(remedy).never_says("revoked-token");
        assert_eq!(agent.stderr.lines().count(), 2, "{}", agent.stderr);
    }
}

#[test]
fn tfc_agents_flags_work_and_outrank_the_variables() {
    let plane = OtherPlane::with("");
    let mut agent = plane.agent(&plane.job("plan"));
    plane.books().jobs.clear();
    agent.args([
        "-token",
        AGENT_TOKEN,
        "-name=night-shift",
        "-single",
        "-log-json",
        "-auto-update=disabled",
        "-accept",
        "Plan policy",
    ]);
    let mut agent = agent
        .envs([("TFC_AGENT_TOKEN", "wrong"), ("TFC_AGENT_NAME", "wrong"), ("TFC_AGENT_TYPO", "1")])
        .start();
    agent.wait_for("registered");

    let command_line = std::fs::read_to_string(format!("/proc/{}/cmdline", agent.pid())).unwrap();
    assert!(
        command_line.contains("night-shift") && !command_line.contains(AGENT_TOKEN),
        "{command_line:?}"
    );
    agent.signal(Signal::TERM);

    let agent = agent.wait().succeeds().says("TFC_AGENT_TYPO is no setting").says("names `policy`");
    assert!(
        agent
            .stderr
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).unwrap()["@message"].is_string())
    );
    let books = plane.books();
    assert_eq!(
        [&books.requests[0].body["name"], &books.requests[0].body["accept"]],
        ["night-shift", "plan"]
    );
    assert_eq!(books.requests.last().unwrap().body["status"], "exited");
    plane.folder.outrider().arg("-v").finish().succeeds().says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn an_agent_without_work_leaves_after_its_idle_timeout() {
    let plane = OtherPlane::with("");
    let mut agent = plane.agent(&plane.job("plan"));
    plane.books().jobs.clear();
    agent
        .env("NOMAD_META_OUTRIDER_IDLE_TIMEOUT", "1s")
        .finish()
        .succeeds()
        .says("leaving without a job");
}

#[test]
fn a_rescue_directory_that_nomad_would_remove_is_warned_of() {
    let plane = OtherPlane::with("");
    for (task_dir, rescue_dir, is_doomed) in [
        ("/alloc/1/agent/local", "/alloc/1/agent/local/rescue", true),
        ("/alloc/1/agent/local", "/no-volume/rescue", false),
        ("/local", "/no-volume/rescue", true),
        ("/local", "/dev/shm/rescue", false),
    ] {
        let mut agent = plane.agent(&plane.job("plan"));
        plane.books().jobs.clear();
        agent.envs([("NOMAD_TASK_DIR", task_dir), ("OUTRIDER_RESCUE_DIR", rescue_dir)]);

        let said = agent.env("OUTRIDER_IDLE_TIMEOUT", "0s").finish().succeeds().stderr;

        assert_eq!(said.contains("set OUTRIDER_RESCUE_DIR"), is_doomed, "{rescue_dir}: {said}");
    }
}

#[test]
fn the_agent_uses_the_sites_proxy_and_ca() {
    let plane = OtherPlane::start("", WebSite::with_tls, |_| format!("https://{PROXIED_HOST}"));
    let (proxy, ca) = (Proxy::to(plane.site.port), plane.folder.write("ca.pem", &plane.site.ca));
    let agent = || {
        let mut agent = plane.agent(&plane.job("plan"));
        agent.env("NOMAD_META_HTTPS_PROXY", &proxy.url);
        agent
    };

    agent().finish().exits(1).says("OUTRIDER_CA_FILE");
    agent().env("OUTRIDER_CA_FILE", ca).finish().succeeds();

    assert_eq!(plane.result()["status"], "finished");
}

#[test]
fn no_proxy_excepts_the_control_plane() {
    let plane = OtherPlane::with("");
    let proxy = Proxy::to(plane.site.port);
    plane
        .agent(&plane.job("plan"))
        .envs([("HTTP_PROXY", &*proxy.url), ("NO_PROXY", "example.com,127.0.0.1")])
        .finish()
        .succeeds();
    assert_eq!(proxy.requests(), 0);
    plane.agent(&plane.job("plan")).env("http_proxy", &proxy.url).finish().succeeds();
    assert!(proxy.requests() > 0);
}

#[test]
fn a_private_ca_is_trusted_beside_the_systems() {
    let [plane, other] = [(); 2].map(|()| {
        OtherPlane::start("", WebSite::with_tls, |port| format!("https://127.0.0.1:{port}"))
    });
    let agent = || {
        let mut agent = plane.agent(&plane.job("plan"));
        agent.env("OUTRIDER_CA_FILE", plane.folder.write("other.pem", &other.site.ca));
        agent
    };

    agent().finish().exits(1).says("OUTRIDER_CA_FILE");
    let system = plane.folder.write("system.pem", &plane.site.ca);
    agent().env("SSL_CERT_FILE", system).finish().succeeds();

    assert_eq!(plane.result()["status"], "finished");
}
