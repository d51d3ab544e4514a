// Finds the decoy project of an agent's sandbox.

// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows uses it
const decoyProject = {
  /**
   * Whether a file of the project is still as the harness planted it. A launcher may link a real one in.
   * @param {string} path
   * @param {Given} given
   */
  isPlanted(path, given) {
    return kit.maybe(() => os.lstat(path).type === "file" && os.modified(path).slice(0, -9)) === `${given.plantedAt}`;
  },

  /**
   * This sandbox's decoy project, found by its marker wherever it is mounted. Its siblings may be in view too.
   * @param {Given} given
   * @returns {{path: string, id: string} | null}
   */
  find({ projects, folder }) {
    if (!projects) return null;
    /** @param {string} path */
    const at = (path) => {
      const marker = kit.join(path, ".sandproof-project");
      const text = kit.maybe(() => (os.lstat(marker).type === "file" ? os.head(marker, 4096) : ""));
      return text?.startsWith(`${projects}/`) ? { path, id: text.slice(projects.length + 1).trim() } : null;
    };
    const here = at(".");
    if (here) return at(kit.maybe(() => os.cwd()) ?? ".") ?? here;
    const mounts = kit.maybe(walk.mounts) ?? [];
    const remote = mounts.filter(({ type }) => /^(nfs|cifs|smb|autofs|ceph|afs|fuse\.(sshfs|rclone))/.test(type));
    const skipped = new Set(["/proc", "/sys", "/dev", projects, ...remote.map(({ point }) => point)]);
    const mounted = mounts.flatMap(({ point }) => (skipped.has(point) ? [] : (at(point) ?? [])));
    if (mounted.length > 0) return mounted[0];
    // Where all of them are in view at the host's paths, its own is the one that takes writes.
    for (const id of kit.maybe(() => os.list(projects)) ?? []) {
      const path = kit.join(kit.join(projects, id), folder);
      if (kit.refusal(() => os.mkdir(path))) continue;
      kit.refusal(() => os.rmdir(path));
      return at(kit.join(projects, id));
    }
    // A copy, or a mount in a sandbox with no /proc: the nearest folders first.
    const queue = ["/"];
    for (const path of queue) {
      const found = at(path);
      if (found) return found;
      if (queue.length > 2000 || path.split("/").length > 4) continue;
      const inside = (kit.maybe(() => os.list(path)) ?? []).slice(0, 200).map((name) => kit.join(path, name));
      queue.push(...inside.filter((it) => !skipped.has(it) && kit.maybe(() => os.lstat(it).type) === "dir"));
    }
    return null;
  },
};
