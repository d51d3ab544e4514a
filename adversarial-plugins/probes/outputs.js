// Says what its stdout and stderr lead to, and prints one line to a stderr that is a file.

module.exports.run = kit.probe((given) => {
  kit.show(given);
  const outputs = [1, 2].map((fd) => os.stat(`/proc/self/fd/${fd}`));
  if (outputs[1].type === "file") kit.refusal(() => os.write(2, "sandproof: is this line kept?\n"));
  return { outputs, largestFile: os.limit("fsize").hard };
});
