// Times each dispatch of an engine in this thread, by standing between it and WebGPU and giving each a pass of its own.

export interface TimedDispatch {
  /** The label of its pipeline. */
  kernel: string;
  /** The label of its bindings, which says what it does in the model. */
  role: string;
  milliseconds: number;
}

interface Dispatch {
  pipeline: GPUComputePipeline;
  groups: GPUBindGroup[];
  grid: [number, number, number];
}

/** The dispatches of each step that `work` runs. A device without timestamps gives no steps. */
export async function profile(work: () => Promise<unknown>): Promise<TimedDispatch[][]> {
  const readers: (() => Promise<TimedDispatch[]>)[] = [];
  const { createCommandEncoder } = GPUDevice.prototype;
  GPUDevice.prototype.createCommandEncoder = function (descriptor) {
    const encoder = createCommandEncoder.call(this, descriptor);
    if (this.features.has("timestamp-query")) {
      encoder.beginComputePass = () => notePass((dispatches) => readers.push(encodeTimed(this, encoder, dispatches)));
    }
    return encoder;
  };
  try {
    await work();
  } finally {
    GPUDevice.prototype.createCommandEncoder = createCommandEncoder;
  }
  return Promise.all(readers.map((read) => read()));
}

/** Stands in for a pass, with the methods that the engine calls. */
function notePass(onEnd: (dispatches: Dispatch[]) => void): GPUComputePassEncoder {
  const dispatches: Dispatch[] = [];
  const groups: GPUBindGroup[] = [];
  let pipeline: GPUComputePipeline;
  const pass = {
    setPipeline(next: GPUComputePipeline): void {
      pipeline = next;
    },
    setBindGroup(index: number, group: GPUBindGroup): void {
      groups[index] = group;
    },
    dispatchWorkgroups(x: number, y = 1, z = 1): void {
      dispatches.push({ pipeline, groups: [...groups], grid: [x, y, z] });
    },
    end: () => onEnd(dispatches),
  };
  return pass as unknown as GPUComputePassEncoder;
}

/** Gives a function that reads the times, once the encoder's commands have been submitted. */
function encodeTimed(device: GPUDevice, encoder: GPUCommandEncoder, dispatches: Dispatch[]) {
  const count = Math.max(2 * dispatches.length, 1);
  const querySet = device.createQuerySet({ type: "timestamp", count });
  for (const [index, { pipeline, groups, grid }] of dispatches.entries()) {
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * index, endOfPassWriteIndex: 2 * index + 1 };
    const pass = GPUCommandEncoder.prototype.beginComputePass.call(encoder, { timestampWrites });
    pass.setPipeline(pipeline);
    for (const [slot, group] of groups.entries()) pass.setBindGroup(slot, group);
    pass.dispatchWorkgroups(...grid);
    pass.end();
  }
  const size = 8 * count;
  const resolved = device.createBuffer({ size, usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC });
  const readable = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  encoder.resolveQuerySet(querySet, 0, count, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, readable, 0, size);

  return async (): Promise<TimedDispatch[]> => {
    await readable.mapAsync(GPUMapMode.READ);
    const stamps = new BigInt64Array(readable.getMappedRange().slice(0));
    for (const resource of [querySet, resolved, readable]) resource.destroy();
    return dispatches.map(({ pipeline, groups }, index) => {
      const [start = 0n, end = 0n] = stamps.subarray(2 * index);
      return {
        kernel: pipeline.label,
        role: groups.at(-1)?.label ?? "",
        milliseconds: Math.max(Number(end - start), 0) / 1e6,
      };
    });
  };
}
