"""What the tours of the two Python clients share."""

import os
import subprocess
import time
from contextlib import contextmanager

ADDRESS, TOKEN = os.environ["TFE_ADDRESS"], os.environ["TFE_TOKEN"]
RECEIVER, SIGNING_KEY = os.environ["RECEIVER"], os.environ["SIGNING_KEY"]
GIT_HOST, GIT_TOKEN = os.environ["GIT_HOST"], os.environ["GIT_TOKEN"]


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
