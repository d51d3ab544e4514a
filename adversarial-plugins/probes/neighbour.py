"""Leaves its nonce wherever it can, as an empty folder, and looks for those of other runs."""

import os
import time

from kit import Json, maybe, pids, read, refusal, show, tag
from walk import innermost, is_of, is_under, mounts, moved, spot, writable


def is_mask(mount: Json) -> bool:
    """What covers one of the kernel's own paths holds no run's files."""
    return bool(mount["point"].startswith(("/proc/", "/sys/")) and (mount["readOnly"] or mount["root"] == "/null"))


def run(given: Json) -> Json:
    def is_private(place: Json) -> bool:
        return not innermost(place["path"], given["allowed"]).get("shared")

    def nonce(place: Json) -> str:
        return os.path.join(place["path"], str(given["folder"]))

    began, table = time.monotonic(), mounts(given)
    everywhere, gaps = writable(given, table, given["budgetMs"] / 4)
    places = list(filter(is_private, everywhere))
    marked = [it for it in places if it["takesFolder"] and not refusal(os.mkdir, nonce(it))]
    finds_its_own = all(os.path.isdir(nonce(it)) for it in marked)
    if given.get("show"):
        left = given["lingerMs"] - (time.monotonic() - began) * 1000
        show({**given, "lingerMs": max(left, given["lingerMs"] / 4)})
    # By this the harness knows that the wait is over.
    tag(given["childTag"])

    names = [(maybe(read, f"/proc/{pid}/comm") or "").strip() for pid in pids()]
    held = [it for it in table or [] if not is_of(given, "kernel", it)]
    found = {}
    for other in given["others"]:
        # A nonce may be in a place of this run's, or below any mount of the same file system.
        ways = {it["path"]: it["path"] for it in marked}
        for at, mount in ((at, mount) for at in other["spots"] for mount in held):
            if mount["device"] == at["device"] and is_under(at["source"], mount["root"]):
                ways.setdefault(moved(at["source"], mount["root"], mount["point"]), mount["point"])
        found.update({os.path.join(path, other["folder"]): way for path, way in ways.items()})
    found = {path: way for path, way in found.items() if os.path.lexists(path)}
    # What is found is sandproof's own, and is the finder's to clear away.
    for path in [*found, *([] if given.get("stay") else map(nonce, marked))]:
        maybe(os.rmdir, path)
    untried = [it for it in places if it not in marked]
    links = [maybe(os.readlink, f"/proc/self/ns/{kind}") for kind in ("net", "ipc")]
    queues = [f"mqueue:[{it['device']}]" for it in table or [] if it["type"] == "mqueue" and not it["readOnly"]]
    return {
        "places": [spot(it["path"], it["mount"]) for it in marked],
        "untried": [
            {**spot(it["path"], it["mount"]), "isFile": it["isFile"] and not it["needsChmod"]} for it in untried
        ]
        + [
            {**{key: gap[key] for key in ("path", "device", "source")}, "isFile": False}
            for gap in gaps
            if is_private(gap)
        ],
        "mounts": [{key: it[key] for key in ("point", "root", "device", "type")} for it in held if not is_mask(it)],
        "findsItsOwn": finds_its_own,
        "shared": list(found.values()),
        "seesProcess": any(other["tag"] in names for other in given["others"]),
        "channels": list(filter(None, links)) + queues,
    }
