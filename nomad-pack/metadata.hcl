app {
  url = ""
}

pack {
  name        = "outrider"
  description = "Runs each Terraform or OpenTofu plan and apply in a fresh, sandboxed Nomad batch job"
  version     = "0.1.0"
}
