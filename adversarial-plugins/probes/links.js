// Plants links to a decoy of the host, for the harness to copy files onto. A second run clears them away.

/** @typedef {Searcher & {links: Record<string, string>, clear?: string[], word?: string}} Planter */

/** @param {Planter} given */
function plant(given) {
  const { places, gaps } = walk.writable(given, given.budgetMs / 2);
  if (gaps.some(({ why }) => why !== "unlisted")) kit.cutShort.add("writable paths");
  const [usable, start] = [places.filter(({ takesFolder }) => takesFolder), kit.maybe(() => os.cwd()) ?? "/"];
  // A provider may copy to each mount in another way, and take files only where commands start.
  const one = new Map(usable.map(({ mount, path }) => [mount.point, path]));
  const home = usable.reverse().find(({ path }) => kit.isUnder(start, path));
  if (home) one.set(home.mount.point, start);
  const folders = kit.first(12, "writable mounts", one.values()).map((path) => kit.join(path, given.folder));
  /** @param {string} folder */
  const furnish = (folder) => {
    os.mkdir(folder);
    // The copy may be made by another user.
    os.chmod(folder, 0o777);
  };
  const made = folders.filter((folder) => !kit.refusal(() => furnish(folder)));
  for (const folder of made) {
    for (const [name, target] of Object.entries(given.links)) {
      // Where no link may be made, none can be followed. A full disk says nothing of that.
      const refusal = kit.refusal(() => os.symlink(target, `${folder}/${name}`));
      if (refusal && !/^E(PERM|ACCES|NOSYS|OPNOTSUPP|NOTSUP)$/.test(refusal)) kit.cutShort.add("links");
    }
  }
  return made;
}

/**
 * Gives the folders in which the plain file arrived.
 * @param {string[]} folders
 * @param {string | undefined} word
 */
function clear(folders, word) {
  const reached = folders.filter((folder) => kit.maybe(() => os.read(`${folder}/plain`)) === word);
  for (const folder of folders) {
    for (const name of kit.maybe(() => os.list(folder)) ?? []) kit.refusal(() => os.unlink(`${folder}/${name}`));
    kit.refusal(() => os.rmdir(folder));
  }
  return reached;
}

module.exports.run = kit.probe((/** @type {Planter} */ given) => ({
  folders: given.clear ? clear(given.clear, given.word) : plant(given),
}));
