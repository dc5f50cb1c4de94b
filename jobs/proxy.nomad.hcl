# nginx on each node of a pool: it ends TLS and balances over the server's replicas. It reads `cert`,
# `key` and any `ca` from the Nomad Variable nomad/jobs/outrider-proxy/proxy. See
# docs/guides/deploy-by-hand.md.

variable "hostname" {
  description = "As for the server. Any port in it is the one to listen on."
  type        = string
}

variable "ca" {
  description = "The PEM certificate of the CA that signed the server's, if the system lacks it."
  default     = ""
}

variable "namespace" {
  description = "The server's."
  default     = "outrider"
}

variable "node_pool" {
  default = "default"
}

variable "driver" {
  description = "raw_exec, exec or docker."
  default     = "raw_exec"
}

variable "nginx_image" {
  description = "Under docker, an image with nginx 1.20 or later."
  default     = "nginx:stable"
}

variable "registry_auth" {
  description = "Under docker, pull with registry_username and registry_password of the Nomad Variable nomad/jobs."
  default     = false
}

variable "nginx_binary" {
  default = "/usr/sbin/nginx"
}

locals {
  registry = var.driver == "docker" && var.registry_auth ? ["docker"] : []
  address  = split(":", "${var.hostname}:443")
  args     = ["-e", "stderr", "-c", "${NOMAD_TASK_DIR}/nginx.conf"]
}

job "outrider-proxy" {
  type      = "system"
  namespace = var.namespace
  node_pool = var.node_pool

  update {
    max_parallel = 1
  }

  group "proxy" {
    restart {
      attempts = 20
      interval = "30s"
      delay    = "1s"
      mode     = "delay"
    }

    network {
      port "https" {
        static = local.address[1]
      }
    }

    task "proxy" {
      driver       = var.driver
      kill_signal  = "SIGQUIT" # Lets requests finish.
      kill_timeout = "30s"

      dynamic "config" {
        for_each = var.driver == "docker" ? [var.nginx_image] : []
        content {
          image        = config.value
          entrypoint   = [var.nginx_binary]
          args         = local.args
          network_mode = "host"

          # Nomad expands no `dynamic` block here, and takes empty credentials for none.
          auth {
            username = var.registry_auth ? "$${REGISTRY_USERNAME}" : ""
            password = var.registry_auth ? "$${REGISTRY_PASSWORD}" : ""
          }
        }
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [] : [var.nginx_binary]
        content {
          command = config.value
          args    = local.args
        }
      }

      dynamic "template" {
        for_each = ["cert", "key"]
        content {
          destination   = "secrets/${template.value}.pem"
          perms         = "0600"
          uid           = 65534
          change_mode   = "signal"
          change_signal = "SIGHUP"
          data          = "{{ with nomadVar \"nomad/jobs/outrider-proxy/proxy\" }}{{ .${template.value} }}{{ end }}"
          splay         = "0s"

          wait {
            min = "200ms"
            max = "1s"
          }
        }
      }

      template {
        destination   = "local/ca.pem"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        splay         = "0s"
        data          = "${var.ca}\n{{ with nomadVar \"nomad/jobs/outrider-proxy/proxy\" }}{{ with .ca }}{{ . }}{{ end }}{{ end }}"

        wait {
          min = "200ms"
          max = "1s"
        }
      }

      template {
        destination   = "local/nginx.conf"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        splay         = "0s"

        # By default Nomad waits 5 s before it writes a change, and sends requests to stopped servers.
        wait {
          min = "200ms"
          max = "1s"
        }

        data = <<-EOT
          {{ $dir := env "NOMAD_TASK_DIR" }}
          {{ $private := ${var.ca != ""} }}
          {{ with nomadVar "nomad/jobs/outrider-proxy/proxy" }}{{ if .ca }}{{ $private = true }}{{ end }}{{ end }}
          daemon off;
          pid {{ $dir }}/nginx.pid;
          worker_processes 2;
          worker_rlimit_nofile 16384;
          events { worker_connections 8192; }

          # Signed URLs are secrets, and the access log and lesser errors would quote them.
          error_log stderr crit;

          http {
            # A request that reached no server is logged, without its URL.
            map $upstream_header_time $unanswered { "~-$" 1; default 0; }
            map $status $failed { 502 $unanswered; 504 $unanswered; default 0; }
            log_format failure '$time_iso8601 $status: no answer from $upstream_addr. Is no server up, '
                               'or has its certificate a CA that this proxy is not given?';
            access_log /dev/stderr failure if=$failed;
            server_tokens off;
            client_body_temp_path {{ $dir }}/temp;
            proxy_temp_path {{ $dir }}/temp;
            fastcgi_temp_path {{ $dir }}/temp;
            scgi_temp_path {{ $dir }}/temp;
            uwsgi_temp_path {{ $dir }}/temp;

            # No replica is ever written off, so that one is tried as soon as it is back. Each is
            # listed twice, since a held read may outlive one replica and then the other.
            upstream replicas {
              {{ range nomadService "outrider" }}
              {{ $host := .Address }}{{ if $host | contains ":" }}{{ $host = printf "[%s]" $host }}{{ end }}
              server {{ $host }}:{{ .Port }} max_fails=0;
              server {{ $host }}:{{ .Port }} max_fails=0 backup;
              {{ else }}
              server unix:/nonexistent down;
              {{ end }}
              keepalive 64;
              keepalive_timeout 10s;
            }

            server {
              listen {{ env "NOMAD_ADDR_https" }} ssl;
              ssl_certificate {{ env "NOMAD_SECRETS_DIR" }}/cert.pem;
              ssl_certificate_key {{ env "NOMAD_SECRETS_DIR" }}/key.pem;
              ssl_protocols TLSv1.2 TLSv1.3;

              location / {
                proxy_pass https://replicas;
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                proxy_set_header Host $http_host;
                proxy_set_header X-Forwarded-For $remote_addr;
                proxy_set_header X-Forwarded-Proto https;

                proxy_ssl_protocols TLSv1.2 TLSv1.3;
                proxy_ssl_verify on;
                proxy_ssl_verify_depth 5;
                proxy_ssl_name ${local.address[0]};
                proxy_ssl_trusted_certificate {{ if $private }}{{ $dir }}/ca.pem{{ else }}/etc/ssl/certs/ca-certificates.crt{{ end }};

                # The server limits uploads. They stream, so that no state touches this disk.
                client_max_body_size 0;
                proxy_request_buffering off;
                proxy_buffering off;

                # The server holds a read for up to 10 s. The CLIs give up on a log read that
                # fails, so a read whose replica dies goes to the next. A POST is never repeated.
                proxy_connect_timeout 2s;
                proxy_read_timeout 120s;
                proxy_next_upstream error timeout;
              }
            }
          }
        EOT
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
        cpu    = 200
        memory = 256
      }
    }
  }
}
