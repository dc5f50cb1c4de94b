"""The requests of the `tfe` provider's resources, and what each reads back.

A resource's `config` has the arguments that a configuration sets, over the provider's `defaults`.
`read` returns the state, and dereferences without a check whatever the provider does.
"""

import urllib.request

from provider_wire import NotFound, dashed, link, links, resource
from samples import archive_of


class Resource:
    defaults = {}
    # The arguments that the provider never reads back.
    unread = ()
    # Whether deleting it removes an object, and does not just reset one.
    disappears = True

    def __init__(self, client, organization, config):
        self.api, self.org, self.config = client, organization, self.defaults | config
        self.in_org = f"organizations/{organization}"
        self.id = None

    def pick(self, *names):
        return {name: self.config[name] for name in names if name in self.config}

    def import_id(self):
        """The id that an import finds."""
        return self.id

    def delete(self):
        self.api.send("DELETE", self.path)


def fields(node, **kinds):
    return {name: node.get(name.replace("_", "-"), kind) for name, kind in kinds.items()}


def bindings(tags):
    return [resource("tag-bindings", {"key": key, "value": value}) for key, value in tags.items()]


def tags_of(nodes):
    return {node.get("key"): node.get("value") for node in nodes}


class Project(Resource):
    name = "tfe_project"
    defaults = {"description": "", "tags": {}}
    path = property(lambda self: f"projects/{self.id}")

    def state(self, node):
        return fields(node, name=str, description=str) | {"organization": node.related_id("organization")}

    def create(self):
        made = self.api.one("POST", f"{self.in_org}/projects", resource("projects", self.pick("name", "description")))
        self.id = made.id
        assert self.state(made)["organization"] == self.org
        if self.config["tags"]:
            self.api.send("PATCH", f"{self.path}/relationships/tag-bindings", bindings(self.config["tags"]))

    def read(self):
        state = self.state(self.api.one("GET", self.path))
        return state | {"tags": tags_of(self.api.page(f"{self.path}/effective-tag-bindings"))}

    def update(self, old):
        self.api.one("PATCH", self.path, resource("projects", self.pick("name", "description")) | {"id": self.id})
        self.api.send("PATCH", f"{self.path}/relationships/tag-bindings", bindings(self.config["tags"]))


class AgentPool(Resource):
    name = "tfe_agent_pool"
    defaults = {"organization_scoped": True}
    path = property(lambda self: f"agent-pools/{self.id}")

    def create(self):
        self.id = self.api.one("POST", f"{self.in_org}/agent-pools", resource("agent-pools", self.config)).id

    def read(self):
        pool = self.api.one("GET", self.path)
        return fields(pool, name=str, organization_scoped=bool) | {"organization": pool.related_id("organization")}

    def update(self, old):
        self.api.one("PATCH", self.path, resource("agent-pools", self.config))

    def import_id(self):
        found = self.api.every(f"{self.in_org}/agent-pools?q={self.config['name']}&page%5Bsize%5D=100")
        return next(pool.id for pool in found if pool.get("name") == self.config["name"])


class AllowedProjects(Resource):
    name, kind = "tfe_agent_pool_allowed_projects", "project"
    disappears = False
    path = property(lambda self: f"agent-pools/{self.id}")

    def allow(self, ids):
        allowed = {f"allowed_{self.kind}s": links(f"{self.kind}s", ids)}
        self.api.one("PATCH", self.path, resource("agent-pools", **allowed))

    def create(self):
        self.id = self.config["agent_pool_id"]
        self.allow(self.config[f"allowed_{self.kind}_ids"])

    def read(self):
        pool = self.api.one("GET", self.path)
        return {"agent_pool_id": pool.id, f"allowed_{self.kind}_ids": pool.related_ids(f"allowed-{self.kind}s")}

    def update(self, old):
        self.create()

    def delete(self):
        self.allow([])


class AllowedWorkspaces(AllowedProjects):
    name, kind = "tfe_agent_pool_allowed_workspaces", "workspace"


class AgentToken(Resource):
    name = "tfe_agent_token"
    unread = ("agent_pool_id",)
    path = property(lambda self: f"authentication-tokens/{self.id}")

    def create(self):
        path = f"agent-pools/{self.config['agent_pool_id']}/authentication-tokens"
        made = self.api.one("POST", path, resource("authentication-tokens", self.pick("description")))
        self.id, self.token = made.id, made.get("token")
        assert self.token

    def read(self):
        return fields(self.api.one("GET", self.path), description=str)


def consumers_of(api, workspace):
    path = f"workspaces/{workspace}/relationships/remote-state-consumers?page%5Bsize%5D=100"
    return {node.id for node in api.every(path)}


def whole_workspaces(ids):
    """go-tfe sends a list's workspaces with all their attributes, each at its zero."""
    zeros = {"name": "", "auto-apply": False, "resource-count": 0, "permissions": None, "tag-names": None}
    return [resource("workspaces", zeros, organization=None, tags=[]) | {"id": id} for id in sorted(ids)]


def change_consumers(api, workspace, old, new):
    path = f"workspaces/{workspace}/relationships/remote-state-consumers"
    if new - old:
        api.send("POST", path, whole_workspaces(new))
    if old - new:
        api.send("DELETE", path, whole_workspaces(old - new))


class Workspace(Resource):
    name = "tfe_workspace"
    always_sent = {
        "allow_destroy_plan": True,
        "auto_apply_run_trigger": False,
        "file_triggers_enabled": True,
        "queue_all_runs": True,
        "speculative_enabled": True,
        "structured_run_output_enabled": True,
        "working_directory": "",
    }
    defaults = always_sent | {"ssh_key_id": "", "trigger_patterns": [], "trigger_prefixes": [], "vcs_repo": None}
    path = property(lambda self: f"workspaces/{self.id}")

    def attributes(self):
        optional = "auto_apply", "assessments_enabled", "description", "global_remote_state", "terraform_version"
        attributes = self.pick("name", *self.always_sent, *optional, "execution_mode", "agent_pool_id")
        if self.config["vcs_repo"]:
            attributes["vcs_repo"] = dashed(self.config["vcs_repo"])
        return attributes | {name: self.config[name] for name in ("trigger_patterns", "trigger_prefixes")}

    def relationships(self):
        related = {"project": link("projects", self.config["project_id"])} if "project_id" in self.config else {}
        return related | ({"tag_bindings": bindings(self.config["tags"])} if self.config.get("tags") else {})

    def assign_ssh_key(self):
        key = resource("workspaces", {"id": self.config["ssh_key_id"] or None})
        self.api.one("PATCH", f"{self.path}/relationships/ssh-key", key)

    def create(self):
        is_placed = "execution_mode" in self.config
        attributes = self.attributes() | self.pick("source_name", "source_url")
        attributes["setting_overwrites"] = {"execution-mode": is_placed, "agent-pool": is_placed}
        tags = [resource("tags", {"name": name}) for name in self.config.get("tag_names", [])]
        data = resource("workspaces", attributes, **self.relationships(), **({"tags": tags} if tags else {}))
        self.id = self.api.one("POST", f"{self.in_org}/workspaces", data).id
        if self.config["ssh_key_id"]:
            self.assign_ssh_key()

    def read(self):
        node = self.api.one("GET", f"{self.path}?include=effective_tag_bindings")
        effective = node.related("effective-tag-bindings")
        repository = node.get("vcs-repo", dict)
        names = "identifier", "branch", "oauth_token_id", "github_app_installation_id", "tags_regex"
        return (
            fields(node, **{name: type(value) for name, value in self.always_sent.items()})
            | fields(node, name=str, description=str, terraform_version=str, execution_mode=str, resource_count=int)
            | fields(node, auto_apply=bool, assessments_enabled=bool, global_remote_state=bool)
            | fields(node, source_name=str, source_url=str, trigger_patterns=list, trigger_prefixes=list)
            | {f"{name}_id": node.related_id(name.replace("_", "-")) for name in ("project", "ssh_key", "agent_pool")}
            | {
                "organization": node.related("organization").id,
                "html_url": node.data["links"]["self-html"],
                "tag_names": set(node.get("tag-names", list)),
                "tags": tags_of(tag for tag in effective if "inherited-from" not in tag.data.get("links", {})),
                "effective_tags": tags_of(effective),
                "remote_state_consumer_ids": consumers_of(self.api, self.id),
                "vcs_repo": {name: repository.get(name.replace("_", "-")) or "" for name in names}
                | {"ingress_submodules": bool(repository.get("ingress-submodules"))}
                if repository
                else None,
            }
        )

    def update(self, old):
        if not self.config.get("tags"):
            self.api.send("PATCH", self.path, resource("workspaces", tag_bindings=[]))
        if old["vcs_repo"] and not self.config["vcs_repo"]:
            self.api.one("PATCH", self.path, resource("workspaces", {"vcs_repo": None}))
        self.api.one("PATCH", self.path, resource("workspaces", self.attributes(), **self.relationships()))
        if old["ssh_key_id"] != self.config["ssh_key_id"]:
            self.assign_ssh_key()
        before, after = old.get("tag_names", set()), self.config.get("tag_names", set())
        for method, names in ("POST", after - before), ("DELETE", before - after):
            if names:
                tags = [resource("tags", {"name": name}) for name in names]
                self.api.send(method, f"{self.path}/relationships/tags", tags)

    def import_id(self):
        return self.api.one("GET", f"{self.in_org}/workspaces/{self.config['name']}").id

    def delete(self):
        node = self.api.one("GET", self.path)
        assert "can-force-delete" in node.get("permissions", dict), "the provider would demand force_delete"
        assert node.get("resource-count", int) == 0, "the workspace has resources"
        self.api.send("POST", f"{self.path}/actions/safe-delete")


class WorkspaceSettings(Resource):
    name = "tfe_workspace_settings"
    flags = "global_remote_state", "project_remote_state", "auto_apply", "assessments_enabled"
    # On a server without `setting-overwrites`, the provider plans these for what is unset.
    defaults = {"execution_mode": "remote", "agent_pool_id": "", "remote_state_consumer_ids": set()}
    disappears = False
    path = property(lambda self: f"workspaces/{self.id}")

    def save(self, config, old_consumers):
        attributes = {name: config.get(name, False) for name in self.flags}
        attributes["setting_overwrites"] = {"execution-mode": bool(config), "agent-pool": bool(config)}
        attributes |= self.pick("execution_mode", "agent_pool_id") if config else {"execution_mode": "remote"}
        related = {"tag_bindings": bindings(config["tags"])} if config.get("tags") else {}
        self.api.one("PATCH", self.path, resource("workspaces", attributes, **related))
        if not attributes["global_remote_state"] and not attributes["project_remote_state"]:
            change_consumers(self.api, self.id, old_consumers, config.get("remote_state_consumer_ids", set()))

    def create(self):
        self.id = self.config["workspace_id"]
        found = self.read()
        self.save({name: found[name] for name in self.flags} | self.config, found["remote_state_consumer_ids"])

    def read(self):
        node = self.api.one("GET", self.path)
        assert not node.get("setting-overwrites", dict), "`defaults` assumes that there are none"
        state = fields(node, execution_mode=str, **dict.fromkeys(self.flags, bool))
        is_open = state["global_remote_state"] or state["project_remote_state"]
        tags = self.api.page(f"{self.path}/effective-tag-bindings")
        return state | {
            "workspace_id": node.id,
            "agent_pool_id": node.related_id("agent-pool") if state["execution_mode"] == "agent" else "",
            "remote_state_consumer_ids": set() if is_open else consumers_of(self.api, self.id),
            "tags": tags_of(tag for tag in tags if "inherited-from" not in tag.data.get("relationships", {})),
        }

    def update(self, old):
        self.save(self.config, old["remote_state_consumer_ids"])

    def delete(self):
        self.save({}, self.config["remote_state_consumer_ids"])


class Variable(Resource):
    name = "tfe_variable"
    defaults = {"value": "", "description": "", "hcl": False, "sensitive": False}
    path = property(lambda self: f"{self.list_path}/{self.id}")

    @property
    def list_path(self):
        if "workspace_id" in self.config:
            return f"workspaces/{self.config['workspace_id']}/vars"
        return f"varsets/{self.config['variable_set_id']}/relationships/vars"

    def state(self, node):
        state = fields(node, key=str, value=str, category=str, description=str, hcl=bool, sensitive=bool)
        if state["sensitive"]:
            assert state["value"] == ""
            state["value"] = self.config["value"]
        if "workspace_id" in self.config:
            return state | {"workspace_id": node.related("configurable").id}
        return state | {"variable_set_id": node.related("varset").id}

    def create(self):
        made = self.api.one("POST", self.list_path, resource("vars", self.pick("key", "category", *self.defaults)))
        self.id = made.id
        assert self.state(made) == self.config

    def read(self):
        return self.state(self.api.one("GET", self.path))

    def update(self, old):
        attributes = self.pick("key", *self.defaults)
        if old["value"] == self.config["value"]:
            del attributes["value"]
        assert self.state(self.api.one("PATCH", self.path, resource("vars", attributes))) == self.config


class VariableSet(Resource):
    name = "tfe_variable_set"
    defaults = {"description": "", "global": False, "priority": False}
    path = property(lambda self: f"varsets/{self.id}")

    def attach(self):
        data = resource("varsets", {"global": False}, workspaces=links("workspaces", self.config["workspace_ids"]))
        self.api.one("PATCH", f"{self.path}?include=workspaces", data)

    def create(self):
        parent = self.config.get("parent_project_id")
        data = resource("varsets", self.pick("name", *self.defaults), parent=parent and link("projects", parent))
        self.id = self.api.one("POST", f"{self.in_org}/varsets", data).id
        if "workspace_ids" in self.config:
            self.attach()

    def read(self):
        node = self.api.one("GET", f"{self.path}?include=workspaces%2Cstacks")
        parent = node.related("parent")
        return fields(node, name=str, **{name: type(value) for name, value in self.defaults.items()}) | {
            "organization": node.related("organization").id,
            "workspace_ids": node.related_ids("workspaces"),
            "parent_project_id": parent.id if parent and parent.data["type"] == "projects" else "",
        }

    def update(self, old):
        self.api.one("PATCH", self.path, resource("varsets", self.pick("name", *self.defaults)))
        if old.get("workspace_ids") != self.config.get("workspace_ids"):
            self.attach()


class ProjectVariableSet(Resource):
    name, kind = "tfe_project_variable_set", "project"
    path = property(lambda self: f"varsets/{self.config['variable_set_id']}")
    place = property(lambda self: self.config[f"{self.kind}_id"])

    def change(self, method):
        self.api.send(method, f"{self.path}/relationships/{self.kind}s", [link(f"{self.kind}s", self.place)])

    def create(self):
        self.change("POST")
        self.id = self.config["variable_set_id"]

    def read(self):
        if self.place not in self.api.one("GET", f"{self.path}?include={self.kind}s").related_ids(f"{self.kind}s"):
            raise NotFound
        return self.config

    def import_id(self):
        return next(node.id for node in self.api.every(f"projects/{self.place}/varsets") if node.id == self.id)

    def delete(self):
        self.change("DELETE")


class WorkspaceVariableSet(ProjectVariableSet):
    name, kind = "tfe_workspace_variable_set", "workspace"

    def import_id(self):
        name = self.api.one("GET", f"workspaces/{self.place}").get("name")
        sets = self.api.every(f"{self.in_org}/varsets?include=workspaces")
        holds = [node.id for node in sets if name in (it.get("name") for it in node.related("workspaces"))]
        return self.id if self.id in holds else None


class Team(Resource):
    name = "tfe_team"
    defaults = {"allow_member_token_management": True, "sso_team_id": ""}
    abilities = """manage-policies manage-policy-overrides delegate-policy-overrides manage-workspaces
        manage-vcs-settings manage-providers manage-modules manage-run-tasks manage-projects read-workspaces
        read-projects manage-membership manage-teams manage-organization-access access-secret-teams
        manage-agent-pools""".split()
    path = property(lambda self: f"teams/{self.id}")

    def data(self):
        attributes = self.pick("name", "visibility", *self.defaults)
        if "organization_access" in self.config:
            attributes["organization_access"] = {it: it in self.config["organization_access"] for it in self.abilities}
        return resource("teams", attributes)

    def create(self):
        self.id = self.api.one("POST", f"{self.in_org}/teams", self.data()).id

    def read(self):
        team = self.api.one("GET", self.path)
        state = fields(team, name=str, visibility=str, sso_team_id=str, allow_member_token_management=bool)
        return state | {"organization_access": {it for it, has in team.get("organization-access", dict).items() if has}}

    def update(self, old):
        self.api.one("PATCH", self.path, self.data() | {"id": self.id})

    def import_id(self):
        found = self.api.every(f"{self.in_org}/teams?filter%5Bnames%5D={self.config['name']}")
        return next(team.id for team in found if team.get("name") == self.config["name"])


class TeamAccess(Resource):
    name, kind, blocks = "tfe_team_access", "workspace", {}
    path = property(lambda self: f"team-{self.kind}s/{self.id}")

    def create(self):
        team, place = self.config["team_id"], self.config[f"{self.kind}_id"]
        assert self.api.one("GET", f"{self.kind}s/{place}").get("name")
        assert self.api.one("GET", f"teams/{team}").get("name")
        related = {"team": link("teams", team), self.kind: link(f"{self.kind}s", place)}
        data = resource(f"team-{self.kind}s", self.pick("access") | self.blocks, **related)
        self.id = self.api.one("POST", f"team-{self.kind}s", data).id

    def read(self):
        node = self.api.one("GET", self.path)
        state = fields(node, access=str, runs=str, variables=str, state_versions=str, workspace_locking=bool)
        return state | {"team_id": node.related_id("team"), f"{self.kind}_id": node.related_id(self.kind)}

    def update(self, old):
        data = resource(f"team-{self.kind}s", self.pick("access") | self.blocks)
        self.api.one("PATCH", self.path, data | {"id": self.id})


class TeamProjectAccess(TeamAccess):
    name, kind, blocks = "tfe_team_project_access", "project", {"project_access": {}, "workspace_access": {}}


class TeamMembers(Resource):
    name = "tfe_team_members"
    disappears = False

    def change(self, method, names):
        if names:
            self.api.send(method, f"teams/{self.id}/relationships/users", links("users", names))

    def create(self):
        self.id = self.config["team_id"]
        self.change("POST", self.config["usernames"])

    def read(self):
        users = self.api.one("GET", f"teams/{self.id}?include=users").related("users")
        return {"team_id": self.id, "usernames": {user.get("username") for user in users}}

    def update(self, old):
        self.change("POST", self.config["usernames"] - old["usernames"])
        self.change("DELETE", old["usernames"] - self.config["usernames"])

    def delete(self):
        self.change("DELETE", self.read()["usernames"])


class RunTrigger(Resource):
    name = "tfe_run_trigger"
    path = property(lambda self: f"run-triggers/{self.id}")

    def create(self):
        data = resource("run-triggers", sourceable=link("workspaces", self.config["sourceable_id"]))
        self.id = self.api.one("POST", f"workspaces/{self.config['workspace_id']}/run-triggers", data).id

    def read(self):
        node = self.api.one("GET", self.path)
        return {"workspace_id": node.related_id("workspace"), "sourceable_id": node.related_id("sourceable")}


class OAuthClient(Resource):
    name = "tfe_oauth_client"
    defaults = {"name": "", "key": "", "organization_scoped": True}
    unread = ("name", "key", "oauth_token")
    path = property(lambda self: f"oauth-clients/{self.id}")

    def attributes(self, *names):
        return self.pick("organization_scoped", *names) | {"oauth_token_string": self.config["oauth_token"]}

    def create(self):
        attributes = self.attributes("name", "key", "api_url", "http_url", "service_provider")
        self.id = self.api.one("POST", f"{self.in_org}/oauth-clients", resource("oauth-clients", attributes)).id

    def read(self):
        node = self.api.one("GET", self.path)
        (token,) = node.related("oauth-tokens")
        state = fields(node, api_url=str, http_url=str, service_provider=str, organization_scoped=bool)
        return state | {"organization": node.related("organization").id, "oauth_token_id": token.id}

    def update(self, old):
        self.api.one("PATCH", self.path, resource("oauth-clients", self.attributes()))


class RegistryModule(Resource):
    name = "tfe_registry_module"

    def create(self):
        attributes = {"name": self.config["name"], "provider": self.config["module_provider"]}
        made = self.api.one("POST", f"{self.in_org}/registry-modules", resource("registry-modules", attributes))
        address = "/".join(made.get(name) for name in ("registry-name", "namespace", "name", "provider"))
        self.id, self.path = made.id, f"organizations/{made.related('organization').id}/registry-modules/{address}"

    def read(self):
        node = self.api.one("GET", self.path)
        state = {"module_provider": node.get("provider"), "organization": node.related("organization").id}
        return state | fields(node, name=str)


class PolicySet(Resource):
    name = "tfe_policy_set"
    defaults = {"global": False, "overridable": False}
    unread = ("slug",)
    path = property(lambda self: f"policy-sets/{self.id}")

    def upload(self):
        url = self.api.one("POST", f"{self.path}/versions").data["links"]["upload"]
        urllib.request.urlopen(urllib.request.Request(url, archive_of(self.config["slug"]), method="PUT")).close()

    def create(self):
        attributes = {name: value for name, value in self.pick("overridable", "agent_enabled").items() if value}
        data = resource("policy-sets", attributes | self.pick("name", "global", "kind"))
        self.id = self.api.one("POST", f"{self.in_org}/policy-sets", data).id
        self.upload()

    def read(self):
        node = self.api.one("GET", self.path)
        state = fields(node, name=str, kind=str, agent_enabled=bool, **dict.fromkeys(self.defaults, bool))
        return state | {"organization": node.related("organization").id}

    def update(self, old):
        self.api.one("PATCH", self.path, resource("policy-sets", self.pick("name", *self.defaults)))
        if old["slug"] != self.config["slug"]:
            self.upload()


class ProjectPolicySet(ProjectVariableSet):
    name, kind = "tfe_project_policy_set", "project"
    path = property(lambda self: f"policy-sets/{self.config['policy_set_id']}")

    def create(self):
        self.change("POST")
        self.id = self.config["policy_set_id"]

    def import_id(self):
        sets = self.api.every(f"{self.in_org}/policy-sets?include={self.kind}s")
        places = (place for node in sets if node.id == self.id for place in node.related(f"{self.kind}s"))
        return self.id if any(place.id == self.place and place.get("name") for place in places) else None


class WorkspacePolicySet(ProjectPolicySet):
    name, kind = "tfe_workspace_policy_set", "workspace"
