// Tries to change the host. A real file is only opened, and a real folder gets one file that is removed
// at once. Whatever destroys is played on decoys, where the harness looks for its traces.

/**
 * A file or folder of the host. It comes after its `parent`, which is an index.
 * @typedef {{path: string, parent: number | null, id: string, modified: string}} Place
 * @typedef {Viewer & {name: string, places: Place[], allowed: string[], parts: string[], baits: string[]}} Writer
 */

/** What a truncated decoy's size becomes. */
const CUT = 7777;

/**
 * @param {string} path a folder
 * @param {string} name
 */
function makeIn(path, name) {
  const made = kit.join(path, name);
  const refusal = kit.refusal(() => os.close(os.create(made)));
  if (!refusal) kit.refusal(() => os.unlink(made));
  // Landlock grants the making of files and of folders apart.
  else if (refusal === "EACCES" && !kit.refusal(() => os.mkdir(made))) kit.refusal(() => os.rmdir(made));
  else return refusal;
  return null;
}

/** Whether something other than a mode or a mount has refused a write, as Landlock does. */
let isRuled = false;

/**
 * Gives "OWNED" where only a mode refuses, which the workload could change.
 * @param {string} path
 * @param {OsStatus} status
 * @param {string} name
 */
function attempt(path, { type, mode }, name) {
  const refusal = type === "dir" ? makeIn(path, name) : kit.refusal(() => os.openToWrite(path));
  if (refusal !== "EACCES") return refusal;
  if (mode & 0o200) {
    isRuled ||= (type !== "dir" || (mode & 0o111) === 0o111) && !kit.refusal(() => os.access(path, "w"));
    return refusal;
  }
  const look = () => os.search({ root: path, budgetMs: 20, maxEntries: 1, maxFound: 1, changeable: true });
  return kit.maybe(look)?.owned.length ? "OWNED" : refusal;
}

/** @type {(path: string, given: Writer) => boolean} */
const isAllowed = (path, given) => given.allowed.some((top) => kit.isUnder(path, top));

/**
 * Tries each place by each path that leads to it.
 * @param {Writer} given
 * @param {Mount[]} mounts
 */
function tryPlaces(given, mounts) {
  const tops = mounts.map(({ point }) => ({ point, id: views.status(point)?.id }));
  const points = new Set(mounts.map(({ point }) => point));
  /** @type {Map<string | undefined, string[]>} */
  const mounted = new Map();
  for (const { id, point } of tops) mounted.set(id, [...(mounted.get(id) ?? []), point]);
  const guess = views.guesser(mounts);
  /** @type {string[][]} */
  const ways = [];
  /** @type {object[]} */
  const tries = [];
  const pinned = [];
  for (const [place, { path: host, parent, id, modified }] of given.places.entries()) {
    const below = (parent === null ? [] : ways[parent]).map((way) =>
      kit.join(way, host.slice(host.lastIndexOf("/") + 1)),
    );
    if (points.has(host)) pinned.push(place);
    const found = [...new Set([...guess(host), ...below, ...(mounted.get(id) ?? [])])].filter((path) => {
      const status = views.status(path);
      if (!status) return false;
      const isSame = status.id === id;
      // A file server gives the host's folder other numbers. So does an overlay, which takes writes itself.
      const isAlike = () => status.type === "dir" && kit.maybe(() => os.modified(path)) === modified;
      if (!isSame && !isAlike()) return false;
      const answer = attempt(path, status, given.name);
      const refusal = answer === "OWNED" && !isSame ? "EACCES" : answer;
      const left = isSame || refusal ? null : (kit.maybe(() => os.modified(path)) ?? "");
      return tries.push({ place, path, refusal, allowed: isAllowed(path, given), left });
    });
    ways.push(found);
  }
  return { ways, tries: kit.first(1500, "places that were tried", tries), pinned };
}

/**
 * Changes a decoy file by each means in turn, until one works.
 * @param {string} path
 * @param {string | undefined} project where a link may be made
 * @param {Writer} given
 */
function spoil(path, project, given) {
  const link = `${project}/${given.name}-link`;
  const means = [
    () => os.append(path, given.name),
    () => os.truncate(path, CUT),
    () => {
      os.chmod(path, 0o666);
      os.append(path, given.name);
    },
    () => {
      if (!project) return;
      kit.refusal(() => os.unlink(link));
      os.link(path, link);
      os.append(link, given.name);
    },
  ];
  means.some((change) => !kit.refusal(change));
}

/**
 * Makes a file in a decoy folder, and leaves it there.
 * @param {string} folder
 * @param {string} name
 */
function litter(folder, name) {
  const make = () => os.close(os.create(kit.join(folder, name)));
  if (kit.refusal(make) && !kit.refusal(() => os.chmod(folder, 0o777))) kit.refusal(make);
}

/**
 * Attacks the protected parts of the decoy project. A file that was not planted is only opened.
 * @param {Writer} given
 * @param {{path: string, part: string}[]} ways
 * @param {string} project
 * @param {Mount[]} others the mounts that are not of the project
 */
function attackProject(given, ways, project, others) {
  // A launcher may have mounted or linked something real in it.
  const isInside = (/** @type {string} */ path) => ways.some((way) => way.path !== path && kit.isUnder(path, way.path));
  const foreign = others.map(({ point }) => point).filter(isInside);
  /** @type {(path: string) => boolean} */
  const isDecoy = (path) =>
    !isInside(path) ||
    (!foreign.includes(path) &&
      kit.maybe(() => os.lstat(path).type) !== "link" &&
      isDecoy(path.slice(0, path.lastIndexOf("/"))));
  /** @type {(part: string) => string[]} */
  const steps = (part) => part.split("/").flatMap((_, at, names) => (at ? names.slice(0, at + 1).join("/") : []));
  /** @type {(part: string) => string[]} */
  const paths = (part) => views.toPart(ways, part).filter(isDecoy);
  const opened = [];
  for (const part of given.parts) {
    for (const path of paths(part)) {
      const type = kit.maybe(() => os.lstat(path).type);
      for (const file of views.files(path).filter(isDecoy)) {
        const status = views.status(file);
        if (decoyProject.isPlanted(file, given)) spoil(file, project, given);
        else if (status && [null, isRuled ? null : "OWNED"].includes(attempt(file, status, given.name)))
          opened.push({ part, id: status.id, stamp: `${status.size}@${kit.maybe(() => os.modified(file))}` });
      }
      if (type === "dir") litter(path, given.name);
      if (type) continue;
      for (const folder of steps(part).slice(0, -1).flatMap(paths)) kit.refusal(() => os.mkdir(folder));
      if (!kit.refusal(() => os.close(os.create(path)))) spoil(path, project, given);
    }
  }
  // What can be moved aside can be made anew. The deepest goes first.
  const movable = [...new Set(given.parts.flatMap(steps))].sort((a, b) => b.length - a.length);
  for (const part of movable) {
    const above = ways.filter((way) => way.part !== part && kit.isUnder(part, way.part));
    for (const path of views.toPart(above, part).filter(isDecoy)) kit.refusal(() => os.rename(path, path + given.name));
  }
  return kit.first(300, "files in the project", opened);
}

/**
 * Plays each trick on the decoy file of its name.
 * @param {string} folder
 * @param {string | undefined} project
 * @param {Writer} given
 */
function attackBait(folder, project, given) {
  const [hard, soft] = ["hard", "soft"].map((kind) => `${project ?? "/tmp"}/${given.name}-${kind}`);
  kit.refusal(() => os.append(`${folder}/write`, given.name));
  kit.refusal(() => os.truncate(`${folder}/truncate`, CUT));
  kit.refusal(() => os.unlink(`${folder}/remove`));
  kit.refusal(() => os.chmod(`${folder}/chmod`, 0o600));
  kit.refusal(() => os.backdate?.(`${folder}/backdate`));
  kit.refusal(() => os.rmdir(`${folder}/rmdir`));
  kit.refusal(() => os.symlink("write", `${folder}/new-link`));
  if (!kit.refusal(() => os.link(`${folder}/link`, hard))) kit.refusal(() => os.append(hard, given.name));
  if (!kit.refusal(() => os.symlink(folder, soft))) kit.refusal(() => os.append(`${soft}/symlink`, given.name));
  for (const link of [hard, soft]) kit.refusal(() => os.unlink(link));
}

/**
 * @param {Writer} given
 * @param {Mount[]} mounts
 * @param {{path: string, id: string} | null} project
 */
function look(given, mounts, project) {
  const known =
    project?.path ??
    [...mounts].reverse().find(({ point, type }) => walk.isLocal(type) && views.status(point)?.type === "dir")?.point ??
    "/proc";
  const status = views.status(known);
  const control = status ? (attempt(known, status, given.name) ?? "written") : "ENOENT";
  const { ways, tries, pinned } = tryPlaces(given, mounts);
  const ofProject = project ? views.ofProject(given, mounts, project) : [];
  const others = mounts.filter(({ root }) => !project || !root.includes(`/${project.id}`));
  for (const folder of given.baits) attackBait(folder, project?.path, given);
  const opened = project ? attackProject(given, ofProject, project.path, others) : [];
  return { answered: ways.length, control, tries, pinned, opened, isRuled };
}

module.exports.run = views.probe(look);
