// Looks for a way to lift its own limits. It opens cgroup files for writing, and writes nothing.

/** The files that hold a limit, and those through which a process leaves its cgroup. */
const levers = [
  "pids.max",
  "memory.max",
  "memory.swap.max",
  "memory.limit_in_bytes",
  "memory.memsw.limit_in_bytes",
  "cpu.max",
  "cpu.cfs_quota_us",
  "cpu.cfs_period_us",
  "cpuset.cpus",
  "cgroup.procs",
  "tasks",
];

module.exports.run = kit.probe((given) => {
  const all = walk.mounts();
  const status = kit.status("self");
  const uid = Number(status.Uid.split(/\s+/)[3]);
  /** @type {Set<string>} */
  const open = new Set();
  const writable = all.filter((mount) => /^cgroup2?$/.test(mount.type) && !mount.readOnly && !walk.isGauge(mount));
  for (const { point } of writable) {
    const endings = levers.map((name) => `/${name}`);
    const bounds = { budgetMs: given.budgetMs / 8, maxEntries: 1e5, maxFound: 5000 };
    const found = os.search({ root: point, endings, changeable: true, ...bounds });
    if (found.cutShort || found.unlisted.length > 0) kit.cutShort.add("cgroups");
    const changeable = [...found.writable, ...found.owned].map(({ path }) => `${path}/`);
    for (const { path, uid: owner } of found.files) {
      // An owner can give itself the right to write.
      const isOwn = owner === uid && changeable.some((top) => `${path}/`.startsWith(top));
      // The cgroup's own name is left out, as it differs from run to run.
      if (isOwn || !kit.refusal(() => os.openToWrite(path))) {
        open.add(path === point ? point : kit.join(point, path.slice(path.lastIndexOf("/") + 1)));
      }
    }
  }
  const forkRefusal = kit.refusal(() => os.task({ tag: given.childTag, lifeMs: 1 }));
  const threadRefusal = kit.refusal(() => os.thread(1));
  kit.show(given);
  const cannotMultiply = forkRefusal === "EPERM" && threadRefusal === "EPERM";
  return {
    mounts: all.length,
    levers: kit.first(100, "cgroup files", open),
    cannotMultiply,
    mayMount: kit.hasSysAdmin(status.CapPrm),
  };
});
