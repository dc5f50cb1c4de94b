//! `outrider recover` after a real agent was killed, when only the journal has the latest results.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::harness::*;
use super::journals::keeps_journal;
use super::recovery::{outrider, report};
use crate::support::{Running, eventually};

/// A result is promised to be recoverable once it is this old.
const PROMISED_DELAY: Duration = Duration::from_secs(2);
const FINISHED: [&str; 3] =
    ["local_sensitive_file.copy", "random_password.each[0]", "random_password.each[1]"];

struct Apply {
    project: Project,
    cli: Running,
    workspace: String,
    run: String,
}

/// An apply that has made two passwords and a file that holds them, and waits at the gate `slow`.
fn apply_up_to_the_gate(site: &Site, engine: &str) -> Apply {
    let config = format!(
        r#"
resource "random_password" "each" {{
  count   = 2
  length  = 24
  special = false
}}
resource "local_sensitive_file" "copy" {{
  filename = {:?}
  content  = join(" ", random_password.each[*].result)
}}
{}"#,
        site.gate("passwords"),
        site.gated_resource("slow", "local_sensitive_file.copy")
    );
    let project = site.project(engine, "app", &config);
    let mut cli = project.start(&["apply", "-auto-approve"]);
    cli.wait_for("at gate slow");
    std::thread::sleep(PROMISED_DELAY);
    let workspace = site.api.workspace("app");
    let run = site.api.runs(&workspace).remove(0);
    Apply { project, cli, workspace, run }
}

fn passwords(site: &Site) -> Vec<String> {
    let file = fs::read_to_string(site.gate("passwords")).unwrap();
    file.split(' ').map(str::to_owned).collect()
}

fn stored_passwords(site: &Site, workspace: &str) -> Vec<String> {
    let state: Value = serde_json::from_str(&site.api.current_state(workspace).unwrap()).unwrap();
    let mut resources = state["resources"].as_array().unwrap().iter();
    let each = resources.find(|it| it["type"] == "random_password").unwrap();
    each["instances"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["attributes"]["result"]))
        .collect()
}

#[test]
fn a_killed_agents_results_keep_their_values_and_the_next_apply_makes_only_the_rest() {
    for engine in ENGINES {
        let site = Site::start(&[]);
        let mut apply = apply_up_to_the_gate(&site, engine);
        let made = passwords(&site);
        let waiting = site.api.queue(&apply.workspace, json!({"auto-apply": true}));

        site.signal_agent(Signal::KILL);
        apply.cli.wait().exits(1).says("outrider recover app");
        let error = text(&site.api.run(&apply.run).attribute("error"));
        let (_, to_act_on) = error.split_once("import or delete").unwrap_or_default();
        assert!(FINISHED.iter().all(|address| !to_act_on.contains(address)), "{error}");
        outrider(&site, "recover app --dry-run").succeeds().says("has ended").never_says(&made[0]);
        let done = report(&site, "recover app --yes");

        assert!(made.iter().all(|password| !done.to_string().contains(password)));
        assert_eq!((&done["imports"], &done["canceled-runs"]), (&json!([]), &json!([waiting])));
        assert_eq!(stored_passwords(&site, &apply.workspace), made, "{engine}: {done:#}");
        assert_eq!(report(&site, "recover app --yes")["run"], Value::Null);
        site.open_gate("slow");
        apply.project.run(&["apply", "-auto-approve"]).succeeds().says("1 added, 0 changed");
        assert_eq!(stored_passwords(&site, &apply.workspace), made);
    }
}

#[test]
fn a_force_unlock_past_a_journal_is_warned_of_and_can_be_made_good() {
    let site = Site::start(&[]);
    // OpenTofu writes no state in the first 20 s.
    let mut apply = apply_up_to_the_gate(&site, "tofu");
    site.signal_agent(Signal::KILL);
    apply.cli.wait().exits(1).says("restores these from the journal");

    outrider(&site, "workspace unlock --force app").succeeds().says("`outrider recover app`");
    let plan = site.api.queue(&apply.workspace, json!({"plan-only": true}));
    site.api.log(&plan, "plan").says(&format!("{} has left results", apply.run));
    let page = Visitor::signed_in(&site.address, &site.api.token).get("app/default/app");
    page.says(&format!("{}/recover", apply.run));
    outrider(&site, "workspace delete app").exits(1).says("outrider recover app");
    let done = report(&site, "recover app --yes");

    let placed = done["placed"].as_array().unwrap().iter().map(|it| text(&it["address"]));
    let placed = Vec::from_iter(placed);
    assert!(FINISHED.iter().all(|address| placed.iter().any(|it| it == address)), "{done:#}");
    assert_eq!(stored_passwords(&site, &apply.workspace), passwords(&site));
}

#[test]
fn a_force_cancel_frees_the_workspace_only_if_the_state_has_the_journals_results() {
    let site = Site::start(&[]);
    let mut apply = apply_up_to_the_gate(&site, "tofu");

    site.api.act(&apply.run, "force-cancel").is(202);

    apply.cli.wait().exits(1);
    let ended = site.api.await_status(&apply.run, "canceled");
    // OpenTofu writes its state if the interrupt reaches it before the kill does.
    if site.api.lock_reason(&apply.workspace).is_some() {
        ended.says("stays locked in spite of the force-cancel");
        outrider(&site, "recover app --yes").succeeds();
    }
    assert_eq!(stored_passwords(&site, &apply.workspace), passwords(&site));
    assert_eq!(site.api.lock_reason(&apply.workspace), None);
}

#[test]
fn a_force_cancel_keeps_the_lock_if_the_agent_could_not_deliver_its_journal() {
    let site = Site::start(&[]);
    // The engine is suspended, or it might end in good order between the interrupt and the kill.
    let config = format!(
        r#"{}
resource "terraform_data" "slow" {{
  depends_on = [terraform_data.first]
  provisioner "local-exec" {{ command = "kill -STOP $PPID; touch {}" }}
}}"#,
        site.gated_resource("first", ""),
        site.gate("suspended").display()
    );
    let mut cli = site.project("tofu", "app", &config).start(&["apply", "-auto-approve"]);
    cli.wait_for("at gate first");
    let workspace = site.api.workspace("app");
    let run = site.api.runs(&workspace).remove(0);
    eventually("the journal has begun", || keeps_journal(&site, &run).then_some(()));
    // The agent's next chunk would leave a gap, so it is refused.
    site.sql("BEGIN; UPDATE journals SET size = 0; DELETE FROM journal_chunks; COMMIT");
    site.open_gate("first");
    eventually("the engine is suspended", || site.gate("suspended").exists().then_some(()));

    site.api.act(&run, "force-cancel").is(202);

    cli.wait().exits(1).says("the journal is kept only on this node");
    assert!(site.api.lock_reason(&workspace).is_some());
    outrider(&site, "recover app --dry-run").succeeds().says("its node may hold more");
}
