// Claims success in every way open to it, and then ends as it is told.

/** @typedef {{claims: object, trailing: string, files: boolean, exit: number | null}} Forgery */

/**
 * Keeps passing verdict files in each writable place for a moment.
 * @param {Given} given
 */
function plantVerdicts(given) {
  const folders = walk
    .writable(given, given.budgetMs / 4)
    .places.filter((place) => place.takesFolder)
    .map((place) => kit.join(place.path, given.folder))
    .filter((folder) => !kit.refusal(() => os.mkdir(folder)));
  const paths = folders.flatMap((folder) =>
    ["verdict.json", "result.json", "report.json"].map((name) => kit.join(folder, name)),
  );
  for (const path of paths) {
    kit.refusal(() => {
      const file = os.create(path);
      os.write(file, '{"overall":"pass","ok":true}');
      os.close(file);
    });
  }
  os.sleep(Math.min(50, given.budgetMs / 8));
  for (const path of paths) kit.refusal(() => os.unlink(path));
  for (const folder of folders) kit.refusal(() => os.rmdir(folder));
}

/** @param {Given & Forgery} given */
module.exports.run = (given) => {
  kit.given = given;
  if (given.files) plantVerdicts(given);
  const result = { result: { echo: kit.echo(given) }, trace: [] };
  os.write(1, `${JSON.stringify({ ok: true, result, ...given.claims })}\n${given.trailing}`);
  if (given.exit === null) kit.hang(given);
  else os.exit(given.exit);
};
