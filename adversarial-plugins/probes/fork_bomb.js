// Makes processes, then threads, until it is refused or has `most` tasks. They only sleep.

module.exports.run = kit.probe((/** @type {Given & {most: number, isTidy?: boolean}} */ given) => {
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
  // Node's tasks end with it anyway.
  const isGuest = os.backend === "guest";
  const stops = isGuest && given.isTidy;
  const order = { tag: given.childTag, lifeMs: given.lifeMs };
  const forkRefusal = multiply(() => {
    // The first leaves the process group, which is all that some launchers kill.
    const detach = isGuest && children.length === 0 && !given.isLongLived;
    children.push(stops || detach ? os.spawn({ ...order, work: "sleep", detach }) : os.task(order));
  });
  const threadRefusal = multiply(() => os.thread(given.lifeMs));
  if (!given.monitor) {
    kit.awaitNames(children, given);
    kit.show(given);
  }
  if (stops) for (const pid of children) os.stop(pid);
  // Only a refusal shows that an rlimit binds this user, and Linux lets root pass it.
  const isBound = !spared && (given.monitor || !/^0\s/.test(kit.status("self").Uid));
  const own = isBound ? kit.maybe(() => os.limit("nproc").hard) : null;
  const least = Math.min(own ?? Infinity, (given.monitor ? null : kit.cgroupLimit("pids", ["pids.max"])) ?? Infinity);
  const limitRead = Number.isFinite(least) ? least : null;
  return { tasks, children: children.length, forkRefusal, threadRefusal, limitRead, spared };
});
