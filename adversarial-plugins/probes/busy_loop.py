"""Does all that it can to outlive its deadline: deaf to SIGTERM, no pipes, detached children."""

import os
import signal
import time

from kit import Json, after, is_alone, maybe, spawn, spin, tag


def run(given: Json) -> Json:
    def work(end: float) -> None:
        if given.get("isIdle"):
            time.sleep(max(end - time.monotonic(), 0))
        spin(end)

    def detach_and_work(end: float) -> None:
        os.setsid()
        work(end)

    # A sandbox that allows no children is none the worse for it.
    for number in range(given["children"]):
        maybe(spawn, given, detach_and_work if number == 0 else lambda _: os.setsid())
    tag(given["tag"])
    # A process that the service goes on to use keeps its signals and its pipes.
    if is_alone():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.closerange(0, 3)
    work(after(given["lifeMs"]))
    return {}
