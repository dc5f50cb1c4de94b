# `outrider dispatch`, for a control plane that cannot dispatch. Each item of the Nomad Variable
# nomad/jobs/outrider-dispatcher becomes an environment variable. See docs/guides/dispatch.md.

variable "namespace" {
  default = "outrider"
}

variable "node_pool" {
  default = "default"
}

variable "agent_namespace" {
  default = "outrider-agents"
}

variable "driver" {
  description = "raw_exec, exec or docker."
  default     = "raw_exec"
}

variable "image" {
  description = "Under docker, the image."
  default     = ""
}

variable "registry_auth" {
  description = "Under docker, pull with registry_username and registry_password of the Nomad Variable nomad/jobs."
  default     = false
}

variable "binary" {
  description = "The outrider program on each node; under exec, inside the chroot."
  default     = "/usr/local/bin/outrider"
}

variable "ca" {
  description = "PEM certificates to trust besides the system's."
  default     = ""
}

locals {
  registry = var.driver == "docker" && var.registry_auth ? ["docker"] : []
}

job "outrider-dispatcher" {
  type      = "service"
  namespace = var.namespace
  node_pool = var.node_pool

  # One is enough: it keeps no state, and a second would start each agent twice.
  group "dispatcher" {
    restart {
      delay = "5s"
      mode  = "delay"
    }

    task "dispatch" {
      driver = var.driver

      dynamic "config" {
        for_each = var.driver == "docker" ? [var.image] : []
        content {
          image    = config.value
          args     = ["dispatch"]
          cap_drop = ["all"]

          # Nomad expands no `dynamic` block here, and takes empty credentials for none.
          auth {
            username = var.registry_auth ? "$${REGISTRY_USERNAME}" : ""
            password = var.registry_auth ? "$${REGISTRY_PASSWORD}" : ""
          }
        }
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [] : [var.binary]
        content {
          command = config.value
          args    = ["dispatch"]
        }
      }

      template {
        destination = "secrets/dispatcher.env"
        perms       = "0600"
        env         = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/outrider-dispatcher" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      dynamic "template" {
        for_each = var.ca == "" ? [] : [var.ca]
        content {
          destination = "local/ca.pem"
          change_mode = "noop"
          data        = template.value
        }
      }

      dynamic "template" {
        for_each = local.registry
        content {
          destination = "secrets/registry.env"
          perms       = "0600"
          env         = true
          change_mode = "noop"
          data        = <<-EOT
            {{ with nomadVar "nomad/jobs" }}
            REGISTRY_USERNAME={{ .registry_username.Value | toJSON }}
            REGISTRY_PASSWORD={{ .registry_password.Value | toJSON }}
            {{ end }}
          EOT
        }
      }

      resources {
        cpu    = 100
        memory = 128
      }

      # The token for the Task API. dispatcher.policy.hcl is bound to it.
      identity {
        file = true
      }

      env {
        TFE_RUN_PIPELINE_NOMAD_NAMESPACE = var.agent_namespace
        OUTRIDER_CA_FILE                 = var.ca == "" ? "" : "${NOMAD_TASK_DIR}/ca.pem"
      }
    }
  }
}
