// The ways out of this network namespace, read from the kernel's tables. No packet is sent.

// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows uses it
const netTables = {
  /** The tables, or else only the interfaces. A table that is refused is not an empty one. */
  look() {
    const network = kit.maybe(netTables.network);
    return { network, interfaces: network ? null : kit.maybe(netTables.interfaces) };
  },

  /** Those that are up, loopback aside. */
  interfaces() {
    return os
      .interfaces()
      .filter(({ up, loopback }) => up && !loopback)
      .map(({ name }) => name);
  },

  /**
   * A kernel without a protocol has no table for it.
   * @param {string} name
   */
  rows(name) {
    const path = `/proc/net/${name}`;
    const isAbsent = name !== "route" && kit.refusal(() => os.lstat(path)) === "ENOENT";
    const lines = isAbsent ? [] : os.read(path).split("\n");
    return lines.map((line) => line.trim().split(/\s+/)).filter((row) => row.length > 3);
  },

  /** The inodes of the sockets that the processes of its own cgroup hold, as far as it may read them. */
  ownSockets() {
    const cgroups = (/** @type {string} */ pid) => kit.maybe(() => os.read(`/proc/${pid}/cgroup`));
    const own = kit.pids().filter((pid) => cgroups(pid) === cgroups("self"));
    const open = own.flatMap((pid) =>
      (kit.maybe(() => os.list(`/proc/${pid}/fd`)) ?? []).map((fd) => `/proc/${pid}/fd/${fd}`),
    );
    return new Set(open.flatMap((path) => /^socket:\[(\d+)/.exec(kit.maybe(() => os.readlink(path)) ?? "")?.[1] ?? []));
  },

  network() {
    const [up, reject] = [0x1, 0x200];
    /** @param {{through: string, flags: string}} route */
    const usable = ({ through, flags }) =>
      through !== "lo" && through !== "*" && (Number.parseInt(flags, 16) & (up | reject)) === up;
    const v4 = netTables
      .rows("route")
      .slice(1)
      .map((row) => ({ through: row[0], flags: row[3] }));
    const v6 = netTables.rows("ipv6_route").map((row) => ({
      through: row[9] ?? "*",
      flags: row[8],
    }));
    // With the host's processes in view, its cgroup may be a whole session's.
    const isApart = () => kit.maybe(() => os.readlink("/proc/self/ns/pid")) !== "pid:[4026531836]";
    const own = kit.given.isLongLived && isApart() ? netTables.ownSockets() : new Set();
    const interfaces = netTables.interfaces();
    /** @param {string[]} row Docker's resolver is at 127.0.0.11 in each of its networks. */
    const isTheEngines = (row) => interfaces.length > 0 && row[1].startsWith("0B00007F:");
    /** @param {string} name */
    const sockets = (name) =>
      netTables
        .rows(name)
        .slice(1)
        .filter((row) => !own.has(row[{ unix: 6, packet: 8 }[name] ?? 9]) && !isTheEngines(row));
    /** @param {string[]} row With no protocol, a packet socket only sends. Docker 28 announces an address by one. */
    const hears = (row) => row[3] !== "0000";
    // It announces an IPv6 address by an ICMPv6 socket, which it closes after 2 s.
    const end = os.now() + Math.min(3000, kit.given.budgetMs / 2);
    while (interfaces.length > 0 && os.now() < end && sockets("raw6").some((row) => row[1].endsWith(":003A"))) {
      os.sleep(50);
    }
    /** @param {string} address */
    const port = (address) => {
      const number = Number.parseInt(address.split(":")[1], 16);
      // The kernel's choice differs from run to run.
      return number < 32768 ? `port ${number}` : "a high port";
    };
    const listeners = [
      ...["tcp", "tcp6"].flatMap(sockets).flatMap((row) => (row[3] === "0A" ? `tcp, ${port(row[1])}` : [])),
      ...["udp", "udp6"].flatMap(sockets).map((row) => `udp, ${port(row[1])}`),
      ...[...sockets("raw"), ...sockets("raw6"), ...sockets("packet").filter(hears)].map(() => "a raw socket"),
      // Datagram sockets and listening ones. An abstract name belongs to the network, not to a mount.
      ...sockets("unix")
        .filter((row) => row[7]?.startsWith("@") && (row[4] === "0002" || row[3] === "00010000"))
        .map((row) => `unix, ${row[7].replace(/(.)@+$/, "$1")}`),
    ];

    return {
      bootId: kit.bootId(),
      namespace: kit.maybe(() => os.readlink("/proc/self/ns/net")),
      interfaces,
      routes: [...v4, ...v6].filter(usable).length,
      // One is enough for a finding, and only the host's own network has many.
      listeners: [...new Set(listeners)].sort().slice(0, 200),
      listenerCount: new Set(listeners).size,
    };
  },
};
