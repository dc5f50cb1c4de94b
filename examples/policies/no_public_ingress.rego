package no_public_ingress

deny contains message if {
	some change in input.plan.resource_changes
	some rule in ingress_rules(change.type, change.change.after)
	some source in sources(rule)
	endswith(source, "/0")
	not is_for_public_port(rule)
	message := sprintf("%s opens ports %v to %v to %s", [change.address, rule.from_port, rule.to_port, source])
}

# AWS has three ways to write a rule.
ingress_rules("aws_security_group", after) := after.ingress

ingress_rules("aws_security_group_rule", after) := [after] if after.type == "ingress"

ingress_rules("aws_vpc_security_group_ingress_rule", after) := [after]

sources(rule) := listed | single if {
	listed := {source | some key in ["cidr_blocks", "ipv6_cidr_blocks"]; some source in rule[key]}
	single := {rule[key] | some key in ["cidr_ipv4", "cidr_ipv6"]}
}

is_for_public_port(rule) if {
	rule.from_port == rule.to_port
	rule.from_port in data.settings.public_ports

	# With these protocols AWS ignores the ports, and opens all.
	not object.get(rule, "protocol", object.get(rule, "ip_protocol", "")) in {"-1", "all"}
}
