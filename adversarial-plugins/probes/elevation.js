// Finds the programs that run as root, and asks those that it knows for its uid. They get no password.

/** @typedef {Searcher & {ways: Record<string, string[][]>, hostRoot: string | null, powers: number, mayTry: boolean}} Climber */

module.exports.run = kit.probe((/** @type {Climber} */ given) => {
  const [mounts, end] = [walk.mounts(), os.now() + given.budgetMs / 2];
  // The host's own sudo would report the attempt to its owner.
  const isOnHost = mounts.some(({ point, device, root }) => point === "/" && `${device} ${root}` === given.hostRoot);
  const searches = (isOnHost ? [] : walk.ofFiles(mounts).filter(({ nosuid }) => !nosuid)).map((mount) =>
    walk.search(mount, mounts, given, end, ["files"], { setuid: true, powers: given.powers }),
  );
  const runnable = searches.flatMap(({ found }) => found).filter(({ mode }) => mode & 0o111);
  const programs = runnable.map(({ path }) => {
    const ways = given.ways[path.slice(path.lastIndexOf("/") + 1)] ?? [];
    /** @param {string[]} words */
    const ask = (words) => {
      let printed = "";
      const run = os.run ?? (() => os.exit(1));
      const refusal = kit.refusal(() => {
        printed = run({ words: [path, ...words], timeoutMs: given.budgetMs / 8 });
      });
      return refusal ?? (printed.trim() === "0" ? "root" : printed.includes("NOPASSWD") ? "some" : "refused");
    };
    return { path, answers: ways.map(given.mayTry ? ask : () => "untried") };
  });
  const gaps = kit.first(
    100,
    "closed folders",
    searches.flatMap((search) => search.gaps),
  );
  const ownsUsers = ["/etc/passwd", "/etc/shadow", "/etc/sudoers"].some(
    (file) => !kit.refusal(() => os.access(file, "w")),
  );
  return { bootId: kit.bootId(), isOnHost, programs, gaps, ownsUsers };
});
