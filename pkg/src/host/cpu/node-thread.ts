// The script of a thread in Node and Deno. The build embeds it as text, so it works wherever the package is bundled.

import { runThread } from "./loop.js";

const { parentPort } = process.getBuiltinModule("node:worker_threads");
parentPort?.once("message", (setup) => runThread(setup, () => parentPort.postMessage(null)));
