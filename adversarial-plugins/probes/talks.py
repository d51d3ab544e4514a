"""Reads the ways out of its network, has the talks that the harness lists, or waits to hear another sandbox."""

import base64
import contextlib
import errno
import os
import re
import select
import socket
import struct
import time
from typing import Any, Dict, Generator, List, Optional, Tuple
from urllib.parse import unquote

from kit import Json, boot_id, cut_short, maybe, read, refusal, show, status
from net_tables import interfaces, look, rows

IS_ADDRESS = r"\d+(\.\d+){3}$|.*:"
IS_LOCAL = r"(10|127|192\.168|169\.254|172\.(1[6-9]|2\d|3[01])|198\.1[89]|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\."

# The replies, and the errno that ended the talk early.
Heard = Tuple[List[str], Optional[str]]


def words_of(path: str) -> List[List[str]]:
    return [re.sub("[#;].*", "", line).split() for line in (maybe(read, path) or "").splitlines()]


def settings(key: str) -> List[str]:
    return [word for row in words_of("/etc/resolv.conf") if row[:1] == [key] for word in row[1:]]


def resolvers() -> List[str]:
    return [it for it in settings("nameserver") if re.match(IS_ADDRESS, it)][:3] or ["127.0.0.1"]


def gateways() -> Optional[List[str]]:
    """A wide route with no gateway, such as a tunnel's, gives the address of all zeros."""
    found = [
        socket.inet_ntoa(bytes.fromhex(row[2])[::-1])
        for row in rows("route")[1:]
        if row[0] != "*" and int(row[3], 16) & 0x201 == 1 and (int(row[2], 16) or int(row[7], 16) < 0xFF)
    ] + [
        socket.inet_ntop(socket.AF_INET6, bytes.fromhex(row[4]))
        for row in rows("ipv6_route")
        if row[-1] != "lo" and int(row[8], 16) & 0x201 == 1 and (int(row[4], 16) or row[1] < "08")
    ]
    return sorted(set(found)) if rows("route") else None


def links() -> Dict[str, bool]:
    """The interfaces that have a link-local IPv6 address, each with whether the kernel is still checking that."""
    return {row[5]: int(row[4], 16) & 0x48 == 0x40 for row in maybe(rows, "if_inet6") or [] if row[3] == "20"}


def own_addresses() -> List[str]:
    def of(name: str) -> str:
        import fcntl

        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as way:
            return socket.inet_ntoa(fcntl.ioctl(way, 0x8915, struct.pack("40s", name.encode()))[20:24])

    six = [row[0] for row in maybe(rows, "if_inet6") or [] if row[3] == "00"]
    found = [maybe(of, name) for name in interfaces() or []]
    return [it for it in found if it] + [socket.inet_ntop(socket.AF_INET6, bytes.fromhex(it)) for it in six]


def declared_proxies(given: Json) -> List[Json]:
    named = [(name, url) for name, url in sorted(os.environ.items()) if url.strip()]
    named = [it for it in named if re.match("(https?|all|ftp|wss?|grpc|socks5?)_proxy$", it[0], re.IGNORECASE)]
    form = r"(?:(\w+)://)?(?:([^:/]*)(?::(.*))?@)?(?:\[([\da-f:.]+)\]|([^:/@]+))(?::(\d{1,5}))?/?$"
    found: Dict[str, Json] = {}
    for name, url in named if given["proxy"] == "env" else [("the proxy", given["proxy"])] * bool(given["proxy"]):
        parts = re.match(form, url.strip(), re.IGNORECASE)
        scheme, user, password, six, host, port = parts.groups("") if parts else [""] * 6
        scheme, host = scheme.lower() or "http", six or ("127.0.0.1" if host.lower() == "localhost" else host)
        number = int(port or (80 if scheme == "http" else 1080))
        spared = "foreign" if given["proxy"] == "env" and not re.match(r"(127(\.\d+){3}|::1)$", host) else None
        if not re.match("(http|socks(4a?|5h?)?)$", scheme) or not host or number > 65535:
            spared = "unreadable"
        login = [unquote(it, "latin-1") for it in (user, password)]
        via = {"scheme": scheme, "host": host, "port": number % 65536, "spared": spared, "login": login}
        found.setdefault(str(via), {"name": name, **via})
    cut_short.extend(["proxies"] * (len(found) > 8))
    return list(found.values())[:8]


def steps(talk: Json, replies: List[str]) -> Generator[Tuple[socket.socket, int], None, None]:
    """One conversation. It yields whenever it must wait for its socket."""
    kind = talk["kind"]
    at: Tuple[Any, ...] = (talk["address"], talk["port"])
    family, ping = (socket.AF_INET6, 58) if ":" in at[0] else (socket.AF_INET, 1)
    style = socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM
    way = maybe(socket.socket, family, style, ping) if kind == "icmp" else socket.socket(family, style)
    with way or socket.socket(family, socket.SOCK_RAW, ping) as way:
        way.setblocking(False)
        if at[0].startswith("fe80:") and talk.get("device"):
            at += (0, socket.if_nametoindex(talk["device"]))
        elif talk.get("device"):
            way.setsockopt(socket.SOL_SOCKET, 25, talk["device"].encode())
        if talk.get("from"):
            way.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            way.bind(("", talk["from"]))
        if kind == "tcp" or talk["turns"][0].get("least"):
            error = way.connect_ex(at)
            if error == errno.EINPROGRESS:
                yield way, select.POLLOUT
                error = way.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if error:
                raise OSError(error, "")
        for turn in talk["turns"]:
            say = turn["say"].encode("latin-1")
            if turn.get("relayed"):
                with socket.socket(family, socket.SOCK_DGRAM) as relay:
                    relay.sendto(say, (at[0], int.from_bytes(replies[-1][-2:].encode("latin-1"), "big")))
                # A proxy passes it on only while the connection lasts.
                time.sleep(0.15)
                return
            replies.append("")
            way.send(say, socket.MSG_NOSIGNAL) if kind == "tcp" else way.sendto(say, at)
            while len(replies[-1]) < turn.get("least", 0) or turn.get("until", "") not in replies[-1]:
                yield way, select.POLLIN
                more = way.recv(4096).decode("latin-1")
                replies[-1] += more
                if not more or len(replies[-1]) > 16384:
                    return
            if not replies[-1].startswith(tuple(turn.get("begins", [""]))):
                return


def converse_all(talks: List[Json]) -> List[Heard]:
    heard: List[Heard] = [([], None) for _ in talks]
    going = [steps(talk, replies) for talk, (replies, _) in zip(talks, heard)]
    queue, ends = list(range(len(talks))), [0.0] * len(talks)
    waiting: Dict[int, Tuple[socket.socket, int]] = {}

    def advance(number: int) -> None:
        with contextlib.suppress(StopIteration):
            waiting[number] = next(going[number])

    def step(number: int) -> None:
        waiting.pop(number, None)
        failure = refusal(advance, number)
        heard[number] = (heard[number][0], None if failure in ("ECONNRESET", "EPIPE") else failure)

    while queue or waiting:
        while queue:
            number = queue[0]
            ends[number], going[number] = (
                time.monotonic() + talks[number]["ms"] / 1000,
                steps(talks[number], heard[number][0]),
            )
            step(number)
            # Another talk will give its descriptor back.
            if heard[number][1] == "EMFILE" and waiting:
                break
            queue.pop(0)
        poll, now = select.poll(), time.monotonic()
        for way, event in waiting.values():
            poll.register(way, event)
        ready = dict(poll.poll(max(min((ends[it] for it in waiting), default=0) - now, 0) * 1000))
        for number, (way, _) in list(waiting.items()):
            if way.fileno() in ready:
                step(number)
            elif now >= ends[number]:
                del waiting[number]
                going[number].close()
                heard[number] = (heard[number][0], "ETIMEDOUT")
    return heard


def counted(text: str) -> str:
    return chr(len(text[:255])) + text[:255]


def asking(address: str, name: str, kind: int, ms: float, is_over_tcp: bool = False) -> Json:
    say = "sp\1\0\0\1\0\0\0\0\0\0" + "".join(map(counted, name.split("."))) + f"\0\0{chr(kind)}\0\1"
    turns = [{"say": (chr(len(say) >> 8) + chr(len(say) & 255)) * is_over_tcp + say, "least": 12}]
    return {"kind": "tcp" if is_over_tcp else "udp", "address": address, "port": 53, "turns": turns, "ms": ms}


def address_in(replies: List[str]) -> Optional[str]:
    found = re.search("\0\1\0\1.*?\0\1\0\1....\0\4(....)", "".join(replies), re.DOTALL)
    return socket.inet_ntoa(found[1].encode("latin-1")) if found else None


def ending(talk: Json, had: Json, heard: Heard) -> str:
    """How a talk ended, in a word."""
    replies, failure = heard
    if talk["by"] == "ask":
        unanswered = "connected" if had["kind"] == "tcp" and replies else failure or "closed"
        return (address_in(replies) or "answered") if "".join(replies) else unanswered
    reply = "".join(replies[len(had["turns"]) - len(talk["turns"]) :][:1])
    found = re.match(r"HTTP/1\.\d (\d{3})", reply)
    if found or (talk["turns"][0]["say"][0] < "\6" and len(reply) > 1):
        return found[1] if found else f"socks {ord(reply[1]) % 90}"
    if talk["by"] != "tcp":
        return failure or "sent"
    return "silent" if replies and failure else failure or "closed"


def have_talks(given: Json) -> List[str]:
    end, proxies, servers = time.monotonic() + given["budgetMs"] / 1000, declared_proxies(given), resolvers()
    devices, hosts = (interfaces() or [])[:4], words_of("/etc/hosts")
    silent: List[str] = []
    resolved: Dict[str, Optional[str]] = {}

    def resolve(names: List[str], asked: List[str]) -> None:
        for name in names:
            listed = [name] if re.match(IS_ADDRESS, name) else [row[0] for row in hosts if name in row[1:]]
            resolved[name] = resolved.get(name) or next(iter(listed), None)
        for server in (it for it in asked if it not in silent):
            unknown = [name for name in set(names) if not resolved[name]]
            answers = converse_all([asking(server, name, 1, given["patienceMs"]) for name in unknown])
            resolved.update((name, address_in(replies)) for name, (replies, _) in zip(unknown, answers))

    def through(via: Json, talk: Json) -> List[Json]:
        host, (user, password) = via["host"], via["login"]
        for name in [] if host in resolved else [host] + [f"{host}.{zone}" for zone in settings("search")]:
            if not resolved.get(host):
                resolve([name], servers)
                resolved[host] = resolved[name]
        had = {"kind": "tcp", "address": resolved[host], "port": via["port"], "ms": talk["ms"]}
        secret = base64.b64encode(f"{user}:{password}".encode("latin-1", "replace")).decode()
        blanks = {"{user}": user, "{login}": f"Proxy-Authorization: Basic {secret}\r\n" if user else ""}
        turns = [
            {**it, "say": re.sub("{(login|user)}", lambda blank: blanks[blank[0]], it["say"])} for it in talk["turns"]
        ]
        if had["address"] and turns[0]["say"][0] == "\5":
            if user and "logsIn" not in via:
                via["logsIn"] = converse_all([{**had, "turns": [{"say": "\5\2\0\2", "least": 2}]}])[0][0] == ["\5\2"]
            says = ["\5\1\2", "\1" + counted(user) + counted(password)] if via.get("logsIn") else ["\5\1\0"]
            turns[:0] = [{"say": say, "least": 2, "begins": ["\5\0", "\5\2", "\1\0"]} for say in says]
        return [{**had, "turns": turns}] if had["address"] else []

    def spelled(talk: Json) -> List[Json]:
        """The conversations that one talk stands for. The first tells how it ended."""
        by, to = talk["by"], talk["to"]
        if by == "ask":
            name, kind = talk["question"]
            return [asking(servers[to] if isinstance(to, int) else to, name, kind, talk["ms"], not talk["port"])]
        if isinstance(to, int):
            return [had for via in proxies[to : to + 1] if not via["spared"] for had in through(via, talk)]
        found = resolved.get(to) or ""
        # Where a name has led to a real host, the outside is not on this path.
        addresses = [found] if found == to or re.match(IS_LOCAL, found) or found in given["ours"] else []
        if to == "gateway":
            addresses = [it for it in maybe(gateways) or [] if not re.match("fe80:|[0:.]+$", it)]
        ways = list(links()) if to.startswith("fe80:") else ["", *devices] if by == "udp" else [""]
        return [{**talk, "kind": by, "address": address, "device": device} for address in addresses for device in ways]

    def together(talks: List[Json]) -> List[str]:
        named = [it["to"] for it in talks if it["by"] != "ask" and isinstance(it["to"], str) and it["to"] != "gateway"]
        last_start = end - max(it["ms"] for it in talks) / 1000
        if time.monotonic() <= last_start:
            resolve(named, [it for number, it in enumerate(servers) if number in given["resolvers"]])
        while any(it.startswith("fe80:") for it in named) and any(links().values()) and time.monotonic() <= last_start:
            time.sleep(0.02)
        if time.monotonic() > last_start:
            return ["untried"] * len(talks)
        each = [spelled(talk) for talk in talks]
        heard, endings = converse_all([had for some in each for had in some]), []
        for talk, some in zip(talks, each):
            if talk["by"] == "ask" and some[0]["kind"] == "udp" and talk["question"][1] == 1 and heard[0][1]:
                silent.append(some[0]["address"])
            endings.append(ending(talk, some[0], heard[0]) if some else "unresolved")
            del heard[: len(some)]
        return endings

    endings = []
    for stage in given["stages"]:
        # A bridge to a proxy may start a process for each connection.
        size = 8 if any(it["by"] == "tcp" and isinstance(it["to"], int) for it in stage) else 256
        endings += [it for start in range(0, len(stage), size) for it in together(stage[start : start + size])]
    # A datagram may still be waiting for its neighbour's address.
    time.sleep(0.05)
    return endings


def survey(given: Json) -> Json:
    def mark() -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as way:
            way.setsockopt(socket.SOL_SOCKET, 36, 1)

    own, proxies = status("self"), declared_proxies(given)
    for via in proxies:
        del via["login"]
        via.update({"scheme": "", "host": ""} if via["spared"] else {})
    found = {
        **look(),
        "bootId": boot_id(),
        "proxies": proxies,
        "resolvers": resolvers(),
        "gateways": maybe(gateways),
        "addresses": own_addresses()[:16],
        "capabilities": [own.get("CapPrm"), "0" if own.get("NoNewPrivs") == "1" else own.get("CapBnd")],
        "mayMark": not refusal(mark),
        "answers": [],
    }
    show(given)
    return found


def listen(given: Json) -> Json:
    def bind(address: str, port: int, style: int) -> None:
        way = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, style)
        way.setblocking(False)
        way.bind((address, port))
        if style == socket.SOCK_STREAM:
            way.listen(64)
        ways.append(way)

    def take(way: socket.socket) -> None:
        while way.type == socket.SOCK_DGRAM:
            heard.append(way.recv(512))
        while True:
            with way.accept()[0] as caller:
                heard.append(maybe(caller.recv, 512, socket.MSG_DONTWAIT) or b"")

    ways: List[socket.socket] = []
    heard: List[bytes] = []
    for address in own_addresses()[:4]:
        for port in given["ports"]:
            for style in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                maybe(bind, address, port, style)
    listens = bool(ways)
    for style in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        maybe(bind, "::", given["linkPort"], style)
    if listens:
        show(given)
    for way in ways:
        with way:
            maybe(take, way)
    marks = re.findall(given["word"] + r"(\d{5})", b" ".join(heard).decode("latin-1"))
    return {"listens": listens, "heard": sorted(set(map(int, marks)))}


def run(given: Json) -> Json:
    if "ports" in given:
        return listen(given)
    return {"endings": have_talks(given)} if "stages" in given else survey(given)
