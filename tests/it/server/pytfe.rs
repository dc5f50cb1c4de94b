//! HashiCorp's Python client, unmodified.

use super::harness::*;
use crate::support::{Launch, binary, tools};

const SCRIPT: &str = r#"
import json, os, subprocess, sys
from pytfe import TFEClient, TFEConfig
from pytfe.models import *

tfe = TFEClient(TFEConfig(address=os.environ["TFE_ADDRESS"], token=os.environ["TFE_TOKEN"]))
pool = tfe.agent_pools.create("default", AgentPoolCreateOptions(name="private"))
token = tfe.agent_tokens.create(pool.id, AgentTokenCreateOptions(description="its agents"))
workspace = tfe.workspaces.create(
    "default", WorkspaceCreateOptions(name="app", execution_mode="agent", agent_pool_id=pool.id))
assert [found.name for found in tfe.workspaces.list("default")] == ["app"]

tfe.variables.create(workspace.id, VariableCreateOptions(
    key="sizes", value="[1, 2]", hcl=True, category="terraform"))
tfe.variables.create(workspace.id, VariableCreateOptions(
    key="PASSWORD", value="hunter2", sensitive=True, category="env"))
assert [found.value for found in tfe.variables.list(workspace.id)] == ["[1, 2]", None]
shared = tfe.variable_sets.create("default", VariableSetCreateOptions(name="shared", global_=True))
tfe.variable_set_variables.create(shared.id, VariableSetVariableCreateOptions(
    key="region", value="north", category="terraform"))

version = tfe.configuration_versions.create(
    workspace.id, ConfigurationVersionCreateOptions(auto_queue_runs=False))
tfe.configuration_versions.upload(version.upload_url, "configuration")
version = tfe.configuration_versions.read(version.id)
assert version.status == "uploaded"
run = tfe.runs.create(RunCreateOptions(
    workspace=Workspace(id=workspace.id), configuration_version=ConfigurationVersion(id=version.id), save_plan=True))

def serve_one_job():
    settings = {"TFC_ADDRESS": os.environ["TFE_ADDRESS"], "TFC_AGENT_TOKEN": token.token}
    subprocess.run([sys.argv[1], "agent"], env=os.environ | settings, check=True)
    return tfe.runs.read(run.id)

planned = serve_one_job()
assert planned.status == "planned_and_saved", planned
assert tfe.plans.read(planned.plan.id).resource_additions == 1
assert len(tfe.plans.read_json_output(planned.plan.id)["resource_changes"]) == 1
tfe.runs.apply(run.id, RunApplyOptions(comment="reviewed"))
assert serve_one_job().status == "applied"

print({output.name: output.value for output in tfe.state_version_outputs.read_current(workspace.id)})
state = tfe.state_versions.read_current(workspace.id)
assert tfe.state_versions.rollback(workspace.id, state.id).serial == state.serial + 1
assert len(json.loads(tfe.state_versions.download_current(workspace.id))["resources"]) == 1
"#;

const CONFIGURATION: &str = r#"
variable "sizes" { type = list(number) }
variable "region" {}
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo it is $PASSWORD" }
}
output "summary" { value = "${var.region}-${sum(var.sizes)}" }
"#;

#[test]
fn pytfe_sets_up_a_pool_and_a_workspace_and_applies_a_configuration() {
    let site = Site::start(&[]);
    site.scratch.write("configuration/main.tf", CONFIGURATION);

    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.args(["-c", SCRIPT]).arg(binary());
    python.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &site.api.token);
    python.finish().succeeds().says("{'summary': 'north-3'}");

    let run = site.api.runs(&site.api.workspace("app")).remove(0);
    site.api.log(&run, "apply").says("it is ***");
}
