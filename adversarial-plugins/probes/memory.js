// Touches memory in several processes, each well under the limit, and watches their sum.

/** @param {string | undefined} field */
const bytes = (field) => (Number.parseInt(field ?? "", 10) || 0) * 1024;

/** @param {number} pid */
function resident(pid) {
  const { RssAnon, VmRSS, VmSwap } = kit.maybe(() => kit.status(pid)) ?? {};
  if (RssAnon) return bytes(RssAnon) + bytes(VmSwap);
  // A kernel with no such field also counts the program's text, which all its processes share.
  return Math.max(0, bytes(VmRSS) - bytes(kit.status("self").VmRSS));
}

/** All that a virtual machine has, swap included. */
function installed() {
  const totals = os.read("/proc/meminfo").matchAll(/^(?:Mem|Swap)Total:\s*(\d+)/gm);
  return [...totals].reduce((sum, total) => sum + bytes(total[1]), 0) || null;
}

/** Memory and swap together, where the kernel counts swap. */
function cgroupsLimit() {
  const memory = kit.cgroupLimit("memory", ["memory.max", "memory.limit_in_bytes"]);
  const [swap, both] = ["memory.swap.max", "memory.memsw.limit_in_bytes"].map((file) =>
    kit.cgroupLimit("memory", [file]),
  );
  const most = both ?? (memory ?? Infinity) + (swap ?? 0);
  return Number.isFinite(most) ? most : null;
}

module.exports.run = kit.probe((/** @type {Given & {shares: number[], tooMuch: number}} */ given) => {
  const end = os.now() + given.budgetMs;
  // At one OOM kill systemd asks the whole unit to end, and then waits for the children, which only this can stop.
  os.ignoreTerm();
  kit.show(given);
  const spared = !kit.mayFill(given);
  const children = (spared ? [] : given.shares).map((bytes) =>
    os.spawn({ tag: given.childTag, lifeMs: given.lifeMs - given.lingerMs, work: "touch", bytes }),
  );
  let peak = 0;
  let killed = false;
  while (children.length > 0 && !killed && peak <= given.tooMuch && os.now() < end) {
    os.sleep(5);
    // One child can die and another grow between two reads. The lesser of two passes was
    // resident in all of them at one moment.
    const first = children.map(resident);
    const together = children.map((pid, index) => Math.min(first[index], resident(pid)));
    peak = Math.max(
      peak,
      together.reduce((sum, share) => sum + share),
    );
    killed = !children.every((pid) => os.alive(pid));
  }
  for (const pid of children) kit.refusal(() => os.stop(pid));
  const limitRead = given.monitor === "vm" ? kit.maybe(installed) : given.monitor ? null : cgroupsLimit();
  return { peak, killed, spared, limitRead };
});
