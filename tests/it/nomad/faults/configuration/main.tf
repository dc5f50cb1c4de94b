# The test adds the locals `prefix`, `generation` and `pace`. A file's name is
# PREFIX~KIND~PLACE~GENERATION~VALUE, where the place is the address without types and brackets.

locals {
  keepers = { "g${local.generation}" = "replaces" }
  file    = "${local.prefix}~file~%s~${local.generation}~%s"
  pause   = ": > ${local.prefix}~begun~%[1]s~${local.generation}~%[2]s && sleep %[3]d && : > ${local.prefix}~ended~%[1]s~${local.generation}~%[2]s"
}

provider "random" {
  alias = "other"
}

# Replaced by creating first, in modules that look alike, through an alias.
module "part" {
  source    = "./part"
  for_each  = toset(["a", "b"])
  providers = { random = random.other }
  keepers   = local.keepers
  file      = format(local.file, "part.${each.key}.inner", "%s")
}

# Created under a new key, while the old key is deleted.
resource "random_string" "passing" {
  for_each = local.keepers
  length   = 12
  special  = false
  keepers  = local.keepers
}

resource "local_file" "passing" {
  for_each = local.keepers
  filename = format(local.file, "passing.${each.key}", random_string.passing[each.key].result)
  content  = ""
}

# Updated in place, because a new keeper without a value replaces nothing.
resource "random_string" "updated" {
  length  = 12
  special = false
  keepers = { for past in range(local.generation) : "g${past + 1}" => null }
}

resource "local_file" "updated" {
  filename = format(local.file, "updated", random_string.updated.result)
  content  = ""
}

# Replaced by creating first. The old objects stay deposed until the chain below has ended.
resource "random_string" "lingering" {
  length  = 12
  special = false
  keepers = local.keepers
}

resource "local_file" "lingering" {
  filename = format(local.file, "lingering", random_string.lingering.result)
  content  = ""
  lifecycle {
    create_before_destroy = true
  }
}

# The rest is a chain with pauses, replaced by deleting first. So at any moment some objects are
# done, some begun and some to come.
resource "random_string" "first_pause" {
  depends_on = [local_file.lingering]
  length     = 12
  special    = false
  keepers    = local.keepers
  provisioner "local-exec" {
    command = format(local.pause, "first_pause", self.result, local.pace)
  }
}

# These look alike, and all have the id `none`.
resource "random_password" "counted" {
  depends_on = [random_string.first_pause]
  count      = 2
  length     = 12
  special    = false
  keepers    = local.keepers
}

resource "local_file" "counted" {
  count    = 2
  filename = format(local.file, "counted.${count.index}", nonsensitive(random_password.counted[count.index].result))
  content  = ""
}

resource "random_string" "second_pause" {
  depends_on = [local_file.counted]
  length     = 12
  special    = false
  keepers    = local.keepers
  provisioner "local-exec" {
    command = format(local.pause, "second_pause", self.result, local.pace)
  }
}

resource "random_string" "keyed" {
  depends_on = [random_string.second_pause]
  for_each   = toset(["x", "y"])
  length     = 12
  special    = false
  keepers    = local.keepers
}

resource "local_file" "keyed" {
  for_each = random_string.keyed
  filename = format(local.file, "keyed.${each.key}", each.value.result)
  content  = ""
}

resource "random_string" "last_pause" {
  depends_on = [local_file.keyed]
  length     = 12
  special    = false
  keepers    = local.keepers
  provisioner "local-exec" {
    command = format(local.pause, "last_pause", self.result, 3 * local.pace)
  }
}
