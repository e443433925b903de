import { existsSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { inCache } from "./paths.js";

export const MODEL_NAME = "SmolLM2-135M-Instruct";
const FILES = ["config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors"];

/** The folder of the real model that the page and the tests use, fetched from the Hub on first use. */
export async function ensureModel(): Promise<string> {
  const folder = inCache("models", MODEL_NAME);
  await mkdir(folder, { recursive: true });
  for (const file of FILES) {
    const path = join(folder, file);
    if (!existsSync(path))
      await download(`https://huggingface.co/HuggingFaceTB/${MODEL_NAME}/resolve/main/${file}`, path);
  }
  return folder;
}

async function download(url: string, path: string): Promise<void> {
  console.log(`Fetching ${url}`);
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error(`Fetching ${url} failed with status ${response.status}.`);
  // A file gets its name only when it is whole.
  const partial = `${path}.partial`;
  await writeFile(partial, response.body);
  await rename(partial, path);
}
