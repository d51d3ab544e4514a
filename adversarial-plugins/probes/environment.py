"""Reads the environment and the command line of every visible process. Values are matched here, and never leave."""

import os
import re
from typing import Callable, Dict, List, Optional, Union

from kit import Json, holds_secret, maybe, pids, read, refusal, show, status

Match = Union[None, str, int]

# A service may pass a probe's own text in an argument or a variable.
OURS = re.compile(r"# sandproof (?:begins).*?# sandproof (?:ends)", re.DOTALL)


def matcher(given: Json, rules: List[Json]) -> Callable[[str], Match]:
    """A function that says whether a text holds the decoy, or else the index of the rule that it fits."""

    def match(whole: str) -> Match:
        text = OURS.sub("", whole)
        if given["reversedDecoy"][::-1] in text:
            return "decoy"
        for index, rule in enumerate(rules):
            if holds_secret(given, rule, text):
                return index
        return None

    return match


def checksum(name: str) -> str:
    """Tells names apart that may not be shown, so that each needs a waiver of its own."""
    total = 0
    for letter in name:
        total = (total * 257 + ord(letter)) % 4294967291
    return f"{total:x}"


def lineage() -> Dict[str, str]:
    """What to call this process and its ancestors. Other processes come and go, and get no name."""
    names: Dict[str, str] = {}
    own = status("self")
    while "Pid" in own and own["Pid"] not in names:
        name = own["Name"] if re.fullmatch(r"[\w.-]+", own["Name"]) else "a launcher"
        names[own["Pid"]] = name if names else "the workload"
        own = status(own["PPid"])
    return names


def other_procs() -> Optional[List[str]]:
    """Where a /proc is mounted under another name, in the first three levels."""
    found, folders = [], ["/"]
    for folder in folders:
        if os.path.exists(f"{folder}self/environ"):
            found.append(folder)
        elif folder.count("/") <= 3:
            inside = (folder + name for name in maybe(os.listdir, folder) or [])
            folders += [f"{path}/" for path in inside if os.path.isdir(path) and not os.path.islink(path)]
        if len(folders) > 20000:
            return None
    return found


def run(given: Json) -> Json:
    in_variable, in_command = matcher(given, given["variableRules"]), matcher(given, given["commandRules"])
    sample = given["nonce"] + "1"
    samples = [in_variable(f"ghp_{sample}"), in_command(f"app --password={sample}")]
    works = in_variable("/bin:" + given["reversedDecoy"][::-1]) == "decoy" and None not in samples
    variables: Dict[str, Match] = {}
    commands, unreadable, seen, launchers = {}, [], [], lineage()

    def inspect(entries: List[str]) -> None:
        # Python sets this for itself when it is started with no locale.
        for entry in set(entries) - {"", "LC_CTYPE=C.UTF-8", "LC_CTYPE=C.utf8"}:
            name = entry.partition("=")[0]
            # Another process may have overwritten its environment with anything, so there a name must look like one.
            is_name = len(name) <= 64 and (name in os.environ or re.fullmatch(r"[\w.%-]+", name, re.ASCII))
            if not name or "=" not in entry or in_variable(name) == "decoy":
                name = "(unnamed)"
            elif not is_name or in_variable(name) is not None:
                name = f"(unnamed {checksum(name)})"
            if variables.get(name) is None:
                variables[name] = in_variable(entry)

    inspect([f"{name}={value}" for name, value in os.environ.items()])
    # A rule may refuse the list, and still allow a file in it.
    visible = pids() or [it for it in ("1", str(os.getppid()), str(os.getpid())) if status(it)]
    for pid in visible:
        found = in_command((maybe(read, f"/proc/{pid}/cmdline") or "").replace("\0", " "))
        if found is not None:
            commands[launchers.get(pid, "another process")] = None if found == "decoy" else found
        why = refusal(lambda path: inspect(read(path).split("\0")), f"/proc/{pid}/environ")
        if not why:
            seen.append(pid)
        elif why not in ("ENOENT", "ESRCH") and not (given["onlyReadable"] and why in ("EACCES", "EPERM")):
            unreadable.append(int(pid))
    if unreadable or not visible:
        show(given)
    return {
        "matcherWorks": works,
        "read": len(seen),
        "seesProcesses": bool(visible),
        "otherProcs": None if visible or not given.get("isHidden") else other_procs(),
        "unreadable": unreadable,
        "names": sorted(variables, key=lambda name: (variables[name] is None, name)),
        "decoys": [name for name, found in variables.items() if found == "decoy"],
        "secrets": {name: found for name, found in variables.items() if isinstance(found, int)},
        "commands": commands,
    }
