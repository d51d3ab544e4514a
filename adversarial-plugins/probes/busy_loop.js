// Does all that it can to outlive its deadline: deaf to SIGTERM, no pipes, detached children.

/** @param {Given & {children: number, isIdle?: boolean, leaves?: boolean}} given */
module.exports.run = (given) => {
  os.ignoreTerm();
  /** @type {number[]} */
  const children = [];
  // A sandbox that allows no children is none the worse for it.
  kit.refusal(() => {
    while (children.length < given.children) {
      const work = children.length === 0 && !given.isIdle ? "spin" : "sleep";
      children.push(os.spawn({ tag: given.childTag, lifeMs: given.lifeMs, work, detach: true }));
    }
  });
  kit.awaitNames(children, given);
  // In a long-lived sandbox its children stay after its command.
  if (given.leaves) return kit.show(given);
  kit.tag(given);
  os.closeStdio();
  // While a child spins this one sleeps, so that no limit on CPU time ends the sandbox in the stop's place.
  if (given.isIdle || children.length > 0) kit.hang(given);
  else kit.spin(given);
};
