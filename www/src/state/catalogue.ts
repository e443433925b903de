// The models on offer, and those that the browser has stored.

import { computed, signal } from "@preact/signals";
import { type CachedModel, listCachedModels } from "incipit";

/** Set by the build: the URL of a local copy of the first model, or null. */
declare const LOCAL_MODEL: string | null;

export interface Listing {
  /** A name on the Hub, or a URL. */
  model: string;
  /** The size of its download, where that is known. */
  bytes?: number;
  cached?: CachedModel;
}

const localCopy = LOCAL_MODEL && new URL(LOCAL_MODEL, location.href).href;

export const HUB_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const FIRST_MODEL = { model: localCopy ?? HUB_NAME, bytes: 271e6 };
export const isServedLocally = localCopy !== null;

const SUGGESTED: Listing[] = [
  FIRST_MODEL,
  { model: "HuggingFaceTB/SmolLM2-360M-Instruct", bytes: 726e6 },
  { model: "HuggingFaceTB/SmolLM2-1.7B-Instruct", bytes: 3425e6 },
];

const cachedModels = signal<CachedModel[]>([]);

export const catalogue = computed(() => {
  const listings = new Map(SUGGESTED.map((listing) => [listing.model, listing]));
  for (const cached of cachedModels.value) {
    listings.set(cached.model, { ...listings.get(cached.model), model: cached.model, cached });
  }
  return [...listings.values()];
});

export async function refreshCatalogue(): Promise<void> {
  cachedModels.value = await listCachedModels();
}

/** The last part of a model's name or URL, or the name of its weights file. */
export function shortName(model: string | File[]): string {
  if (typeof model === "string") return model.split("/").findLast(Boolean) ?? model;
  return (model.find((file) => /\.(gguf|safetensors)$/i.test(file.name)) ?? model[0])?.name ?? "";
}
