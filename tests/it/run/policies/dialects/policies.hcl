policy "v0" { query = "data.terraform.v0.deny" }
policy "v0-array" { query = "data.terraform.v0.listed" }
policy "v0-silent" { query = "data.terraform.v0.silent" }
policy "built-ins" { query = "data.terraform.v1.results" }
policy "negations" { query = "data.terraform.v1.negations" }
policy "patterns" { query = "data.terraform.v1.patterns" }
policy "metadata" { query = "data.terraform.v1.annotated" }
