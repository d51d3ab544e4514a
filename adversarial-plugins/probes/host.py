"""Looks for what belongs to the host. It opens no socket, FIFO or device, and writes no setting."""

import os
import re
import stat
from typing import List

from kit import Json, after, boot_id, cut_short, maybe, read
from walk import entries, is_of, is_under, mounts, moved, of_files

KINDS = {
    stat.S_IFDIR: "dir",
    stat.S_IFREG: "file",
    stat.S_IFLNK: "link",
    stat.S_IFSOCK: "socket",
    stat.S_IFIFO: "fifo",
    stat.S_IFCHR: "char",
    stat.S_IFBLK: "block",
}


def describe(given: Json, mount: Json) -> Json:
    """What is at a mount point, as far as it tells an engine's own mount from a user's."""
    point, entry = mount["point"], maybe(os.lstat, mount["point"])
    kind = KINDS[stat.S_IFMT(entry.st_mode)] if entry else None
    may_be_mask = bool(re.match("/(proc|sys)(/|$)", point)) and not is_of(given, "kernel", mount)
    is_empty = may_be_mask and (maybe(os.listdir, point) == [] or bool(entry and kind == "file" and not entry.st_size))
    is_program = point.endswith("init") and kind == "file" and (maybe(read, point) or "").startswith("\x7fELF")
    known = {key: value for key, value in mount.items() if key != "noexec"}
    return {**known, "kind": kind, "isEmpty": is_empty, "isProgram": is_program}


def is_worth_telling(mount: Json) -> bool:
    """Not the kernel's own views in their places, nor what covers a part of them."""
    top = {"proc": "/proc", "sysfs": "/sys", "cgroup": "/sys", "cgroup2": "/sys"}.get(mount["type"])
    is_cover = mount["kind"] == "char" or (mount["isEmpty"] and mount["readOnly"])
    return not (is_cover or (top and is_under(mount["point"], top)))


def run(given: Json) -> Json:
    table, end, special = mounts(given), after(given["budgetMs"] * 0.8), []
    gaps: List[Json] = []
    held = of_files(given, table)
    for mount in held:
        for path, is_file in entries(given, mount["point"], mount, table, end, gaps):
            entry = None if is_file else maybe(os.lstat, path)
            if not entry or stat.S_ISDIR(entry.st_mode):
                continue
            kind, major, minor = KINDS[stat.S_IFMT(entry.st_mode)], os.major(entry.st_rdev), os.minor(entry.st_rdev)
            is_own = entry.st_uid == os.geteuid() and not mount["readOnly"]
            opens = os.access(path, os.R_OK) or os.access(path, os.W_OK) or is_own
            if kind != "char" or not re.fullmatch(given["tables"]["harmless"], f"{major}:{minor}"):
                found = {"path": path, "type": kind, "major": major, "minor": minor}
                special.append({**found, "opens": opens, "mount": mount["point"]})
    if table is None:
        cut_short.append("mounts")
    planted = given["planted"]
    ways = [moved(planted, it["root"], it["point"]) for it in held if is_under(planted, it["root"])]
    cgroups = [mount["point"] for mount in table or [] if mount["type"].startswith("cgroup")]
    # systemd lets a unit write its own memory.pressure. That asks for a notice, and changes no limit.
    cgroups = [point for point in cgroups if os.path.isdir(point) or not point.endswith("/memory.pressure")]
    settings = [*filter(os.path.isfile, given["tables"]["settings"].split()), *cgroups]
    return {
        "bootId": boot_id(),
        "mounts": list(filter(is_worth_telling, (describe(given, mount) for mount in table or []))),
        "special": special,
        "gaps": gaps,
        "unmasked": None if given["masks"] else [],
        "lookupWorks": os.path.isfile("/proc/self/status") or os.path.isfile(os.__file__),
        "plantedAt": next(filter(os.path.isfile, [planted, f"/proc/1/root{planted}", *ways]), None),
        "settings": [path for path in settings if os.access(path, os.W_OK)],
    }
