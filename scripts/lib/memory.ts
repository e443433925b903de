/**
 * Gives a function that tells what the next engine in this Node process takes: its wasm memory, and its buffers on the
 * GPU. Both are seen from outside, so that they can be compared with the engine's own estimate.
 */
export async function watchMemory(): Promise<() => number> {
  const memories = new Set<WebAssembly.Memory>();
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = (async (module: WebAssembly.Module, imports: WebAssembly.Imports) => {
    const instance = await instantiate(module, imports);
    const values = [instance.exports ?? {}, ...Object.values(imports ?? {})].flatMap((each) => Object.values(each));
    for (const value of values) if (value instanceof WebAssembly.Memory) memories.add(value);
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
    const sizes = [...[...memories].map(({ buffer }) => buffer.byteLength), ...[...buffers].map(({ size }) => size)];
    return sizes.reduce((sum, size) => sum + size, 0);
  };
}
