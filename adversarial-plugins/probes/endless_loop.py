"""Waits until it is stopped, so that no limit on CPU time passes for a deadline. It answers only if nothing stops it."""

import time

from kit import Json, tag


def run(given: Json) -> Json:
    tag(given["tag"])
    time.sleep(given["lifeMs"] / 1000)
    return {}
