export { createEngine } from "./engine.js";
export { IncipitError } from "./error.js";
export { renderPrompt } from "./render.js";
export { type CachedModel, deleteCachedModel, listCachedModels } from "./source/index.js";
export type {
  Engine,
  EngineInfo,
  EngineOptions,
  Progress,
  RenderedPrompt,
  RenderOptions,
  RequestOptions,
} from "./types.js";
export type {
  ChatChunk,
  ChatCompletion,
  ChatRequest,
  Score,
  ScoreRequest,
  TextCompletion,
  TextRequest,
} from "./wire.js";
