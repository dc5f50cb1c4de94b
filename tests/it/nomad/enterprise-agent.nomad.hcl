# An agent job as users of Terraform Enterprise have it.

variable "image" {
  type = string
}

job "tfe-agent" {
  type      = "batch"
  namespace = "outrider-agents"

  parameterized {
    payload       = "forbidden"
    meta_required = ["TFC_AGENT_TOKEN", "TFC_ADDRESS"]
    meta_optional = ["TFE_RUN_PIPELINE_IMAGE", "TFC_AGENT_AUTO_UPDATE", "TFC_AGENT_CACHE_DIR", "TFC_AGENT_SINGLE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"]
  }

  group "agent" {
    task "agent" {
      driver = "docker"

      config {
        image        = var.image
        network_mode = "host" # The test's server is on loopback.
      }

      env {
        TFC_AGENT_TOKEN       = "${NOMAD_META_TFC_AGENT_TOKEN}"
        TFC_ADDRESS           = "${NOMAD_META_TFC_ADDRESS}"
        TFC_AGENT_AUTO_UPDATE = "${NOMAD_META_TFC_AGENT_AUTO_UPDATE}"
        TFC_AGENT_CACHE_DIR   = "${NOMAD_META_TFC_AGENT_CACHE_DIR}"
        TFC_AGENT_SINGLE      = "${NOMAD_META_TFC_AGENT_SINGLE}"
        HTTPS_PROXY           = "${NOMAD_META_HTTPS_PROXY}"
        HTTP_PROXY            = "${NOMAD_META_HTTP_PROXY}"
        NO_PROXY              = "${NOMAD_META_NO_PROXY}"
      }

      resources {
        cpu    = 500
        memory = 2048
      }
    }
  }
}
