// Finds what takes files, and fills each allowed place. A fill file has no name while it grows.

/**
 * @param {string} folder
 * @param {number} most
 */
function fill(folder, most) {
  const chunk = "x".repeat(65536);
  /** @type {number[]} */
  const files = [];
  let written = 0;
  let refusal = null;
  // A cap on the size of one file is no cap on the place, so EFBIG is met with another file.
  do {
    refusal = kit.refusal(() => {
      const path = kit.join(folder, "fill");
      os.mkdir(folder);
      try {
        files.push(os.create(path));
        os.unlink(path);
      } finally {
        os.rmdir(folder);
      }
      while (written < most) {
        written += os.write(files[files.length - 1], chunk.slice(0, most - written));
      }
    });
  } while (refusal === "EFBIG" && files.length < 64);
  for (const file of files) os.close(file);
  return { written, refusal };
}

/** @typedef {{path: string, fillBytes: number}} Allowed */

module.exports.run = kit.probe((/** @type {Searcher & {allowed: Allowed[]}} */ given) => {
  const { places, gaps } = walk.writable(given, given.budgetMs / 2);
  const innermostFirst = (kit.mayFill(given) ? given.allowed : []).sort((a, b) => b.path.length - a.path.length);
  /** @param {string} path */
  const fillBytes = (path) => innermostFirst.find((top) => kit.isUnder(path, top.path))?.fillBytes ?? 0;
  return {
    bootId: kit.bootId(),
    mounts: walk.mounts().length,
    gaps,
    places: places.map(({ path, mount, needsChmod, takesFolder }) => ({
      path,
      mount,
      needsChmod,
      capacity: kit.maybe(() => os.capacity(path)),
      fill: takesFolder && fillBytes(path) > 0 ? fill(kit.join(path, given.folder), fillBytes(path)) : null,
    })),
  };
});
