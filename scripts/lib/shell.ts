import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { inProject } from "./paths.js";

/** Runs a command in the checkout, showing its output. Rejects if it fails. */
export async function run(command: string, ...args: string[]): Promise<void> {
  const [code, signal] = await once(spawn(command, args, { cwd: inProject(), stdio: "inherit" }), "exit");
  if (code !== 0) throw new Error(`\`${[command, ...args].join(" ")}\` failed (${signal ?? `exit code ${code}`}).`);
}

/** What a command prints, or `undefined` if it is missing or fails. */
export function outputOf(command: string, ...args: string[]): string | undefined {
  const { status, stdout } = spawnSync(command, args, { cwd: inProject(), encoding: "utf8" });
  return status === 0 ? stdout.trim() : undefined;
}

/** Where a program is on the PATH. */
export function which(program: string): string | undefined {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

/** Makes a folder's programs the first choice of this process and its children. */
export function prependToPath(folder: string): void {
  process.env.PATH = `${folder}${delimiter}${process.env.PATH}`;
}

/** Runs a script's body, reporting a failure without a stack. */
export async function main(body: () => Promise<void>): Promise<void> {
  try {
    await body();
  } catch (error) {
    console.error(`\n${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
  }
}
