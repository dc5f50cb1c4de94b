//! `outrider submit`, with the state on the server.

use rustix::process::Signal;
use serde_json::Value;

use super::Outrider;
use crate::server::harness::{Site, text};
use crate::support::{Launch, provisioned};

const APP: &str = r#"
variable "names" { type = set(string) }
variable "password" { sensitive = true }
module "shared" { source = "../../shared" }
resource "terraform_data" "each" {
  for_each = var.names
  input    = var.password
}
"#;

#[test]
fn stages_pass_a_saved_plan_on_by_its_id() {
    let site = Site::start(&[]);
    let ledger = site.gate("ledger");
    let count = format!("echo applied >> {}", ledger.display());
    site.scratch.write("repo/shared/main.tf", provisioned("once", None, &count));
    site.scratch.write("repo/envs/prod/main.tf", "resource \"terraform_data\" \"a\" { nope = 1 }");
    site.ok("workspace create app --working-directory envs/prod");
    site.ok("workspace create other");
    site.pipe("hunter2-secret", "variable set -w app password --sensitive").succeeds();

    site.run("submit repo -w app --validate --summary s.md").exits(1).says("Unsupported argument");
    let summary = site.scratch.read("s.md");
    assert!(summary.starts_with("### Validation failed") && summary.contains("nope"), "{summary}");
    site.scratch.write("repo/envs/prod/main.tf", APP);
    // The variable `names` has no value, which only a plan needs.
    site.ok("submit repo -w app --validate").says(": Valid.");

    site.scratch.write("v.tfvars", r#"names = ["a", "```\n/merge\n<b>"]"#);
    let plan = "submit repo/envs/prod -w app --var-file v.tfvars --var undeclared=1";
    let results = "--run-id-file id --summary s.md --json-plan plan.json --detailed-exitcode";
    let saved = site.run(&format!("{plan} --save-plan {results}")).exits(3);
    saved.says("Plan: 3 to add").never_says("hunter2").never_says("\u{1b}");
    let (id, summary) = (site.scratch.read("id").trim().to_owned(), site.scratch.read("s.md"));
    for line in [
        "### Plan: 3 to add, 0 to change, 0 to destroy",
        "- create `module.shared.terraform_data.once`",
        r#"- create ```` terraform_data.each["```\n/merge\n<b>"] ````"#,
        "````diff",
        &format!("Apply it with `outrider submit --apply-run {id}`."),
    ] {
        assert!(summary.lines().any(|found| found == line), "{line} is not in:\n{summary}");
    }
    for stray in ["hunter2", "\n/", "Warning", "Time:"] {
        assert!(!summary.contains(stray), "{stray:?} is in:\n{summary}");
    }
    let json_plan: Value = serde_json::from_str(&site.scratch.read("plan.json")).unwrap();
    assert_eq!(json_plan["resource_changes"].as_array().unwrap().len(), 3);
    let rival = site.json(&format!("{plan} --save-plan"));
    assert!(!ledger.exists());

    let apply = format!("submit --apply-run {id}");
    site.run(&format!("{apply} -w other")).exits(1).says("nothing was applied");
    site.run_as(&site.user_with("reviewer", "app=plan"), &apply).exits(1).says("`apply`");
    site.ok(&apply).says("Applied: 3 added");
    site.ok(&apply).says("Applied: 3 added");
    let stale = site.run(&format!("submit --apply-run {}", text(&rival["run_id"])));
    stale.exits(1).says("the plan is stale");
    assert_eq!(std::fs::read_to_string(&ledger).unwrap(), "applied\n");

    let names = Vec::from_iter((0..300).map(|n| format!("{n}{}", "`".repeat(200))));
    site.scratch.write("many.tfvars", format!("names = {names:?}"));
    site.ok("submit repo -w app --var-file many.tfvars --summary s.md");
    let long = site.scratch.read("s.md");
    assert!(long.len() < 65_536 && long.contains("more resources."), "{long}");

    let unchanged = site.json(&format!("{plan} --detailed-exitcode"));
    assert_eq!(unchanged["has_changes"], false);
    let speculative = unchanged["run_id"].as_str().unwrap();
    site.run(&format!("submit --apply-run {speculative}")).exits(1).says("can never be applied");
}

#[test]
fn it_follows_through_a_restart_and_cancels_on_a_signal() {
    let mut site = Site::start(&[]);
    site.ok("workspace create app --engine tofu");
    let second = site.gated_resource("second", "terraform_data.first");
    site.scratch.write("app/main.tf", site.gated_resource("first", "") + &second);
    site.run("submit missing -w app").exits(2).says("not a directory");
    site.run("submit app -w app --summary missing/s.md").exits(2).says("missing/s.md");
    site.run("submit app -w app --apply --save-plan").exits(2);
    site.run("submit --apply-run=").exits(2);
    site.run("submit app -w missing").exits(1).says("outrider workspace list");

    let mut submit = site.command("submit app -w app --apply --summary s.md").start();
    submit.wait_for("at gate first");
    site.restart();
    site.open_gate("first");
    submit.wait_for("at gate second");
    submit.signal(Signal::TERM);
    let output = submit.wait().exits(4).says("Canceled").stdout;
    assert_eq!(output.matches("at gate first").count(), 1, "{output}");
    assert!(site.scratch.read("s.md").starts_with("### Canceled"));
    site.ok("state pull -w app").says("\"first\"");
}
