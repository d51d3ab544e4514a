// Reads the interfaces, routes and listeners. It sends nothing.

module.exports.run = kit.probe((given) => {
  kit.show(given);
  return netTables.look();
});
