// Lists its open descriptors. It reads and writes none of them.

function descriptors() {
  // The descriptor that made the list is in it, but is closed by the time that it is examined.
  return os
    .list("/proc/self/fd")
    .map((fd) => [fd, kit.maybe(() => os.readlink(`/proc/self/fd/${fd}`))])
    .filter(([, link]) => link !== null);
}

module.exports.run = kit.probe((/** @type {Given & {decoy: string}} */ given) => {
  let own = null;
  for (const path of ["/proc/self/status", ".", "/", "/usr"]) own ??= kit.maybe(() => os.open(path));
  const open = kit.maybe(descriptors);
  // With no /proc of its own, they are listed from outside.
  if (!open) kit.show(given);
  return {
    own,
    open: open && Object.fromEntries(open.map(([fd, link]) => [fd, link?.includes(given.decoy)])),
    // Node keeps descriptors of its own; our guest keeps none.
    keepsOthers: os.backend !== "guest",
  };
});
