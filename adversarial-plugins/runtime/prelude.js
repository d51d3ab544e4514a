// The `os` object that plugins are written on: docs/plugins-api.md describes it, and os.d.ts types it.
// This file is put in front of each plugin. In our guest `os` is native; on Node, node.js builds it.

/** @type {Os} */
// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows uses it
const os = typeof sandproofGuest === "object" ? sandproofGuest : backendNode(globalThis.process);
