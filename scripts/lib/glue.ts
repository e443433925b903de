import { readFile } from "node:fs/promises";
import type { Plugin } from "esbuild";

/** Bundles wasm-bindgen's glue wherever `glue.js` is imported, in the form that `pkg/src/host/glue.d.ts` declares. */
export function gluePlugin(path: string): Plugin {
  return {
    name: "glue",
    setup(build) {
      build.onResolve({ filter: /\/glue\.js$/ }, () => ({ path: "glue.js", namespace: "glue" }));
      build.onLoad({ filter: /./, namespace: "glue" }, async () => ({
        contents: toFactory(await readFile(path, "utf8")),
      }));
    },
  };
}

/**
 * wasm-bindgen writes a script for one instance, which reads the real globals. This makes it a function, called once
 * for each instance, whose parameters shadow those globals.
 */
function toFactory(script: string): string {
  const edits: [RegExp, string][] = [
    // Every callback into wasm is a closure that these functions make, or a promise's executor.
    [/= (make(?:Mut)?Closure\(.*\));/g, "= guard($1);"],
    [/new Promise\((\w+)\)/g, "new Promise(guard($1))"],
    // The script's own loading code goes.
    [/let script_src;[\s\S]*?\n {4}}\n/, ""],
    [
      /async function __wbg_load[\s\S]*\n}\)/,
      "return { exports, imports: __wbg_get_imports(), attach: __wbg_finalize_init };\n})",
    ],
  ];
  for (const [pattern, replacement] of edits) {
    if (!script.match(pattern)) throw new Error(`wasm-bindgen's glue has changed: it no longer matches ${pattern}.`);
    script = script.replace(pattern, replacement);
  }
  return `export function createGlue({ self, guard, onPanic, GPUValidationError, GPUOutOfMemoryError, GPUInternalError }) {
    // An instance is discarded whole, so no finalizer may call into it later.
    const FinalizationRegistry = undefined;
    ${script}
    return wasm_bindgen;
  }`;
}
