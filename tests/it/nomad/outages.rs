//! The connection to Nomad: restarts, renewed tokens and mutual TLS.

use std::os::unix::fs::symlink;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::{HANG, eventually};

#[test]
fn a_run_waits_out_a_vanished_socket_and_a_restart_of_nomad() {
    let cluster = Cluster::start(Options::default());
    cluster.run_shipped("agent", json!({}));
    let site = Site::deploy(&cluster, json!({}));
    let app = site.workspace("terraform", "app", ONE_RESOURCE);

    cluster.end_member("control", Signal::INT);
    cluster.end_member("server", Signal::KILL);
    let mut apply = app.start("apply -auto-approve");
    apply.wait_for("no answer from Nomad at the Task API socket");
    cluster.start_member("server");
    cluster.start_member("control");
    apply.wait().succeeds().says("1 added");
    assert_eq!(cluster.children().len(), 2);
}

#[test]
fn the_token_is_read_from_its_file_on_each_use() {
    let cluster = Cluster::start(Options::default());
    let scratch = &*cluster.scratch;
    // Nomad never renews a task's default identity, so the server borrows a task's socket, and the
    // test renews the token beside it.
    let idle = scratch.write_script("idle", &format!("exec {HANG}"));
    cluster.run_shipped("server", json!({"node": "control", "port": free_port(), "binary": idle}));
    let socket = eventually("the task has its socket", || {
        let allocation = text(&cluster.allocations("outrider").pop()?["ID"]);
        let socket = scratch.path(&format!("n/control/alloc/{allocation}/server/secrets/api.sock"));
        socket.exists().then_some(socket)
    });
    let old = cluster.dispatcher_token();
    scratch.write("secrets/nomad_token", text(&old["SecretID"]));
    symlink(socket, scratch.path("secrets/api.sock")).unwrap();
    cluster.run_shipped("agent", json!({}));
    let site = Site::start(scratch, |server| {
        server.env("NOMAD_SECRETS_DIR", scratch.path("secrets"));
    });
    let app = site.workspace("terraform", "app", ONE_RESOURCE);
    app.run("plan").succeeds();

    scratch.write("secrets/nomad_token", text(&cluster.dispatcher_token()["SecretID"]) + "\n");
    let revoke = format!("acl/token/{}", text(&old["AccessorID"]));
    cluster.try_call(Method::DELETE, &revoke, None).unwrap();
    app.run("plan").succeeds();
}

#[test]
fn outside_a_task_the_server_reaches_nomad_with_mutual_tls() {
    let cluster = Cluster::start(Options { mutual_tls: true, ..Options::default() });
    let scratch = &*cluster.scratch;
    write_certificates(scratch, "other");
    cluster.run_shipped("agent", json!({}));
    let token = text(&cluster.dispatcher_token()["SecretID"]);
    let port = free_port();
    // An empty value means unset.
    let plan_with = |changes: &[(&str, &str)]| {
        let site = Site::start_on(scratch, port, |server| {
            cluster.connect(server, &token).envs(changes.iter().copied());
            server.args(["--driver", "nomad", "--require-identity"]);
        });
        site.workspace("terraform", "app", ONE_RESOURCE).run("plan")
    };

    plan_with(&[]).succeeds().says("1 to add");
    let by_other_names = [
        ("NOMAD_CACERT", ""),
        ("NOMAD_CA_CERT", "pki/ca.pem"),
        ("NOMAD_TLS_SERVER_NAME", "server.global.nomad"),
    ];
    plan_with(&by_other_names).succeeds();

    plan_with(&[("NOMAD_CACERT", "other/ca.pem")]).exits(1).says("CA in NOMAD_CACERT");
    let anonymous = [("NOMAD_CLIENT_CERT", ""), ("NOMAD_CLIENT_KEY", "")];
    plan_with(&anonymous).exits(1).says("set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY");
    plan_with(&[("NOMAD_TOKEN", "")]).exits(1).says("the ACL policy of NOMAD_TOKEN");
}
