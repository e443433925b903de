import process from "node:process";
import { setTimeout } from "node:timers/promises";
import * as incipit from "incipit";
import { ask } from "../lib/chat.js";
import { median, timed } from "../lib/measure.js";
import { printTable, share } from "../lib/report.js";
import { tokensASecond } from "../lib/streams.js";

const [tinyModel = "", realModel = ""] = process.argv.slice(2);
const DELAY_MS = 100;
const { mapAsync } = GPUBuffer.prototype;

async function delayedReadback(): Promise<void> {
  GPUBuffer.prototype.mapAsync = async function (...range) {
    await Promise.all([mapAsync.apply(this, range), setTimeout(DELAY_MS)]);
  };
  const rows = await tokensASecond(incipit, tinyModel);
  const perWait = (cell: string | number) => (typeof cell === "number" ? (cell * DELAY_MS) / 1000 : cell);
  printTable(`Tokens a wait of a tiny model in Deno, with each readback delayed to ${DELAY_MS} ms`, [
    ["", "Alone", "Beside another request"],
    ...rows.map((row) => row.map(perWait)),
  ]);
}

/** Nothing runs ahead of a prompt, so each readback lasts as long as its submission. */
async function submissions(engine: incipit.Engine): Promise<void> {
  const times: number[] = [];
  GPUBuffer.prototype.mapAsync = async function (...range) {
    times.push((await timed(() => mapAsync.apply(this, range)))[1]);
  };
  const prompt = Array.from({ length: 200 }, (_, index) => 1000 + index);
  await engine.completions.create({ prompt, max_tokens: 1 });
  printTable(`The real model's first prompt of 200 tokens on ${engine.info.adapter}`, [
    ["Submissions", "Median, ms", "Longest, ms"],
    [times.length, median(times), Math.max(...times)],
  ]);
}

async function bytesRead(engine: incipit.Engine): Promise<void> {
  const sizes: number[] = [];
  GPUBuffer.prototype.mapAsync = function (mode, offset, size) {
    sizes.push(size ?? this.size - (offset ?? 0));
    return mapAsync.call(this, mode, offset, size);
  };
  for (const user of [
    "Write a short story about a lighthouse keeper.",
    "Explain why the sky is blue.",
    "Write a haiku.",
  ]) {
    await engine.chat.completions.create(
      ask(user, "", { temperature: 0.7, top_p: 0.9, seed: 1, max_tokens: 20, ignore_eos: true }),
    );
  }
  printTable("The real model at temperature 0.7 with top_p 0.9", [
    ["Steps that read back 4 KiB at most", "Median bytes"],
    [share(sizes.filter((size) => size <= 4096).length, sizes.length), median(sizes)],
  ]);
}

await delayedReadback();
const engine = await incipit.createEngine({ model: realModel, backend: "webgpu", quantize: "q8_0" });
await submissions(engine);
await bytesRead(engine);
await engine.dispose();
