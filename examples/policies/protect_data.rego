package protect_data

# A replacement has both `delete` and `create` among its actions.
deny contains sprintf("%s would be destroyed", [change.address]) if {
	some change in input.plan.resource_changes
	change.type in data.settings.stateful_types
	"delete" in change.change.actions
}
