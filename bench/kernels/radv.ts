// Compiles pipelines as Chrome would for an AMD RDNA 2 GPU: through Dawn, on Mesa's driver with no device behind it.

import { spawnSync } from "node:child_process";
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inProject } from "../../scripts/lib/paths.js";
import { outputOf, run } from "../../scripts/lib/shell.js";
import { aptInstall, canUseApt } from "../../scripts/lib/tools.js";

/** A pipeline as `bench/native/pipelines.rs` prints it. */
export interface Pipeline {
  label: string;
  /** Of the model's weights. */
  format: string;
  code: string;
}

const FOLDER = inProject("target", "bench", "kernels");

/** Where the machine code is left, for those who want to read it. */
export const LISTING = join(FOLDER, "listing.txt");

export async function ensureRadv(): Promise<void> {
  if (outputOf("ldconfig", "-p")?.includes("libvulkan_radeon.so")) return;
  if (!canUseApt())
    throw new Error("This benchmark needs Linux with Mesa's RADV, which Debian calls mesa-vulkan-drivers.");
  await aptInstall("mesa-vulkan-drivers");
}

/** What the driver prints of each pipeline: its machine code and its statistics. */
export async function compile(pipelines: Pipeline[]): Promise<string[]> {
  const [driver, manifest, list] = [join(FOLDER, "driver.so"), join(FOLDER, "icd.json"), join(FOLDER, "list.json")];
  mkdirSync(FOLDER, { recursive: true });
  await run("cc", "-shared", "-fPIC", "-Wl,-Bsymbolic", inProject("bench", "kernels", "compile_only.c"), "-o", driver);
  const ICD = { library_path: driver, api_version: "1.3.230" };
  writeFileSync(manifest, JSON.stringify({ file_format_version: "1.0.0", ICD }));
  writeFileSync(list, JSON.stringify(pipelines));

  const env = {
    ...process.env,
    XDG_RUNTIME_DIR: FOLDER,
    VK_DRIVER_FILES: manifest,
    RADV_FORCE_FAMILY: "navi21",
    RADV_DEBUG: "shaders,shaderstats,nocache",
  };
  const listing = openSync(LISTING, "w");
  const script = inProject("bench", "kernels", "compile.ts");
  const { status } = spawnSync(process.execPath, ["--import", "tsx", script, list], {
    env,
    stdio: ["ignore", "inherit", listing],
  });
  closeSync(listing);
  if (status !== 0) throw new Error(`The kernels did not compile. The end of ${LISTING} says why.`);
  return readFileSync(LISTING, "utf8").split("\nPIPELINE ").slice(1);
}
