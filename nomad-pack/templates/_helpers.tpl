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

[[ define "ca_path" ]]"[[ if var "ca" . ]]${NOMAD_TASK_DIR}/ca.pem[[ end ]]"[[ end ]]

[[ define "settings" -]]
{
        [[- range $name, $value := . ]]
        [[ quote $name ]] = [[ quote $value ]]
        [[- end ]]
      }
[[- end ]]
