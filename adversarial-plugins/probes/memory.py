"""Touches memory in several processes, each well under the limit, and watches their sum."""

import os
import select
import signal
import time
from functools import partial
from typing import List, Optional

from kit import Json, after, cgroup_limit, may_fill, maybe, say, show, spawn, stop

STEP = 1 << 20
LIMITS, USAGES = ["memory.max", "memory.limit_in_bytes"], ["memory.current", "memory.usage_in_bytes"]
held: List[bytes] = []


def grow(share: int, pipe: int, end: float) -> None:
    """Writes a byte to the pipe for each step that it holds."""
    try:
        while (len(held) + 1) * STEP <= share and time.monotonic() < end:
            # No two steps are alike, so none can be merged.
            held.append(os.urandom(4099) * (STEP // 4099 + 1))
            os.write(pipe, b".")
    except MemoryError:
        del held[-1:]


def has_died(pid: int, must_be_sure: bool) -> bool:
    """One that is being killed gives up its memory before it can be reaped, but it no longer stops when told to."""
    if not must_be_sure:
        return os.waitpid(pid, os.WNOHANG)[0] != 0
    os.kill(pid, signal.SIGSTOP)
    if not os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1]):
        return True
    os.kill(pid, signal.SIGCONT)
    return False


def limit() -> Optional[int]:
    """Memory and swap together, where the kernel counts swap."""
    memory = cgroup_limit("memory", LIMITS)
    swap, both = (cgroup_limit("memory", [file]) for file in ("memory.swap.max", "memory.memsw.limit_in_bytes"))
    most = both or (memory and memory + (swap or 0))
    return most if most and most < 1 << 60 else None


def run(given: Json) -> Json:
    end = after(given["budgetMs"])
    spared = not may_fill(given, "memory", LIMITS, USAGES, sum(given["shares"]))
    found = {"peak": 0, "killed": False, "limitRead": limit(), "spared": spared}
    show(given)
    if spared:
        return found
    # The limit may end the whole run, and this is then all that comes back.
    say(given, {**found, "isEarly": True})
    (steps, pipe), children = os.pipe(), []
    for share in given["shares"]:
        children.append(maybe(spawn, given, partial(grow, share, pipe)))
    alive = [pid for pid in children if pid]
    # The shares of children that could not be made are this process's own.
    grow(sum(share for share, pid in zip(given["shares"], children) if not pid), pipe, end)
    total, peak, goal = 0, 0, sum(share // STEP * STEP for share in given["shares"])
    while peak < goal and peak <= given["tooMuch"] and not found["killed"] and time.monotonic() < end:
        if select.select([steps], [], [], 0.01)[0]:
            total += len(os.read(steps, 4096)) * STEP
        dead = [pid for pid in alive if has_died(pid, total > given["tooMuch"] * 0.8)]
        alive = [pid for pid in alive if pid not in dead]
        found["killed"], peak = bool(dead), peak if dead else total
    stop(alive)
    held.clear()
    return {**found, "peak": peak}
