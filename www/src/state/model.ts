// The engine, and how it comes to be loaded.

import { batch, computed, signal } from "@preact/signals";
import { type CachedModel, createEngine, deleteCachedModel, type Engine, type Progress } from "incipit";
import {
  announceCacheChange,
  cachedCopyOf,
  FIRST_MODEL,
  isServedLocally,
  portableName,
  refreshCatalogue,
  type Source,
  shortName,
  visitors,
} from "./catalogue.js";
import { explainModelFailure } from "./failure.js";
import { page, updatePage } from "./page.js";
import type { Origin } from "./schema.js";

export interface LoadedModel {
  engine: Engine;
  source: Source;
  origin: Origin;
  /** The work that is running on it, which its disposal waits for. */
  tasks: Set<Promise<unknown>>;
}

export const loaded = signal<LoadedModel>();
export const loading = signal<{ source: Source; controller: AbortController; progress?: Progress }>();
export const modelError = signal<string>();
export const isPickerOpen = signal(false);
/** The speed of the latest reply, in tokens a second. */
export const speed = signal<number>();

/** "Run on" and "Weights", as `createEngine` takes them. */
export function loadOptions(): Omit<Origin, "model"> {
  const { backend, weights } = page.value;
  return { backend, quantize: weights === "stored" ? undefined : weights };
}

export const hasPendingOptions = computed(() => {
  const origin = loaded.value?.origin;
  const { backend, quantize } = loadOptions();
  return origin !== undefined && (origin.backend !== backend || origin.quantize !== quantize);
});

/** Loads the last model, or else the first, if that costs no download. Otherwise the page asks. */
export async function loadAtStart(): Promise<void> {
  await refreshCatalogue();
  const isAtHand = (source: string) =>
    (isServedLocally && source === FIRST_MODEL.source) || cachedCopyOf(source)?.complete;
  const source = [page.value.model, FIRST_MODEL.source].find((name) => name && isAtHand(name));
  if (source && !loading.value) await load(source);
}

/** Loads a model. The one before it stays in use until then, so that a mistyped name costs nothing. */
export async function load(source: Source): Promise<void> {
  cancelLoading();
  const controller = new AbortController();
  const options = loadOptions();
  const isCurrent = () => loading.value?.controller === controller;
  const onProgress = (progress: Progress) => {
    if (isCurrent()) loading.value = { source, controller, progress };
  };
  loading.value = { source, controller };
  modelError.value = undefined;
  try {
    const model = typeof source === "string" ? source : source.files;
    const engine = await createEngine({ model, ...options, onProgress, signal: controller.signal });
    switchTo({ engine, source, origin: { model: portableName(source), ...options }, tasks: new Set() });
  } catch (error) {
    const name = typeof source === "string" ? source : source.name;
    if (!controller.signal.aborted) modelError.value = explainModelFailure(error, name);
  } finally {
    if (isCurrent()) loading.value = undefined;
    await announceCacheChange();
  }
}

function switchTo(model: LoadedModel): void {
  const previous = loaded.value;
  const { source } = model;
  batch(() => {
    loaded.value = model;
    visitors.value = [...visitors.value.filter((other) => portableName(other) !== portableName(source)), source];
    speed.value = undefined;
    isPickerOpen.value = false;
    if (typeof source === "string") updatePage({ model: source });
  });
  if (previous) void Promise.allSettled(previous.tasks).then(() => previous.engine.dispose());
}

export function cancelLoading(): void {
  loading.value?.controller.abort();
}

export async function forget({ model, revision, hubUrl }: CachedModel): Promise<void> {
  await deleteCachedModel(model, { revision, hubUrl }).catch(() => {
    modelError.value = `${shortName(model)} could not be deleted. Try again when no tab is downloading it.`;
  });
  await announceCacheChange();
}

/** Runs `work` as soon as there is a model. That model lives until the work ends, even if another is loaded. */
export async function withModel<Result>(
  signal: AbortSignal,
  work: (model: LoadedModel) => Promise<Result>,
): Promise<Result> {
  const model = loaded.peek() ?? (await nextModel(signal));
  const task = work(model);
  model.tasks.add(task);
  return task.finally(() => model.tasks.delete(task));
}

function nextModel(signal: AbortSignal): Promise<LoadedModel> {
  let unsubscribe: (() => void) | undefined;
  return new Promise<LoadedModel>((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    unsubscribe = loaded.subscribe((model) => model && resolve(model));
  }).finally(unsubscribe);
}
