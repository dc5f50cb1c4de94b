# The control plane, with the dispatcher inside it. See docs/nomad.md.

variable "node" {
  description = "The name of the node that keeps the data. Elsewhere the server would start empty."
  type        = string
}

variable "namespace" {
  default = "outrider"
}

variable "agent_namespace" {
  default = "outrider-agents"
}

variable "driver" {
  description = "raw_exec, or exec with the host volume below."
  default     = "raw_exec"
}

variable "binary" {
  description = "The outrider program on the node; under exec, inside the chroot."
  default     = "/usr/local/bin/outrider"
}

variable "data_dir" {
  description = "Holds the database, every state and cli.tfrc."
  default     = "/var/lib/outrider/server"
}

variable "host_volume" {
  description = "Under exec, the host volume to mount at data_dir. The user nobody must own it."
  default     = "outrider-server"
}

variable "port" {
  description = "Fixed, so that running agents find the server again after a restart."
  default     = 8080
}

variable "max_agents" {
  default = 10
}

variable "cpu" {
  default = 500
}

variable "memory" {
  default = 512
}

variable "settings" {
  description = "More of the server's environment variables. Not for secrets: readers of the job see them."
  type        = map(string)
  default     = {}
}

locals {
  volumes = var.driver == "raw_exec" ? [] : [var.host_volume]
}

job "outrider-server" {
  type      = "service"
  namespace = var.namespace
  node_pool = "all"

  constraint {
    attribute = "${node.unique.name}"
    value     = var.node
  }

  group "server" {
    network {
      port "http" {
        static = var.port
      }
    }

    service {
      name     = "outrider"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/_health_check"
        interval = "10s"
        timeout  = "5s"
      }
    }

    restart {
      attempts = 20
      interval = "30s"
      delay    = "1s"
      mode     = "delay"
    }

    dynamic "volume" {
      for_each = local.volumes
      labels   = ["data"]
      content {
        type   = "host"
        source = volume.value
      }
    }

    # The name is short because it is part of the Task API socket's path.
    task "server" {
      driver = var.driver

      config {
        command = var.binary
        args    = ["server", "--listen", "${NOMAD_ADDR_http}", "--data-dir", var.data_dir]
      }

      dynamic "volume_mount" {
        for_each = local.volumes
        content {
          volume      = "data"
          destination = var.data_dir
        }
      }

      resources {
        cpu    = var.cpu
        memory = var.memory
      }

      # The token for the Task API. dispatcher.policy.hcl is bound to it.
      identity {
        file = true
      }

      env = merge({
        TFE_RUN_PIPELINE_DRIVER             = "nomad"
        TFE_RUN_PIPELINE_NOMAD_NAMESPACE    = var.agent_namespace
        TFE_RUN_PIPELINE_NOMAD_AGENT_JOB_ID = "outrider-agent"
        OUTRIDER_REQUIRE_IDENTITY           = "true"
        OUTRIDER_MAX_AGENTS                 = "${var.max_agents}"
      }, var.settings)
    }
  }
}
