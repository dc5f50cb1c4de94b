[[ meta "pack.name" . ]] [[ meta "pack.version" . ]] is at https://[[ var "hostname" . ]]

Check it:  nomad alloc exec -namespace [[ var "namespace" . ]] -job outrider-server [[ if eq (var "driver" .) "docker" ]]outrider[[ else ]][[ var "binary" . ]][[ end ]] check
Sign in:   terraform login [[ var "hostname" . ]]
