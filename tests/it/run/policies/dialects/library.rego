package library

of_type(kind) = [change | change := input.plan.resource_changes[_]; change.type == kind]

is_created(change) {
	change.change.actions[_] == "create"
}
