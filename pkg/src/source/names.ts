import { badOption, notFound } from "./source.js";

export const CONFIG = "config.json";

export const isGguf = (file: string): boolean => /\.gguf$/i.test(file);

export const isWeights = (file: string): boolean => isGguf(file) || /\.safetensors$/i.test(file);

/** Whether an address that ends in this name means a file of a model, and not a folder. */
export const isModelFile = (name: string): boolean => isWeights(name) || name === CONFIG;

/** The GGUF file that a model starts at, given any of its files. */
export function ggufEntry(file: string): string | undefined {
  return isGguf(file) ? file.replace(/-\d{5}(-of-\d{5}\.gguf)$/i, "-00001$1") : undefined;
}

/** The GGUF models among some files: a split file counts once, and a vision projector is no model. */
export function ggufModels(files: string[]): string[] {
  return [...new Set(files.filter((file) => !/mmproj/i.test(file)).flatMap((file) => ggufEntry(file) ?? []))].sort();
}

/** The GGUF file that a folder stands for, or `undefined` if it starts at config.json. */
export function chooseGguf(files: string[], folder: string): string | undefined {
  const models = ggufModels(files);
  const hasSafetensors = files.some((file) => isWeights(file) && !isGguf(file));
  if (files.includes(CONFIG) && (hasSafetensors || models.length === 0)) return undefined;
  if (models.length === 0) {
    throw notFound(`There is no ${CONFIG} and no GGUF file in ${folder}. Give a model's whole folder, or a GGUF file.`);
  }
  if (models.length > 1) {
    throw badOption("model", `There are several GGUF models in ${folder}. Give one of them: ${models.join(", ")}.`);
  }
  return models[0];
}

/** The parts of a file's name. A model's own index lists such names, so they must not lead out of its folder. */
export function partsOf(file: string): string[] {
  const parts = file.split(/[/\\]/);
  if (parts.some((part) => part === "" || part === "." || part === "..")) {
    throw notFound(`The model names the file ${JSON.stringify(file)}, which is not inside its folder.`);
  }
  return parts;
}
