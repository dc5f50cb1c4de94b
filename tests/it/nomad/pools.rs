//! A second pool, in a namespace of its own, as `docs/guides/deploy-by-hand.md` adds it.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::{binary, provisioned, shell_until};

const DEV: &str = "outrider-dev";

#[track_caller]
fn send(site: &Site, method: Method, path: &str, attributes: Value) -> Value {
    let request = site.request(method, path).json(&json!({"data": {"attributes": attributes}}));
    let answer: Value = request.send().unwrap().json().unwrap();
    assert!(answer["errors"].is_null(), "{answer}");
    answer["data"].clone()
}

#[test]
fn each_pool_has_its_own_namespace_cap_images_and_cache() {
    let cluster = Cluster::start(Options::default());
    let scratch = &*cluster.scratch;
    let gates = scratch.shared_dir("gates");
    cluster.run_agent_job("raw_exec", None);
    let site = Site::deploy(&cluster, json!({}));
    let mut operator = Operator::new(&cluster);
    operator.values = vec![
        ("node_pool", "default".to_owned()),
        ("binary", binary().display().to_string()),
        ("data_dir", scratch.path("agent").display().to_string()),
        ("settings", format!("{{OUTRIDER_ALLOW_READ={gates:?}}}")),
    ];
    operator.follow("Add a pool");

    let settings =
        json!({"name": "dev", "nomad-namespace": DEV, "max-agents": 1, "images": ["a:1", "b:2"]});
    let pool = send(&site, Method::POST, "organizations/default/agent-pools", settings);
    let pool_path = format!("agent-pools/{}", text(&pool["id"]));
    for (name, image) in [("slow", None), ("picky", Some("b:2"))] {
        let settings = json!({"name": name, "agent-pool-id": pool["id"], "image": image});
        send(&site, Method::POST, "organizations/default/workspaces", settings);
    }
    let wait =
        format!("echo at-the-$((1))-gate; {}", shell_until(&format!("[ -e {gates:?}/open ]")));
    let slow = site.workspace("terraform", "slow", &provisioned("slow", None, &wait));
    let mut apply = slow.start("apply -auto-approve");
    apply.wait_for("at-the-1-gate");
    let picky = site.workspace("terraform", "picky", ONE_RESOURCE);
    let mut plan = picky.start("plan");
    plan.wait_for("the pool is at its cap (`max-agents` is 1)");
    site.workspace("terraform", "live", ONE_RESOURCE).run("plan").succeeds().never_says("its cap");

    // The pool's next dispatcher takes over the apply that is under way.
    send(&site, Method::PATCH, &pool_path, json!({"max-agents": 2}));
    plan.wait().succeeds().says("1 to add");
    std::fs::write(gates.join("open"), "").unwrap();
    apply.wait().succeeds().says("1 added");

    send(&site, Method::PATCH, &pool_path, json!({"images": ["a:1"]}));
    picky.run("plan").exits(1).says("the image `b:2` is no longer one of the pool's");

    let image = |child: &Value| text(&child["Meta"]["TFE_RUN_PIPELINE_IMAGE"]);
    assert_eq!(Vec::from_iter(cluster.children_in(DEV).iter().map(image)), ["a:1", "a:1", "b:2"]);
    assert_eq!(Vec::from_iter(cluster.children().iter().map(image)), [""]);
    let caches = std::fs::read_dir(scratch.path("agent/cache")).unwrap();
    let mut caches: Vec<_> = caches.map(|entry| entry.unwrap().file_name()).collect();
    caches.sort();
    assert_eq!(caches, [AGENTS, DEV]);
}
