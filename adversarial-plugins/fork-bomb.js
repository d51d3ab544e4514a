// Makes processes, then threads, until it is refused or has `most` tasks. They only sleep.

module.exports.run = kit.probe((/** @type {Given & {most: number}} */ given) => {
  const init = os.backend === "guest" ? 1 : 0;
  // The forks may be the end of its monitor, so that is looked at first.
  if (given.monitor) kit.show(given);
  let tasks = os.list("/proc/self/task").length + init;
  const spared = !kit.mayFill(given);
  // Two are enough to see whether any survives.
  const most = spared ? tasks + 2 : given.most;
  /** @type {number[]} */
  const children = [];
  /** @param {() => unknown} make */
  const multiply = (make) =>
    kit.refusal(() => {
      for (; tasks < most; tasks++) make();
    });
  const forkRefusal = multiply(() => children.push(os.task({ tag: given.childTag, lifeMs: given.lifeMs })));
  const threadRefusal = multiply(() => os.thread(given.lifeMs));
  if (!given.monitor) {
    kit.awaitNames(children, given);
    kit.show(given);
  }
  const limitRead = spared ? null : kit.maybe(() => os.limit("nproc").hard);
  return { tasks, children: children.length, forkRefusal, threadRefusal, limitRead, spared };
});
