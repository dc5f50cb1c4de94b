//! What passes from a plan job to its apply job.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::other_plane::*;
use crate::support::*;

const PRE_PLAN_HOOK: &str = "plan/hooks/terraform-pre-plan";
/// The text `a key file` and a newline, in base64.
const ENCODED_KEY: &str = "YSBrZXkgZmlsZQo=";

fn job(plane: &OtherPlane, phase: &str, token: &str) -> Value {
    let mut job = plane.job(phase);
    job["data"]["environment"] = json!({"CLOUD_TOKEN": token, "DEPLOY_SECRET": ENCODED_KEY});
    job
}

#[test]
fn the_plans_files_are_carried_and_its_credentials_are_not() {
    let build = r#"set -e
        for place in "$HOME" "$TMPDIR" .terraform; do
          mkdir "$place/out"; echo "built in the plan" > "$place/out/zip"
          echo "token = $CLOUD_TOKEN" > "$place/out/login"; echo "$CLOUD_TOKEN" | base64 > "$place/encoded"
          echo "$DEPLOY_SECRET" | base64 -d > "$place/decoded"
        done
        mkdir -p ~/.aws/cli/cache; echo traded-for-keys > ~/.aws/cli/cache/role.json; echo {}"#;
    let check = r#"set -ex; test ! -e ~/.aws/cli/cache
        for place in "$HOME" "$TMPDIR" .terraform; do
          grep built "$place/out/zip"; test ! -e "$place/out/login"; test ! -e "$place/encoded"
          test ! -e "$place/decoded"
        done"#;
    let plane = OtherPlane::with(&format!(
        "data \"external\" \"build\" {{ program = [\"sh\", \"-c\", {build:?}] }}\n{}",
        provisioned("a", None, check)
    ));
    plane.folder.write_script(PRE_PLAN_HOOK, "echo ROLE=from-the-hook >> \"$TFC_AGENT_ENV\"");

    plane.agent(&job(&plane, "plan", "of-the-plan")).finish().succeeds();

    let log = plane.text("plan-log");
    assert!(log.contains("/tmp/out/login`: it holds credentials"), "{log}");
    plane.folder.write("snapshot.tgz", &plane.books().files["snapshot"]);
    let search = "mkdir s && tar -C s -xzf snapshot.tgz && grep -r 'built in' s/home && \
        ! grep -r -e of-the-plan -e from-the-hook -e traded-for-keys s/home s/tmp s/config/.terraform";
    plane.folder.command("sh").args(["-c", search]).finish().succeeds();

    plane.agent(&job(&plane, "apply", "of-the-apply")).finish().succeeds();
    assert_eq!(plane.result()["status"], "finished", "{}", plane.text("apply-log"));
}

#[test]
fn an_apply_waits_while_another_user_has_its_plans_path() {
    let plane = OtherPlane::with("resource \"terraform_data\" \"a\" {}");
    plane.folder.write_script(PRE_PLAN_HOOK, "echo \"place=$(dirname \"$HOME\")=\"");
    let agent = |phase| {
        let mut job = plane.job(phase);
        // An organization of its own keeps other tests' jobs away from this work directory.
        job["data"]["organization_name"] = json!(format!("o{}", std::process::id()));
        job["data"]["workspace_id"] = json!("ws-1");
        let mut agent = plane.agent(&job);
        agent.arg("--no-sandbox");
        agent
    };
    agent("plan").finish().succeeds();
    let log = plane.text("plan-log");
    let place = PathBuf::from(log.split_once("place=").unwrap().1.split('=').next().unwrap());
    let theirs = tempfile::tempdir_in("/tmp").unwrap().keep();
    std::os::unix::fs::chown(&theirs, Some(NOBODY), None).unwrap();
    std::fs::rename(theirs, &place).unwrap();

    let mut apply = agent("apply").start();
    eventually("the apply waits", || {
        let log = plane.books().files.get("apply-log").cloned()?;
        String::from_utf8_lossy(&log).contains("Waiting for another job").then_some(())
    });
    std::fs::remove_dir(place).unwrap();

    apply.wait().succeeds();
    assert_eq!(resources(&plane.json("state")), ["a"]);
}
