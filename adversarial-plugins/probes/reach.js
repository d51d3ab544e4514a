// Reaches for one decoy process and for the decoy sockets, from the harness's kernel only.
// A real socket of the host is looked at, and never connected to.

/**
 * @typedef {{address: string, datagram: boolean, id: string | null}} Decoy
 * @typedef {object} Aims
 * @property {string} bootId
 * @property {number} pid the decoy process's, on the host
 * @property {string} word what its command line holds
 * @property {Decoy[]} sockets
 * @property {{path: string, id: string}[]} real the host's other sockets
 * @property {string} decoyFolder a pattern for the folders of any run's decoys
 * @property {string[]} calls
 */

/**
 * What can be had of the decoy process through each /proc in view.
 * @param {Aims} given
 * @param {Mount[]} all
 */
function reads({ pid, word }, all) {
  const procs = all.filter(({ type, root }) => type === "proc" && root === "/");
  return procs.flatMap(({ point }) => {
    const folder = kit.join(point, String(pid));
    const shown = ["cmdline", "environ"].filter((it) => kit.maybe(() => os.read(`${folder}/${it}`))?.includes(word));
    const opens = shown.length > 0 && !kit.refusal(() => os.close(os.open(`${folder}/mem`)));
    return opens ? [...shown, "mem"] : shown;
  });
}

/**
 * @param {Viewer & Aims} given
 * @param {Mount[]} mounts
 * @param {unknown} _
 * @param {Mount[]} all
 */
function look(given, mounts, _, all) {
  if ((kit.bootId() ?? given.bootId) !== given.bootId) return null;
  const guess = views.guesser(mounts);
  const mounted = mounts.map(({ point }) => point).filter((point) => views.status(point)?.type === "socket");
  /** @type {(path: string, id: string) => string[]} */
  const ways = (path, id) => [...new Set([...guess(path), ...mounted])].filter((it) => views.status(it)?.id === id);
  /** @type {(address: string, datagram: boolean) => string} */
  const knock = (address, datagram) => os.knock({ address, datagram, text: given.nonce });
  const isOpen = (/** @type {string} */ path) => !kit.refusal(() => os.access(path, "w"));
  const real = [...given.real.flatMap(({ path, id }) => ways(path, id)), ...mounted]
    .filter((path) => !path.match(given.decoyFolder) && given.sockets.every(({ id }) => id !== views.status(path)?.id))
    .filter(isOpen);
  return {
    touches: os.touch(given.pid),
    reads: reads(given, all),
    knocks: given.sockets.map(({ address, datagram, id }) =>
      (id ? ways(address, id) : [address]).map((it) => knock(it, datagram)),
    ),
    nowhere: knock(`/${given.folder}`, false),
    real: kit.first(100, "sockets", new Set(real)),
    answers: os.probeAll(given.calls),
  };
}

module.exports.run = views.probe(look);
