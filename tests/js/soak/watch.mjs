// Sees from outside what engines hold, by wrapping the calls that make and free it.

import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { globals } from "webgpu";

setFlagsFromString("--expose-gc");
const gc = runInNewContext("gc");

/** Calls `listener(result, self)` after each call of a method, until the test ends. A mock would keep every result. */
function spy(t, owner, name, listener) {
  const original = owner[name];
  owner[name] = function (...args) {
    const result = original.apply(this, args);
    listener(result, this);
    return result;
  };
  t.after(() => (owner[name] = original));
}

/** The bytes of a wasm memory that have been written to. It grows in steps so large that its size would hide a leak. */
function bytesUsed({ buffer }) {
  const blank = Buffer.alloc(4096);
  let used = 0;
  for (let at = 0; at < buffer.byteLength; at += blank.length) {
    if (!blank.equals(new Uint8Array(buffer, at, blank.length))) used += blank.length;
  }
  return used;
}

/** Gives a function that collects garbage, and tells how much is still held of all that was made since now. */
export function watchMemory(t) {
  const memories = [];
  let engineMemory;
  spy(t, WebAssembly, "instantiate", async (made) => {
    const { exports } = await made;
    // Checksums have a wasm instance too, for the life of the process.
    if (exports.renderPrompt || exports.__stack_pointer) memories.push(new WeakRef(exports.memory));
    if (exports.renderPrompt) engineMemory = memories.at(-1);
  });

  // A buffer counts until it or its device is destroyed: to be collected is not enough.
  const devices = new Map();
  const { GPUDevice, GPUBuffer } = globals;
  spy(t, GPUDevice.prototype, "createBuffer", (buffer, device) => {
    devices.set(device, (devices.get(device) ?? new Set()).add(buffer));
  });
  spy(t, GPUBuffer.prototype, "destroy", (_, buffer) => {
    for (const buffers of devices.values()) buffers.delete(buffer);
  });
  spy(t, GPUDevice.prototype, "destroy", (_, device) => devices.delete(device));

  const held = async () => {
    // Finalizers run between collections, and free more.
    for (let round = 0; round < 3; round++) await setTimeout(10).then(() => gc());
    const sum = (sizes) => sizes.reduce((total, size) => total + size, 0);
    return {
      wasm: sum(memories.flatMap((memory) => memory.deref() ?? []).map(bytesUsed)),
      gpu: sum([...devices.values()].flatMap((buffers) => [...buffers].map(({ size }) => size))),
      heap: process.memoryUsage().heapUsed,
    };
  };
  /** Makes the newest engine trap. */
  const overwriteWasm = () => new Uint8Array(engineMemory.deref().buffer).fill(255);
  /** Takes the newest device away from its engine. */
  const loseDevice = () => [...devices.keys()].at(-1).destroy();
  return Object.assign(held, { overwriteWasm, loseDevice });
}
