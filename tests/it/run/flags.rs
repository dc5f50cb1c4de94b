//! The main job, the flags, and bad usage.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const RANDOM: &str = r#"
variable "length" { default = 2 }
resource "random_pet" "name" { length = var.length }
output "name" { value = random_pet.name.id }
"#;

#[test]
fn the_example_plans_and_nothing_in_it_changes() {
    let example = repository().join("examples/hello");
    let listing = || {
        fs::read_dir(&example).unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>()
    };
    let (before, scratch) = (listing(), Scratch::new());

    let run = scratch.outrider().arg("run").arg(&example).finish().succeeds().never_says("\x1b");

    assert!(
        run.stdout.contains("Sandbox: Landlock") && run.stdout.contains("Plan: 1 to add"),
        "{}",
        run.stdout
    );
    assert_eq!(listing(), before);
    assert_eq!(fs::read_dir(scratch.path("home/.tfc-agent/work")).unwrap().count(), 0);
}

#[test]
fn a_real_provider_creates_changes_and_destroys() {
    for engine in ENGINES {
        let folder = Folder::with(RANDOM);
        let apply = |flags: &[&str]| {
            folder.apply().args(["--engine", engine]).args(flags).finish().succeeds()
        };
        let words = || folder.output("name").as_str().unwrap().split('-').count();

        apply(&[]).says("1 added");
        assert_eq!(words(), 2);
        apply(&["--var", "length=3"]).says("1 added, 0 changed, 1 destroyed");
        assert_eq!(words(), 3);
        let unchanged = folder.read("app/terraform.tfstate");
        apply(&["--var", "length=3"]).says("No changes");
        assert_eq!(folder.read("app/terraform.tfstate"), unchanged);
        apply(&["--destroy"]).says("1 destroyed");
        assert!(resources(&folder.state()).is_empty());
        assert_eq!(folder.read("app/terraform.tfstate.backup"), unchanged);
    }
}

#[test]
fn json_gives_the_outcome_alone_on_standard_output() {
    let folder = Folder::with("resource \"terraform_data\" \"a\" { count = 2 }");
    let outcome = |run: Finished| serde_json::from_str::<Value>(&run.stdout).unwrap();

    let planned = outcome(folder.plan().arg("--json").finish().succeeds().says("Plan: 2 to add"));
    assert_eq!(
        [&planned["status"], &planned["has_changes"], &planned["resource_additions"]],
        [&json!("finished"), &json!(true), &json!(2)]
    );

    folder.configure("main.tf", "resource {");
    let failed = outcome(
        folder.apply().arg("--json").finish().exits(1).says("Unclosed configuration block"),
    );
    assert_eq!([&failed["status"], &failed["phase"]], ["errored", "plan"]);
    assert!(!folder.path("app/terraform.tfstate").exists());
}

#[test]
fn a_change_to_outputs_alone_is_applied() {
    let folder = Folder::with("output \"a\" { value = 1 }");
    folder.apply().finish().succeeds();
    assert_eq!(folder.output("a"), 1);
}

#[test]
fn every_plan_option_reaches_the_engine() {
    let folder = Folder::with(
        r#"
        resource "terraform_data" "a" { for_each = toset(["x y", "$${z}"]) }
        resource "local_file" "b" {
          filename = "GATES/b"
          content  = "b"
        }"#,
    );
    folder
        .apply()
        .args(["--target", "terraform_data.a[\"x y\"]", "--target=local_file.b"])
        .finish()
        .succeeds()
        .says("2 added");
    folder
        .apply()
        .args(["--replace", "local_file.b", "--parallelism", "1"])
        .finish()
        .succeeds()
        .says("2 added, 0 changed, 1 destroyed");

    fs::remove_file(folder.path("gates/b")).unwrap();
    folder.plan().arg("--no-refresh").finish().succeeds().says("No changes");
    folder
        .plan()
        .args(["--env", "TF_CLI_ARGS_plan=-refresh=false"])
        .finish()
        .succeeds()
        .says("No changes");
    folder.apply().arg("--refresh-only").finish().succeeds();
    assert_eq!(resources(&folder.state()), ["a", "a"]);
    assert!(!folder.path("gates/b").exists());
}

#[test]
fn parallelism_limits_the_apply() {
    // Each holds the directory for long enough that the other would collide, if both ran at once.
    let exclusive = "mkdir GATES/busy && sleep 0.3 && rmdir GATES/busy";
    let main = provisioned("a", None, exclusive) + &provisioned("b", None, exclusive);
    for flags in [
        ["--parallelism", "1"],
        ["--env", "TFE_PARALLELISM=1"],
        ["--env", "TF_CLI_ARGS_apply=-parallelism=1"],
    ] {
        Folder::with(&main).apply().args(flags).finish().succeeds();
    }
}

#[test]
fn an_import_block_imports() {
    for engine in ENGINES {
        let folder = Folder::with(
            "import {\n  to = random_id.a\n  id = \"p-9hUg\"\n}\nresource \"random_id\" \"a\" { byte_length = 4 }",
        );
        let run = folder.apply().args(["--json", "--engine", engine]).finish().succeeds();
        assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap()["resource_imports"], 1);
        assert_eq!(folder.state()["resources"][0]["instances"][0]["attributes"]["id"], "p-9hUg");
    }
}

#[test]
fn a_job_payload_is_replayed_on_the_folder() {
    let folder = Folder::with("");
    folder.configure(
        "envs/dev/main.tf",
        r#"
        variable "region" {}
        variable "tier" {}
        resource "terraform_data" "marker" { input = "${terraform.workspace} ${var.region} ${var.tier}" }
        resource "terraform_data" "other" {}"#,
    );
    let job = json!({
        "type": "apply",
        "data": {
            "run_id": "run-7", "organization_name": "acme", "workspace_name": "net", "working_directory": "envs/dev",
            "tfvars": [{"key": "region", "value": "\"north\""}], "environment": {"TF_VAR_tier": "gold"}, "novel": {},
        },
        "apply": {"target_addrs": ["terraform_data.marker"]},
    });
    folder.write("job.json", format!("\u{feff}{job:#}").replace('\n', "\r\n"));

    folder
        .plan()
        .args(["--job", "job.json"])
        .finish()
        .succeeds()
        .says("\"net north gold\"")
        .says("Plan: 1 to add");
    assert!(!folder.path("app/terraform.tfstate").exists());
}

#[test]
fn bad_usage_exits_with_2_and_says_what_to_do() {
    let folder = Folder::with("");
    folder.write("job.json", r#"{"type": "plan", "data": {}}"#);
    folder.write("utf16.tfvars", b"\xff\xfea\0=\x001\0");
    for (flags, message) in [
        (&["--var", "hunter2"][..], "a --var has no `=`"),
        (&["--secret", "A=hunter2"], "--secret takes a name alone"),
        (&["--secret", "UNSET"], "UNSET is not set"),
        (&["--var-file", "absent"], "cannot read variables from `absent`"),
        (&["--var-file", "utf16.tfvars"], "save it as UTF-8"),
        (&["--allow-read", "absent"], "take it out of --allow-read"),
        (&["--job", "job.json"], "the job has no `data.run_id`"),
        (&["--timeout", "soon"], "--timeout"),
        (&["--engine", "pulumi"], "expected terraform, tofu"),
        (&["--ca-file", "job.json"], "holds no certificate"),
    ] {
        folder.plan().args(flags).finish().exits(2).says(message).never_says("hunter2");
    }
    folder.outrider().args(["run", "absent"]).finish().exits(2).says("`absent` is not a directory");
    folder
        .plan()
        .env("NOMAD_META_OUTRIDER_CACHE_SIZE", "big")
        .finish()
        .exits(2)
        .says("NOMAD_META_OUTRIDER_CACHE_SIZE");
}
