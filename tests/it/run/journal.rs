//! The journal of an apply: what a replay restores, and when the engine is spared its own writes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const JOURNAL: &str = "app/terraform.tfstate.journal";
pub const SERVED: &str = "backend.sock";

const MODULE: &str = r#"
terraform {
  required_providers { random = { source = "hashicorp/random" } }
}
variable "seed" {}
resource "random_password" "inner" {
  count   = 2
  length  = 12
  keepers = { seed = var.seed }
}
output "all" { value = random_password.inner[*].result }
"#;

const BEFORE: &str = r#"
resource "random_id" "kept" { byte_length = 4 }
resource "random_id" "updated" { byte_length = 4 }
resource "random_id" "before_move" { byte_length = 4 }
resource "random_id" "only_before_move" { byte_length = 4 }
resource "random_password" "deleted" {
  count  = 3
  length = 12
}
resource "random_password" "replaced" {
  count  = 2
  length = 10
}
resource "random_string" "created_first" {
  count  = 2
  length = 10
}
resource "random_string" "still_needed" { length = 10 }
resource "terraform_data" "edited" { input = "old" }
resource "terraform_data" "dropped" {}
"#;

const AFTER: &str = r#"
provider "random" { alias = "other" }
variable "secret" {
  default   = "a sensitive default"
  sensitive = true
}
moved {
  from = random_id.before_move
  to   = random_id.moved
}
moved {
  from = random_id.only_before_move
  to   = random_id.only_moved
}
resource "random_id" "kept" { byte_length = 4 }
resource "random_id" "only_moved" { byte_length = 4 }
resource "random_id" "updated" {
  byte_length = 4
  keepers     = { unset = null }
}
resource "random_id" "moved" {
  byte_length = 4
  keepers     = { unset = null }
}
resource "random_password" "replaced" {
  count  = 2
  length = 11
}
resource "random_string" "created_first" {
  count  = 2
  length = 11
  lifecycle { create_before_destroy = true }
}
resource "random_string" "still_needed" {
  length = 11
  lifecycle { create_before_destroy = true }
}
resource "random_password" "counted" {
  count  = 12
  length = 12
}
resource "random_password" "keyed" {
  provider = random.other
  for_each = toset(["a", "b.c \"d\" $${e}", "é"])
  length   = 12
}
module "called" {
  source    = "./module"
  for_each  = toset(["x", "y"])
  providers = { random = random.other }
  seed      = random_id.kept.hex
}
resource "terraform_data" "edited" { input = "new" }
resource "terraform_data" "built_in" {
  input            = { list = [1, "two"], flag = true }
  triggers_replace = var.secret
}
locals {
  passwords = nonsensitive(jsonencode(concat(
    random_password.counted[*].result, values(random_password.keyed)[*].result,
    module.called["x"].all, module.called["y"].all, random_password.replaced[*].result,
  )))
}
resource "null_resource" "slow" {
  triggers = { secret = var.secret, needed = random_string.still_needed.id }
  provisioner "local-exec" {
    quiet       = true
    environment = { PASSWORDS = local.passwords }
    command     = "printenv PASSWORDS > GATES/passwords; PAUSE"
  }
}
resource "null_resource" "rest" { depends_on = [null_resource.slow] }
output "passwords" { value = local.passwords }
output "workspace" { value = terraform.workspace }
"#;

/// The last message about each resource that `null_resource.slow` does not wait for.
const FINISHED: [&str; 12] = [
    "random_id.updated: Modifications complete",
    "random_id.moved: Modifications complete",
    "random_password.deleted[0]: Destruction complete",
    "random_password.deleted[1]: Destruction complete",
    "random_password.deleted[2]: Destruction complete",
    "random_string.created_first[0]: Creation complete",
    "random_string.created_first[1]: Creation complete",
    "random_string.created_first[0]: Destruction complete",
    "random_string.created_first[1]: Destruction complete",
    "terraform_data.edited: Modifications complete",
    "terraform_data.dropped: Destruction complete",
    "terraform_data.built_in: Creation complete",
];

/// A resource that makes the state large.
const BALLAST: &str = r#"
resource "terraform_data" "ballast" { triggers_replace = sensitive(format("%1000000s%100000s", "", "")) }
"#;

/// A folder in which `BEFORE` is applied, and `AFTER` is to be.
fn changed_folder(engine: &str, ballast: &str) -> Folder {
    let folder = Folder::with(&format!("{BEFORE}{ballast}"));
    folder.apply().args(["--engine", engine]).finish().succeeds();
    let pause = format!("{:?}", pause_at("paused")).replace("${", "$${");
    folder.configure(
        "main.tf",
        &format!("{AFTER}{ballast}").replace("PAUSE", pause.trim_matches('"')),
    );
    folder.configure("module/main.tf", MODULE);
    folder
}

fn journal_on_node(folder: &Folder) -> Option<PathBuf> {
    let files = fs::read_dir(folder.path("home/.tfc-agent/rescue")).unwrap();
    files.map(|it| it.unwrap().path()).find(|it| it.extension().is_some_and(|it| it == "journal"))
}

fn recover(folder: &Folder) -> Value {
    let arguments = ["recover", "--state", "app/terraform.tfstate", "--yes", "--json"];
    serde_json::from_str(&folder.outrider().args(arguments).finish().succeeds().stdout).unwrap()
}

/// A state's objects by address. That of an object which waits to be destroyed ends in `~`.
fn objects(state: &Value) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    for resource in state["resources"].as_array().unwrap() {
        for object in resource["instances"].as_array().unwrap() {
            let module = resource["module"].as_str().map_or(String::new(), |it| format!("{it}."));
            let key = object.get("index_key").map_or(String::new(), |key| format!("[{key}]"));
            let mark = if object.get("deposed").is_some() { "~" } else { "" };
            let (kind, name) = (text(&resource["type"]), text(&resource["name"]));
            let mut object = object.clone();
            object["provider"] = resource["provider"].clone();
            assert!(objects.insert(format!("{module}{kind}.{name}{key}{mark}"), object).is_none());
        }
    }
    objects
}

fn a_killed_apply_is_recovered(engine: &str, ballast: &str) {
    let folder = changed_folder(engine, ballast);
    let before = objects(&folder.state());
    let mut run = folder.apply().args(["--engine", engine]).start();
    folder.await_gate("paused");
    eventually("the engine has done all that it can", || {
        // Only some engines name a deposed object in their last message about it.
        let output = run.output();
        let parts = output.split(" (deposed object ").enumerate();
        let output: String = parts.map(|(at, it)| if at == 0 { it } else { &it[9..] }).collect();
        FINISHED.iter().all(|message| output.contains(message)).then_some(())
    });
    eventually("the journal is beside the state", || {
        let (kept, sent) = (fs::read(journal_on_node(&folder)?), fs::read(folder.path(JOURNAL)));
        (kept.ok()? == sent.ok()?).then_some(())
    });

    run.signal(Signal::KILL);
    run.wait().never_says("note:").never_says("warning:");
    let report = recover(&folder);

    assert_eq!(report["unplaced"], json!([]), "{report}");
    let recovered = objects(&folder.state());
    assert_eq!(recovered["null_resource.slow"]["status"], "tainted");
    let old = "random_string.still_needed";
    assert_eq!(recovered[&format!("{old}~")]["attributes"], before[old]["attributes"]);
    let passwords = folder.read("gates/passwords");
    folder.open_gate("go");
    (folder.apply().args(["--engine", engine]).finish().succeeds())
        .says("Plan: 2 to add, 0 to change, 2 to destroy.")
        .never_says("has moved");
    assert_eq!(folder.output("passwords"), passwords.trim_end());
    assert!(!folder.path(JOURNAL).exists());
}

#[test]
fn terraform_loses_nothing_of_a_small_state() {
    a_killed_apply_is_recovered("terraform", "");
}

#[test]
fn terraform_loses_nothing_of_a_large_state() {
    a_killed_apply_is_recovered("terraform", BALLAST);
}

#[test]
fn tofu_loses_nothing() {
    a_killed_apply_is_recovered("tofu", "");
}

#[test]
fn a_killed_destroy_keeps_a_moved_object_that_it_had_not_reached() {
    let hold = format!(
        "provisioner \"local-exec\" {{\nwhen = destroy\ncommand = {:?}\n}}",
        pause_at("paused")
    );
    let configuration = |name: &str| {
        format!(
            r#"resource "random_password" "{name}" {{ length = 8 }}
            resource "null_resource" "slow" {{
              depends_on = [random_password.{name}]
              {hold}
            }}
            resource "random_id" "quick" {{
              byte_length = 4
              depends_on  = [null_resource.slow]
            }}
            "#
        )
    };
    let folder = Folder::with(&configuration("old"));
    folder.apply().args(["--engine", "tofu"]).finish().succeeds();
    let before = objects(&folder.state());
    // This also sorts the state's members, as `jq -S` would.
    let mut state = folder.state();
    state.sort_all_objects();
    folder.write("app/terraform.tfstate", state.to_string());
    let moved = "moved {\nfrom = random_password.old\nto = random_password.new\n}\n";
    folder.configure("main.tf", &(configuration("new") + moved));
    let mut run = folder.apply().args(["--engine", "tofu", "--destroy"]).start();
    folder.await_gate("paused");

    run.signal(Signal::KILL);
    run.wait();
    recover(&folder);

    let recovered = objects(&folder.state());
    assert_eq!(Vec::from_iter(recovered.keys()), ["null_resource.slow", "random_password.new"]);
    let (new, old) = (&recovered["random_password.new"], &before["random_password.old"]);
    assert_eq!(new["attributes"], old["attributes"]);
}

/// Where each record of a journal ends.
fn ends_of_records(journal: &[u8]) -> Vec<usize> {
    let (mut rest, mut ends) = (journal, Vec::new());
    while !rest.is_empty() {
        let length = prost::decode_length_delimiter(&mut rest).unwrap();
        rest = &rest[length..];
        ends.push(journal.len() - rest.len());
    }
    ends
}

#[test]
fn a_whole_replay_gives_the_engines_own_state_and_no_part_of_one_guesses() {
    for engine in ENGINES {
        let folder = changed_folder(engine, "");
        let stored = folder.read("app/terraform.tfstate");
        let before = objects(&folder.state());
        let mut run = folder.apply().args(["--engine", engine]).start();
        folder.await_gate("paused");
        fs::hard_link(journal_on_node(&folder).unwrap(), folder.path("journal")).unwrap();
        folder.open_gate("go");
        run.wait().succeeds();
        assert!(journal_on_node(&folder).is_none() && !folder.path(JOURNAL).exists());
        let (after, journal) =
            (objects(&folder.state()), fs::read(folder.path("journal")).unwrap());
        let replay_onto = |state: &str, length: usize| {
            folder.write("app/terraform.tfstate", state);
            folder.write(JOURNAL, &journal[..length]);
            (recover(&folder), objects(&folder.state()))
        };

        let engines_own = folder.read("app/terraform.tfstate");
        let (report, _) = replay_onto(&engines_own, journal.len());
        assert_eq!((&report["placed"], &report["unplaced"]), (&json!([]), &json!([])));
        assert_eq!(folder.read("app/terraform.tfstate"), engines_own);

        let (report, replayed) = replay_onto(&stored, journal.len());
        assert_eq!(report["unplaced"], json!([]));
        assert_eq!(Vec::from_iter(replayed.keys()), Vec::from_iter(after.keys()));
        for (address, object) in replayed {
            assert_eq!(
                comparable(object),
                comparable(after[&address].clone()),
                "{engine} {address}"
            );
        }

        let mut restored = 0;
        for end in ends_of_records(&journal) {
            // The cut is inside the next record.
            let (_, replayed) = replay_onto(&stored, journal.len().min(end + 1));
            let is_in = |state: &BTreeMap<String, Value>, address: &str| {
                let known =
                    state.get(&address.trim_end_matches('~').replace("moved", "before_move"));
                let known = state.get(address).or(known);
                known.is_some_and(|it| it["attributes"] == replayed[address]["attributes"])
            };
            for address in replayed.keys() {
                assert!(is_in(&before, address) || is_in(&after, address), "{address} at {end}");
            }
            let new = replayed.keys().filter(|address| !is_in(&before, address)).count();
            assert!(new >= restored, "a longer journal restores less, at {end}");
            restored = new;
        }
    }
}

/// Leaves out what the engine works out again from the provider's schema, or leaves at its default.
fn comparable(mut object: Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.retain(|name, value| name != "identity_schema_version" || *value != 0);
    let paths = members["sensitive_attributes"].as_array_mut().unwrap();
    paths.retain(|path| path[0]["value"] != "result" && path[0]["value"] != "bcrypt_hash");
    paths.sort_by_key(Value::to_string);
    object
}

pub fn apply_in_workspace(folder: &Folder) -> Command {
    let mut apply = folder.apply();
    apply.env("TF_WORKSPACE", "big");
    apply
}

/// A folder with a large state, whose next apply shows the sockets beside its state file.
pub fn large_folder(more: &str) -> Folder {
    let folder = Folder::with(BALLAST);
    apply_in_workspace(&folder).finish().succeeds();
    let list = provisioned("list", None, "ls $TMPDIR/../state/ > GATES/sockets");
    let name =
        "output \"workspace\" { value = \"${terraform.workspace} ${random_id.a.byte_length}\" }";
    let id = "resource \"random_id\" \"a\" { byte_length = 4 }";
    folder.configure("main.tf", &[BALLAST, &list, id, name, more].join("\n"));
    folder
}

#[test]
fn a_large_state_is_served_by_the_agent_and_hooks_and_the_workspace_name_are_as_ever() {
    let folder = large_folder("");
    folder.hook("post-apply", "terraform output -raw workspace > GATES/output");
    let mut apply = apply_in_workspace(&folder);
    // Settings for another Consul, and a proxy, must not lead the engine away from the agent.
    for setting in
        ["CONSUL_HTTP_ADDR=127.0.0.1:1", "CONSUL_HTTP_SSL=true", "HTTP_PROXY=http://127.0.0.1:1"]
    {
        apply.args(["--env", setting]);
    }

    apply.finish().succeeds().never_says("note:");

    assert!(folder.read("gates/sockets").contains(SERVED));
    assert_eq!(folder.read("gates/output"), "big 4");
}

#[test]
fn where_the_journal_has_a_gap_the_run_says_so_and_terraform_writes_its_file() {
    let unknown = "resource \"terraform_data\" \"late\" { input = random_id.a.hex }";
    for (more, setting, cause) in [
        ("", "OUTRIDER_NO_RELAY=1", "since OUTRIDER_NO_RELAY is set"),
        (unknown, "A=b", "since `terraform_data.late` has no provider"),
    ] {
        let folder = large_folder(more);
        (apply_in_workspace(&folder).args(["--env", setting]).finish().succeeds())
            .says(cause)
            .says("state is saved after each resource");
        assert!(!folder.read("gates/sockets").contains(SERVED));
    }
}

#[test]
fn an_engine_that_cannot_reach_the_agents_backend_applies_once_on_the_file() {
    let folder = large_folder("");
    let mut apply = apply_in_workspace(&folder);
    apply.args(["--env", "CONSUL_HTTP_TOKEN_FILE=/missing"]);

    let applied = apply.finish().succeeds().says("it is started again on a state file");

    assert_eq!(applied.output().matches("random_id.a: Creating...").count(), 1);
}

#[test]
fn a_large_plan_is_stale_once_a_hook_has_changed_the_state() {
    let folder = large_folder("");
    folder.hook(
        "pre-apply",
        "sed -i 's/\"serial\": /&1/' $TMPDIR/../state/workspaces/big/terraform.tfstate",
    );
    (apply_in_workspace(&folder).finish().exits(1))
        .says("Saved plan is stale")
        .never_says("Creating...");
}

#[test]
fn tofu_without_its_messages_is_not_held_up_and_says_what_that_costs() {
    let folder = Folder::with("resource \"random_password\" \"a\" {\n  count = 4\n  length = 8\n}");
    let mut apply = folder.apply();
    apply.args(["--engine", "tofu", "--env", "TF_CLI_ARGS_apply=-concise"]);
    apply.finish().succeeds().says("`-concise` hides").says("state is saved at most every 20 s");
}
