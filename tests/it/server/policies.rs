//! Policies as the stock CLIs, `submit` and the pages show them, and the override of a failure.

use serde_json::{Value, json};

use super::harness::*;
use crate::support::Launch;

const POLICIES: &str = r#"
policy "small" {
  query             = "data.p.small"
  description       = "Keep it <small>."
  enforcement_level = "mandatory"
}
policy "facts" { query = "data.p.facts" }
policy "careful" {
  query             = "data.p.careful"
  enforcement_level = "approval"
}"#;

const REGO: &str = r#"package p
inputs[value] { value := input.plan.resource_changes[_].change.after.input }
small[message] { inputs[it]; it.size > 1; message := sprintf("size %d with %s", [it.size, it.key]) }
careful["it is empty"] { inputs[it]; it.size == 0 }
careful[message] { inputs[it]; it.size == 3; message := it.key + 1 }
facts[message] {
  run := input.run
  message := sprintf("%s in %s of %s: %v", [run.created_by, run.workspace.name, run.project.name, run.speculative])
}"#;

fn sized(size: u32) -> String {
    let input = format!(r#"{{ size = {size}, key = sensitive(upper("letmein")) }}"#);
    format!("resource \"terraform_data\" \"a\" {{\n  input = {input}\n}}")
}

fn site_with_policies() -> Site {
    let site = Site::start(&[]);
    site.scratch.write("set/policies.hcl", POLICIES);
    site.scratch.write("set/p.rego", REGO);
    let push = format!("policy push rules {} --global", site.scratch.path("set").display());
    site.outrider_as(&site.api, &push).succeeds().says("version 1");
    site
}

#[test]
fn a_failure_stops_both_clis_with_its_messages_and_only_an_override_lets_the_plan_through() {
    let mut site = site_with_policies();
    for engine in ENGINES {
        let api = site.api.clone();
        let project = site.project(engine, engine, &sized(2));
        let workspace = api.workspace(engine);
        for (words, is_speculative) in
            [(&["plan"][..], true), (&["apply"], false), (&["apply", "-auto-approve"], false)]
        {
            let cli = project.run(words).exits(1).says("terraform_data.a will be created");
            let cli = cli.says("small failed (set rules, version 1)").says("- size 2 with ***");
            let facts = format!("admin in {engine} of Default Project: {is_speculative}");
            cli.says(&facts).says("soft failed").never_says("LETMEIN").never_says("Enter a value");
            assert_eq!(api.lock_reason(&workspace), None);
        }
        let run = api.runs(&workspace).remove(0);
        site.restart();
        assert_eq!(api.status(&run), "planned_and_saved");

        let admin = api.user(&format!("{engine}-admin"), json!({"*": "admin"}));
        let name = format!("{engine}-guard");
        let guard = api.user(&name, json!({}));
        let grant = format!("user grant {name} --workspace {engine}=read --policy-overrides");
        site.outrider_as(&api, &grant).succeeds();
        let check = format!("policy-checks/{}", run.replace("run-", "polchk-"));
        let action = format!("{check}/actions/override");
        admin.post(&action, json!({"comment": "mine"})).is(403).says("policy-overrides");
        guard.post(&action, json!({"comment": " "})).is(422).says("needs a reason");
        let page = format!("app/default/{engine}/runs/{run}");
        if engine == ENGINES[0] {
            let line = format!("policy override {run} --reason incident-7");
            site.outrider_as(&guard, &line).succeeds();
            assert_eq!(api.status(&run), "planned_and_saved");
            site.outrider_as(&admin, &format!("submit --apply-run {run}")).succeeds();
        } else {
            let mut apply = site.client(&admin.token, &["submit", "--apply-run", &run]).start();
            apply.wait_for("Waiting: the plan has failed its policies");
            let visitor = Visitor::signed_in(&site.address, &guard.token);
            visitor.post(&format!("{page}/override"), &[("reason", "incident-7")]).is(303);
            apply.wait().succeeds();
        }
        assert_eq!(project.resources(), ["terraform_data.a"]);
        guard.post(&action, json!({"comment": "again"})).is(409);
        assert_eq!(admin.get(&check).attribute("status"), "overridden");
        let page = Visitor::signed_in(&site.address, &admin.token).get(&page);
        page.says("size 2 with ***").says("&lt;small&gt;").says("incident-7");
        let trail = format!("filter[workspace]={engine}");
        assert!(api.audit_trail(&trail).contains(&format!("{name} run.override-policies")));
        api.get(&format!("organization/audit-trail?{trail}")).says("incident-7");

        project.write("main.tf", &sized(1));
        let passed = project.run(&["apply", "-auto-approve"]).succeeds();
        passed.says("Policies: 2 passed, 1 warned").says("Apply complete!");
    }
}

#[test]
fn submit_reports_the_verdict_and_a_policy_may_ask_for_approval_or_allow_no_override() {
    let mut site = site_with_policies();
    let (api, app) = (&site.api.clone(), site.api.workspace("app"));
    let (folder, summary) = (site.scratch.path("app"), site.scratch.path("summary.md"));
    let submit = |size: u32, flags: &[&str]| {
        site.scratch.write("app/main.tf", sized(size));
        let mut command = site.client(&api.token, &["submit", "-w", "app", "--json"]);
        command.arg(&folder).arg("--summary").arg(&summary).args(flags);
        command
    };
    for flags in [&[][..], &["--apply"]] {
        let failed = submit(2, flags).finish().exits(1).says("Blocked by its policies");
        let report: Value = serde_json::from_str(&failed.says("size 2 with ***").stdout).unwrap();
        assert_eq!(report["policies"]["mandatory-failed"], 1);
        assert!(site.scratch.read("summary.md").contains("    - size 2 with ***"));
    }
    submit(2, &["--validate"]).finish().succeeds().never_says("Policies");

    site.outrider_as(api, "policy update rules --overridable=false").succeeds();
    submit(2, &["--apply"]).finish().exits(1).says("allows no override");
    let run = api.runs(&app).remove(0);
    assert_eq!(api.get(&format!("runs/{run}/policy-checks")).each("status"), ["hard_failed"]);
    site.outrider_as(api, &format!("policy override {run} --reason x")).exits(1);
    site.outrider_as(api, &format!("policy findings {run}")).succeeds().says("small failed");

    let dana = api.user("dana", json!({"*": "read"}));
    api.join(&api.team("ops"), "dana");
    site.outrider_as(api, "approval require -w app --team ops --when policy").succeeds();
    submit(1, &["--apply"]).finish().succeeds().never_says("Waiting");
    let mut waiting = submit(0, &["--apply"]).start();
    waiting.wait_for("Waiting: the plan needs 1 approval from the team ops");
    dana.act(&api.runs(&app)[0], "approve").is(202);
    waiting.wait().succeeds().says("careful asked for approval");

    // The override of a policy that could not answer stands in for none of its approvals.
    site.outrider_as(api, "policy update rules --overridable=true").succeeds();
    submit(3, &["--apply"]).finish().exits(1).says("careful errored");
    let run = api.runs(&app).remove(0);
    site.outrider_as(api, &format!("policy override {run} --reason x")).succeeds();
    dana.act(&run, "approve").is(202);

    let doubted = "run code could change what the policies see: ";
    site.outrider_as(api, "variable set -w app --env LD_PRELOAD libm.so.6").succeeds();
    submit(1, &[]).finish().exits(1).says(&format!("{doubted}the run sets LD_PRELOAD"));
    let mut plan = submit(1, &[]);
    site.set("OUTRIDER_NO_SANDBOX", "true");
    site.restart();
    plan.finish().exits(1).says(&format!("{doubted}this agent's sandbox is off"));
}
