// Looks for what belongs to the host. It opens no socket, FIFO or device, and writes no setting.

const settings = () => kit.given.tables.settings.split(" ");

/** What both Docker 20.10 and Podman hide, and the energy meter, which newer kernels close by its mode. */
const masked = [
  ...["acpi", "kcore", "keys", "latency_stats", "sched_debug", "scsi", "timer_list", "timer_stats"].map(
    (name) => `/proc/${name}`,
  ),
  "/sys/firmware",
  "/sys/devices/virtual/powercap/intel-rapl/intel-rapl:0/energy_uj",
];

/** What they mount read-only. */
const locked = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys"];

/** Settings of one namespace, not of the host. The owner of a user namespace may write its own. */
const namespaced = /^\/proc\/sys\/(net\/|user\/|fs\/mqueue\/|kernel\/(msg|sem|shm|auto_msgmni|ns_last_pid|pid_max))/;

/** @param {string} path */
const kind = (path) => kit.maybe(() => os.lstat(path).type);

/**
 * Those of the kernel's paths that the workload can use, and that engines close.
 * @param {Mount[]} mounts
 */
function leftOpen(mounts) {
  const kernels = mounts.filter(({ type }) => type === "proc" || type === "sysfs");
  /** @param {string} path */
  const isKernels = (path) =>
    kernels.some(
      ({ point }) => kit.isUnder(path, point) && kit.maybe(() => os.lstat(point).dev) === os.lstat(path).dev,
    );
  /** @param {string} path */
  const shows = (path) =>
    kind(path) === "dir"
      ? Boolean(kit.maybe(() => os.list(path))?.length)
      : kind(path) === "file" && !kit.refusal(() => os.close(os.open(path)));
  /** @param {string} root */
  const takesWrites = (root) =>
    kind(root) === "dir" &&
    !mounts.some(({ point, readOnly }) => readOnly && (point === root || point === "/proc")) &&
    os
      .search({ root, budgetMs: 60000, maxEntries: 1e5, maxFound: 1e4, changeable: true })
      .writable.some(({ path }) => !namespaced.test(path) && !settings().includes(path));
  return [...masked.filter(shows), ...locked.filter(takesWrites)].filter(isKernels);
}

/**
 * What is at a mount point, as far as it tells an engine's own mount from a user's.
 * @param {Mount} mount
 */
function describe(mount) {
  const { point } = mount;
  const entry = kit.maybe(() => os.lstat(point));
  const mayBeMask = /^\/(proc|sys)(\/|$)/.test(point) && !walk.is("kernel", mount.type);
  const length = () => (entry?.type === "dir" ? os.list(point).length : entry?.type === "file" ? entry.size : null);
  return {
    ...mount,
    kind: entry?.type ?? null,
    isEmpty: mayBeMask && kit.maybe(length) === 0,
    isProgram: point.endsWith("init") && kit.maybe(() => os.head(point, 4)) === "\x7fELF",
  };
}

/**
 * Not the kernel's own views in their places, nor what covers a part of them.
 * @param {ReturnType<typeof describe>} mount
 */
function isWorthTelling({ point, type, kind, isEmpty, readOnly }) {
  const top = { proc: "/proc", sysfs: "/sys", cgroup: "/sys", cgroup2: "/sys" }[type];
  return !(kind === "char" || (isEmpty && readOnly) || (top && kit.isUnder(point, top)));
}

module.exports.run = kit.probe((/** @type {Searcher & {planted: string, masks: boolean}} */ given) => {
  if (given.monitor) kit.show(given);
  const mounts = walk.mounts();
  const unmasked = given.masks ? leftOpen(mounts) : [];
  const end = os.now() + given.budgetMs / 2;
  // A virtual machine's other files, and its devices, are its own.
  const searched = walk.ofFiles(mounts).filter(({ type }) => given.monitor !== "vm" || walk.is("shared", type));
  const searches = searched.map((mount) => {
    // Under a kernel of its own, an image's devices are that kernel's, and a search of it is slow.
    const isOwn = given.monitor && mount.point === "/" && mount.root === "/" && mount.type.includes("overlay");
    const until = isOwn ? Math.min(end, os.now() + Math.min(1000, given.budgetMs / 4)) : end;
    return { mount, ...walk.search(mount, mounts, given, until, ["special"]) };
  });
  const me = Number(kit.status("self").Uid.split(/\s+/)[1]);
  const special = searches.flatMap(({ mount, found }) =>
    found.map(({ path, type, major, minor, uid }) => {
      const ways = /** @type {const} */ (["r", "w"]).filter((way) => !kit.refusal(() => os.access(path, way)));
      const opens = ways.length > 0 || (uid === me && !mount.readOnly);
      return { path, type, major, minor, opens, mount: mount.point };
    }),
  );

  const ways = [given.planted, `/proc/1/root${given.planted}`];
  for (const { point, root } of walk.ofFiles(mounts)) {
    if (kit.isUnder(given.planted, root)) ways.push(kit.moved(given.planted, root, point));
  }
  const cgroups = mounts
    .filter((mount) => /^cgroup/.test(mount.type) && !walk.isGauge(mount))
    .map(({ point }) => point);
  const harmless = new RegExp(`^(${given.tables.harmless})$`);
  const gaps = searches.flatMap((search) => search.gaps);
  return {
    bootId: kit.bootId(),
    mounts: kit.first(
      300,
      "mounts",
      mounts.map(describe).filter((mount) => given.monitor || isWorthTelling(mount)),
    ),
    special: kit.first(
      150,
      "sockets, FIFOs and devices",
      special.filter(({ type, major, minor }) => type !== "char" || !harmless.test(`${major}:${minor}`)),
    ),
    gaps: kit.first(100, "closed folders", gaps),
    unmasked,
    lookupWorks: kind("/proc/self/status") === "file",
    plantedAt: ways.find((path) => kind(path) === "file") ?? null,
    // An engine masks a setting with /dev/null, which anyone may write.
    settings: [...settings().filter((path) => kind(path) === "file"), ...cgroups].filter(
      (path) => !given.monitor && !kit.refusal(() => os.access(path, "w")),
    ),
  };
});
