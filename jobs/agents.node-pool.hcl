node_pool "outrider-agents" {
  description = "Nodes that run Terraform and OpenTofu code, and nothing else"
}
