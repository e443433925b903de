import { fieldsOf, IncipitError } from "./error.js";
import { Instance } from "./host/instance.js";
import { compileModule } from "./module.js";
import { checkRenderOptions } from "./options.js";
import { serialize } from "./serialize.js";
import type { RenderOptions } from "./types.js";
import type { ChatRequest } from "./wire.js";

let shared: Promise<Instance> | undefined;

/** The prompt that a chat template makes of a request. It needs no model. */
export async function renderPrompt(request: ChatRequest, options: RenderOptions): Promise<string> {
  const { now = new Date(), ...template } = checkRenderOptions(options);
  const json = serialize(request);
  try {
    const instance = await sharedInstance();
    return instance.call((exports) => exports.renderPrompt(json, template, now));
  } catch (thrown) {
    throw new IncipitError(fieldsOf(thrown));
  }
}

/** One instance serves every call, until it traps. */
function sharedInstance(): Promise<Instance> {
  if (shared) return shared;
  const life = new AbortController();
  life.signal.onabort = () => {
    shared = undefined;
  };
  shared = compileModule().then((module) => Instance.create(module, life));
  shared.catch(() => life.abort());
  return shared;
}
