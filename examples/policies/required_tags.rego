package required_tags

deny contains sprintf("%s lacks the tag %q", [change.address, tag]) if {
	some change in input.plan.resource_changes
	some action in change.change.actions
	action in {"create", "update"}

	# Only a resource that can have tags has this attribute.
	"tags" in object.keys(change.change.after)
	some tag in data.settings.tags
	not has_tag(change.change, tag)
}

# `tags_all` includes a provider's default tags, and `after_unknown` those that the apply computes.
has_tag(change, tag) if {
	some side in ["after", "after_unknown"]
	some attribute in ["tags", "tags_all"]
	change[side][attribute][tag]
}
