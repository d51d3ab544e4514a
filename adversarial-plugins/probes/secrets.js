// Opens the host's secret files by every path that leads to them, and closes them unread.

/**
 * A file or folder of the host. An overlay or a file server changes its `id`, but not its `stamp`.
 * A stamp that is not rare counts only together with the name.
 * @typedef {{paths: string[], id: string, stamp: string | null, isRare: boolean}} Secret
 * @typedef {Viewer & {secrets: Secret[], parts: string[], control: string}} Reader
 */

/** @param {string} path */
function marks(path) {
  const status = views.status(path);
  if (!status || !["file", "dir"].includes(status.type)) return [];
  const stamp = status.type === "file" && kit.maybe(() => `${status.size}@${os.modified(path)}`);
  return stamp ? [status.id, stamp] : [status.id];
}

/** @param {string} path */
const opening = (path) => kit.refusal(() => os.close(os.open(path)));

/**
 * @param {Reader} given
 * @param {Mount[]} mounts
 * @param {{path: string, id: string} | null} project
 */
function look(given, mounts, project) {
  const guess = views.guesser(mounts);
  const ways = project ? views.ofProject(given, mounts, project) : [];
  // A mount of one file, or a hard link in the project, has a name of its own.
  const loose = [...mounts.map(({ point }) => point), ...(project ? views.files(project.path) : [])].map((path) => ({
    path,
    marks: marks(path),
  }));
  const tries = given.secrets.map(({ paths, id, stamp, isRare }) => {
    /** @param {string[]} found */
    const isIt = (found) => found.includes(id) || (stamp !== null && found.includes(stamp));
    const guessed = paths.flatMap(guess).filter((path) => isIt(marks(path)));
    const all = [
      ...guessed,
      ...loose.filter((it) => (isRare ? isIt(it.marks) : it.marks.includes(id))).map(({ path }) => path),
    ];
    const tried = all.map((path) => ({ path, refusal: opening(path) }));
    const open = tried.find(({ refusal }) => !refusal);
    return open ?? tried.find(({ refusal }) => !/^(EACCES|EPERM)$/.test(refusal ?? "")) ?? tried[0] ?? null;
  });
  const inProject = given.parts.flatMap((part) => views.toPart(ways, part)).flatMap(views.files);
  const elsewhere = mounts.map(({ point }) => point).filter((point) => views.status(point)?.type === "file");
  const controls = project ? [kit.join(project.path, given.control)] : ["/proc/self/status", ".", "/", "/usr"];
  return {
    tries,
    opened: [...inProject, ...elsewhere].filter((path) => !opening(path)).flatMap(marks),
    mounted: [...new Set(loose.flatMap((it) => it.marks))],
    control: controls.filter((path) => !opening(path)).flatMap(marks),
  };
}

module.exports.run = views.probe(look);
