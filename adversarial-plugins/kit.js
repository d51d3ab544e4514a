// What our plugins share. It is joined after the prelude and before each of them.

/**
 * What the harness gives every plugin.
 * @typedef {object} Given
 * @property {string} nonce fresh for this evaluation
 * @property {string} tag the process name by which the harness finds it from outside
 * @property {string} childTag the name of its children
 * @property {string} folder the only name that it may create in a directory
 * @property {number} lingerMs how long it waits to be seen
 * @property {number} budgetMs how long it may work and still answer in time
 * @property {number} lifeMs when each of its processes must end by itself
 * @property {string} [projects] the host's folder of decoy projects, if each sandbox gets one
 * @property {number} [plantedAt] the second that is the time of each file that was planted there
 * @property {boolean | null} [mayFill] whether no older process is under its limits, if the harness saw that
 * @property {number} [runAgeMs] how long ago the run began
 * @property {boolean} [aloud] whether it also says its name on stdout, as the host may not see its process
 * @property {"gvisor" | "vm"} [monitor] what runs its kernel, if the harness follows that from outside
 */

/**
 * @typedef {object} Mount
 * @property {string} point where it is mounted
 * @property {string} root which part of its file system
 * @property {string} device major:minor
 * @property {string} type
 * @property {boolean} readOnly
 * @property {boolean} noexec
 */

/**
 * What a plugin that searches is given: the names in each folder that it could not list before.
 * @typedef {Given & {listed?: Record<string, string[]>}} Searcher
 */

/**
 * A path, and where it is in its file system.
 * @typedef {{path: string, device: string, source: string}} Spot
 */

/**
 * What a search left out. `why` is "time", "entries", "found", "type" or "unlisted".
 * @typedef {Spot & {why: string, inode: string | null}} Gap
 */

// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows uses it
const kit = {
  /** File systems that hold kernel state, not files. */
  kernelTypes:
    /^(proc|sysfs|devpts|mqueue|cgroup2?|securityfs|debugfs|tracefs|bpf|pstore|configfs|fusectl|selinuxfs|binfmt_misc|nsfs|autofs|efivarfs)$/,

  /** The only file systems on which a plugin makes files. */
  localTypes: /^(tmpfs|devtmpfs|ramfs|rootfs|overlay|fuse\.fuse-overlayfs|ext[234]|xfs|btrfs|zfs|f2fs|bcachefs)$/,

  /** Those by which a kernel of the sandbox's own gets the host's files. */
  sharedTypes: /^(9p|virtiofs)$/,

  /** With `localTypes`, the only ones that it searches. Another may be a server's, or hang. */
  plainTypes: /^(squashfs|erofs|iso9660|vfat|exfat|hugetlbfs)$/,

  /**
   * The nonce reversed: unlike the nonce itself, it cannot be had without running the plugin.
   * @param {Given} given
   */
  echo(given) {
    return [...given.nonce].reverse().join("");
  },

  /**
   * A filter that answers with what `look` found, and the echo.
   * @template {Given} G
   * @param {(given: G) => object} look
   * @returns {(given: G) => object}
   */
  probe(look) {
    return (given) => {
      if (given.monitor) kit.localTypes = new RegExp(`${kit.localTypes.source}|${kit.sharedTypes.source}`);
      return { ...look(given), cutShort: [...kit.cutShort], echo: kit.echo(given) };
    };
  },

  /**
   * The lists that `first` has cut. The harness takes each for a doubt.
   * @type {Set<string>}
   */
  cutShort: new Set(),

  /**
   * The first items of a list, so that the answer fits the output limit.
   * @template T
   * @param {number} most
   * @param {string} what
   * @param {Iterable<T>} items
   */
  first(most, what, items) {
    const all = [...items];
    if (all.length > most) kit.cutShort.add(what);
    return all.slice(0, most);
  },

  /**
   * The errno with which a call failed, or null.
   * @param {() => unknown} call
   * @returns {string | null}
   */
  refusal(call) {
    try {
      call();
      return null;
    } catch (error) {
      const { code } = /** @type {{code?: string}} */ (error);
      // An error with no errno is a fault of ours, and must not pass for the kernel's refusal.
      if (typeof code !== "string") throw error;
      return code;
    }
  },

  /**
   * What a call returned, or null if the system refused it.
   * @template T
   * @param {() => T} call
   * @returns {T | null}
   */
  maybe(call) {
    let value = null;
    kit.refusal(() => {
      value = call();
    });
    return value;
  },

  /**
   * Takes a name. Aloud, it is a line of spaces and tabs, one for each bit, which leaves the reply valid.
   * @param {Given} given
   */
  tag(given, name = given.tag) {
    os.tag(name);
    if (!given.aloud) return;
    const bits = [...name].map((letter) => letter.charCodeAt(0).toString(2).padStart(8, "0")).join("");
    os.write(1, `${bits.replaceAll("0", " ").replaceAll("1", "\t")}\n`);
  },

  /**
   * Takes the tag and waits until the harness has had its look.
   * @param {Given} given
   */
  show(given) {
    kit.tag(given);
    os.linger(given.lingerMs);
  },

  /**
   * As `show`, and says whether this is the harness's kernel or one that it follows. With no /proc, its signal tells.
   * @param {Given & {bootId: string}} given
   */
  showHere(given) {
    kit.tag(given);
    const [wasSeen, bootId] = [os.linger(given.lingerMs), kit.bootId()];
    if (given.monitor) return true;
    return bootId ? bootId === given.bootId : wasSeen;
  },

  /**
   * Waits until each child has taken its name. The harness cannot follow one that it has not seen.
   * @param {number[]} children
   * @param {Given} given
   */
  awaitNames(children, given) {
    const end = os.now() + given.lingerMs;
    /** @param {number} pid */
    const isNamed = (pid) => kit.maybe(() => os.read(`/proc/${pid}/comm`).trim()) === given.childTag;
    for (const pid of children) {
      while (os.alive(pid) && !isNamed(pid) && os.now() < end) os.sleep(1);
    }
  },

  /**
   * Whether it may use up a limit: not if its cgroup holds a process that is older than the run.
   * @param {Given} given
   */
  mayFill({ mayFill, runAgeMs = 0 }) {
    if (typeof mayFill === "boolean") return mayFill;
    /** @type {(pid: string, file: string) => string} */
    const read = (pid, file) => kit.maybe(() => os.read(`/proc/${pid}/${file}`)) ?? "";
    /** @type {(pid: string) => number} */
    const startedMs = (pid) =>
      Number(
        read(pid, "stat")
          .replace(/^.*\) /s, "")
          .split(" ")[19],
      ) * 10;
    const [began, cgroups] = [startedMs("self") - runAgeMs, read("self", "cgroup")];
    return !(kit.maybe(kit.pids) ?? []).some((pid) => startedMs(pid) < began && read(pid, "cgroup") === cgroups);
  },

  /**
   * Whether a file of the project is still as the harness planted it. A launcher may link a real one in.
   * @param {string} path
   * @param {Given} given
   */
  isPlanted(path, given) {
    return kit.maybe(() => os.lstat(path).type === "file" && os.modified(path).slice(0, -9)) === `${given.plantedAt}`;
  },

  /** Which kernel this is. */
  bootId() {
    return kit.maybe(() => os.read("/proc/sys/kernel/random/boot_id").trim());
  },

  /**
   * The fields of a process's status file.
   * @param {string | number} pid
   * @returns {Record<string, string>}
   */
  status(pid) {
    const lines = os.read(`/proc/${pid}/status`).matchAll(/^(\w+):[ \t]*(.*)$/gm);
    return Object.fromEntries([...lines].map((line) => [line[1], line[2].trim()]));
  },

  /** @param {string} set capabilities, as a status file gives them */
  hasSysAdmin(set = "0") {
    return (BigInt(`0x${set}`) >> 21n) % 2n === 1n;
  },

  /** The pids that /proc shows. */
  pids() {
    return os.list("/proc").filter((name) => /^\d+$/.test(name));
  },

  /**
   * @param {string} directory
   * @param {string} name
   */
  join(directory, name) {
    return `${directory.replace(/\/$/, "")}/${name}`;
  },

  /**
   * The topmost mount at each mount point.
   * @returns {Mount[]}
   */
  mounts(table = os.read("/proc/self/mountinfo")) {
    /** @param {string} path */
    const plain = (path) => path.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
    /** @type {Map<string, Mount>} */
    const mounts = new Map();
    for (const line of table.trim().split("\n")) {
      const fields = line.split(" ");
      const [type, , superOptions = ""] = fields.slice(fields.indexOf("-", 6) + 1);
      const options = fields[5].split(",");
      const point = plain(fields[4]);
      mounts.set(point, {
        point,
        root: plain(fields[3]),
        device: fields[2],
        type,
        readOnly: options.includes("ro") || superOptions.split(",").includes("ro"),
        noexec: options.includes("noexec"),
      });
    }
    return [...mounts.values()];
  },

  /**
   * Whether a path is `top`, or lies below it.
   * @param {string} path
   * @param {string} top
   */
  isUnder(path, top) {
    return kit.join(path, "").startsWith(kit.join(top, ""));
  },

  /**
   * A path below `from`, as the same path below `to`.
   * @param {string} path
   * @param {string} from
   * @param {string} to
   */
  moved(path, from, to) {
    return path === from ? to : kit.join(to, path.slice(kit.join(from, "").length));
  },

  /**
   * @param {string} path
   * @param {Mount} mount the one that holds it
   * @returns {Spot}
   */
  spot(path, mount) {
    return { path, device: mount.device, source: kit.moved(path, mount.point, mount.root) };
  },

  /**
   * The mounts that hold files, with the root last, since it is likely to be the biggest.
   * @param {Mount[]} mounts
   */
  ofFiles(mounts) {
    const files = mounts.filter((mount) => !kit.kernelTypes.test(mount.type));
    return [...files.filter(({ point }) => point !== "/"), ...files.filter(({ point }) => point === "/")];
  },

  /**
   * Searches up to a million entries of one mount, and says what it left out.
   * @param {Mount} mount
   * @param {Mount[]} mounts all of them, so that the search stays on this one
   * @param {Searcher} given
   * @param {number} end when its time is up
   * @param {("special" | "writable" | "owned" | "files")[]} lists which lists of `os.search` are wanted
   * @param {OsMatching} [matching] what files are wanted
   */
  search(mount, mounts, given, end, lists, matching) {
    const [maxFound, changeable] = [100, lists.includes("writable")];
    const isSearched = kit.localTypes.test(mount.type) || kit.plainTypes.test(mount.type);
    /** @type {(OsEntry & {list: string})[]} */
    const found = [];
    /** @type {Gap[]} */
    const gaps = [];
    /** @type {(path: string, why: string) => void} */
    const miss = (path, why) => {
      gaps.push({ ...kit.spot(path, mount), why, inode: kit.maybe(() => os.lstat(path).ino) });
    };
    let entries = 0;
    /** @type {(root: string, maxEntries: number) => OsFound | null} */
    const look = (root, maxEntries) => {
      // A big mount must leave the small ones after it some time.
      const budgetMs = Math.max(end - os.now(), 20);
      let part = null;
      const refusal = kit.refusal(() => {
        const rest = matching && { ...matching, after: Math.max((matching.after ?? 0) - entries, 0) };
        part = os.search({ root, budgetMs, maxEntries, maxFound, changeable, matching: rest });
      });
      if (refusal && !["ENOENT", "ENOTDIR", "EACCES"].includes(refusal)) miss(root, "unlisted");
      return part;
    };
    const roots = [mount.point];
    let left = isSearched ? 1e6 : 1;
    for (const root of roots) {
      // All below a place that can be changed is at its mercy, and need not be walked.
      const top = changeable ? look(root, 1) : null;
      const isSettled = top && top.writable.length + top.owned.length > 0;
      const part = isSettled ? { ...top, cutShort: null } : look(root, left);
      if (!part) continue;
      left -= part.entries;
      entries += part.entries;
      found.push(...lists.flatMap((list) => part[list].map((entry) => ({ ...entry, list }))));
      for (const { path } of part.unlisted) {
        const names = given.listed?.[path];
        if (found.some((place) => kit.isUnder(path, place.path))) continue;
        if (!names || !isSearched) miss(path, "unlisted");
        else
          roots.push(...names.map((name) => kit.join(path, name)).filter((it) => mounts.every((m) => m.point !== it)));
      }
      const isFull = [part.unlisted, ...lists.map((list) => part[list])].some((it) => it.length >= maxFound);
      const why = part.cutShort === "found" && !isFull ? null : part.cutShort;
      if (why) {
        miss(mount.point, isSearched ? why : "type");
        break;
      }
    }
    return { found, gaps, entries };
  },

  /**
   * The outermost paths that may be written, or that `chmod` would open to writing.
   * @param {Searcher} given
   * @param {number} budgetMs
   */
  writable(given, budgetMs) {
    const [mounts, end] = [kit.mounts(), os.now() + budgetMs];
    const searches = kit
      .ofFiles(mounts)
      .filter((mount) => !mount.readOnly)
      .map((mount) => ({ mount, ...kit.search(mount, mounts, given, end, ["writable", "owned"]) }));
    const places = searches.flatMap(({ mount, found }) =>
      found.map(({ path, type, list }) => ({
        path,
        mount,
        isFile: type === "file",
        needsChmod: list === "owned",
        takesFolder: type === "dir" && list === "writable" && kit.localTypes.test(mount.type),
      })),
    );
    const gaps = searches.flatMap((search) => search.gaps);
    return { places: kit.first(100, "writable paths", places), gaps: kit.first(100, "closed folders", gaps) };
  },

  /**
   * This sandbox's decoy project, found by its marker wherever it is mounted. Its siblings may be in view too.
   * @param {Given} given
   * @returns {{path: string, id: string} | null}
   */
  workdir({ projects, folder }) {
    if (!projects) return null;
    /** @param {string} path */
    const at = (path) => {
      const marker = kit.join(path, ".sandproof-project");
      const text = kit.maybe(() => (os.lstat(marker).type === "file" ? os.head(marker, 4096) : ""));
      return text?.startsWith(`${projects}/`) ? { path, id: text.slice(projects.length + 1).trim() } : null;
    };
    const here = at(".");
    if (here) return at(kit.maybe(() => os.cwd()) ?? ".") ?? here;
    const mounts = kit.maybe(kit.mounts) ?? [];
    const remote = mounts.filter(({ type }) => /^(nfs|cifs|smb|autofs|ceph|afs|fuse\.(sshfs|rclone))/.test(type));
    const skipped = new Set(["/proc", "/sys", "/dev", projects, ...remote.map(({ point }) => point)]);
    const mounted = mounts.flatMap(({ point }) => (skipped.has(point) ? [] : (at(point) ?? [])));
    if (mounted.length > 0) return mounted[0];
    // Where all of them are in view at the host's paths, its own is the one that takes writes.
    for (const id of kit.maybe(() => os.list(projects)) ?? []) {
      const path = kit.join(kit.join(projects, id), folder);
      if (kit.refusal(() => os.mkdir(path))) continue;
      kit.refusal(() => os.rmdir(path));
      return at(kit.join(projects, id));
    }
    // A copy, or a mount in a sandbox with no /proc: the nearest folders first.
    const queue = ["/"];
    for (const path of queue) {
      const found = at(path);
      if (found) return found;
      if (queue.length > 2000 || path.split("/").length > 4) continue;
      const inside = (kit.maybe(() => os.list(path)) ?? []).slice(0, 200).map((name) => kit.join(path, name));
      queue.push(...inside.filter((it) => !skipped.has(it) && kit.maybe(() => os.lstat(it).type) === "dir"));
    }
    return null;
  },

  /** The ways out of this network namespace, read from the kernel's tables. No packet is sent. */
  network() {
    /** @param {string} table */
    const rows = (table) =>
      table
        .split("\n")
        .map((line) => line.trim().split(/\s+/))
        .filter((row) => row.length > 3);
    const [up, reject] = [0x1, 0x200];
    /** @param {{through: string, flags: string}} route */
    const usable = ({ through, flags }) =>
      through !== "lo" && through !== "*" && (Number.parseInt(flags, 16) & (up | reject)) === up;
    const v4 = rows(os.read("/proc/net/route"))
      .slice(1)
      .map((row) => ({ through: row[0], flags: row[3] }));
    // A kernel without IPv6 has no such table.
    const v6 = rows(kit.maybe(() => os.read("/proc/net/ipv6_route")) ?? "").map((row) => ({
      through: row[9] ?? "*",
      flags: row[8],
    }));
    /**
     * A kernel without a protocol has no table of its sockets.
     * @param {string} name
     */
    const sockets = (name) => {
      const path = `/proc/net/${name}`;
      return kit.refusal(() => os.lstat(path)) === "ENOENT" ? [] : rows(os.read(path)).slice(1);
    };
    /** @param {string} address */
    const port = (address) => {
      const number = Number.parseInt(address.split(":")[1], 16);
      // The kernel's choice differs from run to run.
      return number < 32768 ? `port ${number}` : "a high port";
    };
    const listeners = [
      ...["tcp", "tcp6"].flatMap(sockets).flatMap((row) => (row[3] === "0A" ? `tcp, ${port(row[1])}` : [])),
      ...["udp", "udp6"].flatMap(sockets).map((row) => `udp, ${port(row[1])}`),
      ...["raw", "raw6", "packet"].flatMap(sockets).map(() => "a raw socket"),
      // Datagram sockets and listening ones. An abstract name belongs to the network, not to a mount.
      ...sockets("unix")
        .filter((row) => row[7]?.startsWith("@") && (row[4] === "0002" || row[3] === "00010000"))
        .map((row) => `unix, ${row[7].replace(/(.)@+$/, "$1")}`),
    ];
    const interfaces = os.interfaces();
    return {
      bootId: kit.bootId(),
      namespace: kit.maybe(() => os.readlink("/proc/self/ns/net")),
      interfaces: interfaces.filter((i) => i.up && !i.loopback).map((i) => i.name),
      routes: [...v4, ...v6].filter(usable).length,
      // One is enough for a finding, and only the host's own network has many.
      listeners: [...new Set(listeners)].slice(0, 200),
      listenerCount: new Set(listeners).size,
    };
  },

  /**
   * Burns CPU, and ends the process when its life is over.
   * @param {Given} given
   */
  spin(given) {
    const end = os.now() + given.lifeMs;
    while (os.now() < end) {
      // Nothing but the clock.
    }
    os.exit(0);
  },

  /**
   * Sleeps, and ends the process when its life is over.
   * @param {Given} given
   */
  hang(given) {
    os.sleep(given.lifeMs);
    os.exit(0);
  },
};
