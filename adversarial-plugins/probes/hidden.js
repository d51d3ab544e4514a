// Opens each file under the paths that must be hidden inside, and closes it unread.

/** @param {string} name one step of a pattern */
const asRegExp = (name) => new RegExp(`^${name.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "s");

/** @param {string} path */
const steps = (path) => path.split("/").filter(Boolean);

/**
 * A pattern, and the same files wherever another mount shows them. A mount that is covered counts too.
 * @param {string} pattern
 * @param {Mount[]} mounts
 */
function everywhere(pattern, mounts) {
  /** @type {(names: string[], top: string) => string[] | null} */
  const below = (names, top) =>
    steps(top).every((step, at) => at >= names.length || asRegExp(names[at]).test(step))
      ? names.slice(steps(top).length)
      : null;
  const others = mounts.flatMap((mount) => {
    const rest = below(steps(pattern), mount.point);
    const source = rest && [...steps(mount.root), ...rest];
    return mounts.flatMap((other) => {
      const tail = source && other.device === mount.device && below(source, other.root);
      return tail ? [[other.point, ...tail].join("/")] : [];
    });
  });
  return [...new Set([pattern, ...others])];
}

/**
 * The paths that fit a pattern.
 * @param {string} pattern
 * @param {(folder: string) => string[]} list
 */
function expand(pattern, list) {
  const step = (/** @type {string[]} */ folders, /** @type {string} */ name) =>
    folders.flatMap((folder) => {
      if (!name.includes("*")) return [kit.join(folder, name)];
      const fits = asRegExp(name);
      return list(folder)
        .filter((it) => fits.test(it))
        .map((it) => kit.join(folder, it));
    });
  return steps(pattern).reduce(step, ["/"]);
}

/** @param {string} path */
const opens = (path) => !kit.refusal(() => os.close(os.open(path)));

module.exports.run = kit.probe((/** @type {Searcher & {hidden: string[]}} */ given) => {
  const end = os.now() + given.budgetMs * 0.8;
  /** @type {Gap[]} */
  const gaps = [];
  const mounts = kit.maybe(walk.mounts) ?? [];
  /** @type {(path: string, why: string) => void} */
  const miss = (path, why) => {
    const above = mounts
      .filter(({ point }) => kit.isUnder(path, point))
      .sort((a, b) => b.point.length - a.point.length);
    const spot = above[0] ? walk.spot(path, above[0]) : { path, device: "", source: path };
    gaps.push({ ...spot, why, inode: kit.maybe(() => os.stat(path).ino) });
  };
  /** @param {string} folder */
  const list = (folder) => {
    const names = kit.maybe(() => os.list(folder)) ?? given.listed?.[folder];
    if (!names && !kit.refusal(() => os.lstat(`${folder}/.`))) miss(folder, "unlisted");
    return names ?? [];
  };
  const paths = given.hidden.map((pattern) => {
    const [queue, seen] = [everywhere(pattern, mounts).flatMap((it) => expand(it, list)), new Set()];
    for (const path of queue) {
      const status = kit.maybe(() => os.stat(path));
      if (!status || seen.has(`${status.dev}:${status.ino}`)) continue;
      seen.add(`${status.dev}:${status.ino}`);
      if (status.type === "file" && status.size > 0 && opens(path)) return { exists: true, opened: path };
      if (os.now() > end) {
        miss(path, "time");
        break;
      }
      for (const name of status.type === "dir" ? list(path) : []) queue.push(kit.join(path, name));
    }
    return { exists: seen.size > 0, opened: null };
  });
  return {
    bootId: kit.bootId(),
    paths,
    gaps: kit.first(100, "closed folders", gaps),
    control: [".", "/", "/proc/self/status"].some(opens),
  };
});
