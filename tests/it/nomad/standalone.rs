//! `outrider dispatch`, beside a control plane that starts no agents.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::{Launch, Scratch, binary, eventually, repository};

const POOL_TOKEN: &str = "pool-token-0123456789abcdef0123456789abcdef";

fn dispatcher(scratch: &Scratch, address: &str, api_token: &str) -> Command {
    let mut command = scratch.outrider();
    command.args(["dispatch", "--poll-interval", "200ms", "--max-agents", "2"]);
    command.env("TFC_ADDRESS", address).env("TFE_TOKEN", api_token);
    command.env("NOMAD_ADDR", format!("http://127.0.0.1:{}", free_port()));
    command
}

#[test]
fn agents_scale_from_zero_and_back_with_the_pool_token_from_a_variable() {
    let cluster = Cluster::start(Options::default());
    let site = Site::start(&cluster.scratch, |server| {
        server.args(["--driver", "none"]).env("OUTRIDER_POOL_TOKEN", POOL_TOKEN);
    });
    let nomad_token = text(&cluster.dispatcher_token()["SecretID"]);
    let dispatch = |api_token: &str| {
        let mut command = dispatcher(&cluster.scratch, &site.address, api_token);
        cluster.connect(&mut command, &nomad_token).start()
    };
    let store_token = |token: &str| {
        let items = json!({"Items": {"address": site.address, "token": token}});
        cluster.post(&format!("var/nomad/jobs/outrider-pool-agent?namespace={AGENTS}"), items);
    };
    dispatch("wrong").wait().exits(1).says("401").says("set TFE_TOKEN to an API token");
    dispatch(&site.token).wait().exits(1).says("nomad job run jobs/pool-agent.nomad.hcl");

    store_token("revoked");
    cluster.run_shipped("pool-agent", json!({"settings": {"OUTRIDER_IDLE_TIMEOUT": "2s"}}));
    let mut running = dispatch(&site.token);
    running.wait_for("watching for runs");
    assert!(cluster.children().is_empty());
    let workspaces = ["a", "b", "c"].map(|name| site.workspace("terraform", name, ONE_RESOURCE));
    let mut applies = workspaces.map(|workspace| workspace.start("apply -auto-approve"));
    running.wait_for("the agent exited with status 1");

    store_token(POOL_TOKEN);
    running.signal(Signal::KILL);
    running.wait();
    // The shipped dispatcher job takes over from the stopped process.
    let job = json!({"Namespace": "outrider", "JobID": "outrider-dispatcher"});
    let rules = shipped("dispatcher.policy.hcl");
    cluster.post("acl/policy/job", json!({"Name": "job", "Rules": rules, "JobACL": job}));
    let items = json!({
        "TFC_ADDRESS": site.address, "TFE_TOKEN": site.token,
        "OUTRIDER_MAX_AGENTS": "2", "OUTRIDER_POLL_INTERVAL": "200ms",
    });
    cluster.post("var/nomad/jobs/outrider-dispatcher?namespace=outrider", json!({"Items": items}));
    let mut register = cluster.cli();
    register.args(["job", "run", "-detach"]).env("NOMAD_VAR_binary", binary());
    register.arg(repository().join("jobs/dispatcher.nomad.hcl")).finish().succeeds();
    eventually("every apply has ended", || {
        let live = cluster.children().iter().filter(|job| job["Status"] != "dead").count();
        assert!(live <= 2, "{live} agents are above the cap");
        applies.iter_mut().all(|apply| !apply.is_running()).then_some(())
    });
    for apply in &mut applies {
        apply.wait().succeeds().says("1 added");
    }
    cluster.wait_until_no_agent_is_left();
    for child in cluster.children() {
        let job = cluster.get(&format!("job/{}?namespace={AGENTS}", text(&child["ID"])));
        assert!(!job.to_string().contains(POOL_TOKEN));
    }
    let log = cluster.logs("outrider");
    assert!(log.contains("launched an agent") && !log.contains("WARN"), "{log}");
    let mut running = dispatch(&site.token);
    running.wait_for("watching for runs");
    running.signal(Signal::TERM);
    running.wait().succeeds().never_says(POOL_TOKEN).never_says(&site.token);
}

/// Outrider's own server has no rate limit, so this test uses a stand-in that has one.
#[test]
fn a_rate_limit_is_waited_out() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let mut running = dispatcher(&scratch, &address, "token").start();
    listener.set_nonblocking(true).unwrap();
    let answer = |status: &str, body: &str| {
        let (mut stream, _) = eventually("a request comes", || listener.accept().ok());
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let answered = Instant::now();
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").unwrap();
        (head[0].clone(), answered)
    };

    let (request, refused) = answer("429 Too Many Requests\r\nretry-after: 2", "");
    assert!(
        request.contains("/api/v2/organizations/default/runs?filter%5Bagent_pool_names%5D=default")
    );
    let (_, first) = answer("200 OK", r#"{"data": [], "meta": {"pagination": {"next-page": 2}}}"#);
    let (request, second) = answer("200 OK", "<html>");
    assert!(request.contains("page%5Bnumber%5D=2"), "{request}");
    assert!(first - refused >= Duration::from_secs(2));
    assert!(second - first >= Duration::from_millis(200));
    running.wait().exits(1).says("the answer is not a list of runs").says("check TFC_ADDRESS");
}
