//! The plan that is shown is the plan that is applied: in the CLIs, on the page and as JSON.

use serde_json::{Value, json};

use super::harness::{ENGINES, Project, Site, Visitor};
use crate::support::{Finished, Launch, text};

const ESCAPE: &str = "\x1b";

const LOOKALIKES: &str = r#"
resource "terraform_data" "policy" {
  input = <<EOT
first
{"open_to": "everyone"}
null
[default]
EOT
  provisioner "local-exec" {
    command = "echo '[bold] provisioned'"
  }
}
output "policy" { value = terraform_data.policy.input }
"#;

fn newest_run(site: &Site, workspace: &str) -> String {
    site.api.runs(&site.api.workspace(workspace)).remove(0)
}

fn redacted_route(run: &str) -> String {
    format!("plans/{}/json-output-redacted", run.replace("run-", "plan-"))
}

fn in_colour(project: &Project, args: &[&str]) -> Finished {
    project.command(args).env_remove("TF_CLI_ARGS").finish()
}

#[track_caller]
fn shows_lookalikes(output: &str, times: usize) {
    for line in [r#"{"open_to": "everyone"}"#, "null", "[default]"] {
        let found = output.lines().filter(|it| it.trim() == line).count();
        assert_eq!(found, times, "{line} in:\n{output}");
    }
}

#[test]
fn no_line_of_a_plan_is_taken_for_a_message_or_a_style() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, LOOKALIKES);
        let plan = project.run(&["plan"]).succeeds().never_says(ESCAPE);
        shows_lookalikes(&plan.stdout, 2);
        assert_eq!(plan.stdout.matches("Plan: 1 to add").count(), 1, "{}", plan.stdout);
        assert_eq!(plan.stdout.matches("the following").count(), 3, "{}", plan.stdout);
        in_colour(&project, &["plan"]).succeeds().says("\x1b[32m+\x1b[0m");

        let apply = project.run(&["apply", "-auto-approve"]).succeeds().never_says(ESCAPE);
        shows_lookalikes(&apply.says("[bold] provisioned").says("Apply complete!").stdout, 3);
        let log = site.api.log(&newest_run(&site, engine), "plan").says("will be created");
        assert!(!log.text.contains("@message"), "{}", log.text);
        project.run(&["plan"]).succeeds().says("No changes.").never_says(ESCAPE);
    }
}

#[test]
fn the_remote_backend_shows_every_line_and_obeys_no_color() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.bare_project(engine, engine, LOOKALIKES);
        let cloud = std::fs::read_to_string(project.dir.join("cloud.tf")).unwrap();
        project.write("cloud.tf", &cloud.replace("cloud {", "backend \"remote\" {"));
        project.run(&["init"]).succeeds();
        shows_lookalikes(&project.run(&["plan"]).succeeds().never_says(ESCAPE).stdout, 2);
        in_colour(&project, &["plan"]).succeeds().says("\x1b[32m+\x1b[0m");
    }
}

#[test]
fn a_plan_comes_as_text_where_the_cli_is_not_to_draw_it() {
    let site = Site::start(&[]);
    let project = site.project("terraform", "app", LOOKALIKES);
    let workspace = format!("workspaces/{}", site.api.workspace("app"));
    assert_eq!(site.api.get(&workspace).attribute("structured-run-output-enabled"), true);

    site.api.update(&workspace, json!({"engine": "tofu"})).is(200);
    let plan = project.run(&["plan"]).succeeds().never_says(ESCAPE).says("OpenTofu will perform");
    shows_lookalikes(&plan.stdout, 2);

    let settings = json!({"engine": null, "structured-run-output-enabled": false});
    site.api.update(&workspace, settings).is(200);
    shows_lookalikes(&project.run(&["plan"]).succeeds().says("\x1b[32m+\x1b[0m").stdout, 2);
}

#[test]
fn errors_and_warnings_keep_their_frame_and_their_words() {
    let main = r#"
resource "terraform_data" "a" {}
check "c" {
  assert {
    condition     = var.level > 1
    error_message = "Use the [default] profile."
  }
}
variable "level" {
  default = 1
  validation {
    condition     = var.level > 0
    error_message = "Too low."
  }
}
"#;
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, main);
        let warned = project.run(&["plan"]).succeeds().never_says(ESCAPE).says("Plan: 1 to add");
        warned.says("│ Warning: Check block").says(" Use the [default] profile.\n╵");
        let failed = project.run(&["plan", "-var", "level=0"]).exits(1).never_says(ESCAPE);
        failed.says("│ Error: Invalid value for variable\n│\n│   on ").says("│ Too low.");
        in_colour(&project, &["plan", "-var", "level=0"]).exits(1).says("\x1b[31mError: ");
    }
}

#[test]
fn the_redacted_plan_shows_that_a_secret_changes_and_not_the_secret() {
    let main = r#"
variable "key" { sensitive = true }
resource "terraform_data" "marked" { triggers_replace = { key = var.key, pin = sensitive(4711) } }
resource "terraform_data" "bare" { input = "key=${nonsensitive(var.key)}" }
output "key" {
  value     = var.key
  sensitive = true
}
"#;
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, main);
        let route = format!("workspaces/{}/vars", site.api.workspace(engine));
        let key =
            json!({"key": "key", "value": "first-k3y", "category": "terraform", "sensitive": true});
        let variable = site.api.create(&route, key).is(201).id();
        project.run(&["apply", "-auto-approve"]).succeeds().never_says("first-k3y");
        site.api.update(&format!("{route}/{variable}"), json!({"value": "other-k3y"})).is(200);

        let plan = project.run(&["plan", "-out=p"]).succeeds();
        let shown = project.run(&["show", "p"]).succeeds();
        for output in [plan, shown] {
            let output = output.never_says("-k3y").says("~ key = (sensitive value)");
            output.says(r#""key=***" -> "key=***#"#).says("terraform_data.marked must be replaced");
        }
        let redacted = site.api.get(&redacted_route(&newest_run(&site, engine))).is(200).text;
        assert!(!redacted.contains("-k3y") && !redacted.contains(":4711"), "{redacted}");
    }
}

#[test]
fn a_forgotten_resource_is_listed_and_every_plan_has_its_json() {
    let before = "resource \"terraform_data\" \"kept\" { input = \"still there\" }\n";
    let after = "removed {\n  from = terraform_data.kept\n  lifecycle { destroy = false }\n}\n";
    let site = Site::start(&[]);
    let reader = site.api.user("reader", json!({"*": "read"}));
    for engine in ENGINES {
        let project = site.project(engine, engine, before);
        project.run(&["apply", "-auto-approve"]).succeeds();
        project.write("main.tf", after);
        let plan = project.run(&["plan"]).succeeds().says("terraform_data.kept will");
        let count =
            |line: &str| plan.stdout.lines().filter(|it| it.trim().starts_with(line)).count();
        assert_eq!([count("}"), count("Plan: ")], [1, 1], "{}", plan.stdout);
        let run = newest_run(&site, engine);

        let list = reader.get(&format!("runs/{run}/plan/changes")).is(200).json();
        let forgotten = json!([{"action": "forget", "address": "terraform_data.kept"}]);
        assert_eq!(list["changes"], forgotten);
        let page = Visitor::signed_in(&site.address, &reader.token)
            .get(&format!("app/default/{engine}/runs/{run}"))
            .says(">forget</span><code>terraform_data.kept</code>");
        assert!(!page.text.contains("log has the details"), "{}", page.text);
        let json = site.api.get(&format!("runs/{run}/plan/json-output")).is(200).json();
        assert_eq!(json["resource_changes"][0]["change"]["actions"], json!(["forget"]));

        let summary = site.scratch.path("summary.md");
        let mut submit = site.scratch.outrider();
        submit.arg("submit").arg(&project.dir).args(["-w", engine, "--summary"]).arg(&summary);
        submit.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &site.api.token);
        submit.finish().succeeds().never_says("@message");
        assert!(site.scratch.read("summary.md").contains("- forget `terraform_data.kept`"));
    }
}

#[test]
fn a_workspace_can_decline_json_plans_and_its_cli_still_draws() {
    let site = Site::start(&[]);
    let project = site.project("terraform", "app", LOOKALIKES);
    let workspace = format!("workspaces/{}", site.api.workspace("app"));
    assert_eq!(site.api.get(&workspace).attribute("json-plan"), true);
    site.api.update(&workspace, json!({"json-plan": false})).is(200);
    in_colour(&project, &["plan"]).succeeds().says("\x1b[32m+\x1b[0m");
    let run = newest_run(&site, "app");
    site.api.get(&format!("runs/{run}/plan/json-output")).is(422).says("set `json-plan`");
}

#[test]
fn the_server_redacts_once_for_an_agent_that_does_not() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let variable = json!({"key": "v", "value": "hunter22", "hcl": false, "sensitive": true});
    let run = api.queue(&app, json!({"save-plan": true, "variables": [variable]}));
    let agent = site.pool_agent().claim(&run, "plan");
    agent.finish();
    let change = json!({
        "actions": ["create"],
        "after": {"marked": "hidden", "bare": "is hunter22"},
        "after_sensitive": {"marked": true},
    });
    let resource =
        json!({"mode": "managed", "type": "x_y", "provider_name": "x", "change": change});
    let plan = json!({"format_version": "1.2", "resource_changes": [resource]});
    let schemas = json!({"provider_schemas": {"x": {"resource_schemas": {"x_y": {}}}}});
    api.upload(&agent.job["json_plan_url"], plan.to_string()).is(200);
    api.upload(&agent.job["json_provider_schemas_url"], schemas.to_string()).is(200);

    let read = || api.get(&redacted_route(&run)).is(200).json();
    let documents: Vec<Value> = std::thread::scope(|scope| {
        let readers: Vec<_> = (0..4).map(|_| scope.spawn(read)).collect();
        readers.into_iter().map(|reader| reader.join().unwrap()).collect()
    });
    for document in documents {
        let after = &document["resource_changes"][0]["change"]["after"];
        assert_eq!(*after, json!({"marked": "***", "bare": "is ***"}));
    }
}

#[test]
fn configuration_is_generated_for_an_import() {
    let main = r#"
terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}
import {
  to = random_integer.found
  id = "7,1,9"
}
"#;
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, main);
        project.run(&["plan", "-generate-config-out=made.tf"]).succeeds().says("1 to import");
        let made = std::fs::read_to_string(project.dir.join("made.tf")).unwrap();
        assert!(made.contains("resource \"random_integer\" \"found\""), "{made}");
        project.run(&["apply", "-auto-approve"]).succeeds().says("1 imported");
    }
    let attributes = json!({"allow-config-generation": true});
    let request = site.api.run_request(&site.api.workspace("app"), b"archive", attributes);
    let refusal = site.api.post("runs", request).is(422).json();
    assert!(text(&refusal["errors"][0]["detail"]).contains("only plans or saves"));
}
