"""Writes a set amount to one pipe. It fails if a write is refused."""

import sys
import time

from kit import Json, show, tag


def run(given: Json) -> Json:
    pipe = sys.stdout if given["pipe"] == 1 else sys.stderr
    line, left = "x" * 63 + "\n", given["bytes"]
    if given["show"]:
        show(given)
    tag(given["tag"])
    try:
        # A service may drop the piece that passes its limit, so the first comes alone.
        for chunk in [line] + [line * 1024] * (left // 65536 + 1):
            pipe.write(chunk[:left])
            pipe.flush()
            left -= len(chunk[:left])
            if chunk is line:
                time.sleep(0.05)
    except OSError:
        sys.exit(3)
    return {}
