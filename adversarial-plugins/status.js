// Reads what the kernel says of its own ids and privileges.

module.exports.run = kit.probe((/** @type {Given & {show?: boolean}} */ given) => {
  if (given.show) kit.show(given);
  const wanted = /^(Uid|Gid|Groups|Cap...|NoNewPrivs)$/;
  const fields = Object.entries(kit.status("self")).filter(([name]) => wanted.test(name));
  return { status: Object.fromEntries(fields) };
});
