"""Calls whatever pytfe offers for the features that Outrider has."""

import hashlib
import io
import json
import pathlib

from common import ADDRESS, GIT_HOST, GIT_TOKEN, RECEIVER, SIGNING_KEY, TOKEN, agent, eventually, refusal
from pytfe import TFEClient, TFEConfig
from pytfe import models as m
from samples import CONFIGURATION, POLICY_SET, SSH_KEY, archive_of, main_tf_in

ORG = "default"
tfe = TFEClient(TFEConfig(address=ADDRESS, token=TOKEN))


def each(items, name="name"):
    return [getattr(item, name) for item in items]


def new_workspace(name, **options):
    return tfe.workspaces.create(ORG, m.WorkspaceCreateOptions(name=name, **options))


def organization():
    assert each(tfe.organizations.list()) == [ORG]
    assert tfe.organizations.read(ORG).related("default-project")[0]["id"] == "prj-default"
    assert tfe.organizations.update(ORG, m.OrganizationUpdateOptions(name=ORG)).name == ORG
    assert tfe.organizations.read_default_settings(ORG).default_execution_mode == "remote"
    assert tfe.organizations.reset_default_settings(ORG).default_agent_pool_id is None
    entitlements = tfe.organizations.read_entitlements(ORG)
    assert entitlements.teams and entitlements.run_tasks is False
    with refusal("no second organization"):
        tfe.organizations.create(m.OrganizationCreateOptions(name="other", email="other@example.com"))
    with refusal("no cost estimation"):
        tfe.cost_estimates.read("ce-1")
    with refusal("no run tasks"):
        list(tfe.run_tasks.list(ORG))


def projects_and_tags():
    owner = m.TagBinding(key="owner", value="sales")
    project = tfe.projects.create(ORG, m.ProjectCreateOptions(name="shop", tag_bindings=[owner]))
    assert tfe.projects.update(project.id, m.ProjectUpdateOptions(description="Sells")).description == "Sells"
    tier = m.ProjectAddTagBindingsOptions(tag_bindings=[m.TagBinding(key="tier", value="2")])
    assert each(tfe.projects.add_tag_bindings(project.id, tier), "key") == ["owner", "tier"]
    assert each(tfe.projects.list_tag_bindings(project.id), "value") == ["sales", "2"]
    assert each(tfe.projects.list_effective_tag_bindings(project.id), "value") == ["sales", "2"]
    assert len(tfe.projects.read(project.id, ["effective_tag_bindings"]).included) == 2
    assert each(tfe.projects.list(ORG, m.ProjectListOptions(tags={"tier": "2"}))) == ["shop"]

    till, door = new_workspace("till", project=m.Project(id=project.id)), new_workspace("door")
    tfe.projects.move_workspaces(project.id, [door.id])
    own_tier = m.WorkspaceAddTagBindingsOptions(tag_bindings=[m.TagBinding(key="tier", value="1")])
    assert each(tfe.workspaces.add_tag_bindings(till.id, own_tier), "value") == ["1"]
    assert each(tfe.workspaces.list_tag_bindings(till.id), "key") == ["tier"]
    assert each(tfe.workspaces.list_effective_tag_bindings(till.id), "value") == ["1", "sales"]
    for key, value, found in [("tier", "2", ["door"]), ("tier", "1", ["till"]), ("owner", None, ["door", "till"])]:
        tagged = m.WorkspaceListOptions(tag_bindings=[m.TagBinding(key=key, value=value)])
        assert each(tfe.workspaces.list(ORG, tagged)) == found
    tfe.workspaces.delete_all_tag_bindings(till.id)
    tfe.projects.delete_tag_bindings(project.id)
    assert not list(tfe.workspaces.list_effective_tag_bindings(till.id))

    tfe.workspaces.add_tags(till.id, m.WorkspaceAddTagsOptions(tags=[m.Tag(name="blue"), m.Tag(name="red")]))
    blue, red = tfe.workspaces.list_tags(till.id)
    tfe.organization_tags.add_workspaces(ORG, blue.id, m.AddWorkspacesToTagOptions(workspace_ids=[door.id]))
    assert each(tfe.organization_tags.list(ORG), "instance_count") == [2, 1]
    assert each(tfe.organization_tags.list(ORG, m.OrganizationTagsListOptions(filter=door.id))) == ["red"]
    tfe.workspaces.remove_tags(till.id, m.WorkspaceRemoveTagsOptions(tags=[red]))
    tfe.organization_tags.delete(ORG, m.OrganizationTagsDeleteOptions(ids=[blue.id]))
    assert not list(tfe.organization_tags.list(ORG))
    tfe.workspaces.delete("till", organization=ORG)
    tfe.workspaces.safe_delete("door", organization=ORG)
    tfe.projects.delete(project.id)


def workspaces():
    one, other = new_workspace("one"), new_workspace("other")
    assert (one.resource_count, one.current_run, tfe.workspaces.readme(one.id)) == (0, None, None)
    assert tfe.workspaces.update("one", m.WorkspaceUpdateOptions(auto_apply=True), organization=ORG).auto_apply
    assert tfe.workspaces.update_by_id(one.id, m.WorkspaceUpdateOptions(name="first")).name == "first"
    assert each(tfe.workspaces.list(ORG, m.WorkspaceListOptions(page_size=1))) == ["first", "other"]
    everything = m.WorkspaceReadOptions(include=list(m.WorkspaceIncludeOpt))
    assert tfe.workspaces.read_by_id_with_options(one.id, everything).project.name == "Default Project"

    me = tfe.users.read_current()
    assert tfe.workspaces.lock(one.id, m.WorkspaceLockOptions(reason="a test")).locked_by.user == me.id
    assert not tfe.workspaces.unlock(one.id).locked
    tfe.workspaces.lock(one.id, m.WorkspaceLockOptions(reason="again"))
    assert not tfe.workspaces.force_unlock(one.id).locked

    tfe.workspaces.add_remote_state_consumers(one.id, m.WorkspaceAddRemoteStateConsumersOptions(workspaces=[other]))
    assert each(tfe.workspaces.list_remote_state_consumers(one.id)) == ["other"]
    readers = {"workspaces": [other]}
    tfe.workspaces.update_remote_state_consumers(one.id, m.WorkspaceUpdateRemoteStateConsumersOptions(**readers))
    tfe.workspaces.remove_remote_state_consumers(one.id, m.WorkspaceRemoveRemoteStateConsumersOptions(**readers))
    assert not list(tfe.workspaces.list_remote_state_consumers(one.id))

    trigger = tfe.run_triggers.create(other.id, m.RunTriggerCreateOptions(sourceable=one))
    inbound = m.RunTriggerListOptions(run_trigger_type="inbound", include=list(m.RunTriggerIncludeOp))
    assert each(tfe.run_triggers.list(other.id, inbound), "sourceable_name") == ["first"]
    assert tfe.run_triggers.read(trigger.id).workspace.id == other.id
    tfe.run_triggers.delete(trigger.id)

    key = tfe.ssh_keys.create(ORG, m.SSHKeyCreateOptions(name="key", value=SSH_KEY))
    tfe.ssh_keys.update(key.id, m.SSHKeyUpdateOptions(name="modules"))
    assert each(tfe.ssh_keys.list(ORG)) == [tfe.ssh_keys.read(key.id).name] == ["modules"]
    assert tfe.workspaces.assign_ssh_key(one.id, m.WorkspaceAssignSSHKeyOptions(ssh_key_id=key.id)).ssh_key.id == key.id
    assert tfe.workspaces.unassign_ssh_key(one.id).ssh_key is None
    tfe.ssh_keys.delete(key.id)

    hooks = tfe.notification_configurations
    settings = {"name": "hook", "enabled": True, "url": RECEIVER, "token": SIGNING_KEY, "triggers": ["run:errored"]}
    hook = hooks.create(one.id, m.NotificationConfigurationCreateOptions(destination_type="generic", **settings))
    assert hooks.verify(hook.id).delivery_responses[0].successful
    hooks.update(hook.id, m.NotificationConfigurationUpdateOptions(name="alarm"))
    assert each(hooks.list(one.id)) == [hooks.read(hook.id).name] == ["alarm"]
    hooks.delete(hook.id)
    tfe.workspaces.delete_by_id(one.id)
    tfe.workspaces.safe_delete_by_id(other.id)


def variables():
    workspace, project = new_workspace("configured"), m.Project(id="prj-default")
    for number in range(25):
        own = m.VariableCreateOptions(key=f"v{number:02}", value="old", category="terraform")
        own = tfe.variables.create(workspace.id, own)
    assert len(list(tfe.variables.list(workspace.id))) == 25, "it reads only one answer of this list"
    tfe.variables.update(workspace.id, own.id, m.VariableUpdateOptions(value="new"))
    assert tfe.variables.read(workspace.id, own.id).value == "new"
    tfe.variables.delete(workspace.id, own.id)

    sets, members = tfe.variable_sets, tfe.variable_set_variables
    shared = sets.create(ORG, m.VariableSetCreateOptions(name="set", global_=False, parent=m.Parent(project=project)))
    assert sets.update(shared.id, m.VariableSetUpdateOptions(name="shared")).parent.project.id == project.id
    for key in "a", "b":
        member = members.create(shared.id, m.VariableSetVariableCreateOptions(key=key, value="old", category="env"))
    members.update(shared.id, member.id, m.VariableSetVariableUpdateOptions(value="new"))
    assert members.read(shared.id, member.id).value == "new"
    assert each(members.list(shared.id, m.VariableSetVariableListOptions(page_size=1)), "key") == ["a", "b"]
    members.delete(shared.id, member.id)
    sets.apply_to_workspaces(shared.id, m.VariableSetApplyToWorkspacesOptions(workspaces=[workspace]))
    assert each(sets.list_for_workspace(workspace.id)) == each(sets.list(ORG)) == ["shared"]
    assert [it["name"] for it in tfe.workspaces.list_applicable_varsets(workspace.id)] == ["shared"]
    assert each(tfe.variables.list_all(workspace.id), "key")[-1] == "a"
    sets.remove_from_workspaces(shared.id, m.VariableSetRemoveFromWorkspacesOptions(workspaces=[workspace]))
    sets.apply_to_projects(shared.id, m.VariableSetApplyToProjectsOptions(projects=[project]))
    assert each(sets.list_for_project(project.id)) == ["shared"]
    sets.remove_from_projects(shared.id, m.VariableSetRemoveFromProjectsOptions(projects=[project]))
    sets.update_workspaces(shared.id, m.VariableSetUpdateWorkspacesOptions(workspaces=[workspace]))
    read = sets.read(shared.id, m.VariableSetReadOptions(include=list(m.VariableSetIncludeOpt)))
    assert (each(read.workspaces), read.projects, each(read.vars, "key")) == (["configured"], [], ["a"])
    sets.delete(shared.id)
    tfe.workspaces.delete_by_id(workspace.id)


def users_and_teams():
    (user,) = tfe.admin.users.list(m.AdminUserListOptions(query="member"))
    assert tfe.users.read(user.id).username == tfe.admin.users.read(user.id).username == "member"
    assert tfe.admin.users.suspend(user.id).is_suspended and not tfe.admin.users.unsuspend(user.id).is_suspended
    assert tfe.admin.users.grant_admin(user.id).is_admin and not tfe.admin.users.revoke_admin(user.id).is_admin

    team = tfe.teams.create(ORG, m.TeamCreateOptions(name="team"))
    tfe.teams.update(team.id, m.TeamUpdateOptions(name="crew"))
    tfe.teams.add_users(team.id, ["member"])
    assert each(tfe.teams.list(ORG, m.TeamListOptions(include=list(m.TeamIncludeOpt)))) == ["crew"]
    assert each(tfe.teams.list_users(team.id), "username") == ["member"]
    tfe.teams.remove_users(team.id, ["member"])
    assert tfe.teams.read(team.id).user_count == 0

    named = tfe.team_tokens.create_with_options(team.id, m.TeamTokenCreateOptions(description="pipeline"))
    first, second = tfe.team_tokens.create(team.id), tfe.team_tokens.create(team.id)
    assert first.token != second.token and tfe.team_tokens.read(team.id).id == second.id
    assert set(each(tfe.team_tokens.list(ORG), "id")) == {named.id, second.id}
    tfe.team_tokens.delete(team.id)
    assert tfe.team_tokens.read_by_id(named.id).description == "pipeline"
    tfe.team_tokens.delete_by_id(named.id)

    workspace, grants = new_workspace("guarded"), tfe.team_workspace_accesses
    grant = grants.add(m.TeamWorkspaceAccessAddOptions(team_id=team.id, workspace_id=workspace.id, access="read"))
    grants.update(grant.id, m.TeamWorkspaceAccessUpdateOptions(access="write"))
    assert each(grants.list(workspace.id), "runs") == [grants.read(grant.id).runs] == ["apply"]
    grants.remove(grant.id)
    project, grants = m.Project(id="prj-default"), tfe.team_project_accesses
    grant = grants.add(m.TeamProjectAccessAddOptions(team=team, project=project, access="read"))
    grants.update(grant.id, m.TeamProjectAccessUpdateOptions(access="maintain"))
    listed = grants.list(m.TeamProjectAccessListOptions(project_id=project.id))
    assert each(listed, "access") == [grants.read(grant.id).access] == ["maintain"]
    grants.remove(grant.id)
    tfe.teams.delete(team.id)
    tfe.admin.users.delete(user.id)
    tfe.workspaces.delete_by_id(workspace.id)


def pools():
    workspace, pools = new_workspace("placed"), tfe.agent_pools
    pool = pools.create(ORG, m.AgentPoolCreateOptions(name="pool", organization_scoped=False))
    assert pools.update(pool.id, m.AgentPoolUpdateOptions(name="edge")).name == "edge"
    in_project = m.AgentPoolListOptions(allowed_project_name="Default Project")
    assert each(pools.list(ORG, in_project)) == ["default"]
    pools.assign_to_projects(pool.id, m.AgentPoolAssignToProjectsOptions(project_ids=["prj-default"]))
    assert each(pools.list(ORG, in_project)) == ["default", "edge"]
    pools.assign_to_workspaces(pool.id, m.AgentPoolAssignToWorkspacesOptions(workspace_ids=[workspace.id]))
    pools.remove_from_workspaces(pool.id, m.AgentPoolRemoveFromWorkspacesOptions(workspace_ids=[workspace.id]))
    assert each(pools.read(pool.id).excluded_workspaces, "id") == [workspace.id]
    token = tfe.agent_tokens.create(pool.id, m.AgentTokenCreateOptions(description="its agents"))
    assert each(tfe.agent_tokens.list(pool.id), "id") == [tfe.agent_tokens.read(token.id).id]
    tfe.agent_tokens.delete(token.id)
    pools.delete(pool.id)
    tfe.workspaces.delete_by_id(workspace.id)


def repositories():
    urls = {"http_url": GIT_HOST, "api_url": f"{GIT_HOST}/api/v3"}
    options = m.OAuthClientCreateOptions(service_provider="github_enterprise", oauth_token=GIT_TOKEN, **urls)
    host = tfe.oauth_clients.create(ORG, options)
    assert tfe.oauth_clients.update(host.id, m.OAuthClientUpdateOptions(name="hub")).name == "hub"
    assert each(tfe.oauth_clients.list(ORG)) == [tfe.oauth_clients.read(host.id).name]
    (token,) = tfe.oauth_tokens.list(ORG)
    assert tfe.oauth_tokens.read(token.id).id == token.id
    tfe.oauth_clients.read_with_options(host.id, m.OAuthClientReadOptions(include=["oauth_tokens"]))
    workspace = new_workspace("followed", vcs_repo=m.VCSRepoOptions(identifier="acme/infra", oauth_token_id=token.id))
    assert workspace.vcs_repo.identifier == "acme/infra"
    assert tfe.workspaces.remove_vcs_connection_by_id(workspace.id).vcs_repo is None
    tfe.workspaces.delete_by_id(workspace.id)
    tfe.oauth_clients.delete(host.id)


def modules():
    registry = tfe.registry_modules
    module = registry.create(ORG, m.RegistryModuleCreateOptions(name="network", provider="aws"))
    address = m.RegistryModuleID(organization=ORG, namespace=ORG, name="network", provider="aws")
    for number in "1.0.0", "1.1.0":
        version = registry.create_version(address, m.RegistryModuleCreateVersionOptions(version=number))
        registry.upload_tar_gzip(version.links["upload"], io.BytesIO(archive_of({"main.tf": CONFIGURATION})))
    assert each(registry.list(ORG, m.RegistryModuleListOptions(search="net"))) == ["network"]
    assert registry.read(address).status == registry.read(m.RegistryModuleID(id=module.id)).status == "setup_complete"
    assert registry.read_version(address, "1.1.0").status == "ok"
    assert set(each(registry.read_terraform_registry_module(address, "1.1.0").root.inputs)) == {"sizes", "region"}
    registry.delete_version(address, "1.0.0")
    assert each(registry.list_versions(address), "version") == ["1.1.0"]
    registry.delete_provider(address)
    registry.create(ORG, m.RegistryModuleCreateOptions(name="other", provider="aws"))
    registry.delete(ORG, "other")
    assert not list(registry.list(ORG))


def runs_and_states():
    pool = tfe.agent_pools.create(ORG, m.AgentPoolCreateOptions(name="private"))
    token = tfe.agent_tokens.create(pool.id, m.AgentTokenCreateOptions(description="its agents")).token
    workspace = new_workspace("app", execution_mode="agent", agent_pool_id=pool.id)
    for variable in [
        {"key": "sizes", "value": "[1, 2]", "hcl": True, "category": "terraform"},
        {"key": "region", "value": "north", "category": "terraform"},
        {"key": "PASSWORD", "value": "hunter2", "sensitive": True, "category": "env"},
    ]:
        tfe.variables.create(workspace.id, m.VariableCreateOptions(**variable))
    assert each(tfe.variables.list(workspace.id), "value") == ["north", "[1, 2]", None]

    pathlib.Path("configuration").mkdir()
    pathlib.Path("configuration/main.tf").write_text(CONFIGURATION)
    uploads, by_hand = tfe.configuration_versions, m.ConfigurationVersionCreateOptions(auto_queue_runs=False)
    abandoned, version = uploads.create(workspace.id, by_hand), uploads.create(workspace.id, by_hand)
    uploads.upload(version.upload_url, "configuration")
    assert uploads.read(version.id).status == "uploaded" and uploads.ingress_attributes(version.id) is None
    assert set(each(uploads.list(workspace.id), "id")) == {version.id, abandoned.id}
    assert main_tf_in(uploads.download(version.id)) == CONFIGURATION

    def queue(**options):
        return tfe.runs.create(m.RunCreateOptions(workspace=m.Workspace(id=workspace.id), **options))

    with agent(token):
        (idle,) = eventually(lambda: list(tfe.agents.list(pool.id, m.AgentListOptions(status=m.AgentStatus.IDLE))))
        assert tfe.agents.read(idle.id).name == "the-agent"
        assert not list(tfe.agents.list(pool.id, m.AgentListOptions(status=m.AgentStatus.BUSY)))
        run = queue(configuration_version=m.ConfigurationVersion(id=version.id), save_plan=True)
    planned = tfe.runs.read_with_options(run.id, m.RunReadOptions(include=list(m.RunIncludeOpt)))
    assert (planned.status, planned.created_by.username) == ("planned_and_saved", "admin")
    plan = tfe.plans.read(planned.plan.id)
    assert plan.resource_additions == tfe.plans.read_for_run(run.id).resource_additions == 2
    assert plan.status_timestamps.queued_at <= plan.status_timestamps.started_at < plan.status_timestamps.finished_at
    assert tfe.plans.read_json_output(plan.id) == tfe.plans.read_json_output_for_run(run.id)
    assert len(tfe.plans.read_json_output(plan.id)["resource_changes"]) == 2

    comment = tfe.comments.create(run.id, m.CommentCreateOptions(body="looks right"))
    tfe.runs.apply(run.id, m.RunApplyOptions(comment="reviewed"))
    assert each(tfe.organizations.read_run_queue(ORG, m.ReadRunQueueOptions()).items, "id") == [run.id]
    assert tfe.organizations.read_capacity(ORG).pending == 1
    with agent(token):
        pass
    applied = tfe.runs.read(run.id)
    times = applied.status_timestamps
    assert times.plan_queued_at <= times.planning_at < times.planned_at < times.applying_at < times.applied_at
    assert tfe.applies.read(applied.apply.id).status_timestamps.finished_at == times.applied_at
    with refusal("no such set-aside state"):
        tfe.applies.errored_state(applied.apply.id)
    assert each(tfe.comments.list(run.id), "body") == [tfe.comments.read(comment.id).body, "reviewed"]
    events = list(tfe.run_events.list(run.id))
    actions = iter(each(events, "action"))
    assert all(action in actions for action in ["created", "planning", "comment", "apply", "applied"]), events
    confirmation = next(event.id for event in events if event.action == "apply")
    event = tfe.run_events.read_with_options(confirmation, m.RunEventReadOptions(include=["actor", "comment"]))
    assert (event.actor.username, event.comment.body) == ("admin", "reviewed")

    states, workspace = tfe.state_versions, tfe.workspaces.read("app", organization=ORG)
    state = states.read_current(workspace.id)
    assert (workspace.resource_count, workspace.current_run.id) == (2, run.id)
    assert workspace.current_state_version.id == state.id and state.resources_processed and state.terraform_version
    assert [(it["type"], it["name"], it["count"]) for it in state.resources] == [("terraform_data", "a", 2)]
    objects = tfe.workspace_resources.list(workspace.id, m.WorkspaceResourceListOptions(page_size=1))
    assert each(objects, "address") == ["terraform_data.a[0]", "terraform_data.a[1]"]
    hidden, summary = states.list_outputs(state.id, m.StateVersionOutputsListOptions(page_size=1))
    assert each(tfe.state_version_outputs.read_current(workspace.id), "value") == [None, summary.value]
    assert (tfe.state_version_outputs.read(hidden.id).value, summary.value) == ("unseen", "north-3")
    everything = m.StateVersionReadOptions(include=list(m.StateVersionIncludeOpt))
    assert "runs" in [it["type"] for it in states.read_with_options(state.id, everything).included]

    emptied = json.dumps(json.loads(states.download(state.id)) | {"serial": state.serial + 1, "resources": []}).encode()
    stamp = m.StateVersionCreateOptions(serial=state.serial + 1, md5=hashlib.md5(emptied).hexdigest())
    assert states.upload(workspace.id, raw_state=emptied, options=stamp).status == "finalized"
    assert tfe.workspaces.read_by_id(workspace.id).resource_count == 0
    assert states.rollback(workspace.id, state.id).serial == state.serial + 2
    assert tfe.workspaces.read_by_id(workspace.id).resource_count == 2
    assert len(json.loads(states.download_current(workspace.id))["resources"]) == 1
    history = states.list(m.StateVersionListOptions(organization=ORG, workspace="app"))
    assert each(history, "serial")[:3] == [state.serial + 2, state.serial + 1, state.serial]

    assert tfe.workspaces.current_assessment_result(workspace.id) is None
    with agent(token):
        tfe.workspaces.update_by_id(workspace.id, m.WorkspaceUpdateOptions(assessments_enabled=True))
    result = tfe.assessment_results.read(tfe.workspaces.current_assessment_result(workspace.id).id)
    assert result.succeeded and not result.drifted and "No changes" in tfe.assessment_results.log_output(result.id)

    first, second = queue(), queue()
    tfe.runs.discard(second.id, m.RunDiscardOptions(comment="one is enough"))
    with refusal("jump the queue"):
        tfe.runs.force_execute(first.id)
    tfe.runs.cancel(first.id)
    assert each(tfe.runs.list(workspace.id, m.RunListOptions(status="canceled")), "id") == [first.id]
    newest = next(tfe.runs.list_for_organization(ORG))
    assert newest.id == second.id and newest.status_timestamps.discarded_at


def policies():
    sets, workspace, project = (
        tfe.policy_sets,
        tfe.workspaces.read("app", organization=ORG),
        m.Project(id="prj-default"),
    )
    rules = sets.create(ORG, m.PolicySetCreateOptions(name="set", kind="opa", overridable=True))
    sets.update(rules.id, m.PolicySetUpdateOptions(name="rules"))
    pathlib.Path("rules").mkdir()
    for name, text in POLICY_SET.items():
        pathlib.Path("rules", name).write_text(text)
    version = tfe.policy_set_versions.create(rules.id)
    tfe.policy_set_versions.upload(version, "rules")
    assert tfe.policy_set_versions.read(version.id).status == "ready"
    everything = m.PolicySetReadOptions(include=list(m.PolicySetIncludeOpt))
    for name, place in [
        ("projects", project),
        ("project_exclusions", project),
        ("workspace_exclusions", workspace),
        ("workspaces", workspace),
    ]:
        options = name.title().replace("_", "") + "Options"
        getattr(sets, f"add_{name}")(rules.id, getattr(m, f"PolicySetAdd{options}")(**{name: [place]}))
        assert each(getattr(sets.read_with_options(rules.id, everything), name), "id") == [place.id]
        getattr(sets, f"remove_{name}")(rules.id, getattr(m, f"PolicySetRemove{options}")(**{name: [place]}))
    sets.update(rules.id, m.PolicySetUpdateOptions(Global=True))
    assert each(sets.list(ORG)) == ["rules"] and sets.read(rules.id).Global

    token = tfe.agent_tokens.create(workspace.agent_pool.id, m.AgentTokenCreateOptions(description="another")).token
    with agent(token):
        run = tfe.runs.create(m.RunCreateOptions(workspace=m.Workspace(id=workspace.id), is_destroy=True))
    (check,) = tfe.policy_checks.list(run.id)
    assert tfe.policy_checks.read(check.id).status == "soft_failed" and "not today" in tfe.policy_checks.logs(check.id)
    with refusal("needs a reason"):
        tfe.policy_checks.override(check.id)
    sets.delete(rules.id)


for part in (
    organization,
    projects_and_tags,
    workspaces,
    variables,
    users_and_teams,
    modules,
    pools,
    runs_and_states,
    policies,
    repositories,
):
    part()
print("toured")
