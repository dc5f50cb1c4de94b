# Try these with `outrider run --policy examples/policies DIR`. settings/data.yaml has what to adapt.

policy "allowed-providers" {
  query             = "data.allowed_providers.deny"
  description       = "A provider runs with the run's credentials, so each has to be vetted."
  enforcement_level = "mandatory"
}

policy "no-provisioners" {
  query             = "data.no_provisioners.deny"
  description       = "A plan cannot show what a provisioner will do."
  enforcement_level = "mandatory"
}

policy "no-public-ingress" {
  query             = "data.no_public_ingress.deny"
  description       = "Only the web's ports may be open to the whole internet."
  enforcement_level = "mandatory"
}

policy "protect-data" {
  query             = "data.protect_data.deny"
  description       = "Someone else has to agree before data is destroyed."
  enforcement_level = "approval"
}

policy "required-tags" {
  query             = "data.required_tags.deny"
  description       = "Tags say whom to ask about a resource, and who pays for it."
  enforcement_level = "advisory"
}
