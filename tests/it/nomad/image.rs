//! The Dockerfile's image under Nomad's docker driver.

use std::fs;

use serde_json::json;

use super::harness::*;
use crate::support::{Launch, Scratch, eventually, provisioned, repository};

const ENTERPRISE_POLICY: &str = r#"namespace "outrider-agents" {
  capabilities = ["submit-job", "dispatch-job", "list-jobs", "read-job", "read-logs"]
}"#;

const LOOK_AROUND: &str = "echo user-$(id -u); git --version; ssh -V; \
     test -s /etc/ssl/certs/ca-certificates.crt && echo roots-found; \
     cat /proc/1/environ || echo agent-hidden";

#[test]
fn an_enterprise_job_and_a_dispatch_that_names_its_image_both_work_needs_docker() {
    let image = Image::shipped(&Scratch::new());
    let cluster = Cluster::start(Options { docker: true, ..Options::default() });
    let job = fs::read_to_string(repository().join("tests/it/nomad/enterprise-agent.nomad.hcl"));
    let file = cluster.scratch.write("enterprise.nomad.hcl", job.unwrap());
    let mut register = cluster.cli();
    register.args(["job", "run", "-var", &format!("image={}", image.0)]).arg(file);
    register.finish().succeeds();
    cluster.grant(ENTERPRISE_POLICY);
    let settings = json!({
        "TFE_RUN_PIPELINE_NOMAD_AGENT_JOB_ID": "tfe-agent", "OUTRIDER_REQUIRE_IDENTITY": "false",
    });
    let site = Site::deploy(&cluster, json!({"settings": settings}));
    let log = eventually("the server has warned", || {
        Some(cluster.logs("outrider")).filter(|log| log.contains("has no identity"))
    });
    assert!(log.contains("only 5s to save state") && log.contains("no volume to rescue"), "{log}");
    assert!(!log.contains("capability"), "{log}");

    let app = site.workspace("terraform", "app", &provisioned("look", None, LOOK_AROUND));
    let apply = app.run("apply -auto-approve").succeeds().says("1 added").says("Landlock");
    let apply = apply.says("user-65534").says("git version").says("OpenSSH").says("roots-found");
    apply.says("environ: Permission denied").says("agent-hidden");

    // The job's own image does not exist, so a run succeeds only with the image that is dispatched.
    let absent = format!("127.0.0.1:{}/outrider:none", free_port());
    let variables = json!({"driver": "docker", "image": absent, "network_mode": "host"});
    cluster.run_shipped("agent", variables);
    let token = text(&cluster.dispatcher_token()["SecretID"]);
    let scratch = Scratch::new();
    let site = Site::start(&scratch, |server| {
        cluster.connect(server, &token).args(["--driver", "nomad", "--require-identity"]);
        server.env("TFE_RUN_PIPELINE_IMAGE", &image.0);
    });
    site.workspace("terraform", "app", ONE_RESOURCE).run("plan").succeeds().says("1 to add");
    assert!(cluster.scratch.path("agent/cache/outrider-agents").is_dir());
}
