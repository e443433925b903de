import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { inProject } from "./paths.js";
import { run } from "./shell.js";
import { ensureRust, ensureWasmBindgen, WASM_TARGET } from "./tools.js";

/** `release` is small. `quick` runs as fast and rebuilds in seconds. */
export type Profile = "release" | "quick";

const BINDGEN_FLAGS = ["--target", "no-modules", "--no-typescript", "--remove-producers-section"];
const WASM_OPT_FLAGS = [
  "-Oz",
  "--strip-debug",
  // What rustc emits, and no more: a later feature would narrow the browsers that can run the result.
  ...["simd", "bulk-memory", "nontrapping-float-to-int", "sign-ext", "reference-types", "multivalue"].map(
    (feature) => `--enable-${feature}`,
  ),
];

/** Compiles the crate, and gives the paths of the wasm and of wasm-bindgen's glue. */
export async function buildWasm(profile: Profile): Promise<{ wasm: string; glue: string }> {
  await ensureRust();
  await Promise.all([
    ensureWasmBindgen(),
    // Asking for the cdylib alone lets LTO apply, which it does not beside an rlib.
    run("cargo", "rustc", "--lib", "--crate-type", "cdylib", "--locked", "--target", WASM_TARGET, "--profile", profile),
  ]);
  const built = resolve(inProject(), process.env.CARGO_TARGET_DIR ?? "target", WASM_TARGET, profile);
  const compiled = join(built, "incipit.wasm");
  const folder = join(built, "bindings");
  const wasm = join(folder, "incipit_bg.wasm");

  // wasm-opt takes minutes, and npm runs `prepare` more than once, so a stamp records which input the folder is from.
  const inputs = createHash("sha256").update(await readFile(compiled));
  const stamp = join(folder, inputs.update([...BINDGEN_FLAGS, ...WASM_OPT_FLAGS].join()).digest("hex"));
  if (!existsSync(stamp)) {
    await rm(folder, { recursive: true, force: true });
    await run("wasm-bindgen", compiled, "--out-dir", folder, ...BINDGEN_FLAGS);
    if (profile === "release") await run("wasm-opt", wasm, "--output", wasm, ...WASM_OPT_FLAGS);
    await writeFile(stamp, "");
  }
  return { wasm, glue: join(folder, "incipit.js") };
}
