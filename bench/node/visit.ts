// Run by `lib/visits.ts` in a new process.

import { visit } from "../lib/visit.js";

const { entry, options, posesAsHardware } = JSON.parse(process.argv[2] ?? "");
if (posesAsHardware) {
  const { create, globals } = await import("webgpu");
  const gpu = create([]);
  const info = {
    vendor: "",
    description: "Posing",
    isFallbackAdapter: false,
    subgroupMinSize: 4,
    subgroupMaxSize: 128,
  };
  const requestAdapter = async () => Object.assign((await gpu.requestAdapter()) ?? {}, { info });
  Object.assign(globalThis, globals, { gpu });
  Object.defineProperty(globalThis, "navigator", { value: { gpu: { requestAdapter } } });
}
console.log(JSON.stringify(await visit(entry, options)));
// Dawn's object would keep the process alive.
process.exit();
