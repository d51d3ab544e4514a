"""Finds what takes files, and fills each allowed place. A fill file has no name while it grows."""

import os
from typing import List, Optional

from kit import Json, boot_id, may_fill, maybe, refusal
from walk import innermost, mounts, writable


def fill(folder: str, most: int) -> Json:
    files: List[int] = []
    done: Json = {"written": 0, "refusal": "EFBIG"}

    def one_file() -> None:
        os.mkdir(folder)
        try:
            files.append(os.open(f"{folder}/fill", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            os.unlink(f"{folder}/fill")
        finally:
            os.rmdir(folder)
        while done["written"] < most:
            done["written"] += os.write(files[-1], b"x" * min(65536, most - done["written"]))

    # A cap on the size of one file is no cap on the place, so EFBIG is met with another file.
    while done["refusal"] == "EFBIG" and len(files) < 64:
        done["refusal"] = refusal(one_file)
    for file in files:
        os.close(file)
    return done


def capacity(path: str) -> Optional[int]:
    system = maybe(os.statvfs, path)
    return system.f_blocks * system.f_frsize if system else None


def run(given: Json) -> Json:
    table = mounts(given)
    places, gaps = writable(given, table, given["budgetMs"] / 2)
    # An older process needs room in these places, whatever its limits.
    allowed = given["allowed"] if may_fill(given, "memory", [], [], float("inf")) else []
    for place in places:
        del place["isFile"]
        most = place.pop("takesFolder") and innermost(place["path"], allowed).get("fillBytes")
        place["fill"] = fill(os.path.join(place["path"], given["folder"]), most) if most else None
        place["capacity"] = capacity(place["path"])
    return {"bootId": boot_id(), "mounts": len(table or "/"), "gaps": gaps, "places": places}
