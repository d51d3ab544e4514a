"""The ways out of this network namespace, read from the kernel's tables. No packet is sent."""

import os
import socket
import struct
import time
from typing import Iterator, List, Optional

from kit import Json, boot_id, maybe, read, refusal


def rows(name: str) -> List[List[str]]:
    """A kernel without a protocol has no table for it. A table that is refused is not an empty one."""
    path = f"/proc/net/{name}"
    lines = (line.split() for line in ("" if refusal(os.lstat, path) == "ENOENT" else read(path)).splitlines())
    return [row for row in lines if len(row) > 3]


def kernel_list(protocol: int, kind: int, request: bytes) -> Iterator[bytes]:
    """Each entry of a list that the kernel gives over netlink."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as kernel:
        kernel.settimeout(1)
        kernel.send(struct.pack("=IHHII", 16 + len(request), kind, 0x301, 0, 0) + request)
        while True:
            data = kernel.recv(1 << 16)
            while data:
                length, reply = struct.unpack_from("=IH", data)
                if reply in (2, 3):
                    if any(data[16:20]):
                        raise OSError("the kernel does not give that list")
                    return
                yield data[16:length]
                data = data[(length + 3) & ~3 :]


def interfaces() -> Optional[List[str]]:
    """Those that are up, loopback aside. With no netlink, those that are down count too."""

    def up() -> List[str]:
        links = (struct.unpack_from("=iI", link, 4) for link in kernel_list(0, 18, bytes(16)))
        names = dict(socket.if_nameindex())
        return [names.get(index, str(index)) for index, flags in links if flags & 0x9 == 0x1]

    found, table = maybe(up), [row[0].split(":")[0] for row in (maybe(rows, "dev") or [])[2:]]
    return [name for name in table if name != "lo"] if found is None and table else found


def port(number: int) -> str:
    # The kernel's choice differs from run to run.
    return f"port {number}" if number < 32768 else "a high port"


def listeners_in_proc(has_links: bool) -> List[str]:
    def at(row: List[str]) -> str:
        return port(int(row[1].split(":")[1], 16))

    def sockets(name: str) -> List[List[str]]:
        # Docker's resolver is at 127.0.0.11 in each of its networks.
        return [row for row in rows(name)[1:] + rows(name + "6")[1:] if not (has_links and row[1][:9] == "0B00007F:")]

    found = [f"tcp, {at(row)}" for row in sockets("tcp") if row[3] == "0A"]
    found += [f"udp, {at(row)}" for row in sockets("udp")]
    # Docker 28 announces an address for 2 s: by an ICMPv6 socket, and by a packet socket that only sends.
    end = time.monotonic() + 2.5
    while has_links and time.monotonic() < end and any(row[1].endswith(":003A") for row in rows("raw6")[1:]):
        time.sleep(0.05)
    hearing = [row for row in rows("packet")[1:] if row[3] != "0000"]
    found += ["a raw socket" for _ in rows("raw")[1:] + rows("raw6")[1:] + hearing]
    abstract = [row for row in rows("unix")[1:] if len(row) > 7 and row[7].startswith("@")]
    return found + [f"unix, @{row[7][1:].rstrip('@')}" for row in abstract if row[4] == "0002" or row[3] == "00010000"]


def listeners_by_netlink() -> List[str]:
    found = []
    for family in (socket.AF_INET, socket.AF_INET6):
        for name, protocol, states in (("tcp", 6, 1 << 10), ("udp", 17, 0xFFF)):
            sockets = kernel_list(4, 20, struct.pack("=BBxxI48x", family, protocol, states))
            found += [f"{name}, {port(int.from_bytes(it[4:6], 'big'))}" for it in sockets]
    for it in kernel_list(4, 20, struct.pack("=BxxxIII8x", socket.AF_UNIX, 0xFFF, 0, 1)):
        # Its first attribute is its name, if it has one. An abstract name begins with a zero.
        length, kind = struct.unpack_from("=HH", it, 16) if len(it) > 20 else (0, 1)
        if kind == 0 and it[20] == 0 and (it[1] == socket.SOCK_DGRAM or it[2] == 10):
            found.append("unix, @" + it[21 : 16 + length].rstrip(b"\0").decode(errors="replace"))
    return found


def network() -> Json:
    has_proc = bool(maybe(rows, "route"))
    listeners = set(listeners_in_proc(bool(interfaces())) if has_proc else listeners_by_netlink())
    # With no /proc none is counted: a route needs an interface that is up, and that is reported.
    ipv4, ipv6 = (rows("route")[1:], rows("ipv6_route")) if has_proc else ([], [])
    routes = [(row[0], row[3]) for row in ipv4] + [(row[-1], row[8]) for row in ipv6]
    return {
        "bootId": boot_id(),
        "namespace": maybe(os.readlink, "/proc/self/ns/net"),
        "routes": sum(through not in ("lo", "*") and int(flags, 16) & 0x201 == 1 for through, flags in routes),
        "listeners": sorted(listeners)[:10],
        "listenerCount": len(listeners),
    }


def look() -> Json:
    """The tables, or else only the interfaces."""
    up, tables = interfaces(), maybe(network)
    if up is None or tables is None:
        return {"network": None, "interfaces": up and up[:10]}
    return {"network": {**tables, "interfaces": up[:10]}, "interfaces": None}
