variable "hostname" {
  description = "The name, and any port, at which people and agents reach the proxy. Required."
  type        = string
  default     = ""
}

variable "ca" {
  description = "PEM certificates to trust besides the system's."
  type        = string
  default     = ""
}

variable "driver" {
  description = "raw_exec, exec or docker, for all three jobs."
  type        = string
  default     = "raw_exec"
}

variable "image" {
  description = "Under docker, the image of the server, and of agents unless a dispatch names another."
  type        = string
  default     = ""
}

variable "registry_auth" {
  description = "Under docker, pull with registry_username and registry_password of the Nomad Variable nomad/jobs."
  type        = bool
  default     = false
}

variable "binary" {
  description = "The outrider program on each node; under exec, inside the chroot."
  type        = string
  default     = "/usr/local/bin/outrider"
}

variable "namespace" {
  description = "The namespace of the server and the proxy."
  type        = string
  default     = "outrider"
}

variable "node_pool" {
  description = "The node pool of the server and the proxy."
  type        = string
  default     = "default"
}

variable "replicas" {
  description = "How many servers run."
  type        = number
  default     = 2
}

variable "max_agents" {
  description = "The most agents that work at once in the default pool."
  type        = number
  default     = 10
}

variable "server_cpu" {
  description = "MHz for each server."
  type        = number
  default     = 500
}

variable "server_memory" {
  description = "MB for each server."
  type        = number
  default     = 512
}

variable "server_settings" {
  description = "More of the server's environment variables. Not for secrets."
  type        = map(string)
  default     = {}
}

variable "server_revision" {
  description = "Any new value replaces the servers, which then read their secrets again."
  type        = string
  default     = ""
}

variable "agent_namespace" {
  description = "A namespace for agents alone, since capabilities cover all of one."
  type        = string
  default     = "outrider-agents"
}

variable "agent_node_pool" {
  description = "The node pool of the agents."
  type        = string
  default     = "outrider-agents"
}

variable "agent_network_mode" {
  description = "Under docker, an agent's network."
  type        = string
  default     = "bridge"
}

variable "agent_data_dir" {
  description = "Holds the cache and rescued state, which must outlive the allocation."
  type        = string
  default     = "/var/lib/outrider/agent"
}

variable "agent_host_volume" {
  description = "Under exec and docker, the host volume at agent_data_dir. Under exec, the user nobody must own it."
  type        = string
  default     = "outrider-agent"
}

variable "agent_kill_timeout" {
  description = "Time to stop the engine and save state. Above 30s, raise the clients' max_kill_timeout too."
  type        = string
  default     = "30s"
}

variable "agent_cpu" {
  description = "MHz for each agent."
  type        = number
  default     = 500
}

variable "agent_memory" {
  description = "MB for each agent."
  type        = number
  default     = 2048
}

variable "agent_settings" {
  description = "More of the agent's environment variables. Not for secrets."
  type        = map(string)
  default     = {}
}

variable "nomad_1_7" {
  description = "Write the agent job as Nomad 1.7 takes it."
  type        = bool
  default     = false
}

variable "nginx_image" {
  description = "Under docker, an image with nginx 1.20 or later."
  type        = string
  default     = "nginx:stable"
}

variable "nginx_binary" {
  description = "The nginx program, on each node or in that image."
  type        = string
  default     = "/usr/sbin/nginx"
}
