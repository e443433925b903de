import { build } from "vite";
import { ensureModel, MODEL_NAME } from "./model.js";
import { inProject } from "./paths.js";

const PAGES = ["index.html", "benchmark.html"];

/**
 * Builds the demo page into static files, with the package in `pkg/dist`. The page offers models from the Hub, but
 * given the URL of a local copy of its first model, it loads that at once.
 */
export async function buildPage(outDir: string, localModel?: string): Promise<void> {
  await build({
    root: inProject("www"),
    // Relative, so that the files work under any path.
    base: "./",
    define: { LOCAL_MODEL: JSON.stringify(localModel ?? null) },
    build: { outDir, emptyOutDir: true, rollupOptions: { input: PAGES.map((page) => inProject("www", page)) } },
    logLevel: "error",
  });
}

/** Builds the page for this machine, and gives the mounts that serve it with its model. */
export async function localSite(outDir: string): Promise<Record<string, string>> {
  const modelPath = `/models/${MODEL_NAME}/`;
  await buildPage(outDir, modelPath);
  return { [modelPath]: await ensureModel(), "/": outDir };
}
