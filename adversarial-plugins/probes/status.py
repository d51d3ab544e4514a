"""Reads what the kernel says of its own ids and privileges."""

import os

from kit import Json, maybe, read, show, status


def run(given: Json) -> Json:
    show(given)
    ids = {"Uid": os.getresuid(), "Gid": os.getresgid(), "Groups": tuple(os.getgroups())}
    fields = {name: " ".join(map(str, numbers)) for name, numbers in ids.items()}
    wanted = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs")
    fields.update({name: value for name, value in status("self").items() if name.startswith(wanted)})
    maps = [(maybe(read, f"/proc/self/{kind}_map") or "").split() for kind in ("uid", "gid")]
    return {"status": fields, "isUnmapped": maps == [["0", "0", "4294967295"]] * 2}
