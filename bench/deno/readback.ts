import process from "node:process";
import { createEngine } from "incipit";
import { ask, stepTime } from "../lib/chat.js";
import { median, timed } from "../lib/measure.js";
import { printTable, share } from "../lib/report.js";

const [tinyModel = "", realModel = ""] = process.argv.slice(2);
const MAP_READ = 1;

async function roundTrip(): Promise<number> {
  const device = await (await navigator.gpu.requestAdapter())?.requestDevice();
  if (!device) throw new Error("There is no WebGPU adapter.");
  const buffer = device.createBuffer({ size: 4, usage: 9 /* MAP_READ | COPY_DST */ });
  const times = [];
  for (let round = 0; round < 21; round++) {
    device.queue.writeBuffer(buffer, 0, new Uint32Array([round]));
    device.queue.submit([]);
    times.push((await timed(() => buffer.mapAsync(MAP_READ)))[1]);
    buffer.unmap();
  }
  device.destroy();
  return median(times);
}

async function overlap(): Promise<void> {
  const trip = await roundTrip();
  const engine = await createEngine({ model: tinyModel, backend: "webgpu" });
  const stepOf = async (replies: number, fields: object) => {
    const steps = [];
    for (let reply = 0; reply < replies; reply++) {
      const user = `Tell story ${reply}.`;
      steps.push(
        stepTime(await engine.chat.completions.create(ask(user, "", { max_tokens: 100, ignore_eos: true, ...fields }))),
      );
    }
    return median(steps);
  };
  // A greedy reply is over so soon that a busy moment decides its time, so there are many.
  const [greedy, sampled] = [await stepOf(40, {}), await stepOf(5, { temperature: 0.7, top_k: 40 })];
  printTable(`A tiny model in Deno on ${engine.info.adapter}, where a readback takes ${trip.toFixed(1)} ms`, [
    ["", "A token, ms", "Tokens a round trip"],
    ["Greedy, with steps in flight", greedy, trip / greedy],
    ["Sampled, a step at a time", sampled, trip / sampled],
  ]);
  await engine.dispose();
}

async function bytesRead(): Promise<void> {
  const engine = await createEngine({ model: realModel, backend: "webgpu", quantize: "q8_0" });
  const sizes: number[] = [];
  const { mapAsync } = GPUBuffer.prototype;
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
      ask(user, "", { temperature: 0.7, top_p: 0.9, seed: 1, max_tokens: 70, ignore_eos: true }),
    );
  }
  printTable("The real model at temperature 0.7 with top_p 0.9", [
    ["Steps that read back 4 KiB at most", "Median bytes"],
    [share(sizes.filter((size) => size <= 4096).length, sizes.length), median(sizes)],
  ]);
  await engine.dispose();
}

await overlap();
await bytesRead();
