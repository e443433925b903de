import { buildSync } from "esbuild";
import { inProject } from "../../scripts/lib/paths.js";

/** Compiles a benchmark for another runtime, leaving packages for it to import, and gives the script's path. */
export function bundle(folder: string, name: string): string {
  const outfile = inProject("target", "bench", `${name}.js`);
  buildSync({
    entryPoints: [inProject("bench", folder, `${name}.ts`)],
    outfile,
    bundle: true,
    format: "esm",
    platform: "neutral",
    packages: "external",
    // The folder's own configuration points "incipit" at its source, for the type checker.
    tsconfigRaw: {},
  });
  return outfile;
}
