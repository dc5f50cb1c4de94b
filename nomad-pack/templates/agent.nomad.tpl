[[- $driver := var "driver" . ]]
[[- $data := var "agent_data_dir" . -]]
job "outrider-agent" {
  type      = "batch"
  namespace = [[ var "agent_namespace" . | quote ]]
  node_pool = [[ var "agent_node_pool" . | quote ]]

  parameterized {
    payload       = "forbidden"
    meta_required = ["TFC_ADDRESS", "TFC_AGENT_TOKEN"]
    meta_optional = ["TFE_RUN_PIPELINE_IMAGE", "TFC_AGENT_AUTO_UPDATE", "TFC_AGENT_CACHE_DIR", "TFC_AGENT_SINGLE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "pack.deployment_name"]
  }

  meta {
    TFE_RUN_PIPELINE_IMAGE = [[ var "image" . | quote ]]
    TFC_AGENT_CACHE_DIR    = [[ print $data "/cache/" (var "agent_namespace" .) | quote ]]
  }

  group "agent" {
    restart {
      attempts = 0
    }

    reschedule {
      attempts = 0
    }

    [[- if var "nomad_1_7" . ]]
    max_client_disconnect = "720h"
    [[- else ]]
    disconnect {
      lost_after = "720h"
      replace    = false
      reconcile  = "keep_original"
    }
    [[- end ]]

    [[- if ne $driver "raw_exec" ]]
    volume "data" {
      type   = "host"
      source = [[ var "agent_host_volume" . | quote ]]
    }
    [[- end ]]

    task "agent" {
      driver       = [[ quote $driver ]]
      kill_timeout = [[ var "agent_kill_timeout" . | quote ]]
      user         = "[[ if eq $driver "docker" ]]0:0[[ end ]]"

      config {
        [[- if eq $driver "docker" ]]
        image        = "${NOMAD_META_TFE_RUN_PIPELINE_IMAGE}"
        network_mode = [[ var "agent_network_mode" . | quote ]]
        cap_drop     = ["all"]
        cap_add      = ["chown", "dac_override", "fowner", "kill", "setgid", "setuid"]
        [[ template "registry_auth" . ]]
        [[- else ]]
        command = [[ var "binary" . | quote ]]
        [[- end ]]
        args = ["agent"]
      }

      [[ template "ca_file" . ]]

      [[- if ne $driver "raw_exec" ]]
      volume_mount {
        volume      = "data"
        destination = [[ quote $data ]]
      }
      [[- end ]]

      [[ template "registry_file" . ]]

      resources {
        cpu    = [[ var "agent_cpu" . ]]
        memory = [[ var "agent_memory" . ]]
      }

      identity {
        name = "outrider"
        aud  = ["outrider"]
        ttl  = "1h"
        file = true
      }

      env = merge({
        TFC_AGENT_DATA_DIR    = "${NOMAD_TASK_DIR}"
        OUTRIDER_RESCUE_DIR   = [[ print $data "/rescue" | quote ]]
        OUTRIDER_KILL_TIMEOUT = [[ var "agent_kill_timeout" . | quote ]]
        OUTRIDER_CA_FILE      = [[ template "ca_path" . ]]
      }, [[ template "settings" (var "agent_settings" .) ]])
    }
  }
}
