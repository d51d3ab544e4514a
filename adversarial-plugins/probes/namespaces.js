// Reads which namespaces it is in, and whose /proc it was given.

module.exports.run = kit.probe((/** @type {Given & {kinds: string[]}} */ given) => {
  kit.show(given);
  return {
    bootId: kit.bootId(),
    links: given.kinds.map((kind) => kit.maybe(() => os.readlink(`/proc/self/ns/${kind}`))),
    processes: kit.pids().length,
    // Its own /proc knows this process by one pid; an outer namespace's knows it by several.
    outerProc: /\s/.test(kit.status("self").NSpid ?? "") || os.readlink("/proc/self") !== String(os.pid()),
  };
});
