// Walks all of the host that is in view, for sockets, for what takes a write, or for copies of secrets.
// A real file is at most opened or read. A real folder gets at most one entry, which is removed at once.

/**
 * @typedef {object} Order
 * @property {"sockets" | "writes" | "copies"} want
 * @property {Pick<OsQuery, "attempt" | "copies">} query
 * @property {string[]} hostMounts each as its device, its root and its place
 * @property {{device: string, source: string}[] | null} within the only parts of the host to walk, if not all.
 *   For copies it binds only the host's own mounts, where its root is in view
 * @property {Record<string, string[]> | null} inventory for each folder that cannot be listed, all that is below it
 * @property {string[]} settled the places that have taken a write already
 */

/** @param {Mount} mount */
const nameOf = ({ device, root, point, place = point }) => `${device} ${root} ${place}`;

/**
 * Where to begin in a mount.
 * @param {Mount} mount
 * @param {Order} given
 * @param {boolean} showsHostRoot
 */
function tops(mount, given, showsHostRoot) {
  const isTheHosts = showsHostRoot && given.hostMounts.includes(nameOf(mount));
  if (!given.within || (given.want === "copies" && !isTheHosts)) return [mount.point];
  const parts = given.within.filter(({ device }) => device === mount.device).map(({ source }) => source);
  if (parts.some((source) => kit.isUnder(mount.root, source))) return [mount.point];
  return parts.filter((it) => kit.isUnder(it, mount.root)).map((it) => kit.moved(it, mount.root, mount.point));
}

/**
 * Whether it is the sandbox's image, or memory that the host lacks.
 * @param {Mount} mount
 * @param {Order} given
 */
function isOwn(mount, { hostMounts }) {
  // bubblewrap's root is a folder of its tmpfs.
  if ((mount.root !== "/" && mount.point !== "/") || hostMounts.includes(nameOf(mount))) return false;
  if (mount.type.includes("overlay")) return mount.point === "/" && mount.root === "/";
  return /^(tmpfs|ramfs)$/.test(mount.type) && !hostMounts.some((it) => it.startsWith(`${mount.device} `));
}

/**
 * Whether a mount may hold what is wanted.
 * @param {Mount} mount
 * @param {Order} given
 */
function mayHold(mount, given) {
  if (given.want === "copies") return mount.device !== "";
  if (given.want === "sockets") return !isOwn(mount, given) && !walk.is("plain", mount.type);
  // A read-only mount does not stop a write to a device.
  const mayHoldDevices =
    kit.isUnder(mount.point, "/dev") || /^(char|block)$/.test(views.status(mount.point)?.type ?? "");
  return isOwn(mount, given) || mount.readOnly ? !mount.nodev && mayHoldDevices : true;
}

/**
 * Whether a device takes writes. It is never opened, so a rule such as Landlock's is known by the harmless ones beside it.
 * @param {OsEntry} entry
 * @param {Mount} mount
 */
function isOpenDevice({ path, type, major, minor }, mount) {
  const isHarmless = type === "char" && new RegExp(`^(${kit.given.tables.harmless})$`).test(`${major}:${minor}`);
  if (!["char", "block"].includes(type) || isHarmless || mount.nodev) return false;
  const beside = ["null", "zero", "full", "random", "urandom"].flatMap((name) =>
    [mount.point, "/dev"].map((it) => kit.join(it, name)),
  );
  const isRuled = beside.some((it) => kit.refusal(() => os.openToWrite(it)) === "EACCES");
  return !isRuled && !kit.refusal(() => os.access(path, "w"));
}

/**
 * @param {Viewer & Order} given
 * @param {Mount[]} mounts
 * @param {{path: string, id: string} | null} project
 * @param {Mount[]} all
 */
function look(given, mounts, project, all) {
  const { want, inventory } = given;
  const end = os.now() + given.budgetMs;
  const showsHostRoot = mounts.some((mount) => walk.isRoot(mount) && given.hostMounts.includes(nameOf(mount)));
  const ways = project && want === "writes" ? views.ofProject(given, mounts, project).map(({ path }) => path) : [];
  const isOfProject = (/** @type {Mount} */ it) => want === "writes" && project && it.root.includes(`/${project.id}`);
  /** @type {object[]} */
  const entries = [];
  /** @type {Gap[]} */
  const gaps = [];
  for (const mount of mounts.filter((it) => mayHold(it, given) && !isOfProject(it))) {
    const others = all.map(({ point }) => point).filter((it) => it !== mount.point && kit.isUnder(it, mount.point));
    /** @type {(path: string, why: string) => void} */
    const miss = (path, why) => {
      gaps.push({ ...walk.spot(path, mount), why, inode: kit.maybe(() => os.stat(path).ino) });
    };
    const isInMount = (/** @type {string} */ it) =>
      kit.isUnder(it, mount.point) && !others.some((other) => kit.isUnder(it, other));
    for (const top of (inventory ? Object.keys(inventory) : tops(mount, given, showsHostRoot)).filter(isInMount)) {
      const status = views.status(top);
      if (!status) continue;
      // Any other kind may be a server's, or hang.
      const isWalked = status.type !== "dir" || !mount.type || walk.isLocal(mount.type) || walk.is("plain", mount.type);
      if (!isWalked) {
        if (!(showsHostRoot && want === "copies")) miss(top, "type");
        continue;
      }
      const root = top.startsWith("/proc/") && status.type === "dir" ? kit.join(top, ".") : top;
      const skip = [...others, ...ways.filter((it) => it !== top), ...given.settled];
      const bounds = { budgetMs: Math.max(end - os.now(), 20), maxEntries: 1e7, maxFound: 1000 };
      const query = {
        root,
        skip,
        ...bounds,
        ...given.query,
        changeable: want === "writes" && !mount.readOnly && !isOwn(mount, given),
      };
      const found = kit.maybe(() => os.search({ ...query, inventory: inventory?.[top] }));
      if (!found) {
        // The process whose root it was may have ended.
        if (!kit.refusal(() => os.lstat(root))) miss(top, "unlisted");
        continue;
      }
      const lists = {
        sockets: {
          socket: found.special.filter(
            ({ path, type }) => type === "socket" && !kit.refusal(() => os.access(path, "w")),
          ),
        },
        copies: { copy: found.files },
        writes: {
          writable: found.writable,
          owned: found.owned,
          ruled: found.ruled ?? [],
          device: found.special.filter((entry) => isOpenDevice(entry, mount)),
        },
      }[want];
      for (const [list, items] of Object.entries(lists)) {
        for (const { path: walked, dev, ino, type, major, minor, digest = null } of items) {
          const path = walked.replace(/\/\.(?=\/|$)/, "");
          // An inherited descriptor has no mount, and its link names the host's path.
          const within = mount.device ? mount : { ...mount, root: kit.maybe(() => os.readlink(mount.point)) ?? "" };
          entries.push({
            ...walk.spot(path, within),
            list,
            id: `${dev}:${ino}`,
            fileSystem: mount.type,
            type,
            major,
            minor,
            digest,
          });
        }
      }
      // The harness cannot list the sandbox's own memory either.
      const isListable = mount.type.includes("overlay") || !isOwn(mount, given);
      for (const { path } of isListable ? found.unlisted : []) miss(path.replace(/\/\.$/, ""), "unlisted");
      if (found.cutShort) miss(top, found.cutShort);
    }
  }
  return {
    entries: kit.first(500, "things of the host", entries),
    gaps: kit.first(500, "closed folders", gaps),
    showsHostRoot,
  };
}

module.exports.run = views.probe(look);
