"""Reads the workspace `net` as `tfe_outputs` does. It is the program of a data source, and so has a provider's view."""

import json
import urllib.request

from provider_wire import Client, Refused, read_outputs

api = Client()
values, nonsensitive = read_outputs(api, "default", "net")
assert values == {"cidr": "ten", "password": "hunter2"} and nonsensitive == {"cidr": "ten"}

workspace = api.one("GET", "organizations/default/workspaces/net")
version = api.one("GET", f"workspaces/{workspace.id}/current-state-version")
with_resources = []
for path in f"state-versions/{version.id}", f"workspaces/{workspace.id}/resources":
    try:
        with_resources.append(api.send("GET", path))
    except Refused:
        pass
with urllib.request.urlopen(version.get("hosted-state-download-url")) as file:
    with_resources += json.load(file)["resources"]
print(json.dumps({"cidr": values["cidr"], "sees": "resources" if with_resources else "outputs"}))
