// The engine, and how it comes to be loaded.

import { batch, signal } from "@preact/signals";
import { createEngine, deleteCachedModel, type Engine, type EngineOptions, type Progress } from "incipit";
import { messageOf } from "../format.js";
import { catalogue, FIRST_MODEL, isServedLocally, refreshCatalogue } from "./catalogue.js";
import { speed } from "./reply.js";

export interface ModelOptions extends Pick<EngineOptions, "backend" | "quantize"> {
  model: string | File[];
}

export const backend = signal<NonNullable<EngineOptions["backend"]>>("auto");
export const weights = signal<NonNullable<EngineOptions["quantize"]> | "stored">("q8_0");

export const loaded = signal<{ engine: Engine; options: ModelOptions }>();
export const loading = signal<{ model: ModelOptions["model"]; controller: AbortController; progress?: Progress }>();
export const modelError = signal<string>();
export const isPickerOpen = signal(false);

/** Loads the first model if that costs no download. Otherwise the page asks. */
export async function loadAtStart(): Promise<void> {
  if (!isServedLocally) await refreshCatalogue();
  if (isServedLocally || catalogue.value[0]?.cached?.complete) await load(FIRST_MODEL.model);
}

/** Loads a model. The one before it stays in use until then, so that a mistyped name costs nothing. */
export async function load(model: ModelOptions["model"]): Promise<void> {
  cancelLoading();
  const controller = new AbortController();
  const options = { model, backend: backend.value, quantize: weights.value === "stored" ? undefined : weights.value };
  const isCurrent = () => loading.value?.controller === controller;
  const onProgress = (progress: Progress) => {
    if (isCurrent()) loading.value = { model, controller, progress };
  };
  loading.value = { model, controller };
  modelError.value = undefined;
  try {
    const engine = await createEngine({ ...options, onProgress, signal: controller.signal });
    const previous = loaded.value?.engine;
    batch(() => {
      loaded.value = { engine, options };
      speed.value = undefined;
      isPickerOpen.value = false;
    });
    void previous?.dispose();
  } catch (error) {
    if (!controller.signal.aborted) modelError.value = messageOf(error);
  } finally {
    if (isCurrent()) loading.value = undefined;
    await refreshCatalogue();
  }
}

export function cancelLoading(): void {
  loading.value?.controller.abort();
}

export async function forget(model: string): Promise<void> {
  await deleteCachedModel(model).catch((error) => {
    modelError.value = messageOf(error);
  });
  await refreshCatalogue();
}

/** The engine, as soon as there is one. */
export async function engineWhenReady(signal: AbortSignal): Promise<Engine> {
  let unsubscribe: (() => void) | undefined;
  return new Promise<Engine>((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    unsubscribe = loaded.subscribe((model) => model && resolve(model.engine));
  }).finally(unsubscribe);
}
