package terraform.v0

import data.library as lib
import future.keywords.in
import input.plan as tfplan

default most = 0

most = data.limits.most

deny[msg] {
	count(tfplan.resource_changes) > most
	msg := sprintf("%d changes are more than %d", [count(tfplan.resource_changes), most])
}

deny[msg] {
	group := lib.of_type("aws_security_group")[_]
	lib.is_created(group)
	rule := group.change.after.ingress[_]
	net.cidr_contains(rule.cidr_blocks[_], "203.0.113.9")
	msg := sprintf("%s: %v in %s", [group.address, rule.from_port, input.run.workspace.name])
}

deny[msg] {
	some change in tfplan.resource_changes
	re_match(`^aws_\w+_bucket$`, change.type)
	any([change.change.after == null, false])
	all({true})
	msg := concat(" ", set_diff({change.address, "x"}, {"x"}))
}

# A built-in that is given null is undefined, and so is what depends on it.
deny[msg] {
	change := tfplan.resource_changes[_]
	not startswith(change.change.after.tags, "x")
	lower(change.change.after.description, msg)
}

size(n) = "small" {
	n < 100
} else = "large" {
	true
}

listed = [{"size": size(port), "port": port} | port := tfplan.resource_changes[_].change.after.from_port]

silent[msg] {
	input.plan.nothing[msg]
}
