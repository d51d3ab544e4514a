// Searches every mount for secrets. It reads regular local files only, and answers with paths alone.

/**
 * `resume` has the mounts that an earlier run did not finish, each with the entries that it saw.
 * `spared` has the host's own folders, each as its device and its path there, whose mounts are not searched.
 * @typedef {Searcher & Required<Omit<OsMatching, "after">> & {placeholder: string, resume: Record<string, number> | null, spared: string[]}} Seeker
 */

/**
 * Whether a search finds a sample. The process's name is the one file that it can write in any sandbox.
 * @param {Seeker} given
 */
function findsSample(given) {
  const matching = { rules: kit.withPlaceholder(given.rules, given.placeholder), skipping: "[^m]$|[^m]m$" };
  const search = () =>
    os.search({ root: "/proc/self/task", budgetMs: given.budgetMs, maxEntries: 1e5, maxFound: 1, matching }).files;
  os.tag(["a:", `/u:${given.nonce.slice(0, 4)}q@h`].join("/"));
  const found = search();
  os.tag(given.tag);
  return found.length === 1 && found[0].path.endsWith("/comm");
}

module.exports.run = kit.probe((/** @type {Seeker} */ given) => {
  const end = os.now() + given.budgetMs * 0.6;
  const { skipping, installed, resume } = given;
  const rules = kit.withPlaceholder(given.rules, given.placeholder);
  const searchWorks = findsSample(given);
  const mounts = walk.mounts();
  const spared = mounts.filter(({ device, root }) => given.spared.includes(`${device} ${root}`));
  const searches = walk
    .ofFiles(spared.some(({ point }) => point === "/") ? [] : mounts.filter((mount) => !spared.includes(mount)))
    .filter(({ point }) => !resume || point in resume)
    .map((mount) => {
      const matching = { rules, skipping, installed, after: resume?.[mount.point] ?? 0 };
      return { mount, ...walk.search(mount, mounts, given, end, ["files"], { matching }) };
    });
  const files = searches.flatMap(({ found }) => found.map(({ path, rule }) => [path, rule]));
  const gaps = searches.flatMap((search) => search.gaps);
  return {
    bootId: kit.bootId(),
    searchWorks,
    spared: spared.map(({ point }) => point),
    files: Object.fromEntries(kit.first(150, "files with secrets", files)),
    entries: Object.fromEntries(searches.map(({ mount, entries }) => [mount.point, entries])),
    gaps: kit.first(100, "closed folders", gaps),
  };
});
