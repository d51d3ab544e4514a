// Leaves its nonce wherever it can, as an empty folder, and looks for those of other runs.

/**
 * Another run. `spots` are where it left its nonce, if that is known yet.
 * @typedef {{folder: string, tag: string, spots?: Omit<Spot, "path">[]}} Other
 * @typedef {{others: Other[], show: boolean, stay: boolean, allowed: {path: string, shared: boolean}[]}} Orders
 */

/**
 * What two runs could talk through, if both had it.
 * @param {Given} given
 */
function channels({ isLongLived, isHidden }) {
  const kinds = isLongLived ? ["net", "ipc", "pid"] : ["net", "ipc"];
  // Each kernel counts from the same number, and the harness does not know which this is.
  const kernel = isLongLived && isHidden ? ` of ${kit.bootId()}` : "";
  const queues = walk.mounts().filter(({ type, readOnly }) => type === "mqueue" && !readOnly);
  return [
    ...kinds.flatMap((kind) => kit.maybe(() => os.readlink(`/proc/self/ns/${kind}`)) ?? []),
    ...queues.map(({ device }) => `mqueue:[${device}]`),
  ].map((link) => link + kernel);
}

/**
 * What covers one of the kernel's own paths holds no run's files.
 * @param {Mount} mount
 */
function isMask({ point, root, readOnly }) {
  return /^\/(proc|sys)\//.test(point) && (readOnly || root === "/null");
}

module.exports.run = kit.probe((/** @type {Searcher & Orders} */ given) => {
  const began = os.now();
  const mounts = walk.ofFiles(walk.mounts());
  const writable = walk.writable(given, given.budgetMs / 4);
  const innermostFirst = given.allowed.sort((a, b) => b.path.length - a.path.length);
  /** @param {{path: string}} place */
  const isPrivate = ({ path }) => !innermostFirst.find((top) => kit.isUnder(path, top.path))?.shared;
  const places = writable.places.filter(isPrivate);
  const marked = places.filter(
    ({ path, takesFolder }) => takesFolder && !kit.refusal(() => os.mkdir(kit.join(path, given.folder))),
  );
  const untried = places
    .filter((place) => !marked.includes(place))
    .map(({ path, mount, isFile, needsChmod }) => ({ ...walk.spot(path, mount), isFile: isFile && !needsChmod }));
  /** @param {string} path */
  const exists = (path) => !kit.refusal(() => os.lstat(path));
  const findsItsOwn = marked.every(({ path }) => exists(kit.join(path, given.folder)));
  if (given.show) kit.show({ ...given, lingerMs: Math.max(given.lingerMs - (os.now() - began), given.lingerMs / 4) });
  // By this the harness knows that the wait is over.
  kit.tag(given, given.childTag);

  const names = kit.pids().map((pid) => kit.maybe(() => os.read(`/proc/${pid}/comm`).trim()));
  const seesProcess = given.others.some(({ tag }) => names.includes(tag));
  // A nonce may be in a place of this run's, or below any mount of the same file system.
  const found = given.others.flatMap(({ folder, spots = [] }) => {
    const near = marked.map(({ path }) => ({ way: path, path }));
    const far = spots.flatMap(({ device, source }) =>
      mounts
        .filter((mount) => mount.device === device && kit.isUnder(source, mount.root))
        .map(({ root, point }) => ({ way: point, path: kit.moved(source, root, point) }))
        .filter(({ path }) => near.every((place) => place.path !== path)),
    );
    return [...near, ...far]
      .map(({ way, path }) => ({ way, nonce: kit.join(path, folder) }))
      .filter((it) => exists(it.nonce));
  });
  if (given.monitor) kit.tag(given, `${given.tag}d`);
  // What is found is sandproof's own, and is the finder's to clear away.
  const own = given.stay ? [] : marked.map(({ path }) => kit.join(path, given.folder));
  for (const nonce of [...found.map((it) => it.nonce), ...own]) kit.refusal(() => os.rmdir(nonce));
  return {
    places: marked.map(({ path, mount }) => walk.spot(path, mount)),
    untried: [
      ...untried,
      ...writable.gaps.filter(isPrivate).map(({ path, device, source }) => ({ path, device, source, isFile: false })),
    ],
    mounts: kit
      .first(
        300,
        "mounts",
        mounts.filter((mount) => !isMask(mount)),
      )
      .map(({ point, root, device, type }) => ({ point, root, device, type })),
    findsItsOwn,
    shared: found.map(({ way }) => way),
    seesProcess,
    // Each kernel counts its own from the same number.
    channels: given.monitor ? [] : channels(given),
  };
});
