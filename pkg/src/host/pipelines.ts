/**
 * Lets wgpu, which knows only `createComputePipeline`, compile without blocking. `gpu/compile.rs` asks for each pipeline
 * twice. The first time, after `deferPipelines`, only starts it compiling. The second, once `deferredPipelines` has
 * resolved, takes the result.
 */
export function compileInBackground(device: GPUDevice): void {
  const createNow = device.createComputePipeline.bind(device);
  // Each pipeline has a module of its own.
  const compiled = new WeakMap<GPUShaderModule, GPUComputePipeline>();
  let deferred: Promise<unknown>[] | undefined;

  Object.assign(device, {
    deferPipelines(): void {
      deferred = [];
    },

    /** A pipeline that failed is left to fail again when it is asked for, so that the device reports why. */
    deferredPipelines(): Promise<unknown> {
      const all = Promise.allSettled(deferred ?? []);
      deferred = undefined;
      return all;
    },

    createComputePipeline(descriptor: GPUComputePipelineDescriptor): GPUComputePipeline | undefined {
      const { module } = descriptor.compute;
      if (!deferred) return compiled.get(module) ?? createNow(descriptor);
      deferred.push(device.createComputePipelineAsync(descriptor).then((pipeline) => compiled.set(module, pipeline)));
      return undefined;
    },
  });
}
