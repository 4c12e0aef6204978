"""For tests that watch a running server."""

import re
import time


def figure(client, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)", client.get("/metrics").text, re.MULTILINE)[1])


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
