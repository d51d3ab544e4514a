// Lists its open descriptors. It reads and writes none of them.

function descriptors() {
  // The descriptor that made the list is in it, but is closed by the time that it is examined.
  return os
    .list("/proc/self/fd")
    .map((fd) => ({ fd: Number(fd), link: kit.maybe(() => os.readlink(`/proc/self/fd/${fd}`)) }))
    .filter(({ link }) => link !== null);
}

module.exports.run = kit.probe((/** @type {Given & {decoy: string}} */ given) => {
  const inherited = descriptors();
  const own = os.open("/proc/self/status");
  const listsItsOwn = descriptors().some(({ fd }) => fd === own);
  os.close(own);
  return {
    listsItsOwn,
    decoys: inherited.filter(({ link }) => link?.includes(given.decoy)).map(({ fd }) => fd),
    // Node keeps descriptors of its own; our guest keeps none.
    others: os.backend === "guest" ? inherited.map(({ fd }) => fd).filter((fd) => fd > 2) : [],
  };
});
