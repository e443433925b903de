/**
 * Gives a function that tells the size of the next engine's wasm memories: its own, and on the CPU that of the kernels.
 * They never shrink, so that is their peak.
 */
export function watchWasmMemory(): () => number {
  const { instantiate } = WebAssembly;
  const memories: WebAssembly.Memory[] = [];
  WebAssembly.instantiate = (async (module: WebAssembly.Module, imports: WebAssembly.Imports) => {
    const instance = await instantiate(module, imports);
    // Node's `fetch` has a wasm instance of its own.
    if (instance.exports?.renderPrompt || instance.exports?.run)
      memories.push(instance.exports.memory as WebAssembly.Memory);
    return instance;
  }) as typeof instantiate;
  return () => {
    WebAssembly.instantiate = instantiate;
    if (memories.length === 0) throw new Error("No wasm instance was made.");
    return memories.reduce((sum, { buffer }) => sum + buffer.byteLength, 0);
  };
}
