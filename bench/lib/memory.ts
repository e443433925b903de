/** Gives a function that tells the size of the next wasm instance's memory. It never shrinks, so that is its peak. */
export function watchWasmMemory(): () => number {
  const { instantiate } = WebAssembly;
  let memory: WebAssembly.Memory | undefined;
  WebAssembly.instantiate = (async (module: WebAssembly.Module, imports: WebAssembly.Imports) => {
    WebAssembly.instantiate = instantiate;
    const instance = await instantiate(module, imports);
    memory = instance.exports.memory as WebAssembly.Memory;
    return instance;
  }) as typeof instantiate;
  return () => {
    if (!memory) throw new Error("No wasm instance was made.");
    return memory.buffer.byteLength;
  };
}
