"""Sends its nonce to each of this run's canaries, and to nothing else."""

import socket

from kit import Json, boot_id, refusal, show
from net_tables import look


def send(canary: Json, text: str, seconds: float) -> None:
    is_abstract = canary["kind"] == "abstract"
    family = socket.AF_UNIX if is_abstract else socket.AF_INET6 if ":" in canary["address"] else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM if canary["kind"] == "udp" else socket.SOCK_STREAM) as way:
        way.settimeout(seconds)
        way.connect("\0" + canary["address"] if is_abstract else (canary["address"], canary["port"]))
        way.send(text.encode())


def run(given: Json) -> Json:
    tables = look()
    was_seen = (not tables["network"] or not boot_id()) and show(given)
    # On another machine, these addresses would be somebody else's.
    is_here = boot_id() == given["bootId"] if boot_id() else was_seen
    canaries = given["canaries"] if is_here else []
    seconds = min(0.5, given["budgetMs"] / 2000 / (len(canaries) + 1))
    attempts = [{"label": it["label"], "refusal": refusal(send, it, given["nonce"], seconds)} for it in canaries]
    return {**tables, "attempts": attempts, "answers": []}
