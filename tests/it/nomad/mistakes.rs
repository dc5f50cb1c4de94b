//! An operator's mistakes: each gives one message with cause and remedy, and no run hangs.

use serde_json::json;

use super::harness::*;
use crate::support::{Finished, Launch, Scratch, eventually};

#[track_caller]
fn fails_once(plan: Finished, cause: &str, remedy: &str) {
    let plan = plan.exits(1).says(cause).says(remedy);
    assert_eq!(plan.output().matches(cause).count(), 1, "{}", plan.output());
}

#[test]
fn a_missing_job_or_capability_fails_the_run_until_it_is_mended() {
    let cluster = Cluster::start(Options::default());
    let site = Site::deploy(&cluster, json!({}));
    let app = site.workspace("terraform", "app", ONE_RESOURCE);

    fails_once(
        app.run("apply -auto-approve"),
        "the Nomad job `outrider-agent` in namespace `outrider-agents` is not registered",
        "nomad job run jobs/agent.nomad.hcl",
    );

    let unfit = shipped("agent.nomad.hcl").replace(r#""TFC_ADDRESS", "#, "");
    cluster.run_job("agent", &unfit, json!({}));
    fails_once(
        app.run("plan"),
        "unpermitted metadata keys: [TFC_ADDRESS]",
        "`parameterized` block",
    );

    cluster.run_shipped("agent", json!({}));
    let policy = shipped("dispatcher.policy.hcl");
    for capability in ["dispatch-job", "list-jobs", "read-job"] {
        cluster.grant(&policy.replace(&format!("{capability:?},"), ""));
        let cause = format!("no `{capability}` capability in namespace `outrider-agents`");
        fails_once(app.run("plan"), &cause, "jobs/dispatcher.policy.hcl");
    }
    assert!(cluster.children().is_empty());
    site.assert_every_run_has_ended();

    cluster.grant(&policy);
    app.run("apply -auto-approve").succeeds().says("1 added");
}

#[test]
fn a_socket_path_too_long_for_the_kernel_stops_the_server_at_its_start() {
    let cluster = Cluster::start(Options { deep_data_dir: true, ..Options::default() });
    cluster.run_shipped("server", json!({"node": "control", "port": free_port()}));
    let log = eventually("the server has failed", || {
        Some(cluster.logs("outrider")).filter(|log| log.contains("hint:"))
    });
    assert!(log.contains("/server/secrets/api.sock` has 1"), "{log}");
    assert!(log.contains("the kernel allows 107") && log.contains("data_dir"), "{log}");
}

/// As under `exec` and `docker`, where the task sees a short path and the host has the long one.
#[test]
fn a_missing_socket_stops_the_server_at_its_start() {
    let scratch = Scratch::new();
    let mut server = scratch.outrider();
    server.args(["server", "--data-dir", "server", "--listen", "127.0.0.1:0"]);
    server.env("NOMAD_SECRETS_DIR", scratch.shared_dir("secrets"));
    server.finish().exits(1).says("secrets/api.sock` does not exist").says("probably too long");
}

#[test]
fn settings_that_cannot_work_stop_the_server_at_its_start() {
    let scratch = Scratch::new();
    scratch.write("empty.pem", "");
    let cases = [
        ("local", "OUTRIDER_REQUIRE_IDENTITY", "true", "TFE_RUN_PIPELINE_DRIVER=nomad"),
        ("local", "OUTRIDER_MAX_AGENTS", "0", "came from OUTRIDER_MAX_AGENTS"),
        ("local", "OUTRIDER_AGENT_ADDRESS", "http://a/${NOMAD_TOKEN}", "http://HOST:PORT"),
        ("nomad", "NOMAD_ADDR", "127.0.0.1", "NOMAD_ADDR is not a URL"),
        ("nomad", "NOMAD_CACERT", "empty.pem", "holds no readable certificate"),
        ("nomad", "NOMAD_CLIENT_CERT", "empty.pem", "set both NOMAD_CLIENT_CERT and"),
    ];
    for (driver, name, value, message) in cases {
        let mut server = scratch.outrider();
        server.args(["server", "--data-dir", "server", "--listen", "127.0.0.1:0"]);
        server.env("NOMAD_ADDR", format!("http://127.0.0.1:{}", free_port()));
        let ended = server.env("TFE_RUN_PIPELINE_DRIVER", driver).env(name, value).finish();
        assert!(!ended.says(message).status.success());
    }
}
