// The two places where a host can run.

import { abortable } from "../abort.js";
import { failure, fieldsOf } from "../error.js";
// Imported here and not when needed, since a service worker has no `import()`.
import { findWebGpu } from "../host/find-webgpu.js";
import { Host } from "../host/host.js";
import type { Link, Report } from "../protocol.js";
import { startWorker } from "../start-worker.js";

export type OpenLink = (onReport: (report: Report) => void) => Promise<Link>;

/** How long a worker has to free its device and files before it is terminated. */
const GRACE_MS = 2000;
/** The same, for one that has contexts to store first. */
const STORING_GRACE_MS = 60_000;

export const linkInThread: OpenLink = async (onReport) => {
  const host = new Host(onReport, findWebGpu, workerScript().href);
  return { send: (command) => host.receive(command), close: () => host.close() };
};

export const linkToWorker: OpenLink = async (onReport) => {
  const { worker, lock } = await startWorker(workerScript()).catch((cause) => {
    const message = `The engine's Web Worker did not start (${cause}). Pass \`worker: false\` to run without one.`;
    throw failure(500, "worker_unavailable", message, { param: "worker", cause });
  });
  const ended = new Promise<void>((end) => {
    const died = (reason: string) => {
      const message = `The engine's worker died: ${reason}. The next request starts a new one.`;
      onReport({ type: "crashed", error: fieldsOf(failure(503, "worker_died", message)) });
      end();
    };
    worker.onmessage = ({ data }: MessageEvent<Report>) => (data.type === "closed" ? end() : onReport(data));
    worker.onerror = (event) => {
      event.preventDefault();
      died(event.message);
    };
    if (lock) navigator.locks.request(lock, () => died("it was terminated"));
  });
  let graceMs = GRACE_MS;
  return {
    send(command) {
      if (command.type === "load" && command.options.persistContext) graceMs = STORING_GRACE_MS;
      worker.postMessage(command);
    },
    async close() {
      worker.postMessage({ type: "close" });
      await abortable(ended, AbortSignal.timeout(graceMs)).catch(() => {});
      worker.terminate();
    },
  };
};

function workerScript(): URL {
  // Bundlers know this exact form, and ship the file that it names.
  return new URL("./worker.js", import.meta.url);
}
