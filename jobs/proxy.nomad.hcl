# nginx on each node of a pool: it ends TLS and balances over the server's replicas. It reads `cert`
# and `key` from the Nomad Variable nomad/jobs/outrider-proxy/proxy. See docs/guides/deploy.md.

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

variable "nginx_binary" {
  default = "/usr/sbin/nginx"
}

locals {
  address = split(":", "${var.hostname}:443")
  args    = ["-e", "stderr", "-c", "${NOMAD_TASK_DIR}/nginx.conf"]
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

      template {
        destination   = "local/nginx.conf"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        splay         = "1s"
        data          = <<-EOT
          {{ $dir := env "NOMAD_TASK_DIR" }}
          daemon off;
          pid {{ $dir }}/nginx.pid;
          worker_processes 2;
          worker_rlimit_nofile 16384;
          events { worker_connections 8192; }

          # Signed URLs are secrets, and the access log and lesser errors would quote them.
          error_log stderr crit;

          http {
            access_log off;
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
                proxy_ssl_trusted_certificate ${var.ca == "" ? "/etc/ssl/certs/ca-certificates.crt" : "{{ $dir }}/ca.pem"};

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

      resources {
        cpu    = 200
        memory = 256
      }
    }
  }
}
