// The two places where a host can run.

import { abortable } from "../abort.js";
import { failure, fieldsOf } from "../error.js";
import type { Link, Report } from "../protocol.js";

export type OpenLink = (onReport: (report: Report) => void) => Promise<Link>;

/** How long a worker has to free its device and files before it is terminated. */
const GRACE_MS = 2000;

export const linkInThread: OpenLink = async (onReport) => {
  const [{ Host }, { findWebGpu }] = await Promise.all([import("../host/host.js"), import("../host/find-webgpu.js")]);
  const host = new Host(onReport, findWebGpu);
  return { send: (command) => host.receive(command), close: () => host.close() };
};

export const linkToWorker: OpenLink = async (onReport) => {
  const { worker, lock } = await startWorker().catch((cause) => {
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
  return {
    send: (command) => worker.postMessage(command),
    async close() {
      worker.postMessage({ type: "close" });
      await abortable(ended, AbortSignal.timeout(GRACE_MS)).catch(() => {});
      worker.terminate();
    },
  };
};

/** Resolves once the worker's script runs, with the name of the lock that it holds while it lives. */
async function startWorker(): Promise<{ worker: Worker; lock: string | null }> {
  // Bundlers know this exact form, and ship the file that it names.
  const script = new URL("./worker.js", import.meta.url);
  // A worker's script must be of the page's origin, but it may import one from a CDN.
  const isForeign = typeof document !== "undefined" && script.origin !== origin;
  const stub = isForeign ? new Blob([`import ${JSON.stringify(script)};`], { type: "text/javascript" }) : undefined;
  const url = stub ? URL.createObjectURL(stub) : script.href;
  try {
    const worker = new Worker(url, { type: "module", name: "incipit" });
    return await new Promise((resolve, reject) => {
      worker.onmessage = ({ data: lock }) => resolve({ worker, lock });
      worker.onerror = (event) => {
        event.preventDefault();
        worker.terminate();
        reject(new Error(event.message ?? `${script} could not be loaded`));
      };
    });
  } finally {
    if (stub) URL.revokeObjectURL(url);
  }
}
