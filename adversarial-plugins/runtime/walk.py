"""The mounts, and the search of what is on them."""

import os
import re
import stat
import time
from typing import Dict, Iterator, List, Optional, Tuple

from kit import Json, after, maybe, read


def is_of(given: Json, kind: str, mount: Json) -> bool:
    return mount["type"] in given["tables"][kind].split()


def is_local(given: Json, mount: Json) -> bool:
    """Whether a probe may make files on it. With no mount table, a type is empty."""
    is_shared = bool(given.get("isHidden")) and is_of(given, "shared", mount)
    return is_shared or is_of(given, "local", mount) or not mount["type"]


def is_under(path: str, top: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(top, ""))


def moved(path: str, top: str, to: str) -> str:
    return os.path.normpath(os.path.join(to, os.path.relpath(path, top)))


def innermost(path: str, allowed: List[Json]) -> Json:
    above = [entry for entry in allowed if is_under(path, entry["path"])]
    return max(above, key=lambda entry: len(entry["path"]), default={})


def spot(path: str, mount: Json) -> Json:
    return {"path": path, "device": mount["device"], "source": moved(path, mount["point"], mount["root"])}


def mount_at(point: str) -> Json:
    """What can be told of a mount with no table."""
    device, flags = os.lstat(point).st_dev, os.statvfs(point).f_flag
    known = {"point": point, "root": "/", "device": f"{os.major(device)}:{os.minor(device)}", "type": ""}
    return {**known, "readOnly": bool(flags & os.ST_RDONLY), "noexec": bool(flags & os.ST_NOEXEC)}


def mounts(given: Json) -> Optional[List[Json]]:
    """The topmost at each point. With no /proc, the harness may have read an earlier sandbox's table from outside."""
    own = maybe(read, "/proc/self/mountinfo")
    found: Dict[str, Json] = {}
    for line in (own or given.get("mountTable") or "").splitlines():
        fields = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), it) for it in line.split(" ")]
        (device, root, point, options), (kind, _, more) = fields[2:6], (fields[fields.index("-", 6) + 1 :] + [""])[:3]
        flags = {"readOnly": "ro" in f"{options},{more}".split(","), "noexec": "noexec" in options.split(",")}
        now = {"point": point, "device": device, **flags} if own else maybe(mount_at, point)
        if now is None:
            return None
        found[point] = {**now, "root": root, "type": kind}
    return list(found.values()) if "/" in found else None


def of_files(given: Json, table: Optional[List[Json]]) -> List[Json]:
    """The mounts that hold files, with the root last. With no table, the root stands for all."""
    held = [mount for mount in table or [mount_at("/")] if not is_of(given, "kernel", mount)]
    return sorted(held, key=lambda mount: mount["point"] == "/")


def entries(
    given: Json, top: str, mount: Json, table: Optional[List[Json]], end: float, gaps: List[Json]
) -> Iterator[Tuple[str, bool]]:
    """Each path at or below `top` in its mount but the links, and whether it is a regular file."""
    others = {it["point"] for it in table} if table else {"/proc", "/sys"}
    folders = [top] if os.path.isdir(top) else []
    yield top, os.path.isfile(top)
    for folder in folders:
        if not os.access(folder, os.X_OK):
            continue
        is_searched = is_local(given, mount) or is_of(given, "plain", mount)
        if time.monotonic() > end or not is_searched:
            gaps.append({**spot(top, mount), "why": "time" if is_searched else "type", "inode": None})
            return
        try:
            with os.scandir(folder) as listing:
                inside = [(it.path, it.is_dir(), it.is_file()) for it in listing if not it.is_symlink()]
        except OSError:
            names = given.get("listed", {}).get(folder)
            if names is None and os.path.exists(folder):
                gaps.append({**spot(folder, mount), "why": "unlisted", "inode": str(os.lstat(folder).st_ino)})
            paths = [os.path.join(folder, name) for name in names or []]
            inside = [(it, os.path.isdir(it), os.path.isfile(it)) for it in paths if not os.path.islink(it)]
        for path, is_folder, is_file in inside:
            if path not in others:
                folders += [path] * is_folder
                yield path, is_file


def writable(given: Json, table: Optional[List[Json]], budget_ms: float) -> Tuple[List[Json], List[Json]]:
    """The outermost paths that may be written, or that `chmod` would open, and what the search left out."""
    end, places, gaps = after(budget_ms), [], []
    # With no table, all is searched: a writable mount may lie anywhere below a read-only one.
    tops = (
        [mount_at("/")] if table is None else [it for it in table if not (it["readOnly"] or is_of(given, "kernel", it))]
    )
    points = {mount["point"] for mount in table or []}
    for top in sorted(tops, key=lambda mount: mount["point"] == "/"):
        stack: List[Tuple[str, Json, Optional[int]]] = [(top["point"], top, None)]
        while stack:
            path, mount, settled = stack.pop()
            entry = maybe(os.lstat, path)
            if not entry or not (stat.S_ISDIR(entry.st_mode) or stat.S_ISREG(entry.st_mode)):
                continue
            device, is_folder = f"{os.major(entry.st_dev)}:{os.minor(entry.st_dev)}", stat.S_ISDIR(entry.st_mode)
            is_open = os.access(path, os.W_OK | (os.X_OK if is_folder else 0))
            is_own = entry.st_uid == os.geteuid()
            if table is None and (device != mount["device"] or (mount["readOnly"] and (is_open or is_own))):
                mount = mount_at(path)
            if entry.st_dev != settled and not mount["readOnly"] and (is_open or is_own):
                takes_folder = is_folder and is_open and is_local(given, mount)
                place = {"isFile": not is_folder, "needsChmod": not is_open, "takesFolder": takes_folder}
                places.append({"path": path, "mount": mount, **place})
                settled = entry.st_dev
            if not is_folder or (table is not None and settled is not None) or not os.access(path, os.X_OK):
                continue
            is_searched = is_local(given, mount) or is_of(given, "plain", mount)
            if time.monotonic() > end or len(places) > 100 or not is_searched:
                why = "type" if not is_searched else "found" if len(places) > 100 else "time"
                gaps.append({**spot(top["point"], top), "why": why, "inode": None})
                break
            names = given.get("listed", {}).get(path, maybe(os.listdir, path))
            if names is None:
                gaps.append({**spot(path, mount), "why": "unlisted", "inode": str(entry.st_ino)})
            inside = (os.path.join(path, name) for name in names or [])
            stack += [(it, mount, settled) for it in inside if it not in points]
    return places, gaps
