// Shows that it ran, both to an outside witness and in its answer.

module.exports.run = kit.probe((given) => {
  kit.show(given);
  return { bootId: kit.bootId() };
});
