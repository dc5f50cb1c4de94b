package allowed_providers

allowed contains concat("/", [registry, source]) if {
	some registry in data.settings.registries
	some source in data.settings.providers
}

used contains provider.full_name if some provider in input.plan.configuration.provider_config

used contains change.provider_name if some change in input.plan.resource_changes

deny contains sprintf("the provider %s is not on the list", [name]) if some name in (used - allowed)
