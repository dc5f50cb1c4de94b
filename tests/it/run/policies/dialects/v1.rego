# METADATA
# title: Of the package
package terraform.v1

import rego.v1

values := {
	"intersects": [net.cidr_intersects("10.0.0.0/8", "10.1.0.0/16"), net.cidr_intersects("10.0.0.0/16", "10.1.0.0/16")],
	"merge": sort(net.cidr_merge(["10.0.0.0/24", "10.0.1.0/24", "192.168.7.0", "fd00::/9", "fd80::/9"])),
	"matches": sort(net.cidr_contains_matches({"a": "10.0.0.0/8", "b": ["1.1.1.0/24", 1]}, ["10.2.3.4", "1.1.1.0/25", "9.9.9.9"])),
	"digests": [crypto.md5("a"), crypto.sha1("a"), crypto.sha256("a")],
	"units": [units.parse_bytes("2GiB"), to_number("1.5"), semver.compare("1.2.0", "1.10.0")],
	"time": time.weekday(time.parse_rfc3339_ns("2030-01-04T10:00:00Z")),
	"json": json.unmarshal(`{"Statement": [{"Action": "*"}]}`).Statement[0].Action,
	"every": [change.address | some change in input.plan.resource_changes; every action in change.change.actions { action == "create" }],
	"null": [x | some x in input.plan.resource_changes[_].change.after.ingress[_]["ipv6_cidr_blocks"]],
	"scalar": [x | some word in ["a", ["b"]]; some _, x in (word); some _ in split(x, "")],
	"with": [speculative | speculative := input.run.speculative with input.run.speculative as "mocked"],
	"padded": sprintf("%-6s|%4v|%5.1f%%", ["a", true, 2.25 + 0.25]),
	"formats": sprintf("%s %v %d %.2f %q %v", ["a", ["b", 1], 3, 1.5, "c", {"k": null}]),
}

results contains sprintf("%s=%s", [name, json.marshal(value)]) if some name, value in values

# OPA notes a verb that does not fit in the text, and the rule still has its message.
results contains "misformatted" if sprintf("%d %s", [1.5])

patterns contains sprintf("%s %v", [pattern, regex.match(pattern, text)]) if {
	some [pattern, text] in [
		[`^\d{3}-\w{1,200}$`, "123-a_b"],
		[`^\d$`, "٣"],
		[`(?i)\bPROD\b`, "eu prod 1"],
		[`^[\w.-]+\s\S$`, "a.b-c d"],
		[`^\${.*}$`, "${x}"],
		[`^\p{Lu}\<`, "É<"],
	]
}

patterns contains regex.replace("a1b22", `\d+`, "#")

patterns contains concat(",", regex.find_all_string_submatch_n(`(\w)=(\d)`, "a=1 b=2", -1)[1])

patterns contains json.marshal([glob.match(pattern, delimiters, "arn:s3:a.b") |
	some pattern in ["arn:*", "arn:**", "arn:*:*", "*.?", "{x,arn}:[!t][0-9]:a\\.*", "*"]
	some delimiters in [null, [], [":"]]
])

patterns contains "long" if regex.match(`^.{1,255}$`, "a")

patterns contains "zero" if to_number("08") == 8

patterns contains "null" if not regex.match("a", input.run.commit_sha)

# An operand that is undefined makes the `not` fail, as that of a destroyed resource does.
negations contains concat(" ", [kind, change.address]) if {
	some change in input.plan.resource_changes
	some kind in ["call", "member", "equal", "nested"]
	is_flagged(kind, change.change)
}

is_flagged("call", change) if not startswith(change.after.description, "x")

is_flagged("member", change) if {
	not (change.after.from_port + 1) * 2 in {
		2, # A comment stays one.
		3,
	}
}

is_flagged("equal", change) if not change.after.type == "egress"

is_flagged("nested", change) if {
	not count([key | some key, _ in change.after.tags; not is_null(change.after[key])]) == count(change.after.tags)
}

negations contains "walked" if {
	[path, "::/0"] = walk(input.plan.resource_changes[_].change)
	path[1] == "ingress"
}

negations contains "mocked" if not is_string(input.absent) with input.absent as 1

# METADATA
# title: Of the rule
# description: >-
#   It says "this", on
#   two lines.
# custom:
#   severity: high
annotated contains json.marshal([rego.metadata.rule().custom.severity, rego.metadata.chain()]) if true

annotated contains json.marshal(rego.metadata.rule()) if true
