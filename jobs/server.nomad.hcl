# The control plane, with the dispatcher inside it. See docs/guides/deploy-by-hand.md.
#
# With `hostname`, it reads two Nomad Variables:
#   nomad/jobs/outrider-server          each item becomes an environment variable
#   nomad/jobs/outrider-server/server   `cert` and `key`, in PEM

variable "hostname" {
  description = "The name, and any port, at which people and agents reach the proxy."
  default     = ""
}

variable "ca" {
  description = "PEM certificates to trust besides the system's."
  default     = ""
}

variable "replicas" {
  default = 2
}

variable "node" {
  description = "Instead of replicas on PostgreSQL and S3, one server that keeps its data on this node."
  default     = ""
}

variable "port" {
  description = "With node, the HTTP port: fixed, so that agents find the server again after a restart."
  default     = 8080
}

variable "data_dir" {
  description = "With node, holds the database, every state and cli.tfrc."
  default     = "/var/lib/outrider/server"
}

variable "host_volume" {
  description = "With node, under exec and docker, the volume at data_dir. The user nobody must own it."
  default     = "outrider-server"
}

variable "reads_secrets" {
  description = "With node and no hostname, read the first Nomad Variable all the same."
  default     = false
}

variable "revision" {
  description = "Any new value replaces the servers, which then read their secrets again."
  default     = ""
}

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
  registry = var.driver == "docker" && var.registry_auth ? ["docker"] : []
  single   = var.node != ""
  tls      = var.hostname != "" || !local.single
  volumes  = local.single && var.driver != "raw_exec" ? [var.host_volume] : []
  args     = ["server", "--listen", "${NOMAD_ADDR_http}"]

  tls_settings = {
    TFE_HOSTNAME           = var.hostname
    TFE_HTTPS_PORT         = "${NOMAD_PORT_https}"
    TFE_TLS_CERT_FILE      = "${NOMAD_SECRETS_DIR}/cert.pem"
    TFE_TLS_KEY_FILE       = "${NOMAD_SECRETS_DIR}/key.pem"
    TFE_TLS_CA_BUNDLE_FILE = var.ca == "" ? "" : "${NOMAD_TASK_DIR}/ca.pem"
  }
}

job "outrider-server" {
  type      = "service"
  namespace = var.namespace
  node_pool = local.single ? "all" : var.node_pool

  # On any other node a single server would start empty.
  dynamic "constraint" {
    for_each = local.single ? [var.node] : []
    content {
      attribute = "${node.unique.name}"
      value     = constraint.value
    }
  }

  spread {
    attribute = "${node.unique.id}"
  }

  group "server" {
    count = local.single ? 1 : var.replicas

    # The proxy stops sending requests to a server before that is told to stop.
    shutdown_delay = local.single ? "0s" : "3s"

    # No old replica stops until all new ones are healthy. There is no auto_revert, since the
    # earlier version may not read a database that the new one has migrated.
    update {
      canary           = local.single ? 0 : var.replicas
      auto_promote     = !local.single
      max_parallel     = 1
      health_check     = "checks"
      min_healthy_time = "5s"
    }

    restart {
      attempts = 20
      interval = "30s"
      delay    = "1s"
      mode     = "delay"
    }

    network {
      port "http" {
        static = local.single ? var.port : 0
      }
      port "https" {}
      port "metrics" {}
    }

    service {
      name     = "outrider"
      provider = "nomad"
      port     = local.tls ? "https" : "http"

      check {
        type     = "http"
        port     = "http"
        path     = "/_health_check"
        interval = "5s"
        timeout  = "4s"
      }
    }

    service {
      name     = "outrider-metrics"
      provider = "nomad"
      port     = "metrics"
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
      driver       = var.driver
      kill_timeout = "30s"

      meta {
        revision = var.revision
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [var.image] : []
        content {
          image        = config.value
          args         = local.args
          network_mode = "host"
          cap_drop     = ["all"]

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
          args    = local.args
        }
      }

      dynamic "volume_mount" {
        for_each = local.volumes
        content {
          volume      = "data"
          destination = var.data_dir
        }
      }

      # A change waits for a new `revision`, so that a wrong value stops no healthy server.
      dynamic "template" {
        for_each = local.tls || var.reads_secrets ? ["nomad/jobs/outrider-server"] : []
        content {
          destination = "secrets/server.env"
          perms       = "0600"
          env         = true
          change_mode = "noop"
          data        = <<-EOT
            {{ with nomadVar "${template.value}" }}{{ range .Tuples }}
            {{ .K }}={{ .V | toJSON }}
            {{ end }}{{ end }}
          EOT
        }
      }

      dynamic "template" {
        for_each = local.tls ? ["cert", "key"] : []
        content {
          destination   = "secrets/${template.value}.pem"
          perms         = "0600"
          uid           = 65534
          change_mode   = "signal"
          change_signal = "SIGHUP"
          data          = "{{ with nomadVar \"nomad/jobs/outrider-server/server\" }}{{ .${template.value} }}{{ end }}"
          splay         = "0s"

          wait {
            min = "200ms"
            max = "1s"
          }
        }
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
        cpu    = var.cpu
        memory = var.memory
      }

      # The token for the Task API. dispatcher.policy.hcl is bound to it.
      identity {
        file = true
      }

      env = merge({ for name, value in local.tls_settings : name => value if local.tls }, {
        TFE_OPERATIONAL_MODE                = local.single ? "disk" : "active-active"
        TFE_METRICS_ENABLE                  = "true"
        TFE_METRICS_HTTP_PORT               = "${NOMAD_PORT_metrics}"
        TFE_RUN_PIPELINE_DRIVER             = "nomad"
        TFE_RUN_PIPELINE_NOMAD_NAMESPACE    = var.agent_namespace
        TFE_RUN_PIPELINE_NOMAD_AGENT_JOB_ID = "outrider-agent"
        OUTRIDER_DATA_DIR                   = local.single ? var.data_dir : "${NOMAD_TASK_DIR}/data"
        OUTRIDER_REQUIRE_IDENTITY           = "true"
        OUTRIDER_MAX_AGENTS                 = "${var.max_agents}"
      }, var.settings)
    }
  }
}
