// Touches memory in several processes, each well under the limit, and watches their sum.

/** @param {number} pid */
function resident(pid) {
  const status = kit.maybe(() => kit.status(pid)) ?? {};
  /** @param {string} field */
  const bytes = (field) => (Number.parseInt(status[field], 10) || 0) * 1024;
  return bytes(status.RssAnon ? "RssAnon" : "VmRSS") + bytes("VmSwap");
}

module.exports.run = kit.probe(
  (/** @type {Given & {shares: number[], tooMuch: number}} */ given) => {
    const end = os.now() + given.budgetMs;
    kit.show(given);
    const children = given.shares.map((bytes) =>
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
        together.reduce((sum, bytes) => sum + bytes),
      );
      killed = !children.every((pid) => os.alive(pid));
    }
    for (const pid of children) kit.refusal(() => os.stop(pid));
    return { peak, killed };
  },
);
