// Keeps what a GPU has measured of its kernels from one load to the next. Where nothing can be stored, it measures again.

import { openStore } from "../source/cache/platform.js";

const AREA = ["kernels", "v1"];
const FILE = "tuning.json";

const store = () => openStore({ disk: AREA, browser: AREA });

/** The text that was kept under a key, or an empty one. Rust checks it. */
export async function recallTuning(key: string): Promise<string> {
  try {
    return new TextDecoder().decode(await store().read(key, FILE, 0, await store().size(key, FILE)));
  } catch {
    return "";
  }
}

export async function rememberTuning(key: string, text: string): Promise<void> {
  try {
    await store().write(key, FILE, new TextEncoder().encode(text));
  } catch {
    // The next load measures again.
  }
}
