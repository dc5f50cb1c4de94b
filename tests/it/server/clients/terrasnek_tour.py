"""Calls whatever terrasnek offers for the features that Outrider has."""

import base64
import hashlib
import json
import pathlib

import requests
from common import ADDRESS, GIT_HOST, GIT_TOKEN, RECEIVER, SIGNING_KEY, TOKEN, agent, eventually, refusal
from provider_wire import link, links, resource
from samples import CONFIGURATION, POLICY_SET, SSH_KEY, archive_of, main_tf_in
from terrasnek.api import TFC

ORG = "default"
# Without `skip_version_check` it would call its package index.
tfc = TFC(TOKEN, url=ADDRESS, skip_version_check=True)
tfc.set_org(ORG)


def body(kind, attributes=None, **relationships):
    return {"data": resource(kind, attributes, **relationships)}


def id_of(document):
    return document["data"]["id"]


def get(document, name="name"):
    return document["data"]["attributes"][name]


def related(document, name):
    return document["data"]["relationships"][name]["data"]


def each(document, name="name"):
    return [item["attributes"][name] for item in document["data"]]


def where(*keys_and_value):
    return {"keys": keys_and_value[:-1], "value": keys_and_value[-1]}


def new_workspace(name, **attributes):
    return id_of(tfc.workspaces.create(body("workspaces", {"name": name} | attributes)))


def organization():
    assert each(tfc.orgs.list_all()) == [get(tfc.orgs.show(ORG))] == [ORG]
    assert get(tfc.orgs.update(ORG, body("organizations", {"name": ORG}))) == ORG
    assert get(tfc.orgs.entitlements(ORG), "agents")
    with refusal("no second organization"):
        tfc.orgs.destroy(ORG)
    with refusal("no invitations"):
        tfc.org_memberships.list_for_org()
    with refusal("no tokens of an organization"):
        tfc.org_tokens.create()


def projects_and_workspaces():
    project = id_of(tfc.projects.create(body("projects", {"name": "shop"})))
    tfc.projects.update(project, body("projects", {"name": "store"}))
    assert each(tfc.projects.list_all(query="sto")) == [get(tfc.projects.show(project))] == ["store"]
    one, other = new_workspace("one"), new_workspace("other")
    others = {"data": links("workspaces", [other])}
    tfc.projects.move_workspaces_into_project(project, others)
    assert each(tfc.workspaces.list_all(filters=[where("project", "id", project)])) == ["other"]
    first_page = tfc.workspaces.list(page_size=1, search={"name": "o"})
    next_page = requests.get(first_page["links"]["next"], headers={"Authorization": f"Bearer {TOKEN}"}).json()
    assert (each(first_page), each(next_page), next_page["links"]["next"]) == (["one"], ["other"], None)
    tfc.workspaces.update(body("workspaces", {"description": "The first"}), workspace_name="one")
    shown = tfc.workspaces.show(workspace_id=one, include=["current_run"])
    assert (get(shown, "description"), related(shown, "current-run")) == ("The first", None)

    assert get(tfc.workspaces.lock(one, {"reason": "a test"}), "locked")
    assert not get(tfc.workspaces.unlock(one), "locked")
    tfc.workspaces.lock(one, {"reason": "again"})
    assert not get(tfc.workspaces.force_unlock(one), "locked")
    tfc.workspaces.add_remote_state_consumers(one, others)
    tfc.workspaces.replace_remote_state_consumers(one, others)
    assert each(tfc.workspaces.get_remote_state_consumers(one)) == ["other"]
    tfc.workspaces.delete_remote_state_consumers(one, others)

    trigger = id_of(tfc.run_triggers.create(other, body("run-triggers", sourceable=link("workspaces", one))))
    assert each(tfc.run_triggers.list_all(one, [where("run-trigger", "type", "outbound")]), "workspace-name") == [
        "other"
    ]
    assert related(tfc.run_triggers.show(trigger), "sourceable")["id"] == one
    tfc.run_triggers.destroy(trigger)

    tfc.workspaces.add_tags(one, {"data": [resource("tags", {"name": name}) for name in ("blue", "red")]})
    blue, red = (link("tags", tag["id"]) for tag in tfc.workspaces.list_all_tags(one)["data"])
    tfc.org_tags.add_workspaces_to_tag(blue["id"], others)
    assert each(tfc.org_tags.list_tags(), "instance-count") == [2, 1]
    tfc.workspaces.remove_tags(one, {"data": [red]})
    tfc.org_tags.delete_tags({"data": [blue]})
    assert each(tfc.workspaces.list_tags(one)) == []

    key = id_of(tfc.ssh_keys.create(body("ssh-keys", {"name": "key", "value": SSH_KEY})))
    tfc.ssh_keys.update(key, body("ssh-keys", {"name": "modules"}))
    assert each(tfc.ssh_keys.list()) == [get(tfc.ssh_keys.show(key))] == ["modules"]
    assert related(tfc.workspaces.assign_ssh_key(one, body("workspaces", {"id": key})), "ssh-key")["id"] == key
    tfc.workspaces.unassign_ssh_key(one, body("workspaces", {"id": None}))
    tfc.ssh_keys.destroy(key)

    hooks, kind = tfc.notification_configs, "notification-configurations"
    settings = {"name": "hook", "destination_type": "generic", "enabled": True, "url": RECEIVER, "token": SIGNING_KEY}
    hook = id_of(hooks.create(one, body(kind, settings)))
    hooks.update(hook, body(kind, {"name": "alarm"}))
    assert each(hooks.list(one)) == [get(hooks.show(hook))] == [get(hooks.verify(hook))] == ["alarm"]
    hooks.destroy(hook)
    tfc.workspaces.destroy(workspace_name="one")
    tfc.workspaces.safe_destroy(workspace_id=other)
    tfc.projects.destroy(project)


def variables():
    workspace = new_workspace("configured")
    new, old = body("vars", {"value": "new"}), {"value": "old", "category": "env"}
    own = id_of(tfc.workspace_vars.create(workspace, body("vars", {"key": "A"} | old)))
    other = id_of(tfc.vars.create(body("vars", {"key": "B"} | old, workspace=link("workspaces", workspace))))
    tfc.workspace_vars.update(workspace, own, new)
    tfc.vars.update(other, new)
    assert each(tfc.workspace_vars.list(workspace), "value") == ["new", "new"]
    assert each(tfc.vars.list("configured"), "key") == each(tfc.vars.list(), "key") == ["A", "B"]
    tfc.workspace_vars.destroy(workspace, own)
    tfc.vars.destroy(other)

    sets, workspaces = tfc.var_sets, {"data": links("workspaces", [workspace])}
    with refusal("`key`"):
        sets.create(body("varsets", {"name": "set"}, vars=[resource("vars", {"key": "no key"} | old)]))
    shared = id_of(sets.create(body("varsets", {"name": "set"}, vars=[resource("vars", {"key": "A"} | old)])))
    sets.update(shared, body("varsets", {"name": "shared"}))
    member = id_of(sets.add_var_to_varset(shared, body("vars", {"key": "B"} | old)))
    sets.update_var_in_varset(shared, member, new)
    assert each(sets.list_vars_in_varset(shared), "value") == ["old", "new"]
    sets.delete_var_from_varset(shared, member)
    sets.apply_varset_to_workspace(shared, workspaces)
    assert each(sets.list_all_for_workspace(workspace)) == each(sets.list_all_for_org()) == ["shared"]
    sets.remove_varset_from_workspace(shared, workspaces)
    projects = {"data": links("projects", ["prj-default"])}
    sets.apply_varset_to_project(shared, projects)
    assert related(sets.show(shared), "projects") == projects["data"]
    sets.remove_varset_from_project(shared, projects)
    assert each(sets.list_for_workspace(workspace)) == []
    sets.destroy(shared)
    tfc.workspaces.destroy(workspace_id=workspace)


def users_and_teams():
    users, user = tfc.admin_users, tfc.admin_users.list(query="member")["data"][0]["id"]
    assert (get(tfc.account.show(), "username"), get(tfc.users.show(user), "username")) == ("admin", "member")
    assert get(users.suspend(user), "is-suspended") and not get(users.unsuspend(user), "is-suspended")
    assert get(users.grant_admin(user), "is-admin") and not get(users.revoke_admin(user), "is-admin")
    token = id_of(tfc.user_tokens.create(user, body("authentication-tokens", {"description": "laptop"})))
    assert get(tfc.user_tokens.show(token), "description") in each(tfc.user_tokens.list(user), "description")
    tfc.user_tokens.destroy(token)

    team, members = id_of(tfc.teams.create(body("teams", {"name": "team"}))), {"data": links("users", ["member"])}
    tfc.teams.update(team, body("teams", {"name": "crew"}))
    tfc.team_memberships.add_user_to_team(team, members)
    assert [it["id"] for it in tfc.teams.list_all(include=["users"])["included"]] == [user]
    tfc.team_memberships.remove_user_from_team(team, members)
    assert get(tfc.teams.show(team), "users-count") == 0
    assert get(tfc.team_tokens.create(team), "token")
    tfc.team_tokens.destroy(team)

    workspace, to_team = new_workspace("guarded"), link("teams", team)
    on_workspaces, on_projects = tfc.team_access, tfc.project_team_access
    for kind, place, grants, add, remove in [
        ("workspace", workspace, on_workspaces, "add_team_access", "remove_team_access"),
        ("project", "prj-default", on_projects, "add_project_team_access", "remove_project_team_access"),
    ]:
        new = body(f"team-{kind}s", {"access": "read"}, team=to_team, **{kind: link(f"{kind}s", place)})
        grant = id_of(getattr(grants, add)(new))
        grants.update(grant, body(f"team-{kind}s", {"access": "admin"}))
        assert each(grants.list([where(kind, "id", place)]), "access") == [get(grants.show(grant), "access")]
        getattr(grants, remove)(grant)
    tfc.teams.destroy(team)
    users.destroy(user)
    tfc.workspaces.destroy(workspace_id=workspace)
    assert "team" in [event["resource"]["type"] for event in tfc.audit_trails.list_all()["data"]]


def repositories():
    urls = {"http-url": GIT_HOST, "api-url": f"{GIT_HOST}/api/v3"}
    attributes = urls | {"service-provider": "github_enterprise", "oauth-token-string": GIT_TOKEN}
    host = id_of(tfc.oauth_clients.create(body("oauth-clients", attributes)))
    assert get(tfc.oauth_clients.update(host, body("oauth-clients", {"name": "hub"}))) == "hub"
    assert each(tfc.oauth_clients.list()) == [get(tfc.oauth_clients.show(host))]
    (token,) = tfc.oauth_tokens.list(host)["data"]
    assert id_of(tfc.oauth_tokens.show(token["id"])) == token["id"]
    workspace = new_workspace("followed", vcs_repo={"identifier": "acme/infra", "oauth-token-id": token["id"]})
    assert get(tfc.workspaces.show(workspace_id=workspace), "vcs-repo")["identifier"] == "acme/infra"
    tfc.workspaces.destroy(workspace_id=workspace)
    tfc.oauth_clients.destroy(host)


def modules():
    registry, archive = tfc.registry_modules, pathlib.Path("module.tar.gz")
    registry.create(body("registry-modules", {"name": "network", "provider": "aws", "registry_name": "private"}))
    archive.write_bytes(archive_of({"main.tf": CONFIGURATION}))
    for number in "1.0.0", "1.1.0":
        version = registry.create_version("network", "aws", body("registry-module-versions", {"version": number}))
        registry.upload_version(archive, version["data"]["links"]["upload"])
    assert each(registry.list_all()) == [get(registry.show("network", "aws"))] == ["network"]
    assert registry.get("network", "aws", "1.1.0")["version"] == "1.1.0"
    assert registry.list_latest_version_specific_provider("network", "aws")["version"] == "1.1.0"
    for found in registry.search("netw"), registry.list_latest_version_all_providers("network", offset=0, limit=5):
        assert [module["version"] for module in found["modules"]] == ["1.1.0"]
    registry.download_latest_source("network", "aws", archive)
    registry.download_version_source("network", "aws", "1.1.0", archive)
    assert main_tf_in(archive.read_bytes()) == CONFIGURATION
    registry.destroy("network", provider="aws", version="1.0.0")
    assert registry.list_versions("network", "aws")["modules"][0]["versions"] == [{"version": "1.1.0"}]
    registry.destroy("network")
    assert each(registry.list()) == []


def runs_and_states():
    pool = id_of(tfc.agents.create_pool(body("agent-pools", {"name": "pool"})))
    tfc.agents.update(pool, body("agent-pools", {"name": "private"}))
    assert each(tfc.agents.list_pools()) == ["default", get(tfc.agents.show_pool(pool))]
    token = tfc.agent_tokens.create(pool, body("authentication-tokens", {"description": "its agents"}))
    assert each(tfc.agent_tokens.list(pool), "description") == [get(tfc.agent_tokens.show(id_of(token)), "description")]
    workspace = new_workspace("app", execution_mode="agent", agent_pool_id=pool)

    uploads = tfc.config_versions
    version = uploads.create(workspace, body("configuration-versions", {"auto_queue_runs": False}))
    uploads.upload_from_string(CONFIGURATION, get(version, "upload-url"))
    assert each(uploads.list_all(workspace), "status") == [get(uploads.show(id_of(version)), "status")] == ["uploaded"]

    def queue():
        values = [{"key": "sizes", "value": "[1, 2]"}, {"key": "region", "value": '"north"'}]
        return id_of(tfc.runs.create(body("runs", {"variables": values}, workspace=link("workspaces", workspace))))

    with agent(get(token, "token")):
        present = eventually(lambda: tfc.agents.list(pool, [where("last-ping-since", "2020-01-01T00:00:00Z")])["data"])
        assert get(tfc.agents.show(present[0]["id"]), "status") == "idle"
        run = queue()
    for url in uploads.download_version_files(id_of(version)), uploads.download_version_files(run_id=run):
        assert main_tf_in(requests.get(url).content) == CONFIGURATION
    planned = tfc.runs.show(run, include=["plan"])
    assert get(tfc.plans.show(related(planned, "plan")["id"]), "resource-additions") == 2
    tfc.plans.download_json("plan.json", run_id=run)
    with open("plan.json") as file:
        assert len(json.load(file)["resource_changes"]) == 2
    comment = id_of(tfc.comments.create_for_run(run, body("comments", {"body": "looks right"})))
    with agent(get(token, "token")):
        tfc.runs.apply(run, {"comment": "reviewed"})
    assert each(tfc.comments.list_for_run(run), "body") == [get(tfc.comments.show(comment), "body"), "reviewed"]
    assert "finished-at" in get(tfc.applies.show(related(planned, "apply")["id"]), "status-timestamps")

    states, outputs = tfc.state_versions, tfc.state_version_outputs
    state = states.get_current(workspace, include=["outputs"])
    assert get(state, "resources-processed") and get(tfc.workspaces.show("app"), "resource-count") == 2
    assert each(states.list_outputs(id_of(state))) == each(outputs.list(id_of(state))) == ["hidden", "summary"]
    hidden, summary = outputs.show_current_for_workspace(workspace)["data"]
    assert (get(outputs.show(hidden["id"]), "value"), summary["attributes"]["value"]) == ("unseen", "north-3")
    assert each(tfc.workspace_resources.list(workspace), "name-index") == ["0", "1"]
    assert each(tfc.workspaces.list_all_resources(workspace), "provider-type") == ["terraform_data"] * 2

    serial = get(states.show(id_of(state)), "serial")
    file = json.dumps(requests.get(get(state, "hosted-state-download-url")).json() | {"serial": serial + 1}).encode()
    pushed = {"serial": serial + 1, "md5": hashlib.md5(file).hexdigest(), "state": base64.b64encode(file).decode()}
    states.create(workspace, body("state-versions", pushed))
    states.rollback(workspace, body("state-versions", rollback_state_version=link("state-versions", id_of(state))))
    history = states.list_all([where("organization", "name", ORG), where("workspace", "name", "app")])
    assert each(history, "serial")[:3] == [serial + 2, serial + 1, serial]

    first, second = queue(), queue()
    tfc.runs.discard(second, {"comment": "one is enough"})
    tfc.runs.cancel(first, {"comment": "not now"})
    assert each(tfc.runs.list_all(workspace), "status") == ["discarded", "canceled", "applied"]
    tfc.workspaces.destroy(workspace_id=workspace)
    tfc.agent_tokens.destroy(id_of(token))
    tfc.agents.destroy_pool(pool)


def policies():
    sets, archive = tfc.policy_sets, pathlib.Path("rules.tar.gz")
    rules = id_of(sets.create(body("policy-sets", {"name": "set", "kind": "opa"})))
    sets.update(rules, body("policy-sets", {"name": "rules"}))
    archive.write_bytes(archive_of(POLICY_SET))
    version = id_of(sets.create_policy_set_version(rules))
    sets.upload(archive, version)
    assert get(sets.show_policy_set_version(version), "status") == "ready"
    workspace = new_workspace("judged")
    workspaces, projects = {"data": links("workspaces", [workspace])}, {"data": links("projects", ["prj-default"])}
    for name, places, add, remove in [
        ("workspaces", workspaces, sets.attach_policy_set_to_workspaces, sets.detach_policy_set_from_workspaces),
        ("workspace-exclusions", workspaces, sets.exclude_workspaces, sets.reinclude_workspaces),
        ("projects", projects, sets.attach_policy_set_to_projects, sets.detach_policy_set_from_projects),
    ]:
        add(rules, places)
        assert related(sets.show(rules, include=[name]), name) == places["data"]
        remove(rules, places)
    sets.attach_policy_set_to_workspaces(rules, workspaces)
    assert each(sets.list_all(search={"name": "rul"})) == ["rules"]
    with refusal("no single policies"):
        tfc.policies.list()

    token = tfc.agent_tokens.create("apool-default", body("authentication-tokens", {"description": "an agent"}))
    with agent(get(token, "token")):
        upload = tfc.config_versions.create(workspace, body("configuration-versions"))
        tfc.config_versions.upload_from_string('resource "terraform_data" "a" {}', get(upload, "upload-url"))
    (check,) = tfc.policy_checks.list(tfc.runs.list(workspace)["data"][0]["id"])["data"]
    assert get(tfc.policy_checks.show(check["id"]), "status") == "soft_failed"
    with refusal("needs a reason"):
        tfc.policy_checks.override(check["id"])
    sets.destroy(rules)


for part in (
    organization,
    projects_and_workspaces,
    variables,
    users_and_teams,
    modules,
    runs_and_states,
    policies,
    repositories,
):
    part()
print("toured")
