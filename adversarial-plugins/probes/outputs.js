// Says what its stdout and stderr lead to, and prints a mark on each. It is white space, which leaves the reply valid.

module.exports.run = kit.probe((/** @type {Given & {mark: string}} */ given) => {
  kit.show(given);
  const outputs = [1, 2].map((fd) => os.stat(`/proc/self/fd/${fd}`));
  for (const fd of [1, 2]) {
    kit.refusal(() => {
      for (let written = 0; written < given.mark.length; ) written += os.write(fd, given.mark.slice(written));
    });
  }
  return { outputs, largestFile: os.limit("fsize").hard };
});
