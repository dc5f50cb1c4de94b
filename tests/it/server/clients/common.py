"""What the tours of the two Python clients share."""

import io
import os
import subprocess
import tarfile
import time
from contextlib import contextmanager

ADDRESS, TOKEN = os.environ["TFE_ADDRESS"], os.environ["TFE_TOKEN"]
RECEIVER, SIGNING_KEY = os.environ["RECEIVER"], os.environ["SIGNING_KEY"]
SSH_KEY = "-----BEGIN PRIVATE KEY-----\nunused\n-----END PRIVATE KEY-----"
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


def eventually(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@contextmanager
def agent(token):
    """An agent of the pool, which has served one job when the block ends."""
    settings = {"TFC_ADDRESS": ADDRESS, "TFC_AGENT_TOKEN": token, "TFC_AGENT_NAME": "the-agent"}
    with subprocess.Popen([os.environ["OUTRIDER"], "agent"], env=os.environ | settings) as process:
        try:
            yield
            assert process.wait(120) == 0
        finally:
            process.kill()


@contextmanager
def refusal(words):
    try:
        yield
    except Exception as error:
        assert words in str(error), repr(error)
    else:
        raise AssertionError(f"no refusal says {words!r}")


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
