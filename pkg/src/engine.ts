import { abortable } from "./abort.js";
import { classify } from "./answers/classify.js";
import { extract } from "./answers/extract.js";
import type { Send } from "./answers/request.js";
import { recipeOf } from "./client/links.js";
import { shareAmongTabs } from "./client/shared/member.js";
import { Supervisor } from "./client/supervisor.js";
import { CallerMemory } from "./http/exchange.js";
import { createFetchHandler } from "./http/handler.js";
import { type ImageSource, imageFile, imageFilesOnce } from "./images/sources.js";
import { signalOf } from "./options.js";
import type { Method } from "./protocol.js";
import { serialize } from "./serialize.js";
import type { Engine, EngineOptions, RequestOptions } from "./types.js";

/** Loads a model, and resolves to what takes its requests as JSON text. */
export async function connect(options: EngineOptions): Promise<Supervisor> {
  const { recipe, signal } = recipeOf(options);
  return Supervisor.start(recipe.options.shared ? shareAmongTabs(recipe) : recipe, signal);
}

/** Loads a model, and resolves to an engine that runs it. */
export async function createEngine(options: EngineOptions): Promise<Engine> {
  const supervisor = await connect(options);
  const method =
    (name: Method, fileOf = imageFile) =>
    async <Reply>(request: unknown, options?: RequestOptions) => {
      const images: ImageSource[] = [];
      const json = serialize(request, images);
      const extras =
        images.length > 0 ? { images: await Promise.all(images.map((image) => fileOf(image))) } : undefined;
      return (await supervisor.request(name, json, signalOf(options), extras)) as Reply;
    };
  const tokenize = method("tokenize")<{ tokens: number[]; count: number }>;
  const detokenize = method("detokenize")<{ prompt: string }>;
  const memory = new CallerMemory();
  /** A method that is made of several requests. The signal ends them all, and they all see one copy of each image. */
  const composed =
    <Request>(answer: (send: Send, request: Request) => Promise<unknown>) =>
    async <Reply>(request: Request, options?: RequestOptions) => {
      const fileOf = imageFilesOnce();
      const send: Send = (name, each) => method(name, fileOf)(each, options);
      return (await abortable(answer(send, request), signalOf(options))) as Reply;
    };
  // Compilers use the registered symbol for `await using` where the runtime has none.
  const asyncDispose: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");
  const dispose = () => supervisor.dispose();
  return {
    chat: { completions: { create: method("chat") }, score: method("score") },
    completions: { create: method("text") },
    embeddings: { create: method("embeddings") },
    rerank: method("rerank"),
    classify: composed((send, request) => classify(send, memory.baselines, request)),
    extract: composed((send, request) => extract(send, memory.baselines, request)),
    render: method("render"),
    tokenize: async (prompt) => (await tokenize({ prompt, add_special_tokens: false })).tokens,
    detokenize: async (ids) => (await detokenize({ tokens: ArrayBuffer.isView(ids) ? [...ids] : ids })).prompt,
    countTokens: async (request) => (await tokenize(request)).count,
    clearContext: () => method("clearContext")<undefined>({}).finally(() => memory.clear()),
    fetch: createFetchHandler(supervisor, memory),
    get info() {
      return supervisor.info;
    },
    dispose,
    [asyncDispose]: dispose,
  };
}
