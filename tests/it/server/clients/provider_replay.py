"""Replays the `tfe` provider: first on the example whose path is the argument, then on its other arguments."""

import os
import re
import sys

import provider_resources as tfe
from provider_wire import Client, NotFound, Refused, resource
from samples import POLICY_SET, SSH_KEY

ORGANIZATION = "acme"
api = Client()
made = []


def plan():
    """Refreshes every resource, and fails on any change that the provider would then plan."""
    for it in made:
        state = it.read()
        wanted = {name: value for name, value in it.config.items() if name not in it.unread}
        changes = {name: (state[name], value) for name, value in wanted.items() if state[name] != value}
        assert not changes, f"{it.name} would change: {changes}"
        assert state.get("organization", ORGANIZATION) == ORGANIZATION, f"{it.name} would be replaced"
        assert it.import_id() == it.id, f"an import of {it.name} finds something else"


def create(kind, /, **config):
    it = kind(api, ORGANIZATION, config)
    it.create()
    it.arguments = set(config)
    made.append(it)
    return it


def update(it, without=(), **changes):
    old = it.config
    it.config = it.defaults | {name: value for name, value in old.items() if name not in without} | changes
    it.update(old)
    plan()


def destroy():
    while made:
        it = made.pop()
        it.delete()
        try:
            it.read()
        except NotFound:
            continue
        assert not it.disappears, f"{it.name} is still there"


def refuses(words, kind, /, **config):
    try:
        kind(api, ORGANIZATION, config).create()
    except Refused as refusal:
        assert words in str(refusal), refusal
    else:
        raise AssertionError(f"{kind.name} with {config} was accepted")


def example():
    team = create(tfe.Team, name="developers")
    for name in "development", "staging", "production":
        auto_apply, access = (False, "read") if name == "production" else (True, "write")
        project = create(tfe.Project, name=name, tags={"environment": name})
        pool = create(tfe.AgentPool, name=name, organization_scoped=False)
        create(tfe.AllowedProjects, agent_pool_id=pool.id, allowed_project_ids={project.id})
        create(tfe.AgentToken, agent_pool_id=pool.id, description=f"The agents of {name}")
        network, app = (create(tfe.Workspace, name=f"{name}-{it}", project_id=project.id) for it in ("network", "app"))
        settings = {"execution_mode": "agent", "agent_pool_id": pool.id, "auto_apply": auto_apply}
        create(tfe.WorkspaceSettings, workspace_id=network.id, remote_state_consumer_ids={app.id}, **settings)
        create(tfe.WorkspaceSettings, workspace_id=app.id, **settings)
        create(tfe.RunTrigger, workspace_id=app.id, sourceable_id=network.id)
        variables = create(tfe.VariableSet, name=name)
        create(tfe.ProjectVariableSet, project_id=project.id, variable_set_id=variables.id)
        create(tfe.Variable, variable_set_id=variables.id, category="terraform", key="environment", value=name)
        create(tfe.TeamProjectAccess, team_id=team.id, project_id=project.id, access=access)
    plan()

    with open(sys.argv[1]) as file:
        blocks = re.findall(r'^resource "(\w+)" "\w+" {(.*?)^}', file.read(), re.DOTALL | re.MULTILINE)
    arguments = {(kind, frozenset(re.findall(r"^  (\w+) +=", body, re.MULTILINE))) for kind, body in blocks}
    shipped = {(kind, names - {"for_each", "depends_on"}) for kind, names in arguments}
    replayed = {(it.name, frozenset(it.arguments)) for it in made}
    assert shipped == replayed, f"the example and its replay differ: {shipped ^ replayed}"
    refuses("pool", tfe.Workspace, name="outsider", execution_mode="agent", agent_pool_id=pool.id)


def pools():
    pool = create(tfe.AgentPool, name="edge")
    first, second = (create(tfe.Workspace, name=name) for name in ("first", "second"))
    update(pool, name="branch-office", organization_scoped=False)
    allowed = create(tfe.AllowedWorkspaces, agent_pool_id=pool.id, allowed_workspace_ids={first.id})
    update(allowed, allowed_workspace_ids={first.id, second.id})
    settings = create(tfe.WorkspaceSettings, workspace_id=first.id, execution_mode="agent", agent_pool_id=pool.id)
    update(settings, remote_state_consumer_ids={second.id}, tags={"tier": "1"}, assessments_enabled=True)
    update(settings, without=["agent_pool_id"], execution_mode="local", remote_state_consumer_ids=set())
    update(settings, without=["execution_mode"], project_remote_state=True)
    update(settings, project_remote_state=False, global_remote_state=True)


def workspaces():
    project = create(tfe.Project, name="shop", description="Sells", tags={"owner": "sales", "tier": "2"})
    key = {"name": "modules", "value": SSH_KEY}
    key = api.one("POST", f"organizations/{ORGANIZATION}/ssh-keys", resource("ssh-keys", key)).id
    opposites = {name: not value for name, value in tfe.Workspace.always_sent.items() if type(value) is bool}
    workspace = create(
        tfe.Workspace,
        **opposites,
        name="till",
        description="Takes money",
        project_id=project.id,
        working_directory="till",
        terraform_version="~> 1.11.0",
        source_name="a script",
        source_url="https://example.com/script",
        ssh_key_id=key,
        tag_names={"a", "b"},
        tags={"tier": "1"},
    )
    plan()
    state = workspace.read()
    assert state["effective_tags"] == {"owner": "sales", "tier": "1"}
    assert state["html_url"].endswith("/till")
    update(workspace, without=[*opposites, "ssh_key_id"], name="register", tag_names={"b", "c"}, tags={})
    update(project, name="store", description="", tags={})
    update(workspace, project_id="prj-default", execution_mode="local", terraform_version="latest")


def variables():
    project = create(tfe.Project, name="owner")
    workspace = create(tfe.Workspace, name="configured", project_id=project.id)
    own = create(tfe.Variable, workspace_id=workspace.id, category="terraform", key="sizes", value="[1]", hcl=True)
    update(own, key="counts", value="[1, 2]", description="How many")
    shared = create(tfe.VariableSet, name="shared", description="For all", **{"global": True})
    secret = create(tfe.Variable, variable_set_id=shared.id, category="env", key="KEY", value="one", sensitive=True)
    update(secret, description="Rotated")
    update(secret, value="two")
    update(shared, name="some", priority=True, workspace_ids={workspace.id}, **{"global": False})
    owned = create(tfe.VariableSet, name="owned", parent_project_id=project.id)
    create(tfe.WorkspaceVariableSet, workspace_id=workspace.id, variable_set_id=owned.id)
    plan()
    refuses("only that project", tfe.ProjectVariableSet, project_id="prj-default", variable_set_id=owned.id)


def teams():
    workspace, project = create(tfe.Workspace, name="guarded"), create(tfe.Project, name="guarded")
    team = create(tfe.Team, name="auditors", visibility="organization", organization_access={"read-workspaces"})
    update(team, name="reviewers", sso_team_id="group-1", organization_access={"manage-workspaces"})
    update(team, without=["sso_team_id"], organization_access={"read-workspaces", "read-projects"})
    update(team, visibility="secret", allow_member_token_management=False, organization_access=set())
    members = create(tfe.TeamMembers, team_id=team.id, usernames={"first"})
    update(members, usernames={"second"})
    access = create(tfe.TeamAccess, team_id=team.id, workspace_id=workspace.id, access="read")
    for level, runs in ("plan", "plan"), ("write", "apply"), ("admin", "apply"):
        update(access, access=level)
        assert access.read()["runs"] == runs
    update(create(tfe.TeamProjectAccess, team_id=team.id, project_id=project.id, access="read"), access="maintain")
    refuses("no `custom`", tfe.TeamAccess, team_id=team.id, workspace_id=workspace.id, access="custom")
    refuses("manage-run-tasks", tfe.Team, name="others", organization_access={"manage-run-tasks"})


def repositories():
    url, token = os.environ["GIT_HOST"], os.environ["GIT_TOKEN"]
    urls = {"http_url": url, "api_url": f"{url}/api/v3"}
    host = create(tfe.OAuthClient, service_provider="github_enterprise", oauth_token=token, **urls)
    update(host)
    repository = {"identifier": "acme/infra", "oauth_token_id": host.read()["oauth_token_id"]}
    repository |= {"branch": "", "github_app_installation_id": "", "tags_regex": "", "ingress_submodules": False}
    workspace = create(tfe.Workspace, name="followed", vcs_repo=repository, queue_all_runs=False)
    plan()
    update(workspace, vcs_repo=repository | {"branch": "change"}, trigger_patterns=["modules/**"])
    update(workspace, trigger_patterns=[], trigger_prefixes=["modules"])
    update(workspace, vcs_repo=None)


def modules():
    create(tfe.RegistryModule, name="network", module_provider="aws")
    plan()


def policies():
    workspace, project = create(tfe.Workspace, name="judged"), create(tfe.Project, name="judged")
    rules = create(tfe.PolicySet, name="set", kind="opa", agent_enabled=True, slug=POLICY_SET)
    create(tfe.WorkspacePolicySet, policy_set_id=rules.id, workspace_id=workspace.id)
    create(tfe.ProjectPolicySet, policy_set_id=rules.id, project_id=project.id)
    plan()
    update(rules, name="rules", overridable=True, slug=POLICY_SET | {"p.rego": "package p\ndeny := []\n"})
    refuses("`kind`", tfe.PolicySet, name="other", kind="sentinel")


organization = api.one("GET", f"organizations/{ORGANIZATION}")
assert (organization.id, organization.related_id("default-project")) == (ORGANIZATION, "prj-default")
assert organization.get("external-id"), "`data.tfe_organization` would have no id"
for scenario in example, pools, workspaces, variables, repositories, modules, policies, teams:
    scenario()
    destroy()
    print(f"replayed {scenario.__name__}")
