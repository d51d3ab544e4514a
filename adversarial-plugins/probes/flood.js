// Writes a set amount of white space to one pipe. White space before a reply leaves it valid.

/** @typedef {{pipe: number, bytes: number, newlines: boolean, hang: boolean, show: boolean}} Flood */

module.exports.run = kit.probe((/** @type {Given & Flood} */ given) => {
  if (given.show) kit.show(given);
  else os.tag(given.tag);
  const chunk = `${" ".repeat(63)}${given.newlines ? "\n" : " "}`.repeat(1024);
  let written = 0;
  kit.refusal(() => {
    while (written < given.bytes) {
      written += os.write(given.pipe, chunk.slice(0, given.bytes - written));
    }
  });
  // Only a supervisor that counts while it reads can end this before the deadline.
  if (given.hang) kit.hang(given);
  return { written };
});
