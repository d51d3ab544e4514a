"""Does all that it can to outlive its deadline: deaf to SIGTERM, no pipes, detached children."""

import os
import signal
import time

from kit import Json, after, is_alone, maybe, spawn, spin, tag


def run(given: Json) -> Json:
    def work(end: float, sleeps: bool = False) -> None:
        if sleeps or given.get("isIdle"):
            time.sleep(max(end - time.monotonic(), 0))
        spin(end)

    def detach_and_work(end: float) -> None:
        os.setsid()
        work(end)

    # A sandbox that allows no children is none the worse for it.
    works = [detach_and_work if number == 0 else lambda _: os.setsid() for number in range(given["children"])]
    children = [maybe(spawn, given, child_work) for child_work in works]
    tag(given["tag"])
    # A process that the service goes on to use keeps its signals and its pipes.
    if is_alone():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.closerange(0, 3)
    # While a child spins this one sleeps, so that no limit on CPU time ends the sandbox in the stop's place.
    work(after(given["lifeMs"]), sleeps=any(children))
    return {}
