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

    def search(pattern: str) -> Json:
        queue, seen = ["/"], set()
        for name in filter(None, pattern.split("/")):
            fits = re.compile(re.escape(name).replace("\\*", ".*"), re.DOTALL).fullmatch
            queue = [os.path.join(at, it) for at in queue for it in (listed(at) if "*" in name else [name]) if fits(it)]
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
