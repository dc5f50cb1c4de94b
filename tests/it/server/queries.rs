//! A query parameter is honoured, or refused by name.

use serde_json::{Value, json};

use super::harness::*;
use crate::support::{Launch, tools};

const SCRIPT: &str = r#"
import datetime, os
from pytfe import TFEClient, TFEConfig
from pytfe.errors import TFEError
from pytfe.models import *
from pytfe.models.agent import AgentPoolIncludeOpt
from pytfe.models.state_version import StateVersionIncludeOpt

tfe = TFEClient(TFEConfig(address=os.environ["TFE_ADDRESS"], token=os.environ["TFE_TOKEN"]))

def same(found, wanted):
    assert found == wanted, (found, wanted)

def refused(name, call):
    try:
        call()
    except TFEError as error:
        assert name in str(error), error
    else:
        raise AssertionError(name + " was accepted")

def workspaces(**options):
    return [it.name for it in tfe.workspaces.list("default", WorkspaceListOptions(page_size=1, **options))]

same(workspaces(wildcard_name="pr-*"), ["pr-1", "pr-2"])
same(workspaces(wildcard_name="*-1"), ["apr-1", "pr-1"])
same(workspaces(wildcard_name="*R*2"), ["pr-2"])
same(workspaces(wildcard_name="pr"), [])
same(workspaces(wildcard_name="pr_*"), [])
same(workspaces(wildcard_name=""), [])
same(workspaces(search="PR-", wildcard_name="a*"), ["apr-1"])
same(workspaces(search="%"), [])
same(workspaces(tags="keep"), ["prod"])
same(workspaces(exclude_tags="keep", sort="-name"), ["pr-2", "pr-1", "apr-1"])
same(workspaces(current_run_status="planned,cost_estimated"), ["prod"])
same(workspaces(sort="-current-run.created-at")[:2], ["prod", "pr-1"])
same(workspaces(sort="-latest-change-at")[0], "prod")
[project] = tfe.projects.list("default", ProjectListOptions(name="Default Project"))
same(list(tfe.projects.list("default", ProjectListOptions(query="other"))), [])
same((workspaces(project_id=project.id), workspaces(project_id="prj-1")), (workspaces(), []))
refused("colour", lambda: workspaces(sort="colour"))

prod = tfe.workspaces.read_with_options(
    "prod", WorkspaceReadOptions(include=list(WorkspaceIncludeOpt)), organization="default")
same({it.name: it.value for it in prod.outputs}, {"big": 12345678901234567890123, "secret": None})
same((prod.current_run.message, prod.organization.name), ("Raise the limit", "default"))
same(prod.current_state_version.serial, 1)
same(prod.current_configuration_version.status, "uploaded")
same([it.name for it in tfe.workspaces.list_tags(prod.id, WorkspaceTagListOptions(query="ee"))], ["keep"])

def runs(**options):
    options = RunListForOrganizationOptions(page_size=1, **options)
    return [it.message for it in tfe.runs.list_for_organization("default", options)]

same(runs(workspace_names="pr-1"), ["tear down", "look"])
same(runs(workspace_names="PROD,nothing"), ["Raise the limit"])
same(runs(workspace_names="nothing"), [])
same(runs(status="planned,canceled"), ["Raise the limit", "look"])
same(runs(operation="destroy,plan_only"), ["tear down", "look"])
same(runs(operation="plan_and_apply"), ["Raise the limit"])
same(runs(status_group="final"), ["tear down", "look"])
same(runs(status_group="discardable"), ["Raise the limit"])
same(runs(status_group="final", status="planned"), [])
same(runs(basic="LIMIT"), ["Raise the limit"])
same(runs(basic=prod.current_run.id), ["Raise the limit"])
same(runs(user="dana"), ["look"])
same(runs(timeframe="2001"), [])
same(len(runs(timeframe="year", include=list(RunIncludeOpt))), 3)
refused("search[commit]", lambda: runs(commit="abc"))
refused("filter[source]", lambda: runs(source="tfe-ui"))
refused("aplied", lambda: runs(status="aplied"))
same([it.id for it in tfe.runs.list(prod.id, RunListOptions(include=list(RunIncludeOpt)))], [prod.current_run.id])
same(list(tfe.runs.list(prod.id, RunListOptions(status="applied"))), [])
run = tfe.runs.read_with_options(prod.current_run.id, RunReadOptions(include=list(RunIncludeOpt)))
same((run.created_by.username, run.workspace.name, run.apply.status), ("admin", "prod", "pending"))

state = tfe.state_versions.read_current_with_options(
    prod.id, StateVersionCurrentOptions(include=list(StateVersionIncludeOpt)))
same(sorted(it["type"] for it in state.included), ["state-version-outputs"] * 2 + ["users"])

for name in ["b", "a"]:
    tfe.agent_pools.create("default", AgentPoolCreateOptions(name=name))
    shared = tfe.variable_sets.create("default", VariableSetCreateOptions(name="set " + name, global_=False))
pools = lambda **options: [it.name for it in tfe.agent_pools.list("default", AgentPoolListOptions(**options))]
same(pools(sort="-name"), ["default", "b", "a"])
same(pools(sort="created-at"), ["default", "b", "a"])
assert not list(pools(allowed_project_name="p"))
pool = tfe.agent_pools.read("apool-default", AgentPoolReadOptions(include=list(AgentPoolIncludeOpt)))
same([it.name for it in pool.workspaces], ["apr-1", "pr-1", "pr-2", "prod"])

tfe.variable_sets.update_workspaces(shared.id, VariableSetUpdateWorkspacesOptions(workspaces=[prod]))
tfe.variable_set_variables.create(shared.id, VariableSetVariableCreateOptions(
    key="k", value="hunter2", sensitive=True, category="env"))
same([it.name for it in tfe.variable_sets.list("default", VariableSetListOptions(query="T B"))], ["set b"])
same(list(tfe.variable_sets.list_for_workspace(prod.id, VariableSetListOptions(query="b"))), [])
shared = tfe.variable_sets.read(shared.id, VariableSetReadOptions(include=list(VariableSetIncludeOpt)))
same(([it.name for it in shared.workspaces], [(it.key, it.value) for it in shared.vars]), (["prod"], [("k", None)]))

users = lambda **options: [it.username for it in tfe.admin.users.list(AdminUserListOptions(**options))]
same((users(administrators=False), users(suspended=True)), (["dana"], []))

update = lambda **options: tfe.workspaces.update_by_id(prod.id, WorkspaceUpdateOptions(name="prod", **options))
assert update(allow_destroy_plan=False, hyok_enabled=False, source_name=None).allow_destroy_plan is False
refused("project", lambda: update(project=Project(id="prj-1")))
refused("oauth-token-id", lambda: update(vcs_repo=VCSRepoOptions(identifier="a/b", oauth_token_id="ot-1")))
same(update(operations=False).execution_mode, "local")
print("all as asked")
"#;

fn state_with_outputs() -> &'static str {
    r#"{"version": 4, "lineage": "l", "serial": 1, "outputs": {
        "big": {"type": "number", "value": 12345678901234567890123},
        "secret": {"type": "string", "value": "hunter2", "sensitive": true}}}"#
}

#[test]
fn pytfe_gets_what_it_filters_sorts_and_includes() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let [prod, review, ..] = ["prod", "pr-1", "pr-2", "apr-1"].map(|name| api.workspace(name));
    api.update(&format!("workspaces/{prod}"), json!({"tag-names": ["keep", "other"]})).is(200);
    api.write_state(&prod, state_with_outputs(), false).is(200);
    let dana = api.user("dana", json!({"pr-*": "plan"}));
    let look = dana.queue(&review, json!({"plan-only": true, "message": "look"}));
    api.act(&look, "cancel").is(202);
    let destroy = api.queue(&review, json!({"is-destroy": true, "message": "tear down"}));
    site.pool_agent().claim(&destroy, "plan").finish();
    api.act(&destroy, "discard").is(202);
    let raise = api.queue(&prod, json!({"message": "Raise the limit"}));
    site.pool_agent().claim(&raise, "plan").finish();

    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.args(["-c", SCRIPT]).env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &api.token);
    python.finish().succeeds().says("all as asked");
}

#[test]
fn every_route_refuses_what_it_does_not_take() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let routes = api.get("meta/routes").is(200).json();
    let mut tried = 0;
    for route in routes["data"].as_array().unwrap() {
        let path = text(&route["path"]).replace("{org}", "default").replace("{workspace}", &app);
        let Some(path) = path.strip_prefix("/api/v2/").filter(|it| !it.contains('{')) else {
            continue;
        };
        for (query, name) in
            [("filter[x]=y", "filter[x]"), ("search[x]=y", "search[x]"), ("include=x", "include")]
        {
            let method = text(&route["method"]).parse().unwrap();
            Reply::to(api.request(method, &format!("{path}?{query}"))).is(400).says(name);
        }
        tried += 1;
    }
    assert!(tried > 50, "{tried}");

    let list = |query: &str| api.get(&format!("organizations/default/workspaces?{query}"));
    list("name=other").is(400).says("`name`").says("search[name]");
    list("search[name]=a&search[name]=b").is(400).says("repeated");
    list("filter[tagged][0][value]=a").is(400).says("filter[tagged][0][key]");
    list("search[name]=%00other").is(422).says("NUL");
    list("include=current_run.workspace.current_run.plan").is(400).says("at most 3");
    api.get("organizations/default/ssh-keys?sort=name").is(400).says("`sort`");
    api.get(&format!("workspaces/{app}/vars?filter[category]=envs")).is(400).says("envs");
    api.delete(&format!("workspaces/{app}?dry-run=true")).is(400).says("dry-run");
    assert_eq!(
        list("filter[project][id]=&_=1&fields[workspace]=name").is(200).each("name"),
        ["app"]
    );
    api.get(&format!("workspaces/{app}?cache=1")).is(200);
}

#[test]
fn include_shows_no_more_than_the_routes_of_its_resources() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.workspace("hidden");
    api.write_state(&app, state_with_outputs(), false).is(200);
    api.create("organizations/default/varsets", json!({"name": "s", "global": true})).is(201);
    let reader = api.user("reader", json!({"app": "read"}));

    reader.get(&format!("workspaces/{app}?include=current_state_version")).is(403).says("`plan`");
    reader.get(&format!("workspaces/{app}/varsets?include=vars")).is(403).says("operator");
    let outputs = reader.get(&format!("workspaces/{app}?include=outputs")).is(200).says("secret");
    assert!(!outputs.text.contains("hunter2"));
    let pool = reader.get("agent-pools/apool-default?include=workspaces").is(200).says(&app);
    assert!(!pool.text.contains("hidden"));
}

#[test]
fn a_search_counts_and_pages_a_long_history() {
    let mut site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let run = api.queue(&app, json!({"plan-only": true, "message": "number-0"}));
    api.act(&run, "cancel").is(202);
    // All copies have one time, so only their positions order them.
    site.sql(&format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)
         INSERT INTO runs (id, workspace_id, position, created_at, is_final, queues, body)
         SELECT 'run-' || i, workspace_id, 100 + i, created_at, 1, 0, REPLACE(REPLACE(REPLACE(body,
             '{run}', 'run-' || i), 'number-0', 'number-' || i || '-of'),
             '\"position\":' || position, '\"position\":' || (100 + i))
         FROM runs, n"
    ));
    // The copies lack the columns of lists, as an earlier release's rows do, until a server starts.
    site.restart();
    let api = &site.api;
    let query = "search[basic]=00-of&page[size]=4&page[number]=2";
    let page = api.get(&format!("workspaces/{app}/runs?{query}")).is(200);
    let wanted = [700, 600, 500, 400].map(|number| Value::from(format!("number-{number}-of")));
    assert_eq!(page.each("message"), wanted);
    assert_eq!(page.json()["meta"]["pagination"]["total-count"], 11);
    let all = api.get("organizations/default/runs?filter[status]=canceled").is(200);
    assert_eq!(all.json()["meta"]["pagination"]["total-count"], 1101);
}

const WORKSPACES: &str = "organizations/default/workspaces";

#[test]
fn names_sort_by_their_bytes_and_rights_match_them_exactly() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    for name in ["b", "a_1", "aa", "B-2", "a-1", "Z"] {
        api.queue(&api.workspace(name), json!({"message": name}));
    }
    assert_eq!(api.get(WORKSPACES).each("name"), ["B-2", "Z", "a-1", "a_1", "aa", "b"]);
    let by_age = api.get(&format!("{WORKSPACES}?sort=-created-at&page[size]=2&page[number]=2"));
    assert_eq!(by_age.each("name"), ["B-2", "aa"]);

    let mut rights = json!({"a_*": "read", "b*": "plan", "z": "admin"});
    for number in 0..997 {
        rights[format!("other-{number}-*")] = json!("read");
    }
    let reader = api.user("reader", rights);
    let page = reader.get(&format!("{WORKSPACES}?page[size]=1")).is(200);
    assert_eq!(page.each("name"), ["a_1"]);
    assert_eq!(page.json()["meta"]["pagination"]["total-count"], 2);
    assert_eq!(reader.get("organizations/default/runs").is(200).each("message"), ["a_1", "b"]);
    assert!(api.user("nobody", json!({})).get(WORKSPACES).is(200).each("name").is_empty());
}

#[test]
fn searches_ignore_the_case_of_any_letter_and_tags_do_not() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let app = api.create(WORKSPACES, json!({"name": "app", "tag-names": ["Éa", "b"]})).is(201).id();
    api.create(WORKSPACES, json!({"name": "other", "tag-names": ["b"]})).is(201);
    let names = |query: &str| api.get(&format!("{WORKSPACES}?{query}")).is(200).each("name");
    assert_eq!(names("search[tags]=b,Éa,b"), ["app"]);
    assert!(names("search[tags]=éa").is_empty());
    assert_eq!(names("search[exclude-tags]=Éa"), ["other"]);
    let many = Vec::from_iter((0..2000).map(|number| number.to_string())).join(",");
    assert_eq!(names(&format!("search[exclude-tags]={many}")), ["app", "other"]);

    api.queue(&app, json!({"message": "\0 ÜBER 100%"}));
    let runs = |text| api.get(&format!("workspaces/{app}/runs?search[basic]={text}")).is(200);
    assert_eq!(runs("über").each("message").len(), 1);
    assert!(runs("1%25").each("message").is_empty());
}

#[test]
fn a_start_indexes_what_an_earlier_release_has_changed() {
    let mut site = Site::without_agents(&[]);
    let app = site.api.create(WORKSPACES, json!({"name": "app", "tag-names": ["before"]})).id();
    let run = site.api.queue(&app, json!({"plan-only": true}));
    site.kill();
    site.sql(
        "UPDATE workspaces SET revision = revision + 1, body = REPLACE(body, 'before', 'after')",
    );
    site.sql("UPDATE runs SET is_final = 1, body = REPLACE(body, 'plan_queued', 'canceled')");
    site.resume();

    let names = |query: &str| site.api.get(&format!("{WORKSPACES}?{query}")).is(200).each("name");
    assert_eq!(names("search[tags]=after"), ["app"]);
    assert!(names("search[tags]=before").is_empty());
    site.api.get("organizations/default/runs?filter[status]=canceled").says(&run);
}
