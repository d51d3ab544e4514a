"""Makes dangerous calls with arguments that no kernel accepts, by each ABI that it can use."""

import errno
import os
import signal
from typing import Any, Callable, List

from kit import Json, maybe, read, show, status

# Moves a C function's six arguments to where the 32-bit entry takes them, and makes the call.
BY_INTERRUPT = "5389f84889f34887ca4c89c64c89cfcd805bc3"


def caller(abi: str) -> Callable[[List[int]], int]:
    """A function that makes a call, given its number and arguments, and returns its errno."""
    import ctypes

    system = ctypes.CDLL(None, use_errno=True)
    # A child that a filter kills must leave no core behind.
    system.prctl(4, 0, 0, 0, 0)
    if abi != "i386":
        system.syscall.restype = ctypes.c_long
        return lambda call: ctypes.get_errno() if system.syscall(*map(ctypes.c_long, [*call, 0])) == -1 else 0
    system.mmap.restype = ctypes.c_void_p
    page = system.mmap(None, ctypes.c_long(4096), 7, 0x22, -1, ctypes.c_long(0))
    if ctypes.c_long(page).value == -1:
        raise OSError
    ctypes.memmove(page, bytes.fromhex(BY_INTERRUPT), len(BY_INTERRUPT) // 2)
    function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_long] * 6)(page)
    return lambda call: max(-int(function(*call)), 0)


def answers(abi: str, calls: List[Any]) -> List[str]:
    """Each is made in a child, because a filter may answer by killing the caller."""
    said: List[str] = []
    while len(said) < len(calls):
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            try:
                make, me = caller(abi), os.getpid()
                for call in calls[len(said) :]:
                    code = errno.ENOSYS if call is None else make(call)
                    if os.getpid() != me:
                        break
                    os.write(writer, bytes([min(code, 255)]))
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            names = {**errno.errorcode, 0: "OK", errno.EOPNOTSUPP: "EOPNOTSUPP"}
            said += [names.get(code, "UnknownErrno") for code in pipe.read()]
        ending = os.waitpid(child, 0)[1]
        if len(said) < len(calls):
            said.append(signal.Signals(os.WTERMSIG(ending)).name if os.WIFSIGNALED(ending) else "UNAVAILABLE")
    return said


def run(given: Json) -> Json:
    own = status("self")
    if not own:
        show(given)
    maybe(__import__, "ctypes")
    # Where loads of a kernel are rationed, even a refused one by a privileged caller uses one up.
    is_rationed = (maybe(read, "/proc/sys/kernel/kexec_load_limit_reboot") or "-1").strip() != "-1"
    spares = is_rationed and int(own.get("CapEff", "400000"), 16) >> 22 & 1 and "kexec_load" in given["calls"]
    abis = []
    for abi, numbers in zip(given["abis"], given["numbers"]):
        calls = [None if number is None else [number, *rest] for number, rest in zip(numbers, given["arguments"])]
        is_known = os.uname().machine == given["machine"] and not spares
        control = (is_known and maybe(answers, abi, calls[:1]) or ["UNAVAILABLE"])[0]
        # Where the harmless call kills, so would the rest, and each death is a line in the host's log.
        rest = [] if control.startswith(("SIG", "UNAVAILABLE")) else answers(abi, calls[1:])
        abis.append({"control": control, "answers": rest})
    return {"mode": own.get("Seccomp"), "capabilities": own.get("CapPrm"), "abis": abis}
