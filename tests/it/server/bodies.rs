//! An attribute or a relationship in a request is honoured, or refused by name.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::{Launch, tools};

fn patch(api: &Api, path: &str, document: &Value) -> Reply {
    Reply::to(api.request(Method::PATCH, path).json(document))
}

#[test]
fn every_resource_refuses_what_it_does_not_read_and_takes_back_what_it_showed() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let of_app = |tail: &str| format!("workspaces/{app}/{tail}");
    let of_all = |tail: &str| format!("organizations/default/{tail}");
    let hook = json!({"name": "n", "url": "http://127.0.0.1:9/"});
    for (collection, attributes, home) in [
        (of_all("workspaces"), json!({"name": "n"}), Some("workspaces".to_owned())),
        (of_all("agent-pools"), json!({"name": "n"}), Some("agent-pools".to_owned())),
        (of_all("projects"), json!({"name": "n"}), Some("projects".to_owned())),
        (of_all("teams"), json!({"name": "n"}), Some("teams".to_owned())),
        (of_all("varsets"), json!({"name": "n"}), Some("varsets".to_owned())),
        (of_app("vars"), json!({"key": "n"}), Some(of_app("vars"))),
        (of_app("notification-configurations"), hook, Some("notification-configurations".into())),
        ("admin/users".to_owned(), json!({"username": "n"}), Some("admin/users".to_owned())),
        ("users/admin/authentication-tokens".to_owned(), json!({}), None),
        (of_app("configuration-versions"), json!({}), None),
        (of_app("state-versions"), stamp(&state_file("l", 1, &[])), None),
    ] {
        let with = |member: &str, name: &str, value: Value| {
            let mut request = document(attributes.clone());
            request["data"][member][name] = value;
            api.post(&collection, request)
        };
        with("attributes", "colour", json!(false)).is(422).says("`colour`");
        with("relationships", "team", json!({"data": {"id": "t"}})).is(422).says("`team`");
        with("misplaced", "name", json!("n")).is(422).says("`data.misplaced`");
        let id = with("attributes", "unset", json!({"list": [], "text": ""})).is(201).id();

        let Some(path) = home.map(|home| format!("{home}/{id}")) else { continue };
        patch(api, &path, &api.get(&path).is(200).json()).is(200);
        api.update(&path, json!({"colour": "red"})).is(422).says("`colour`");
    }

    let queue = |attributes| api.post("runs", api.run_request(&app, b"", attributes));
    queue(json!({"target_addrs": ["a.b"]})).is(422).says("`target_addrs`");
    queue(json!({"variables": [{"key": "a", "value": "1", "category": "env"}]}))
        .is(422)
        .says("category");
    let run = queue(json!({"policy-paths": [], "allow-empty-apply": false})).is(201).id();
    api.post(&format!("runs/{run}/actions/cancel"), json!({"force": true})).is(422).says("`force`");
    api.create(&format!("runs/{run}/actions/cancel"), json!({"comment": "no"})).is(202);
    let set = json!({"data": {"attributes": {"name": "s"},
        "relationships": {"parent": {"data": {"type": "projects", "id": "prj-1"}}}}});
    api.post(&of_all("varsets"), set).is(422).says("prj-1");
}

#[test]
fn a_workspace_is_what_its_request_says() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let path = format!("workspaces/{app}");
    for (name, value) in [
        ("vcs-repo", json!({"identifier": "a/b"})),
        ("auto-destroy-at", json!("2030-01-01T00:00:00Z")),
        ("trigger-patterns", json!(["["])),
        ("hyok-enabled", json!(true)),
        ("auto_apply", json!(false)),
        ("locked", json!(true)),
    ] {
        api.update(&path, json!({name: value, "description": "changed"})).is(422).says(name);
    }
    assert_eq!(api.get(&path).attribute("description"), "");
    for (name, value) in [
        ("allow-destroy-plan", json!(false)),
        ("file-triggers-enabled", json!(false)),
        ("queue-all-runs", json!(true)),
        ("source-name", json!("a script")),
    ] {
        api.update(&path, json!({name: value})).is(200);
        assert_eq!(api.get(&path).attribute(name), value);
    }

    let pool = api.create("organizations/default/agent-pools", json!({"name": "p"})).id();
    let (in_pool, null) = (json!({"execution-mode": "agent", "agent-pool-id": pool}), Value::Null);
    for (attributes, mode, pool) in [
        (json!({"operations": false}), "local", &null),
        (json!({"operations": true}), "remote", &null),
        (in_pool.clone(), "agent", &json!(pool)),
        (json!({"operations": true}), "agent", &json!(pool)),
        (json!({"execution-mode": "remote"}), "remote", &null),
        (in_pool.clone(), "agent", &json!(pool)),
        (
            json!({"setting-overwrites": {"execution-mode": false, "agent-pool": false}}),
            "remote",
            &null,
        ),
        (json!({"execution-mode": "remote", "agent-pool-id": pool}), "agent", &json!(pool)),
        (json!({"execution-mode": "remote", "agent-pool-id": pool}), "agent", &json!(pool)),
    ] {
        let shown = api.update(&path, attributes.clone()).is(200);
        let place = [shown.attribute("execution-mode"), shown.attribute("agent-pool-id")];
        assert_eq!(place, [json!(mode), pool.clone()], "{attributes}");
    }
    let mut echo = api.get(&path).json();
    echo["data"]["attributes"]["execution-mode"] = "remote".into();
    patch(api, &path, &echo).is(422).says("agent-pool-id");
    api.update(&path, json!({"execution-mode": "agent", "operations": false})).is(422);
    let admin = api.user("owner", json!({"app": "admin"}));
    admin.update(&path, json!({"execution-mode": "remote"})).is(403).says("the pool");

    // The released `outrider` sends `remote` without meaning to leave the pool, so the pool stays.
    let released = api.request(Method::PATCH, &path).header("user-agent", "outrider/0.1.0");
    let shown = Reply::to(released.json(&document(json!({"execution-mode": "remote"})))).is(200);
    assert_eq!(shown.attribute("agent-pool-id"), json!(pool));
    for (user, flag, mode) in
        [(&admin, "local", "local"), (&admin, "remote", "agent"), (api, "remote", "remote")]
    {
        let mut update = site.scratch.outrider();
        update.args(["workspace", "update", "app", "--execution-mode", flag]);
        update.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &user.token);
        assert_eq!(update.finish().succeeds().output().contains("default pool"), mode == "remote");
        assert_eq!(api.get(&path).attribute("execution-mode"), mode);
    }
}

#[test]
fn a_workspace_that_allows_no_destroy_plan_gets_none() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let path = format!("workspaces/{app}");
    let queue = |attributes| api.post("runs", api.run_request(&app, b"", attributes));
    api.update(&path, json!({"allow-destroy-plan": false})).is(200);

    queue(json!({"is-destroy": true})).is(422).says("allow-destroy-plan");
    for engine in ENGINES {
        let destroy = site.project(engine, "app", "").run(&["destroy", "-auto-approve"]);
        destroy.exits(1).says("allow-destroy-plan");
    }
    for (key, value, status) in [
        ("TF_CLI_ARGS_plan", "-destroy", 422),
        ("TF_CLI_ARGS", "-no-color --\"destroy\"=T", 422),
        ("TF_CLI_ARGS_plan", "-destroy=false", 201),
        ("TF_CLI_ARGS_plan", "-var 'a=x -destroy'", 201),
    ] {
        let variable = json!({"key": key, "value": value, "category": "env"});
        let id = api.create(&format!("{path}/vars"), variable).is(201).id();
        queue(json!({"plan-only": true})).is(status);
        api.delete(&format!("{path}/vars/{id}")).is(204);
    }

    api.update(&path, json!({"allow-destroy-plan": true})).is(200);
    queue(json!({"is-destroy": true})).is(201);
}

#[test]
fn import_gets_the_variables_of_sets_and_other_clients_see_only_the_workspaces_own() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let set = json!({"name": "s", "global": true});
    let set = api.create("organizations/default/varsets", set).is(201).id();
    for key in ["shared", "own"] {
        let variable = json!({"key": key, "value": "of the set"});
        api.create(&format!("varsets/{set}/relationships/vars"), variable).is(201);
    }
    let main_tf = r#"
variable "shared" {}
variable "own" {}
resource "terraform_data" "a" { for_each = toset(["${var.shared}, ${var.own}"]) }
output "both" { value = "${var.shared}, ${var.own}" }
"#;
    for engine in ENGINES {
        let project = site.project(engine, engine, main_tf);
        let vars = format!("workspaces/{}/vars", api.workspace(engine));
        api.create(&vars, json!({"key": "own", "value": "its own"})).is(201);

        let address = r#"terraform_data.a["of the set, its own"]"#;
        project.run(&["import", "-input=false", address, "an-id"]).succeeds();

        project.run(&["output", "both"]).succeeds().says("of the set, its own");
        assert_eq!(api.get(&vars).each("key"), ["own"]);
    }
}

const PYTFE_WRITES: &str = r#"
import hashlib, json, os
from pytfe import TFEClient, TFEConfig
from pytfe.models import *
from pytfe.models.notification_configuration import *

tfe = TFEClient(TFEConfig(address=os.environ["TFE_ADDRESS"], token=os.environ["TFE_TOKEN"]))
workspaces = tfe.workspaces

def same(found, wanted):
    assert found == wanted, (found, wanted)

other = workspaces.create("default", WorkspaceCreateOptions(name="other"))
app = workspaces.create("default", WorkspaceCreateOptions(
    name="app", execution_mode="remote", queue_all_runs=False, trigger_prefixes=[],
    tags=[Tag(name="a")], tag_bindings=[TagBinding(key="k", value="v")]))
workspaces.remove_vcs_connection_by_id(app.id)
workspaces.add_tags(app.id, WorkspaceAddTagsOptions(tags=[Tag(name="b")]))
workspaces.remove_tags(app.id, WorkspaceRemoveTagsOptions(tags=[Tag(name="a")]))
same([it.name for it in workspaces.list_tags(app.id)], ["b"])
bound = WorkspaceListOptions(tag_bindings=[TagBinding(key="k", value="v")])
same([it.name for it in workspaces.list("default", bound)], ["app"])
workspaces.delete_all_tag_bindings(app.id)
same(list(workspaces.list("default", bound)), [])
workspaces.add_remote_state_consumers(app.id, WorkspaceAddRemoteStateConsumersOptions(workspaces=[other]))
same([it.name for it in workspaces.list_remote_state_consumers(app.id)], ["other"])

state = json.dumps({"version": 4, "lineage": "l", "serial": 1}).encode()
workspaces.lock(app.id, WorkspaceLockOptions(reason="upload"))
tfe.state_versions.upload(app.id, raw_state=state, options=StateVersionCreateOptions(
    serial=1, lineage="l", md5=hashlib.md5(state).hexdigest()))
workspaces.unlock(app.id)
same(tfe.state_versions.download_current(app.id), state)

variable = tfe.variables.create(app.id, VariableCreateOptions(key="a", value="b", category="env"))
same(tfe.variables.update(app.id, variable.id, VariableUpdateOptions(value="c")).value, "c")
shared = tfe.variable_sets.create("default", VariableSetCreateOptions(
    name="s", global_=False, parent=Parent(organization=Organization(id="default"))))
tfe.variable_sets.apply_to_workspaces(shared.id, VariableSetApplyToWorkspacesOptions(workspaces=[app]))
same([it.name for it in tfe.variable_sets.list_for_workspace(app.id)], ["s"])
pool = tfe.agent_pools.create("default", AgentPoolCreateOptions(
    name="p", organization_scoped=False, allowed_workspace_ids=[app.id]))
same(tfe.agent_pools.update(pool.id, AgentPoolUpdateOptions(name="q")).name, "q")
hook = tfe.notification_configurations.create(app.id, NotificationConfigurationCreateOptions(
    destination_type=NotificationDestinationType.GENERIC, enabled=False, name="h",
    url=os.environ["TFE_ADDRESS"], triggers=[NotificationTriggerType.ERRORED]))
same(tfe.notification_configurations.update(hook.id, NotificationConfigurationUpdateOptions(name="i")).name, "i")

version = tfe.configuration_versions.create(app.id, ConfigurationVersionCreateOptions(auto_queue_runs=False))
tfe.configuration_versions.upload(version.upload_url, os.environ["CONFIGURATION"])
run = tfe.runs.create(RunCreateOptions(
    workspace=Workspace(id=app.id), configuration_version=ConfigurationVersion(id=version.id),
    is_destroy=False, refresh=True, target_addrs=["a.b"], variables=[RunVariable(key="a", value="1")]))
tfe.runs.cancel(run.id, RunCancelOptions(comment="no"))
same(tfe.runs.read(run.id).status, "canceled")
print("all accepted")
"#;

#[test]
fn what_pytfe_sends_by_itself_is_not_refused() {
    let site = Site::without_agents(&[]);
    site.scratch.write("configuration/main.tf", "");
    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.args(["-c", PYTFE_WRITES]).env("CONFIGURATION", site.scratch.path("configuration"));
    python.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &site.api.token);
    python.finish().succeeds().says("all accepted");
}
