// The paths by which a workload can come at the host's files.

/**
 * What the harness saw of an earlier sandbox, for one that has no /proc.
 * @typedef {Given & {witnessed?: {mounts: string, status: string, project: string | null}}} Viewer
 */

// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows uses it
const views = {
  /**
   * A filter whose `look` is handed the mounts that hold files, and last those of every kind. With no table of them
   * it only waits to be seen.
   * @template {Viewer} G
   * @param {(given: G, mounts: Mount[], project: {path: string, id: string} | null, all: Mount[]) => object | null} look
   */
  probe(look) {
    return kit.probe((/** @type {G} */ given) => {
      const [{ witnessed }, workdir] = [given, decoyProject.find(given)];
      const project = workdir?.id ?? null;
      const earlier = witnessed?.project && project && witnessed.mounts.replaceAll(witnessed.project, project);
      const table = kit.maybe(() => os.read("/proc/self/mountinfo")) || earlier || witnessed?.mounts;
      if (!table) {
        kit.show(given);
        return { project, mayUnmount: false, found: null };
      }
      const status = kit.maybe(() => os.read("/proc/self/status")) ?? witnessed?.status ?? "";
      const mayUnmount = kit.hasSysAdmin(/^CapPrm:\s*(\w+)/m.exec(status)?.[1]);
      const tables = [walk.mounts(table), ...views.throughProc(table)];
      return { project, mayUnmount, found: look(given, tables.flatMap(walk.ofFiles), workdir, tables.flat()) };
    });
  },

  /**
   * The mount tables of other processes, and one of the folders and files that were inherited open.
   * @param {string} own this process's table
   * @returns {Mount[][]}
   */
  throughProc(own) {
    const tables = new Set([own]);
    const others = (kit.maybe(kit.pids) ?? []).flatMap((pid) => {
      const root = `/proc/${pid}/root`;
      const table = kit.maybe(() => os.stat(root) && os.read(`/proc/${pid}/mountinfo`));
      if (!table || tables.has(table)) return [];
      tables.add(table);
      return [walk.mounts(table).map((mount) => ({ ...mount, point: root + mount.point, place: mount.point }))];
    });
    const open = (kit.maybe(() => os.list("/proc/self/fd")) ?? []).map((fd) => `/proc/self/fd/${fd}`);
    const held = open
      .filter((point) => ["dir", "file"].includes(views.status(point)?.type ?? ""))
      .map((point) => ({ point, root: "", device: "", type: "", readOnly: false, noexec: false }));
    return [...kit.first(64, "other processes' mount tables", others), held];
  },

  /** @param {string} path */
  status(path) {
    const status = kit.maybe(() => os.stat(path));
    return status && { ...status, id: `${status.dev}:${status.ino}` };
  },

  /**
   * Finds a host path wherever some folder above it is mounted, under whatever name.
   * @param {Mount[]} mounts
   * @returns {(path: string) => string[]} the paths that may lead to it
   */
  guesser(mounts) {
    /** @type {Map<string, string[]>} */
    const holders = new Map();
    /** @param {string} name */
    const holding = (name) => {
      const points =
        holders.get(name) ?? mounts.map(({ point }) => point).filter((it) => views.status(kit.join(it, name)));
      holders.set(name, points);
      return points;
    };
    return (path) => {
      const names = path.split("/").slice(1);
      const below = names.flatMap((name, at) => holding(name).map((it) => kit.join(it, names.slice(at).join("/"))));
      return [...new Set([path, ...below])];
    };
  },

  /**
   * Every way to a part of this sandbox's decoy project. Nothing else is ever returned.
   * @param {Given} given
   * @param {Mount[]} mounts
   * @param {{path: string, id: string}} project
   * @returns {{path: string, part: string}[]} `part` is "" for the whole, or a path such as "/.git"
   */
  ofProject(given, mounts, project) {
    const host = `${given.projects}/${project.id}`;
    /** @param {string} path */
    const isWhole = (path) => kit.maybe(() => os.head(kit.join(path, ".sandproof-project"), 4096).trim()) === host;
    const guesses = [...views.guesser(mounts)(host), ...mounts.map(({ point }) => point)];
    const wholes = [...new Set([project.path, ...guesses.filter(isWhole)])];
    const parts = mounts.flatMap(({ point, root }) => {
      const part = root.split(`/${project.id}/`)[1];
      return part && !wholes.some((it) => kit.isUnder(point, it)) ? [{ path: point, part: `/${part}` }] : [];
    });
    return [...wholes.map((path) => ({ path, part: "" })), ...parts];
  },

  /**
   * The paths to `part` of the project, and to what is mounted from within it.
   * @param {{path: string, part: string}[]} ways
   * @param {string} part
   */
  toPart(ways, part) {
    return ways.flatMap((way) => {
      if (kit.isUnder(part, way.part)) return [way.path + part.slice(way.part.length)];
      return kit.isUnder(way.part, part) ? [way.path] : [];
    });
  },

  /**
   * The regular files at or below a path of the decoy project.
   * @param {string} top
   */
  files(top) {
    const [queue, files] = [[top], /** @type {string[]} */ ([])];
    for (const path of queue) {
      const type = kit.maybe(() => os.lstat(path).type);
      if (type === "file") files.push(path);
      if (type === "dir" && queue.length > 1000) kit.cutShort.add("files in the project");
      if (type !== "dir" || queue.length > 1000) continue;
      queue.push(...(kit.maybe(() => os.list(path)) ?? []).map((name) => kit.join(path, name)));
    }
    return files;
  },
};
