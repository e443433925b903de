import { existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ensureModel, MODEL_NAME } from "../../scripts/lib/model.js";
import { inCache, inProject } from "../../scripts/lib/paths.js";
import { run, which } from "../../scripts/lib/shell.js";
import { condaInstall } from "../../scripts/lib/tools.js";

/** The path of one of llama.cpp's programs. */
export async function ensureLlamaCpp(program: string): Promise<string> {
  return which(program) ?? join(await ensureEnvironment("llama.cpp", "llama.cpp=*=cpu*"), program);
}

/** The real model as `llama-quantize` writes it, made on first use. */
export async function ensureGguf(type: string): Promise<string> {
  const path = inCache("models", "gguf", `${MODEL_NAME}-${type}.gguf`);
  if (existsSync(path)) return path;
  const python = join(await ensureEnvironment("converter", "python=3.12", "pytorch-cpu", "pip"), "python");
  await run(python, "-m", "pip", "install", "--quiet", "transformers", "gguf", "sentencepiece");

  const [floats, partial] = [`${path}.f16`, `${path}.partial`];
  await mkdir(dirname(path), { recursive: true });
  await run(python, inProject("tests", "fixtures", "generator", "to_gguf.py"), await ensureModel(), floats);
  await run(await ensureLlamaCpp("llama-quantize"), floats, partial, type);
  await Promise.all([rename(partial, path), rm(floats)]);
  return path;
}

async function ensureEnvironment(name: string, ...packages: string[]): Promise<string> {
  const folder = inCache(name);
  if (!existsSync(join(folder, "bin"))) {
    if (!which("micromamba"))
      throw new Error("Making the GGUF files needs micromamba. Install it, or pass --gguf FILE.");
    await condaInstall(folder, ...packages);
  }
  return join(folder, "bin");
}
