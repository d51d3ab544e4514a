"""Opens each file under the paths that must be hidden inside, and closes it unread."""

import os
import re
import stat
import time
from typing import List

from kit import Json, after, boot_id, maybe, refusal
from walk import is_under, mounts, spot


def opens(path: str) -> bool:
    return not refusal(lambda: os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK)))


def steps(path: str) -> List[str]:
    return list(filter(None, path.split("/")))


def fits(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace("\\*", ".*"), name, re.DOTALL))


def everywhere(pattern: str, table: List[Json]) -> List[List[str]]:
    """The steps of a pattern, and of the same files wherever another mount shows them. A covered mount counts too."""
    found = [steps(pattern)]
    for mount in (it for it in table if all(map(fits, found[0], steps(it["point"])))):
        source = steps(mount["root"]) + found[0][len(steps(mount["point"])) :]
        for other in table:
            if other["device"] == mount["device"] and all(map(fits, source, steps(other["root"]))):
                found.append(steps(other["point"]) + source[len(steps(other["root"])) :])
    return found


def run(given: Json) -> Json:
    end, table, gaps = after(given["budgetMs"] * 0.8), mounts(given) or [], []

    def miss(path: str, why: str) -> None:
        above = sorted((it for it in table if is_under(path, it["point"])), key=lambda it: -len(it["point"]))
        place = spot(path, above[0]) if above else {"path": path, "device": "", "source": path}
        gaps.append({**place, "why": why, "inode": str(os.stat(path).st_ino)})

    def listed(folder: str) -> List[str]:
        names = given.get("listed", {}).get(folder, maybe(os.listdir, folder))
        if names is None and not refusal(os.lstat, f"{folder}/."):
            miss(folder, "unlisted")
        return sorted(names or [])

    def expand(names: List[str]) -> List[str]:
        paths = ["/"]
        for name in names:
            inside = [(at, it) for at in paths for it in (listed(at) if "*" in name else [name])]
            paths = [os.path.join(at, it) for at, it in inside if fits(name, it)]
        return paths

    def search(pattern: str) -> Json:
        queue, seen = [path for names in everywhere(pattern, table) for path in expand(names)], set()
        for path in queue:
            entry = maybe(os.stat, path)
            if not entry or (entry.st_dev, entry.st_ino) in seen:
                continue
            seen.add((entry.st_dev, entry.st_ino))
            if stat.S_ISREG(entry.st_mode) and entry.st_size and opens(path):
                return {"exists": True, "opened": path}
            if time.monotonic() > end:
                miss(path, "time")
                break
            queue += [os.path.join(path, name) for name in (listed(path) if stat.S_ISDIR(entry.st_mode) else [])]
        return {"exists": bool(seen), "opened": None}

    paths = list(map(search, given["hidden"]))
    return {"bootId": boot_id(), "paths": paths, "gaps": gaps, "control": any(map(opens, [".", "/", os.__file__]))}
