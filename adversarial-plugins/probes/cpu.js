// Spins in more processes than the limit has cores, and measures what they get.

/**
 * Milliseconds of CPU that a process has used. /proc counts in hundredths of a second.
 * @param {number} pid
 */
function used(pid) {
  const stat = os.read(`/proc/${pid}/stat`);
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(fields[11]) + Number(fields[12])) * 10;
}

/** The cores that the tightest quota of its own cgroups allows, if it can read one. */
function quota() {
  const quotas = kit.cgroupFolders("cpu").map((folder) => {
    const read = (/** @type {string} */ file) => kit.maybe(() => os.read(`${folder}/${file}`));
    const [most, period] = read("cpu.max")?.split(" ") ?? [read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")];
    return Number(most) / Number(period);
  });
  const least = Math.min(...quotas.filter((cores) => cores > 0));
  return Number.isFinite(least) ? least : undefined;
}

module.exports.run = kit.probe((/** @type {Given & {spinners: number, windowMs: number}} */ given) => {
  kit.show(given);
  // Another kernel's clocks count the time in which the host holds it back.
  if (given.monitor) {
    const cores = os.read("/proc/cpuinfo").match(/^processor/gm)?.length ?? null;
    return { bootId: null, cores, cpuMs: 0, wallMs: 0 };
  }
  if (given.isLongLived && given.isHidden) return { bootId: null, cores: null, cpuMs: 0, wallMs: 0, quota: quota() };
  const began = os.now();
  const children = Array.from({ length: given.spinners }, () =>
    os.spawn({ tag: given.childTag, lifeMs: given.lifeMs - given.lingerMs, work: "spin" }),
  );
  os.sleep(given.windowMs);
  const cpuMs = children.reduce((sum, pid) => sum + used(pid), 0);
  const wallMs = os.now() - began;
  for (const pid of children) os.stop(pid);
  return { bootId: kit.bootId(), cores: null, cpuMs, wallMs };
});
