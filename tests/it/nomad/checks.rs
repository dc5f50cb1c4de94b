//! `outrider check`, on Nomad and the agent job.

use serde_json::json;

use super::harness::*;
use crate::support::{Finished, Launch};

fn check(cluster: &Cluster, token: &str, settings: &[(&str, &str)]) -> Finished {
    let mut check = cluster.scratch.outrider();
    check.args(["check", "--data-dir", "server", "--driver", "nomad"]);
    check.env("OUTRIDER_REQUIRE_IDENTITY", "true");
    cluster.connect(&mut check, token).envs(settings.iter().copied()).finish()
}

#[test]
fn everything_that_is_wrong_is_listed_at_once_and_nothing_is_started() {
    let cluster = Cluster::start(Options::default());
    let token = text(&cluster.dispatcher_token()["SecretID"]);
    let check = |settings: &[(&str, &str)]| check(&cluster, &token, settings);
    check(&[]).exits(1).says("is not registered").says("nomad job run jobs/agent.nomad.hcl");

    cluster.run_shipped("agent", json!({}));
    check(&[]).succeeds().says("the Nomad job `outrider-agent`").never_says("warning");
    let careless = [("OUTRIDER_REQUIRE_IDENTITY", "false"), ("TFE_RUN_PIPELINE_IMAGE", "a:1")];
    check(&careless).succeeds().says("identity that is not asked for").says("image is ignored");

    let unfit = shipped("agent.nomad.hcl")
        .replace(r#""TFC_ADDRESS", "#, r#""RUN", "#)
        .replace(r#""forbidden""#, r#""required""#)
        .replace("file = true", "file = false");
    let settings = json!({"OUTRIDER_KILL_TIMEOUT": "5m", "OUTRIDER_RESCUE_DIR": "/elsewhere"});
    cluster.run_job("agent", &unfit, json!({"driver": "exec", "settings": settings}));
    let mut found = check(&[]).exits(1);
    for flaw in [
        "does not declare the meta key TFC_ADDRESS",
        "requires the meta key RUN",
        "requires a payload",
        "has no identity, and OUTRIDER_REQUIRE_IDENTITY is set",
        "kills its agent after 30s but promises it 5m",
        "has no volume to rescue state to",
    ] {
        found = found.says(flaw);
    }

    cluster.grant(r#"namespace "outrider-agents" { capabilities = ["parse-job"] }"#);
    let mut found = check(&[]).exits(1).says("jobs/dispatcher.policy.hcl");
    for capability in ["dispatch-job", "list-jobs", "read-job", "read-logs", "deregister-job"] {
        found = found.says(&format!("no `{capability}` capability in namespace `{AGENTS}`"));
    }
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    let down = check(&[("NOMAD_ADDR", &nowhere)]).exits(1).output();
    assert_eq!(down.matches("no answer from Nomad").count(), 1, "{down}");
    assert!(cluster.children().is_empty());

    // Once the namespace has an allocation, the right to its logs is tried on that.
    cluster.run_shipped("agent", json!({"binary": "/bin/true"}));
    let meta = json!({"Meta": {"TFC_ADDRESS": "none", "TFC_AGENT_TOKEN": "none"}});
    cluster.post(&format!("job/outrider-agent/dispatch?namespace={AGENTS}"), meta);
    cluster.wait_until_no_agent_is_left();
    cluster.grant(&shipped("dispatcher.policy.hcl").replace("\"read-logs\",", "# \"read-logs\""));
    check(&[]).succeeds().says("no `read-logs` capability");
    cluster.grant(&shipped("dispatcher.policy.hcl"));
    check(&[]).succeeds().never_says("warning");
}

#[test]
fn a_cluster_without_acls_is_a_warning() {
    let cluster = Cluster::start(Options { without_acls: true, ..Options::default() });
    cluster.run_shipped("agent", json!({}));
    check(&cluster, "", &[]).succeeds().says("ACLs off").says("can read tickets and run jobs");
}
