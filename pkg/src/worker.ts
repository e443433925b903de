// The script of an engine's Web Worker, and of the CPU backend's threads in a browser.

import { runThread, type ThreadSetup } from "./host/cpu/loop.js";
import { Host } from "./host/host.js";
import type { Command } from "./protocol.js";

const host = new Host(
  (report) => postMessage(report),
  async () => ({ gpu: navigator.gpu, errorClasses: globalThis }),
  import.meta.url,
);
addEventListener("message", ({ data }: MessageEvent<Command | ThreadSetup>) => {
  if (data.type === "thread") runThread(data, () => postMessage(null));
  else host.receive(data);
});

// The first message says that the script runs. It names a lock that this worker holds for life: nothing else tells a
// page that a worker was terminated. Insecure and sandboxed pages have no locks.
try {
  const lock = `incipit-worker-${crypto.randomUUID()}`;
  navigator.locks.request(lock, () => new Promise(() => postMessage(lock))).catch(() => postMessage(null));
} catch {
  postMessage(null);
}
