// Incipit and Transformers.js embed the same 256 passages with all-MiniLM-L6-v2, on the CPU of the same Chromium.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { ensureEncoder, ensureModel } from "../scripts/lib/model.js";
import { inCache, inProject } from "../scripts/lib/paths.js";
import { serve } from "../scripts/lib/server.js";
import { run as runProgram } from "../scripts/lib/shell.js";
import { ensureChromium } from "../scripts/lib/tools.js";
import { bundle } from "./lib/bundle.js";
import { mean, median } from "./lib/measure.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";
import type { Trial, TrialResult } from "./page/embeddings.js";

const PEER_VERSION = "4.3";
const PEER_FILES = [
  "config.json",
  "tokenizer.json",
  "tokenizer_config.json",
  "onnx/model.onnx",
  "onnx/model_quantized.onnx",
];

/** Both runtimes' threads need an isolated page. */
const ISOLATION = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };

export async function run({ rounds, threads }: Settings): Promise<void> {
  const modules = await ensurePeer();
  const mounts = {
    "/incipit/": inProject("pkg", "dist"),
    "/transformers/": join(modules, "@huggingface", "transformers", "dist"),
    "/onnxruntime/": join(modules, "onnxruntime-web", "dist"),
    "/models/safetensors/": await ensureEncoder("sentence-transformers/all-MiniLM-L6-v2"),
    // The two repositories have one name and share a folder. The files that both have mean the same.
    "/models/onnx/": await ensureModel("Xenova/all-MiniLM-L6-v2", PEER_FILES),
    "/": inProject("bench", "page"),
  };
  const browser = await chromium.launch({ executablePath: await ensureChromium() });
  const server = await serve(mounts, { headers: ISOLATION });
  const take = async (trial: Trial): Promise<TrialResult> => {
    const page = await browser.newPage();
    await page.goto(server.url);
    await page.addScriptTag({ type: "module", path: bundle("page", "embeddings") });
    await page.waitForFunction("globalThis.embedPassages");
    return page.evaluate<TrialResult>(`embedPassages(${JSON.stringify(trial)})`).finally(() => page.close());
  };
  try {
    const rows = [];
    let exact: number[][] | undefined;
    for (const quantized of [false, true]) {
      const [ours, theirs]: [TrialResult[], TrialResult[]] = [[], []];
      for (let round = 0; round < rounds; round++) {
        ours.push(await take({ runtime: "Incipit", quantized, threads }));
        theirs.push(await take({ runtime: "Transformers.js", quantized, threads }));
      }
      // The peer's float vectors are the reference for all four.
      exact ??= theirs[0]?.vectors;
      const [ourSpeed, theirSpeed] = [speedOf(ours), speedOf(theirs)];
      const cosines = [ours, theirs].map((results) => meanCosine(results[0]?.vectors ?? [], exact ?? []).toFixed(5));
      rows.push([quantized ? "8 bits" : "Floats", ourSpeed, theirSpeed, ourSpeed / theirSpeed, ...cosines]);
    }
    printTable(
      `Passages a second beside Transformers.js ${PEER_VERSION}, threads: ${threads}, Chromium ${browser.version()}`,
      [["Weights", "Incipit", "Transformers.js", "Ratio", "Incipit's cosine", "The peer's cosine"], ...rows],
    );
  } finally {
    server.close();
    await browser.close();
  }
}

/** The folder of the peer's packages. With its native runtimes it is too large to be a development dependency. */
async function ensurePeer(): Promise<string> {
  const folder = inCache(`transformers.js-${PEER_VERSION}`);
  const modules = join(folder, "node_modules");
  if (!existsSync(modules))
    await runProgram(
      "npm",
      "install",
      "--prefix",
      folder,
      "--ignore-scripts",
      `@huggingface/transformers@${PEER_VERSION}`,
    );
  return modules;
}

function speedOf(results: TrialResult[]): number {
  return median(results.map(({ vectors, time }) => (1000 * vectors.length) / time));
}

/** The vectors have unit length. */
function meanCosine(vectors: number[][], others: number[][]): number {
  return mean(vectors.map((vector, at) => vector.reduce((sum, value, i) => sum + value * (others[at]?.[i] ?? 0), 0)));
}
