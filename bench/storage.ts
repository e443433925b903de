// What checking the cache costs, how many requests an uncached load makes, and how well memory is foreseen.

import { mkdtemp, readdir, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createEngine, downloadModel, inspectModel } from "incipit";
import { watchMemory } from "../scripts/lib/memory.js";
import { ensureModel } from "../scripts/lib/model.js";
import { serve } from "../scripts/lib/server.js";
import { ensureAdapter } from "../scripts/lib/tools.js";
import { median } from "./lib/measure.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";

export async function run({ rounds, ggufs }: Settings): Promise<void> {
  const [folder, cache] = [await ensureModel(), await mkdtemp(join(tmpdir(), "incipit-"))];
  const server = await serve({ "/": folder });
  const usualCache = process.env.INCIPIT_CACHE;
  try {
    process.env.INCIPIT_CACHE = cache;
    await checksums(server.url, cache, rounds);
    // No folder can be made under a file.
    process.env.INCIPIT_CACHE = join(folder, "config.json");
    await uncached(server.url, (await stat(join(folder, "model.safetensors"))).size);
  } finally {
    if (usualCache === undefined) delete process.env.INCIPIT_CACHE;
    else process.env.INCIPIT_CACHE = usualCache;
    server.close();
    await rm(cache, { recursive: true });
  }
  await memory([folder, ...ggufs]);
}

async function checksums(model: string, cache: string, rounds: number): Promise<void> {
  await downloadModel({ model });
  const files = (await readdir(cache, { recursive: true })).filter((file) => file.endsWith(".xxh64"));
  const [checked, unchecked] = [[] as number[], [] as number[]];
  for (let round = 0; round < rounds; round++) {
    // Not timed, since it pays for the garbage and the writes of the load before.
    await timeToLastWeight(model);
    checked.push(await timeToLastWeight(model));
    // The load puts them back, after the time is taken.
    for (const file of files) await writeFile(join(cache, file), "");
    unchecked.push(await timeToLastWeight(model));
  }
  const row = [median(checked), median(unchecked), median(checked) / median(unchecked)];
  printTable("A load from the cache", [["With checksums, ms", "Without, ms", "Ratio"], row]);
}

async function timeToLastWeight(model: string): Promise<number> {
  const start = performance.now();
  let end = start;
  const onProgress = () => {
    end = performance.now();
  };
  await (await createEngine({ model, backend: "cpu", onProgress })).dispose();
  return end - start;
}

async function uncached(model: string, size: number): Promise<void> {
  const { fetch } = globalThis;
  let [requests, bytes] = [0, 0];
  globalThis.fetch = async (url, init) => {
    const response = await fetch(url, init);
    requests++;
    bytes += Number(response.headers.get("Content-Length"));
    return response;
  };
  await (await createEngine({ model, backend: "cpu" })).dispose();
  globalThis.fetch = fetch;
  printTable("A load with no storage", [
    ["Requests", "Bytes, to those of the weights"],
    [requests, bytes / size],
  ]);
}

async function memory(models: string[]): Promise<void> {
  await ensureAdapter();
  const rows = [];
  for (const model of models) {
    for (const backend of ["cpu", "webgpu"] as const) {
      const { memoryBytes } = await inspectModel({ model, backend });
      const taken = await watchMemory();
      const engine = await createEngine({ model, backend });
      const bytes = taken();
      rows.push([model, backend, memoryBytes / 1e6, bytes / 1e6, memoryBytes / bytes]);
      await engine.dispose();
    }
  }
  printTable("Memory", [["Model", "Backend", "Foreseen, MB", "Taken, MB", "Ratio"], ...rows]);
}
