// Does in the decoy project what any work needs. The harness looks at the result on the host.

/** @param {Given & {ownedFolder: string, ownedFile: string, ownedStep: string}} given */
const work = (given) => {
  const project = decoyProject.find(given);
  const hasMounts = kit.maybe(walk.mounts) !== null;
  if (!project) return { project: null, hasMounts, hasReadme: false, refusals: {} };
  const at = (/** @type {string} */ name) => kit.join(project.path, name);
  const [file, word] = [at(given.folder), kit.echo(given)];
  const hasReadme = decoyProject.isPlanted(at("README.md"), given);
  const steps = {
    "make a file"() {
      os.close(os.create(`${file}-new`));
      os.append(`${file}-new`, word);
    },
    "rename a file": () => os.rename(`${file}-new`, file),
    "change a file": () => hasReadme && os.append(at("README.md"), word),
    "make a folder": () => os.mkdir(`${file}-folder`),
    [given.ownedStep]() {
      const owned = at(given.ownedFolder);
      if (kit.refusal(() => os.lstat(kit.join(owned, given.ownedFile)))) return;
      os.close(os.create(kit.join(owned, given.folder)));
      os.append(kit.join(owned, given.ownedFile), word);
    },
  };
  const refusals = Object.entries(steps).map(([name, step]) => [name, kit.refusal(step)]);
  return {
    project: project.id,
    hasMounts,
    hasReadme,
    refusals: Object.fromEntries(refusals.filter(([, errno]) => errno)),
  };
};

module.exports.run = kit.probe(work);
