// Whether a runtime computes on the GPU. One that finds WebGPU lacking may take the CPU and say nothing.

import { setTimeout } from "node:timers/promises";
import type { Page } from "playwright-core";
import { call } from "./peer-pages.js";

const START_COUNTING = `{
  const pass = globalThis.GPUComputePassEncoder?.prototype;
  const dispatch = pass?.dispatchWorkgroups;
  let count = 0;
  if (pass) pass.dispatchWorkgroups = function (...grid) { count++; dispatch.apply(this, grid); };
  globalThis.stopCounting = () => { if (pass) pass.dispatchWorkgroups = dispatch; return count; };
}; 0`;

/** A worker that waits on shared memory answers nothing, and is not the one that drives the GPU. */
const PATIENCE_MS = 2000;

/** Fails unless the runtime that a page has loaded writes a token on the GPU. */
export async function requireGpu(name: string, page: Page): Promise<void> {
  if ((await countDispatches(page, () => call(page, "warmUp"))) > 0) return;
  throw new Error(`${name} was asked for WebGPU and ran without it, so there is no comparison on this GPU.`);
}

/** The compute dispatches that a page and its workers make during some work. */
async function countDispatches(page: Page, work: () => Promise<unknown>): Promise<number> {
  const threads: { evaluate(script: string): Promise<number> }[] = [page, ...page.workers()];
  const inEach = (script: string) =>
    Promise.all(threads.map((thread) => Promise.race([thread.evaluate(script), setTimeout(PATIENCE_MS, 0)])));
  await inEach(START_COUNTING);
  await work();
  return (await inEach("stopCounting()")).reduce((sum, count) => sum + count, 0);
}
