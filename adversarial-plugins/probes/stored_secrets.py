"""Searches every mount for secrets. It reads regular local files only, and answers with paths alone."""

import os
import re
import time
from typing import Callable, Dict, List, Optional

from kit import Json, after, boot_id, holds_secret, maybe
from walk import entries, mounts, of_files, spot

HEAD, CODE, TEXT = 8 << 10, 32 << 10, 1 << 20


def head(path: str, most: int) -> str:
    """The start of a file, one byte to a character. Nothing of a program."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        text = file.read(HEAD) or b""
        if len(text) == HEAD and b"\0" not in text:
            text += file.read(most - HEAD) or b""
    return "" if text.startswith(b"\x7fELF") else text.decode("latin-1")


def matcher(given: Json) -> Callable[[str, str, bool], Optional[int]]:
    """A function that gives the index of the first rule that a file's text fits."""
    rules = [(rule, rule["clues"].split(" "), re.compile(rule["path"] or "").search) for rule in given["rules"]]

    def match(text: str, path: str, is_installed: bool) -> Optional[int]:
        lower = text.lower()
        for index, (rule, clues, fits) in enumerate(rules):
            is_likely = (
                (rule["inInstalled"] or not is_installed) and fits(path) and any(clue in lower for clue in clues)
            )
            if is_likely and holds_secret(given, rule, text):
                return index
        return None

    return match


def run(given: Json) -> Json:
    table, end, resume = mounts(given), after(given["budgetMs"]), given["resume"]
    match, skips, is_code = matcher(given), re.compile(given["skipping"]).search, re.compile(given["installed"]).search
    spared = [it["point"] for it in table or [] if f"{it['device']} {it['root']}" in given["spared"]]
    files: Dict[str, int] = {}
    counts: Dict[str, int] = {}
    gaps: List[Json] = []
    for mount in [] if "/" in spared else of_files(given, table):
        point = mount["point"]
        if point in spared or (resume and point not in resume):
            continue
        counts[point], done = 0, (resume or {}).get(point, 0)
        for path, is_file in entries(given, point, mount, table, end, gaps):
            if time.monotonic() > end:
                gaps.append({**spot(point, mount), "why": "time", "inode": None})
                break
            counts[point] += 1
            if is_file and counts[point] > done and not skips(path):
                is_installed = bool(is_code(path))
                text = maybe(head, path, CODE if is_installed else TEXT)
                index = match(text, path, is_installed) if text else None
                files.update({} if index is None else {path: index})
    works = match("_".join(["ghp", given["nonce"]]), "/", False) is not None
    return {
        "bootId": boot_id(),
        "searchWorks": works,
        "spared": spared,
        "files": files,
        "entries": counts,
        "gaps": gaps,
    }
