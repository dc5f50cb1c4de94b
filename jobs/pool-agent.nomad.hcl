# `outrider dispatch` starts children of this job, which serve another control plane's agent pool.
# They read `address` and `token` from the Nomad Variable nomad/jobs/outrider-pool-agent. The job
# takes no meta, so whoever may dispatch it cannot send the token elsewhere. See docs/guides/dispatch.md.

variable "namespace" {
  description = "A namespace for agents alone, since capabilities cover all of one."
  default     = "outrider-agents"
}

variable "node_pool" {
  default = "outrider-agents"
}

variable "driver" {
  description = "raw_exec, or exec or docker with the host volume below."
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

variable "network_mode" {
  description = "Under docker, the container's network."
  default     = "bridge"
}

variable "binary" {
  description = "The outrider program on each node; under exec, inside the chroot."
  default     = "/usr/local/bin/outrider"
}

variable "data_dir" {
  description = "Holds the cache and rescued state, which must outlive the allocation."
  default     = "/var/lib/outrider/agent"
}

variable "host_volume" {
  description = "Under exec and docker, the host volume to mount at data_dir. Under exec, the user nobody must own it."
  default     = "outrider-agent"
}

variable "kill_timeout" {
  description = "Time to stop the engine and save state. Above 30s, raise the clients' max_kill_timeout too."
  default     = "30s"
}

variable "ca" {
  description = "PEM certificates to trust besides the system's."
  default     = ""
}

variable "cpu" {
  default = 500
}

variable "memory" {
  default = 2048
}

variable "settings" {
  description = "More of the agent's environment variables. Not for secrets: readers of the job see them."
  type        = map(string)
  default     = {}
}

locals {
  registry = var.driver == "docker" && var.registry_auth ? ["docker"] : []
  volumes  = var.driver == "raw_exec" ? [] : [var.host_volume]
  images   = var.driver == "docker" ? [var.image] : []
  binary   = var.driver == "docker" ? [] : [var.binary]
  ca       = var.ca == "" ? [] : [var.ca]
}

job "outrider-pool-agent" {
  type      = "batch"
  namespace = var.namespace
  node_pool = var.node_pool

  parameterized {
    payload = "forbidden"
  }

  group "agent" {
    # Only the control plane retries. Nomad may still start a task twice; a job is granted once.
    restart {
      attempts = 0
    }

    reschedule {
      attempts = 0
    }

    disconnect {
      lost_after = "720h"
      replace    = false
      reconcile  = "keep_original"
    }

    dynamic "volume" {
      for_each = local.volumes
      labels   = ["data"]
      content {
        type   = "host"
        source = volume.value
      }
    }

    task "agent" {
      driver       = var.driver
      kill_timeout = var.kill_timeout

      # In a container the agent is root only so that run code can be another user.
      user = var.driver == "docker" ? "0:0" : ""

      dynamic "config" {
        for_each = local.images
        content {
          image        = config.value
          args         = ["agent"]
          network_mode = var.network_mode
          cap_drop     = ["all"]
          cap_add      = ["chown", "dac_override", "fowner", "kill", "setgid", "setuid"]

          # Nomad expands no `dynamic` block here, and takes empty credentials for none.
          auth {
            username = var.registry_auth ? "$${REGISTRY_USERNAME}" : ""
            password = var.registry_auth ? "$${REGISTRY_PASSWORD}" : ""
          }
        }
      }

      dynamic "config" {
        for_each = local.binary
        content {
          command = config.value
          args    = ["agent"]
        }
      }

      dynamic "template" {
        for_each = local.ca
        content {
          destination = "local/ca.pem"
          change_mode = "noop"
          data        = template.value
        }
      }

      dynamic "volume_mount" {
        for_each = local.volumes
        content {
          volume      = "data"
          destination = var.data_dir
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
        cpu    = var.cpu
        memory = var.memory
      }

      template {
        destination = "${NOMAD_SECRETS_DIR}/pool.env"
        perms       = "0600"
        env         = true
        change_mode = "noop" # A new token must not restart an apply.
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/outrider-pool-agent" }}
          TFC_ADDRESS={{ .address.Value | toJSON }}
          TFC_AGENT_TOKEN={{ .token.Value | toJSON }}
          {{ end }}
        EOT
      }

      env = merge({
        TFC_AGENT_DATA_DIR    = "${NOMAD_TASK_DIR}"
        TFC_AGENT_CACHE_DIR   = "${var.data_dir}/pool-cache/${var.namespace}"
        OUTRIDER_RESCUE_DIR   = "${var.data_dir}/rescue"
        OUTRIDER_KILL_TIMEOUT = var.kill_timeout
        OUTRIDER_CA_FILE      = var.ca == "" ? "" : "${NOMAD_TASK_DIR}/ca.pem"
        OUTRIDER_IDLE_TIMEOUT = "30s"
      }, var.settings)
    }
  }
}
