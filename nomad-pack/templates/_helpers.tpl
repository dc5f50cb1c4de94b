[[ define "restart" -]]
    restart {
      attempts = 20
      interval = "30s"
      delay    = "1s"
      mode     = "delay"
    }
[[- end ]]

[[/* Takes the path of a Nomad Variable. */]]
[[ define "tls_files" -]]
      [[- range $item := list "cert" "key" ]]
      template {
        destination   = "secrets/[[ $item ]].pem"
        perms         = "0600"
        uid           = 65534
        change_mode   = "signal"
        change_signal = "SIGHUP"
        data          = "{{ with nomadVar \"[[ $ ]]\" }}{{ .[[ $item ]] }}{{ end }}"
        splay         = "0s"

        wait {
          min = "200ms"
          max = "1s"
        }
      }
      [[- end ]]
[[- end ]]

[[ define "ca_file" -]]
      [[- with var "ca" . ]]
      template {
        destination = "local/ca.pem"
        change_mode = "noop"
        data        = [[ quote . ]]
      }
      [[- end ]]
[[- end ]]

[[ define "registry_auth" -]]
        auth {
          username = "[[ if var "registry_auth" . ]]${REGISTRY_USERNAME}[[ end ]]"
          password = "[[ if var "registry_auth" . ]]${REGISTRY_PASSWORD}[[ end ]]"
        }
[[- end ]]

[[ define "registry_file" -]]
      [[- if and (var "registry_auth" .) (eq (var "driver" .) "docker") ]]
      template {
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
      [[- end ]]
[[- end ]]

[[ define "ca_path" ]]"[[ if var "ca" . ]]${NOMAD_TASK_DIR}/ca.pem[[ end ]]"[[ end ]]

[[ define "settings" -]]
{
        [[- range $name, $value := . ]]
        [[ quote $name ]] = [[ quote $value ]]
        [[- end ]]
      }
[[- end ]]
