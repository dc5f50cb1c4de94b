# Gives each environment a project, an agent pool that only this project may use, a token for the
# pool's agents, and two workspaces. See docs/guides/tfe-provider.md.

terraform {
  required_providers {
    tfe = { source = "hashicorp/tfe" }
  }
}

# The provider takes the server from TFE_HOSTNAME, and an operator's token from TFE_TOKEN.
provider "tfe" {
  organization = var.organization
}

variable "organization" {
  description = "The name that `outrider organization show` prints"
  type        = string
  default     = "default"
}

locals {
  environments = {
    development = { auto_apply = true, team_access = "write" }
    staging     = { auto_apply = true, team_access = "write" }
    production  = { auto_apply = false, team_access = "read" }
  }
}

resource "tfe_project" "this" {
  for_each = local.environments
  name     = each.key
  tags     = { environment = each.key }
}

resource "tfe_agent_pool" "this" {
  for_each            = local.environments
  name                = each.key
  organization_scoped = false
}

resource "tfe_agent_pool_allowed_projects" "this" {
  for_each            = local.environments
  agent_pool_id       = tfe_agent_pool.this[each.key].id
  allowed_project_ids = [tfe_project.this[each.key].id]
}

resource "tfe_agent_token" "this" {
  for_each      = local.environments
  agent_pool_id = tfe_agent_pool.this[each.key].id
  description   = "The agents of ${each.key}"
}

# A pool cannot be closed to a workspace that still uses it, so the workspaces are destroyed first.
resource "tfe_workspace" "network" {
  for_each   = local.environments
  name       = "${each.key}-network"
  project_id = tfe_project.this[each.key].id
  depends_on = [tfe_agent_pool_allowed_projects.this]
}

resource "tfe_workspace" "app" {
  for_each   = local.environments
  name       = "${each.key}-app"
  project_id = tfe_project.this[each.key].id
  depends_on = [tfe_agent_pool_allowed_projects.this]
}

resource "tfe_workspace_settings" "network" {
  for_each                  = local.environments
  workspace_id              = tfe_workspace.network[each.key].id
  execution_mode            = "agent"
  agent_pool_id             = tfe_agent_pool.this[each.key].id
  auto_apply                = each.value.auto_apply
  remote_state_consumer_ids = [tfe_workspace.app[each.key].id]
}

resource "tfe_workspace_settings" "app" {
  for_each       = local.environments
  workspace_id   = tfe_workspace.app[each.key].id
  execution_mode = "agent"
  agent_pool_id  = tfe_agent_pool.this[each.key].id
  auto_apply     = each.value.auto_apply
}

resource "tfe_run_trigger" "app" {
  for_each      = local.environments
  workspace_id  = tfe_workspace.app[each.key].id
  sourceable_id = tfe_workspace.network[each.key].id
}

resource "tfe_variable_set" "this" {
  for_each = local.environments
  name     = each.key
}

resource "tfe_project_variable_set" "this" {
  for_each        = local.environments
  project_id      = tfe_project.this[each.key].id
  variable_set_id = tfe_variable_set.this[each.key].id
}

resource "tfe_variable" "environment" {
  for_each        = local.environments
  variable_set_id = tfe_variable_set.this[each.key].id
  category        = "terraform"
  key             = "environment"
  value           = each.key
}

resource "tfe_team" "developers" {
  name = "developers"
}

resource "tfe_team_project_access" "developers" {
  for_each   = local.environments
  team_id    = tfe_team.developers.id
  project_id = tfe_project.this[each.key].id
  access     = each.value.team_access
}

output "agent_tokens" {
  description = "Start each environment's agents with its token in TFC_AGENT_TOKEN"
  value       = { for name, token in tfe_agent_token.this : name => token.token }
  sensitive   = true
}
