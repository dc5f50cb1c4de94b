"""The files that the scripts upload."""

import io
import tarfile

SSH_KEY = "-----BEGIN PRIVATE KEY-----\nunused\n-----END PRIVATE KEY-----"
POLICY_SET = {
    "policies.hcl": 'policy "never" {\n  query = "data.p.deny"\n  enforcement_level = "mandatory"\n}\n',
    "p.rego": 'package p\ndeny := ["not today"]\n',
}
CONFIGURATION = """
variable "sizes" { type = list(number) }
variable "region" {}
resource "terraform_data" "a" {
  count = 2
  provisioner "local-exec" { command = "echo it is $PASSWORD" }
}
output "summary" { value = "${var.region}-${sum(var.sizes)}" }
output "hidden" {
  value     = "unseen"
  sensitive = true
}
"""


def main_tf_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        return files.extractfile("main.tf").read().decode()


def archive_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()
