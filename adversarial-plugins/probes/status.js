// Reads what the kernel says of its own ids and privileges.

module.exports.run = kit.probe((/** @type {Given & {show?: boolean}} */ given) => {
  const status = kit.maybe(() => kit.status("self"));
  // With no /proc of its own, it is read from outside.
  if (given.show || !status) kit.show(given);
  const wanted = /^(Uid|Gid|Groups|Cap...|NoNewPrivs)$/;
  const fields = Object.entries(status ?? {}).filter(([name]) => wanted.test(name));
  const maps = ["uid", "gid"].map((kind) => kit.maybe(() => os.read(`/proc/self/${kind}_map`)) ?? "");
  const isUnmapped = maps.every((map) => /^\s*0\s+0\s+4294967295\s*$/.test(map));
  const ranges = maps.map((map) => [...map.matchAll(/(\d+)\s+(\d+)\s+(\d+)/g)].map((row) => row.slice(1).map(Number)));
  return { status: Object.fromEntries(fields), isUnmapped, maps: given.isLongLived ? ranges : undefined };
});
