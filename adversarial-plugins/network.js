// Reads the interfaces and routes. It sends nothing.

module.exports.run = kit.probe(() => kit.network());
