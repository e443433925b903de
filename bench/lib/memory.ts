/** Gives a function that tells the size of the next engine's wasm memory. It never shrinks, so that is its peak. */
export function watchWasmMemory(): () => number {
  const { instantiate } = WebAssembly;
  let memory: WebAssembly.Memory | undefined;
  WebAssembly.instantiate = (async (module: WebAssembly.Module, imports: WebAssembly.Imports) => {
    const instance = await instantiate(module, imports);
    // Node's `fetch` has a wasm instance of its own.
    if (instance.exports?.renderPrompt) {
      memory = instance.exports.memory as WebAssembly.Memory;
      WebAssembly.instantiate = instantiate;
    }
    return instance;
  }) as typeof instantiate;
  return () => {
    if (!memory) throw new Error("No wasm instance was made.");
    return memory.buffer.byteLength;
  };
}
