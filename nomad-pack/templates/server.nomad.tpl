[[- if not (var "hostname" .) ]][[ fail "set the variable hostname" ]][[ end -]]
job "outrider-server" {
  type      = "service"
  namespace = [[ var "namespace" . | quote ]]
  node_pool = [[ var "node_pool" . | quote ]]

  spread {
    attribute = "${node.unique.id}"
  }

  group "server" {
    count = [[ var "replicas" . ]]

    shutdown_delay = "3s"

    update {
      canary           = [[ var "replicas" . ]]
      auto_promote     = true
      max_parallel     = 1
      health_check     = "checks"
      min_healthy_time = "5s"
    }

    [[ template "restart" ]]

    network {
      port "http" {}
      port "https" {}
      port "metrics" {}
    }

    service {
      name     = "outrider"
      provider = "nomad"
      port     = "https"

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

    task "server" {
      driver       = [[ var "driver" . | quote ]]
      kill_timeout = "30s"

      meta {
        revision = [[ var "server_revision" . | quote ]]
      }

      config {
        [[- if eq (var "driver" .) "docker" ]]
        image        = [[ var "image" . | quote ]]
        network_mode = "host"
        cap_drop     = ["all"]
        [[ template "registry_auth" . ]]
        [[- else ]]
        command = [[ var "binary" . | quote ]]
        [[- end ]]
        args = ["server", "--listen", "${NOMAD_ADDR_http}"]
      }

      template {
        destination = "secrets/server.env"
        perms       = "0600"
        env         = true
        change_mode = "noop"
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/outrider-server" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      [[ template "tls_files" "nomad/jobs/outrider-server/server" ]]
      [[ template "ca_file" . ]]

      [[ template "registry_file" . ]]

      resources {
        cpu    = [[ var "server_cpu" . ]]
        memory = [[ var "server_memory" . ]]
      }

      identity {
        file = true
      }

      env = merge({
        TFE_HOSTNAME                        = [[ var "hostname" . | quote ]]
        TFE_HTTPS_PORT                      = "${NOMAD_PORT_https}"
        TFE_TLS_CERT_FILE                   = "${NOMAD_SECRETS_DIR}/cert.pem"
        TFE_TLS_KEY_FILE                    = "${NOMAD_SECRETS_DIR}/key.pem"
        TFE_TLS_CA_BUNDLE_FILE              = [[ template "ca_path" . ]]
        TFE_OPERATIONAL_MODE                = "active-active"
        TFE_METRICS_ENABLE                  = "true"
        TFE_METRICS_HTTP_PORT               = "${NOMAD_PORT_metrics}"
        TFE_RUN_PIPELINE_DRIVER             = "nomad"
        TFE_RUN_PIPELINE_NOMAD_NAMESPACE    = [[ var "agent_namespace" . | quote ]]
        TFE_RUN_PIPELINE_NOMAD_AGENT_JOB_ID = "outrider-agent"
        OUTRIDER_DATA_DIR                   = "${NOMAD_TASK_DIR}/data"
        OUTRIDER_REQUIRE_IDENTITY           = "true"
        OUTRIDER_MAX_AGENTS                 = "[[ var "max_agents" . ]]"
      }, [[ template "settings" (var "server_settings" .) ]])
    }
  }
}
