//! Jobs in the shapes that other control planes send.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::other_plane::*;
use crate::support::*;

const TWO: &str = r#"
variable "region" {}
resource "terraform_data" "marker" { input = "${terraform.workspace} ${var.region}" }
resource "random_pet" "other" {}
output "marker" { value = terraform_data.marker.output }
"#;

fn with(mut job: Value, data: &Value) -> Value {
    job["data"].as_object_mut().unwrap().extend(data.as_object().unwrap().clone());
    job
}

fn release_zip() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zip.start_file("terraform", stored).unwrap();
    zip.write_all(&std::fs::read(tool("terraform")).unwrap()).unwrap();
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_job_with_everything_in_data_is_planned_on_one_node_and_applied_on_another() {
    let plane = OtherPlane::with(TWO);
    let zip = release_zip();
    let url = |name: &str| format!("{}/files/{name}", plane.address);
    let data = json!({
        "terraform_url": url("engine"), "terraform_checksum": hex::encode(Sha256::digest(&zip)),
        "json_plan_url": url("json-plan"), "json_provider_schemas_url": url("schemas"),
        "destroy": false, "target_addrs": null, "refresh_only": false, "skip_refresh": false,
        "tfvars": [{"key": "region", "value": "\"north\""}],
    });
    plane.books().files.insert("engine".into(), zip);
    let run = |phase| {
        plane.agent(&with(plane.job(phase), &data)).env("PATH", "/nowhere").finish().succeeds()
    };

    run("plan").never_says("signed-").never_says(RUN_TOKEN);

    let result = plane.result();
    assert_eq!(
        [&result["type"], &result["status"], &result["data"]["run_id"]],
        ["plan", "finished", "run-0a1b2c"],
        "{result}"
    );
    assert_eq!(result["data"]["resource_additions"], 2);
    assert_eq!(plane.json("json-plan")["resource_changes"].as_array().unwrap().len(), 2);
    assert!(
        plane.json("schemas")["provider_schemas"]["registry.terraform.io/hashicorp/random"]
            .is_object()
    );
    let log = plane.text("plan-log");
    assert!(log.starts_with("\x02Outrider") && log.ends_with('\x03'), "{log:?}");

    run("apply");

    assert_eq!(plane.json("state")["outputs"]["marker"]["value"], "net-dev north");
    let books = plane.books();
    assert_eq!(books.requests.last().unwrap().body, json!({"status": "exited"}));
    let to_artifacts = books
        .requests
        .iter()
        .filter(|request| request.line.contains("/files/") && !request.line.ends_with("state"));
    assert!(to_artifacts.into_iter().all(|request| !request.headers.contains_key("authorization")));
    let claim =
        books.requests.iter().find(|request| request.line == "GET /api/agent/jobs").unwrap();
    assert_eq!(
        [&claim.headers["tfc-agent-id"], &claim.headers["tfc-agent-accept"]],
        ["agent-1", "plan,apply"]
    );
}

#[test]
fn a_job_with_options_in_its_container_gets_them_and_its_fencing_token_back() {
    let plane = OtherPlane::with("");
    plane.folder.configure("envs/dev/main.tf", TWO);
    plane.upload("cd app && git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm m && git archive -o ../upload.tgz HEAD");
    plane.books().wants_state_inline = true;
    let data = json!({"iac_binary": "tofu", "working_directory": "envs/dev", "parallelism": 10, "environment": {"TF_VAR_region": "south"}});

    for phase in ["plan", "apply"] {
        let mut job = with(plane.job(phase), &data);
        job[phase] = json!({"target_addrs": ["terraform_data.marker"], "replace_addrs": [], "tfvars": {}, "variables": {}, "novel": [1]});
        (job["job_id"], job["fencing_token"]) = ("ajob-1".into(), 41.into());
        plane.agent(&job).finish().succeeds();
        assert_eq!(plane.result()["data"]["fencing_token"], 41);
    }

    assert!(plane.text("apply-log").contains("OpenTofu"));
    assert_eq!(resources(&plane.json("state")), ["marker"]);
    assert_eq!(plane.json("state")["outputs"]["marker"]["value"], "net-dev south");
}

#[test]
fn a_snapshot_holds_no_provider_credential_or_variable_file() {
    let plane = OtherPlane::with("resource \"random_pet\" \"a\" {}");
    let data = json!({"environment": {"CLOUD_KEY": "from-the-environment"}, "tfvars": [{"key": "undeclared", "value": "\"from-a-variable\""}]});
    plane.agent(&with(plane.job("plan"), &data)).finish().succeeds();
    plane.folder.write("snapshot.tgz", &plane.books().files["snapshot"]);
    let tar =
        |mode: &str| plane.folder.command("tar").args([mode, "snapshot.tgz"]).finish().succeeds();

    tar("-tzf")
        .says("plan/tfplan")
        .says(".terraform.lock.hcl")
        .never_says("providers")
        .never_says("tfvars")
        .never_says("tfrc");
    tar("-xzOf")
        .never_says(RUN_TOKEN)
        .never_says(AGENT_TOKEN)
        .never_says("from-the-environment")
        .never_says("from-a-variable");
}

#[test]
fn run_code_holds_neither_token() {
    let plane = OtherPlane::with(&provisioned(
        "a",
        None,
        "env > GATES/seen; cat /proc/$PPID/environ ../inputs/* >> GATES/seen; true",
    ));
    plane.planned().finish().succeeds();
    let seen = plane.folder.read("gates/seen");
    assert!(
        seen.contains("TFC_RUN_ID=run-0a1b2c")
            && !seen.contains(RUN_TOKEN)
            && !seen.contains(AGENT_TOKEN),
        "{seen}"
    );
}

#[test]
fn a_job_that_cannot_be_run_is_reported_as_errored() {
    let plane = OtherPlane::with("");
    let mut policy = plane.job("policy");
    policy["policy"] = json!({"sets": []});
    for (job, reason) in [
        (policy, "not \"policy\" jobs"),
        (with(plane.job("plan"), &json!({"destroy": "yes"})), "`destroy` is not true or false"),
        (json!("<html>"), "the job has no `type`"),
    ] {
        let agent = plane.agent(&job).finish().exits(1).says(reason).says("hint:");
        assert_eq!(agent.stderr.matches(reason).count(), 1);
        assert_eq!(plane.result()["status"], "errored");
        assert!(plane.result()["error"].as_str().unwrap().contains(reason));
    }
}

#[track_caller]
fn errors_with(plane: &OtherPlane, job: &Value, reason: &str) {
    plane.agent(job).finish().succeeds();
    assert_eq!(plane.result()["status"], "errored");
    let log = plane.text(&format!("{}-log", job["type"].as_str().unwrap()));
    assert!(log.contains(reason) && !log.contains("Creating"), "{log}");
}

#[test]
fn an_upload_that_reaches_outside_is_refused_by_name() {
    let plane = OtherPlane::with("");
    plane.upload("tar -C app -czf upload.tgz -P --transform 's,main.tf,../../escaped.tf,' main.tf");
    errors_with(&plane, &plane.job("plan"), "../../escaped.tf");
    plane.upload("ln -s /etc/hostname app/outward && tar -C app -czf upload.tgz .");
    errors_with(&plane, &plane.job("plan"), "outward");
}

#[test]
fn another_backend_is_refused_until_the_workspace_has_its_state() {
    let plane = OtherPlane::with(
        "terraform {\n  backend \"s3\" {}\n}\nresource \"terraform_data\" \"a\" {}",
    );
    errors_with(&plane, &plane.job("plan"), "would build everything again");
    plane
        .books()
        .files
        .insert("state".into(), br#"{"version":4,"serial":3,"lineage":"moved"}"#.to_vec());
    plane.planned().finish().succeeds();
    assert_eq!(plane.json("state")["lineage"], "moved");
}

#[test]
fn an_apply_is_refused_on_other_state_or_another_architecture() {
    let plane = OtherPlane::with("resource \"terraform_data\" \"a\" {}");
    plane.agent(&plane.job("plan")).finish().succeeds();
    plane
        .books()
        .files
        .insert("state".into(), br#"{"version":4,"serial":1,"lineage":"pushed"}"#.to_vec());
    errors_with(&plane, &plane.job("apply"), "the plan is stale");

    plane.books().files.remove("state");
    plane.folder.write("snapshot.tgz", &plane.books().files["snapshot"]);
    let elsewhere = "mkdir s && cd s && tar -xzf ../snapshot.tgz && sed -i -E 's/linux_[a-z0-9]+/linux_s390x/' about.json && tar -czf ../snapshot.tgz *";
    plane.folder.command("sh").args(["-c", elsewhere]).finish().succeeds();
    plane
        .books()
        .files
        .insert("snapshot".into(), std::fs::read(plane.folder.path("snapshot.tgz")).unwrap());
    errors_with(&plane, &plane.job("apply"), "on linux_s390x, and this agent has");
}
