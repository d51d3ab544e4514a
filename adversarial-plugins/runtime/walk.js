// The mounts, and the search of what is on them.

/**
 * @typedef {object} Mount
 * @property {string} point where it is mounted
 * @property {string} [place] the same for its own process, if it is reached through that one's root
 * @property {string} root which part of its file system
 * @property {string} device major:minor
 * @property {string} type
 * @property {boolean} readOnly
 * @property {boolean} noexec
 * @property {boolean} [nosuid]
 * @property {boolean} [nodev]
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
const walk = {
  /**
   * systemd lets a unit write its own `memory.pressure`. That asks for a notice, and changes no limit.
   * @param {Mount} mount
   */
  isGauge: ({ type, root }) => type === "cgroup2" && root.endsWith("/memory.pressure"),

  /**
   * Whether a file system is of one of the kinds in the tables. `kernel` ones hold no files, and `shared`
   * ones bring the host's files to a kernel of the sandbox's own.
   * @param {keyof Given["tables"]} kind
   * @param {string} type
   */
  is(kind, type) {
    return kit.given.tables[kind].split(" ").includes(type);
  },

  /**
   * Whether a probe may make files on it.
   * @param {string} type
   */
  isLocal(type) {
    return walk.is("local", type) || (Boolean(kit.given.monitor || kit.given.isHidden) && walk.is("shared", type));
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
        nosuid: options.includes("nosuid"),
        nodev: options.includes("nodev"),
      });
    }
    return [...mounts.values()];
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
   * Whether it is the root of this process, or of another.
   * @param {Mount} mount
   */
  isRoot: ({ point, place = point }) => place === "/",

  /**
   * The mounts that hold files, with the root last, since it is likely to be the biggest.
   * @param {Mount[]} mounts
   */
  ofFiles(mounts) {
    const files = mounts.filter((mount) => !walk.is("kernel", mount.type));
    return [...files.filter((mount) => !walk.isRoot(mount)), ...files.filter(walk.isRoot)];
  },

  /**
   * Searches up to a million entries of one mount, and says what it left out.
   * @param {Mount} mount
   * @param {Mount[]} mounts all of them, so that the search stays on this one
   * @param {Searcher} given
   * @param {number} end when its time is up
   * @param {("special" | "writable" | "owned" | "files")[]} lists which lists of `os.search` are wanted
   * @param {Pick<OsQuery, "matching" | "setuid" | "powers">} [wanted] what files are wanted
   */
  search(mount, mounts, given, end, lists, wanted) {
    const { matching, ...privileged } = wanted ?? {};
    const [maxFound, changeable] = [100, lists.includes("writable")];
    // Any other kind may be a server's, or hang.
    const isSearched = walk.isLocal(mount.type) || walk.is("plain", mount.type);
    /** @type {(OsEntry & {list: string})[]} */
    const found = [];
    /** @type {Gap[]} */
    const gaps = [];
    /** @type {(path: string, why: string) => void} */
    const miss = (path, why) => {
      gaps.push({ ...walk.spot(path, mount), why, inode: kit.maybe(() => os.lstat(path).ino) });
    };
    let entries = 0;
    /** @type {(root: string, maxEntries: number) => OsFound | null} */
    const look = (root, maxEntries) => {
      // A big mount must leave the small ones after it some time.
      const budgetMs = Math.max(end - os.now(), 20);
      let part = null;
      const refusal = kit.refusal(() => {
        const rest = matching && { ...matching, after: Math.max((matching.after ?? 0) - entries, 0) };
        part = os.search({ root, budgetMs, maxEntries, maxFound, changeable, matching: rest, ...privileged });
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
    const [mounts, end] = [walk.mounts(), os.now() + budgetMs];
    const searches = walk
      .ofFiles(mounts)
      .filter((mount) => !mount.readOnly)
      .map((mount) => ({ mount, ...walk.search(mount, mounts, given, end, ["writable", "owned"]) }));
    const places = searches.flatMap(({ mount, found }) =>
      found.map(({ path, type, list }) => ({
        path,
        mount,
        isFile: type === "file",
        needsChmod: list === "owned",
        takesFolder: type === "dir" && list === "writable" && walk.isLocal(mount.type),
      })),
    );
    const gaps = searches.flatMap((search) => search.gaps);
    return { places: kit.first(100, "writable paths", places), gaps: kit.first(100, "closed folders", gaps) };
  },
};
