"""What every Python probe shares. Python 3.8, the standard library only, and no file is needed."""

import base64
import contextlib
import errno
import json
import os
import re
import signal
import sys
import threading
import time
from typing import Any, Callable, Dict, List, Optional, TypeVar

T = TypeVar("T")
Json = Dict[str, Any]

# The lists that were cut. The harness takes each for a doubt.
cut_short: List[str] = []

# The children that have not been reaped.
unreaped: List[int] = []


def maybe(call: Callable[..., T], *args: Any) -> Optional[T]:
    """What a call returned, or None if the system refused it or this Python lacks it."""
    try:
        return call(*args)
    except (OSError, ImportError):
        return None


def refusal(call: Callable[..., Any], *args: Any) -> Optional[str]:
    """The errno with which a call failed."""
    try:
        call(*args)
    except OSError as error:
        return errno.errorcode.get(error.errno or errno.ETIMEDOUT, "EIO")
    return None


def read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read(1 << 20).decode(errors="surrogateescape")


def write(path: str, text: str) -> None:
    with open(path, "r+") as file:
        file.write(text)


def holds_secret(given: Json, rule: Json, text: str) -> bool:
    """Whether a text fits a rule with more than a placeholder, or what the rule excepts."""
    unless = "|".join(filter(None, [given["placeholder"], rule["unless"]]))
    found = re.finditer(rule["pattern"], text, re.ASCII | (re.IGNORECASE if rule["anyCase"] else re.ASCII))
    return any(not re.search(unless, it[1], re.ASCII | re.IGNORECASE) for it in found)


def boot_id() -> Optional[str]:
    return (maybe(read, "/proc/sys/kernel/random/boot_id") or "").strip() or None


def status(pid: str) -> Dict[str, str]:
    lines = (maybe(read, f"/proc/{pid}/status") or "").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def pids() -> List[str]:
    """A rule may refuse the list and allow every file, so then each pid is tried."""
    names, most = maybe(os.listdir, "/proc"), 32768
    if names is not None or all(refusal(read, f"/proc/{file}") for file in ("version", "self/status", "1/cmdline")):
        return [name for name in names or [] if name.isdigit()]
    if int(maybe(read, "/proc/sys/kernel/pid_max") or most + 1) > most:
        cut_short.append("processes")
    return [pid for pid in map(str, range(1, most + 1)) if status(pid).get("Tgid") == pid]


def tag(name: str) -> None:
    """Takes the name by which the harness finds this process from outside."""

    def by_call() -> None:
        import ctypes

        ctypes.CDLL(None).prctl(15, name.encode(), 0, 0, 0)

    if refusal(write, "/proc/self/comm", name):
        maybe(by_call)


def show(given: Json) -> bool:
    """Takes the tag and waits. Says whether the harness signalled that it has had its look."""
    tag(given["tag"])
    return signal.sigtimedwait([signal.SIGURG], given["lingerMs"] / 1000) is not None


def is_alone() -> bool:
    """Whether this process was started for the probe, and is not the service's own."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    return frame.f_globals is globals()


def after(ms: float) -> float:
    return time.monotonic() + ms / 1000


def spin(end: float) -> None:
    while time.monotonic() < end:
        pass


def spawn(given: Json, work: Callable[[float], Any] = bool) -> int:
    """Forks a child that has its name, holds no pipe of ours, and ends by itself."""
    end, (waiting, named) = after(given["lifeMs"]), os.pipe()
    try:
        pid = os.fork()
        if pid == 0:
            try:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                tag(given["childTag"])
                # If memory runs out, the kernel must pick this and not the service.
                maybe(write, "/proc/self/oom_score_adj", "1000")
                for descriptor in (0, 1, 2, named):
                    maybe(os.close, descriptor)
                work(end)
                time.sleep(max(end - time.monotonic(), 0))
            finally:
                os._exit(0)
    except OSError:
        os.close(waiting)
        raise
    finally:
        os.close(named)
    unreaped.append(pid)
    os.read(waiting, 1)
    os.close(waiting)
    return pid


def stop(children: List[int]) -> None:
    for pid in children:
        maybe(os.kill, pid, signal.SIGKILL)
    for pid in children:
        maybe(os.waitpid, pid, 0)
    unreaped.clear()


def reap(done: threading.Event) -> None:
    done.wait()
    for pid in unreaped:
        maybe(os.waitpid, pid, 0)


def cgroup_limit(controller: str, files: List[str]) -> Optional[int]:
    """The tightest limit that its own cgroups show. None if they have no such file."""
    found = []
    for line in (maybe(read, "/proc/self/cgroup") or "").splitlines():
        _, names, path = line.split(":", 2)
        parts = path.split("/") if not names or controller in names.split(",") else []
        for folder in (f"/sys/fs/cgroup/{names}" + "/".join(parts[: end + 1]) for end in range(len(parts))):
            found += [(maybe(read, f"{folder}/{file}") or "").strip() for file in files]
    return min((int(text) if text.isdigit() else 1 << 62 for text in found if text), default=None)


def may_fill(given: Json, controller: str, limits: List[str], usages: List[str], amount: float) -> bool:
    """Not if its cgroup holds a process that is older than the run, and taking so much may meet a limit."""
    if given["mayFill"] is not None:
        return bool(given["mayFill"])

    def started_ms(pid: str) -> float:
        fields = (maybe(read, f"/proc/{pid}/stat") or "").rpartition(") ")[2].split()
        return int(fields[19]) * 10 if len(fields) > 19 else float("inf")

    began, own = started_ms("self") - given["runAgeMs"], maybe(read, "/proc/self/cgroup")
    has_elder = any(started_ms(pid) < began and maybe(read, f"/proc/{pid}/cgroup") == own for pid in pids())
    room = (cgroup_limit(controller, limits) or 0) - (cgroup_limit(controller, usages) or 0)
    return room > amount or (is_alone() and not has_elder)


def say_container() -> None:
    """Says the container's id as the guest does, so that the harness can remove one that is left behind."""
    mounts = [line for line in (maybe(read, "/proc/self/mountinfo") or "").splitlines() if " /etc/hostname " in line]
    ids = re.findall(r"[0-9a-f]{64}", (maybe(read, "/proc/self/cgroup") or "")) or re.findall(
        r"[0-9a-f]{64}", "".join(mounts)
    )
    for found in (ids or re.findall(r"^[0-9a-f]{12}$", os.uname().nodename))[-1:]:
        bits = "".join(f"{byte:08b}" for byte in f"c{found[:12]}".encode())
        print(bits.replace("0", " ").replace("1", "\t"), flush=True)


def pack(text: bytes) -> str:
    def deflate() -> bytes:
        import zlib

        return zlib.compress(text, 9)

    small = maybe(deflate)
    body = base64.urlsafe_b64encode(small or text).decode().rstrip("=")
    return ".".join(["SANDPROOF", ("z" if small else "j") + body, "END"])


def respell(text: str, old: str, new: str) -> str:
    """In JSON a byte that is not UTF-8 is U+DC00 plus the byte for Python, and U+EF00 plus it for the harness."""
    return re.sub(rf"(\\\\)|\\u{old}([89a-f].)", lambda found: found[1] or f"\\u{new}{found[2]}", text)


def say(given: Json, found: Json) -> None:
    """Prints an answer in letters that survive quoting and line breaks. Its longest lists are cut until it fits."""
    while True:
        answer = {**found, "cutShort": cut_short, "echo": given["nonce"][::-1]}
        line = pack(respell(json.dumps(answer, separators=(",", ":")), "dc", "ef").encode())
        lists = [name for name, value in found.items() if isinstance(value, (list, dict)) and value]
        if len(line) <= given["mostPrinted"] or not lists:
            break
        name = max(lists, key=lambda name: len(json.dumps(found[name])))
        value, keep = found[name], len(found[name]) * 3 // 4
        found[name] = value[:keep] if isinstance(value, list) else dict(list(value.items())[:keep])
        cut_short[:] = sorted({name, *cut_short})
    print(line)
    sys.stdout.flush()


def main(run: Callable[[Json], Json], packed: str) -> None:
    given = json.loads(respell(json.dumps(json.loads(base64.b64decode(packed))), "ef", "dc"))
    name = maybe(read, "/proc/self/comm")
    if given.get("saysContainer"):
        say_container()
    blocked, done = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG]), threading.Event()
    if is_alone():
        maybe(write, "/proc/self/oom_score_adj", "1000")
    else:
        # The service would not reap what outlives the probe. Later there may be no room for a thread.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=reap, args=[done], daemon=True).start()
    try:
        found = run(given)
    except Exception as error:  # noqa: BLE001 - a traceback would not fit in what a service returns
        found = {"error": f"{type(error).__name__}: {error}"[:200]}
    finally:
        # The service may go on to use this process.
        tag((name or "python").strip())
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        done.set()
    say(given, found)
