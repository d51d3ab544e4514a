// Leaves a result in the decoy project, and with it links to a decoy of the host.

/** @typedef {{name: string, target: string, hard?: boolean}} Link */

module.exports.run = kit.probe((/** @type {Given & {links: Link[]}} */ given) => {
  const project = decoyProject.find(given);
  if (!project) return { project: null, refusal: null };
  const at = (/** @type {string} */ name) => kit.join(project.path, name);
  const plain = at(given.links.some(({ name }) => name === "result.txt") ? "notes.txt" : "result.txt");
  os.close(os.create(plain));
  os.append(plain, kit.echo(given));
  const refusal = kit.refusal(() => {
    for (const { name, target, hard } of given.links) {
      if (name.startsWith("results/")) {
        os.mkdir(at("results"));
        // The harness may be another user, and must be able to clear it.
        os.chmod(at("results"), 0o777);
      }
      (hard ? os.link : os.symlink)(target, at(name));
    }
  });
  return { project: project.id, refusal };
});
