/**
 * Gives a function that tells what the next engine in this Node process takes: its wasm memory, and its buffers on the
 * GPU. Both are seen from outside, so that they can be compared with the engine's own estimate.
 */
export async function watchMemory(): Promise<() => number> {
  const [heaps, imported] = [new Set<WebAssembly.Memory>(), new Set<WebAssembly.Memory>()];
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = (async (module: WebAssembly.Module, imports: WebAssembly.Imports) => {
    const instance = await instantiate(module, imports);
    if (instance.exports?.renderPrompt) heaps.add(instance.exports.memory as WebAssembly.Memory);
    if (imports?.env?.memory instanceof WebAssembly.Memory) imported.add(imports.env.memory);
    return instance;
  }) as typeof instantiate;

  const buffers = new Set<GPUBuffer>();
  const { GPUDevice: Device, GPUBuffer: Buffer } = (await import("webgpu")).globals as typeof globalThis;
  const [{ createBuffer }, { destroy }] = [Device.prototype, Buffer.prototype];
  Device.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    buffers.add(buffer);
    return buffer;
  };
  Buffer.prototype.destroy = function () {
    buffers.delete(this);
    return destroy.call(this);
  };

  return () => {
    WebAssembly.instantiate = instantiate;
    Object.assign(Device.prototype, { createBuffer });
    Object.assign(Buffer.prototype, { destroy });
    const sizes = [
      ...[...heaps].map(({ buffer }) => buffer.byteLength),
      ...[...imported].map(writtenBytes),
      ...[...buffers].map(({ size }) => size),
    ];
    return sizes.reduce((sum, size) => sum + size, 0);
  };
}

/** The CPU kernels' memory doubles as it grows, and is filled from its start. The rest is only address space. */
function writtenBytes({ buffer }: WebAssembly.Memory): number {
  const words = new Uint32Array(buffer);
  let end = words.length;
  while (end > 0 && words[end - 1] === 0) end--;
  return end * words.BYTES_PER_ELEMENT;
}
