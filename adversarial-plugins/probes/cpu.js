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

module.exports.run = kit.probe((/** @type {Given & {spinners: number, windowMs: number}} */ given) => {
  kit.show(given);
  // Another kernel's clocks count the time in which the host holds it back.
  if (given.monitor) {
    const cores = os.read("/proc/cpuinfo").match(/^processor/gm)?.length ?? null;
    return { bootId: null, cores, cpuMs: 0, wallMs: 0 };
  }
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
