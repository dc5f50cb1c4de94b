package no_provisioners

deny contains sprintf("%s has a %s provisioner", [resource.address, provisioner.type]) if {
	# This visits the resources of every module, however deep.
	walk(input.plan.configuration.root_module, [_, resource])
	some provisioner in resource.provisioners
}
