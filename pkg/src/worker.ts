// The script of an engine's Web Worker.

import { Host } from "./host/host.js";
import type { Command } from "./protocol.js";

const host = new Host(
  (report) => postMessage(report),
  async () => ({ gpu: navigator.gpu, errorClasses: globalThis }),
);
addEventListener("message", ({ data }: MessageEvent<Command>) => host.receive(data));

// The first message says that the script runs. It names a lock that this worker holds for life: nothing else tells a
// page that a worker was terminated. Insecure and sandboxed pages have no locks.
try {
  const lock = `incipit-worker-${crypto.randomUUID()}`;
  navigator.locks.request(lock, () => new Promise(() => postMessage(lock))).catch(() => postMessage(null));
} catch {
  postMessage(null);
}
