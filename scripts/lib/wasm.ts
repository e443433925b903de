import { join, resolve } from "node:path";
import { inProject } from "./paths.js";
import { run } from "./shell.js";
import { ensureRust, ensureWasmBindgen, WASM_TARGET } from "./tools.js";

/** `release` is small. `quick` runs about as fast and rebuilds sooner. */
export type Profile = "release" | "quick";

// Building the crate for size would stop its kernels' loops from being unrolled, and halve their speed. Inlining less
// saves nearly as much, and the kernels say themselves what must be inlined.
const RUSTC_FLAGS = ["-Cllvm-args=-inline-threshold=25", "-Cllvm-args=-inlinehint-threshold=140"];
const BINDGEN_FLAGS = ["--target", "no-modules", "--no-typescript", "--remove-producers-section"];

/** Compiles the crate, and gives the paths of the wasm and of wasm-bindgen's glue. */
export async function buildWasm(profile: Profile): Promise<{ wasm: string; glue: string }> {
  await ensureRust();
  // Asking for the cdylib alone lets LTO apply, which it does not beside an rlib.
  const crate = ["--lib", "--crate-type", "cdylib", "--locked", "--target", WASM_TARGET, "--profile", profile];
  await Promise.all([ensureWasmBindgen(), run("cargo", "rustc", ...crate, "--", ...RUSTC_FLAGS)]);

  const built = resolve(inProject(), process.env.CARGO_TARGET_DIR ?? "target", WASM_TARGET, profile);
  const folder = join(built, "bindings");
  const strip = profile === "release" ? ["--remove-name-section"] : [];
  await run("wasm-bindgen", join(built, "incipit.wasm"), "--out-dir", folder, ...BINDGEN_FLAGS, ...strip);
  return { wasm: join(folder, "incipit_bg.wasm"), glue: join(folder, "incipit.js") };
}
