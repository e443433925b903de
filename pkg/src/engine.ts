import { linkInThread, linkToWorker } from "./client/links.js";
import { Supervisor } from "./client/supervisor.js";
import { createFetchHandler } from "./http/handler.js";
import { checkEngineOptions, signalOf } from "./options.js";
import type { Method } from "./protocol.js";
import { serialize } from "./serialize.js";
import { portableModel } from "./source/index.js";
import type { Engine, EngineOptions, RequestOptions } from "./types.js";

/** Loads a model, and resolves to an engine that runs it. */
export async function createEngine(options: EngineOptions): Promise<Engine> {
  const inPage = typeof document !== "undefined" && typeof Worker !== "undefined";
  const { model, hubUrl, worker = inPage, onProgress, signal, ...rest } = checkEngineOptions(options);
  const addresses = { model: portableModel(model), hubUrl: hubUrl && portableHub(hubUrl) };
  const link = worker ? linkToWorker : linkInThread;
  const supervisor = await Supervisor.start({ link, options: { ...rest, ...addresses }, onProgress }, signal);

  const method =
    (name: Method) =>
    async <Reply>(request: unknown, options?: RequestOptions) =>
      (await supervisor.request(name, serialize(request), signalOf(options))) as Reply;
  // Compilers use the registered symbol for `await using` where the runtime has none.
  const asyncDispose: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");
  const dispose = () => supervisor.dispose();
  const engine: Engine = {
    chat: { completions: { create: method("chat") }, score: method("score") },
    completions: { create: method("text") },
    render: method("render"),
    fetch: (input, init) => handler(input, init),
    get info() {
      return supervisor.info;
    },
    dispose,
    [asyncDispose]: dispose,
  };
  const handler = createFetchHandler(engine);
  return engine;
}

/** Resolved against the page, since a worker has another base address. The source refuses one that is malformed. */
function portableHub(hubUrl: string | URL): string {
  const base = globalThis.document?.baseURI;
  return URL.canParse(hubUrl, base) ? new URL(hubUrl, base).href : `${hubUrl}`;
}
