"""How the `tfe` provider finds its server, and how go-tfe writes and reads documents.

The provider cannot be installed for the tests. This file and `provider_resources.py` follow its
source, as of version 0.80. They use only the standard library, so that they also work in a run.
"""

import json
import os
import re
import urllib.error
import urllib.request

MEDIA_TYPE = "application/vnd.api+json"


class NotFound(Exception):
    """The provider takes this to mean that the object is gone."""


class Refused(Exception):
    pass


def cli_config_block(kind, host):
    with open(os.environ["TF_CLI_CONFIG_FILE"]) as file:
        return re.search(rf'{kind} "{re.escape(host)}" {{(.*?)\n}}', file.read(), re.DOTALL)[1]


class Client:
    """Takes the host from TFE_HOSTNAME, and its address and token from the CLI configuration."""

    def __init__(self):
        host = os.environ["TFE_HOSTNAME"]
        self.address = re.search(r'"tfe\.v2\.2" *= "(http://127\..*?)"', cli_config_block("host", host))[1]
        self.token = re.search(r'token = "(.*?)"', cli_config_block("credentials", host))[1]
        self.send("GET", "ping")

    def send(self, method, path, data=None):
        """Returns the answer's document, if it has one."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": MEDIA_TYPE, "User-Agent": "go-tfe"}
        body = None if data is None else json.dumps({"data": data}).encode()
        request = urllib.request.Request(self.address + path, body, headers, method=method)
        try:
            with urllib.request.urlopen(request) as answer:
                text = answer.read()
                assert not text or answer.headers["Content-Type"] == MEDIA_TYPE, path
                return json.loads(text) if text else None
        except urllib.error.HTTPError as error:
            # The provider would repeat the request for minutes.
            assert error.code < 500, f"{method} {path}: {error.read()}"
            raise (NotFound if error.code == 404 else Refused)(f"{method} {path}: {error.read()}") from None

    def one(self, method, path, data=None):
        document = self.send(method, path, data)
        return Node(document["data"], document.get("included", []))

    def page(self, path):
        """The first answer of a list, which is all that the provider reads of some."""
        return [Node(item, []) for item in self.send("GET", path)["data"]]

    def every(self, path):
        nodes, number = [], 1
        while number:
            document = self.send("GET", f"{path}{'&' if '?' in path else '?'}page%5Bnumber%5D={number}")
            nodes += [Node(item, document.get("included", [])) for item in document["data"]]
            number = document["meta"]["pagination"]["next-page"]
        return nodes


class Node:
    """A resource object, as Go decodes it."""

    def __init__(self, data, included):
        self.data, self.included, self.id = data, included, data["id"]

    def get(self, name, kind=str):
        """What is missing reads as the zero of its type, and a value of another type is an error."""
        value = self.data.get("attributes", {}).get(name)
        assert value is None or type(value) is kind, f"{name} is {value!r}"
        return kind() if value is None else value

    def related(self, name):
        """One node, a list of them, or None. An included resource takes the place of its identifier."""

        def node(link):
            same = (it for it in self.included if (it["type"], it["id"]) == (link["type"], link["id"]))
            return Node(next(same, link), self.included)

        data = self.data.get("relationships", {}).get(name, {}).get("data")
        return [node(link) for link in data] if isinstance(data, list) else data and node(data)

    def related_id(self, name):
        return self.related(name).id if self.related(name) else ""

    def related_ids(self, name):
        return {node.id for node in self.related(name) or []}


def resource(kind, attributes=None, **relationships):
    """Python's `_` stands for the API's `-` in the names of attributes and relationships."""
    data = {"type": kind}
    if attributes is not None:
        data["attributes"] = dashed(attributes)
    if relationships:
        data["relationships"] = {name: {"data": links} for name, links in dashed(relationships).items()}
    return data


def dashed(members):
    return {name.replace("_", "-"): value for name, value in members.items()}


def link(kind, id):
    return {"type": kind, "id": id}


def links(kind, ids):
    return [link(kind, id) for id in sorted(ids)]


def read_outputs(client, organization, workspace):
    """The data source `tfe_outputs`: its `values`, and its `nonsensitive_values`."""
    found = client.one("GET", f"organizations/{organization}/workspaces/{workspace}?include=outputs")
    assert found.related("organization").id == organization
    values, nonsensitive = {}, {}
    for output in found.related("outputs") or []:
        assert output.data["type"] == "workspace-outputs"
        name = output.get("name")
        if output.get("sensitive", bool):
            values[name] = client.one("GET", f"state-version-outputs/{output.id}").data["attributes"]["value"]
        else:
            values[name] = nonsensitive[name] = output.data["attributes"]["value"]
    return values, nonsensitive
