// What is measured of the GPU itself, with no model.

export interface DeviceFacts {
  adapter: string;
  browser: string;
  /** Those of WebGPU's features that the kernels or this page can use. */
  features: string[];
  /** The bytes a second that a copy between buffers moves, counting both those read and those written. */
  copyBandwidth: number;
}

const FEATURES = ["subgroups", "shader-f16", "timestamp-query"];

/** Larger than nearly any GPU's cache, and within WebGPU's default limit. */
const COPIED_BYTES = 256 * 2 ** 20;
/** Long beside the 100 ms that some browsers take to say that work is done. */
const COPY_MILLISECONDS = 1000;

/** The adapter that an engine would get. */
export async function findAdapter(): Promise<GPUAdapter> {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("This browser has no WebGPU adapter, so there is nothing to measure.");
  return adapter;
}

export async function measureDevice(): Promise<DeviceFacts> {
  const adapter = await findAdapter();
  const { vendor, architecture, description } = adapter.info;
  const device = await adapter.requestDevice();
  try {
    return {
      adapter: [vendor, architecture, description].filter(Boolean).join(" ") || "unknown",
      browser: navigator.userAgent,
      features: FEATURES.filter((feature) => adapter.features.has(feature)),
      copyBandwidth: await copyBandwidth(device),
    };
  } finally {
    device.destroy();
  }
}

async function copyBandwidth(device: GPUDevice): Promise<number> {
  device.pushErrorScope("out-of-memory");
  const buffer = () =>
    device.createBuffer({ size: COPIED_BYTES, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
  const [first, second] = [buffer(), buffer()];
  if (await device.popErrorScope())
    throw new Error("The GPU has no room for the two buffers that its speed is measured on.");

  async function timeRoundTrips(count: number): Promise<number> {
    const start = performance.now();
    for (let trip = 0; trip < count; trip++) {
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(first, 0, second, 0, COPIED_BYTES);
      encoder.copyBufferToBuffer(second, 0, first, 0, COPIED_BYTES);
      device.queue.submit([encoder.finish()]);
    }
    await device.queue.onSubmittedWorkDone();
    return performance.now() - start;
  }

  // The first use of a buffer also clears it.
  await timeRoundTrips(1);
  for (let count = 1; count <= 4096; count *= 2) {
    const milliseconds = await timeRoundTrips(count);
    if (milliseconds >= COPY_MILLISECONDS) return (count * 4 * COPIED_BYTES * 1000) / milliseconds;
  }
  throw new Error("The GPU finished its copies impossibly soon. It may have been reset.");
}
