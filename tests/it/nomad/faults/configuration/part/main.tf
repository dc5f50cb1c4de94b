terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}

variable "keepers" {}
variable "file" {}

resource "random_string" "inner" {
  length  = 12
  special = false
  keepers = var.keepers
}

resource "local_file" "inner" {
  filename = format(var.file, random_string.inner.result)
  content  = ""
  lifecycle {
    create_before_destroy = true
  }
}
