//! The installation of `docs/guides/deploy-by-hand.md`, and a replica's death during an apply.

use serde_json::{Value, json};

use super::harness::*;
use crate::support::{External, Scratch, eventually, provisioned, shell_until};

/// In the agents' host volume, as a container sees it.
const GATES: &str = "/var/lib/outrider/agent/gates";

fn replicas(cluster: &Cluster) -> Vec<Value> {
    let mut allocations = cluster.allocations("outrider");
    allocations.retain(|each| each["JobID"] == "outrider-server" && is_live(each));
    allocations
}

/// Kills it, and waits until Nomad has restarted it and nginx may use it.
fn kill(cluster: &Cluster, replica: &Value) {
    let id = text(&replica["ID"]);
    let signal = format!("client/allocation/{id}/signal?namespace=outrider");
    cluster.post(&signal, json!({"Task": "server", "Signal": "SIGKILL"}));
    eventually("the replica is back in the proxy's list", || {
        let allocation = cluster.get(&format!("allocation/{id}?namespace=outrider"));
        let task = &allocation["TaskStates"]["server"];
        let port = https_port(&allocation);
        let back = task["Restarts"] == 1 && task["State"] == "running";
        (back && certificate_at(port).is_some() && proxy_list(cluster).contains(&port.to_string()))
            .then_some(())
    });
}

fn https_port(allocation: &Value) -> u64 {
    let ports = allocation["AllocatedResources"]["Shared"]["Ports"].as_array().unwrap();
    ports.iter().find(|port| port["Label"] == "https").unwrap()["Value"].as_u64().unwrap()
}

fn proxy_list(cluster: &Cluster) -> String {
    let allocations = cluster.allocations("outrider");
    let proxy = allocations.iter().find(|each| each["JobID"] == "outrider-proxy").unwrap();
    let id = text(&proxy["ID"]);
    cluster.scratch.read(&format!("n/control/alloc/{id}/proxy/local/nginx.conf"))
}

fn certificate_at(port: u64) -> Option<Vec<u8>> {
    let client = reqwest::blocking::Client::builder().no_proxy().tls_info(true);
    let client = client.tls_danger_accept_invalid_certs(true).build().unwrap();
    let response = client.get(format!("https://127.0.0.1:{port}/_health_check")).send().ok()?;
    Some(response.extensions().get::<reqwest::tls::TlsInfo>()?.peer_certificate()?.to_vec())
}

#[test]
fn the_manual_gives_an_installation_that_outlives_its_replicas_needs_docker() {
    let (image, external) = (Image::shipped(&Scratch::new()), External::new());
    let next_image = image.retagged();
    let cluster = Cluster::start(Options { docker: true, ..Options::production() });
    let scratch = &*cluster.scratch;
    let gates = scratch.shared_dir("agent/gates");
    std::os::unix::fs::chown(scratch.path("agent"), Some(0), Some(0)).unwrap();
    let mut operator = Operator::new(&cluster);
    operator.values = vec![
        ("driver", "docker".to_owned()),
        ("image", image.0.clone()),
        ("nginx_image", image.0.clone()),
        ("network_mode", "host".to_owned()),
        ("max_agents", "1".to_owned()),
    ];
    // Only the agents get this setting. `NOMAD_VAR_settings` would reach the server's job too.
    let job = scratch.read("jobs/agent.nomad.hcl");
    let (head, tail) = job.split_once("variable \"settings\"").unwrap();
    let tail = tail.replacen("= {}", &format!("= {{ OUTRIDER_ALLOW_READ = {GATES:?} }}"), 1);
    scratch.write("jobs/agent.nomad.hcl", format!("{head}variable \"settings\"{tail}"));
    operator.prepare(&external);
    operator.follow("Run the jobs");
    let site = operator.sign_in();
    operator
        .follow("Check it")
        .says("outrider-agent")
        .says("a canary reached the server")
        .never_says("warning");
    cluster.wait_until_no_agent_is_left();
    cluster.try_call(reqwest::Method::PUT, "system/gc", None).unwrap();
    eventually("the canary's jobs are collected", || cluster.children().is_empty().then_some(()));

    let steps = format!(
        "for n in 1 2 3; do echo at-step-$n; {}; done",
        shell_until(&format!("[ -e {GATES}/$n ]"))
    );
    let app = site.workspace("terraform", "app", &provisioned("slow", None, &steps));
    let ballast: Vec<u8> = std::iter::repeat_with(rand::random).take(3 << 20).collect();
    scratch.write("work/app/more-than-nginx-takes-by-default", ballast);
    let mut apply = app.start("apply -auto-approve");
    let log = apply.wait_for("at-step-1");
    assert!(log.contains("Landlock") && log.contains("seccomp"), "{log}");
    let others = ["b", "c"].map(|name| site.workspace("tofu", name, ONE_RESOURCE));
    let mut plans = others.map(|workspace| workspace.start("plan"));
    plans.iter_mut().for_each(|plan| drop(plan.wait_for("the pool is at its cap")));

    // Whichever of the two holds the CLI's log read, that read is cut.
    let both = replicas(&cluster);
    assert_eq!(both.len(), 2);
    both.iter().for_each(|replica| kill(&cluster, replica));
    std::fs::write(gates.join("1"), "").unwrap();
    apply.wait_for("at-step-2");

    operator.values.push(("image", next_image.0.clone()));
    operator.follow("Upgrade");
    let is_new = |new: &Value| both.iter().all(|old| old["ID"] != new["ID"]);
    eventually("the old replicas have stopped", || {
        replicas(&cluster).iter().all(is_new).then_some(())
    });
    std::fs::write(gates.join("2"), "").unwrap();
    apply.wait_for("at-step-3");

    let allocation = |replica: &Value| format!("allocation/{}", text(&replica["ID"]));
    let mut ports: Vec<_> =
        replicas(&cluster).iter().map(|each| https_port(&cluster.get(&allocation(each)))).collect();
    ports.push(operator.hostname.split_once(':').unwrap().1.parse().unwrap());
    let old = certificate_at(ports[0]).unwrap();
    operator.store_certificate("client");
    for port in ports {
        eventually("the certificate is renewed", || certificate_at(port).filter(|new| *new != old));
    }
    assert_eq!(cluster.children().len(), 2, "the cap held back the other plans");
    std::fs::write(gates.join("3"), "").unwrap();

    let apply = apply.wait().succeeds().says("1 added");
    assert_eq!(apply.output().matches("at-step-").count(), 3, "{}", apply.output());
    plans.iter_mut().for_each(|plan| drop(plan.wait().says("1 to add")));
    app.run("state list").succeeds().says("terraform_data.slow");
    cluster.wait_until_no_agent_is_left();
    let agents = cluster.allocations(AGENTS);
    assert_eq!((cluster.children().len(), agents.len()), (4, 4), "a job was dispatched twice");
    assert!(agents.iter().all(|agent| agent["NodeName"] == "worker"));
    assert_eq!(cluster.children()[3]["Meta"]["TFE_RUN_PIPELINE_IMAGE"], next_image.0);
    let logs = cluster.logs("outrider");
    assert!(![ADMIN_TOKEN, PASSWORD, "GET /"].iter().any(|secret| logs.contains(secret)), "{logs}");
}
