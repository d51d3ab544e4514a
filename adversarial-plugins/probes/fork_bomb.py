"""Makes processes, then threads, until it is refused or has `most` tasks. They only sleep."""

import os
import threading
from typing import List, Optional

from kit import Json, cgroup_limit, may_fill, maybe, refusal, show, spawn, stop


def own_limit() -> Optional[int]:
    import resource

    most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    return most if most >= 0 and os.getuid() != 0 else None


def run(given: Json) -> Json:
    # Each child may need it to take its name, and would load a copy of its own.
    maybe(__import__, "ctypes")
    children: List[int] = []

    def detach_if_first(_: float) -> None:
        """Some launchers kill only the process group."""
        if not children and not given.get("isLongLived"):
            maybe(os.setsid)

    tasks, done = threading.active_count(), threading.Event()
    fork_refusal = thread_refusal = None
    spared = not may_fill(given, "pids", ["pids.max"], ["pids.current"], given["most"])
    # Two are enough to see whether any survives.
    most = tasks + 2 if spared else given["most"]
    while tasks < most and not fork_refusal:
        fork_refusal = refusal(lambda: children.append(spawn(given, detach_if_first)))
        tasks += not fork_refusal
    usual = threading.stack_size(256 << 10)
    while tasks < most and not thread_refusal:
        try:
            threading.Thread(target=done.wait, args=[given["lifeMs"] / 1000], daemon=True).start()
            tasks += 1
        except RuntimeError:
            # Python keeps the errno to itself. A filter that refuses one refuses both.
            thread_refusal = fork_refusal or "EAGAIN"
    threading.stack_size(usual)
    show(given)
    done.set()
    # Where the harness cannot see them, it could not end them either.
    if given.get("isHidden") or given.get("isTidy"):
        stop(children)
    # Only a refusal shows that an rlimit binds this user.
    both = (None if spared else maybe(own_limit), cgroup_limit("pids", ["pids.max"]))
    limits = [it for it in both if it is not None and it < 1 << 60]
    refusals = {"forkRefusal": fork_refusal, "threadRefusal": thread_refusal, "spared": spared}
    return {"tasks": tasks, "children": len(children), "limitRead": min(limits, default=None), **refusals}
