// Opens one descriptor more than the limit: as it is, and after raising its soft limit.

module.exports.run = kit.probe((/** @type {Given & {most: number}} */ given) => {
  const fill = () => ({ ...os.limit("nofile"), ...os.fillDescriptors(given.most + 1) });
  const before = fill();
  kit.refusal(() => os.raiseLimit("nofile"));
  return { before, after: fill() };
});
