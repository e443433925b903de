import type { EngineInfo } from "incipit";
import { formatCount, formatSpeed } from "../../format.js";
import { shortName } from "../../state/catalogue.js";
import { loaded, speed } from "../../state/model.js";

/** Where the model runs, why there, and what this device has measured. */
export function DeviceFacts() {
  if (!loaded.value) return null;
  const { engine, source, origin } = loaded.value;
  const { backend, adapter, threads, contextLength, fallbackReason, cached, kernels } = engine.info;
  const place = backend === "cpu" ? `the CPU, with ${formatCount(threads, "thread")}` : `WebGPU (${adapter})`;
  return (
    <section class="device" aria-label="This device">
      <strong>
        {shortName(source)} runs on {place}
      </strong>
      {origin.backend === "cpu" && <small>You chose the CPU under “Run on”.</small>}
      {fallbackReason && <small>Why the CPU: {fallbackReason}</small>}
      {backend === "cpu" && !crossOriginIsolated && (
        <small>This page is not cross-origin isolated, which more threads would need.</small>
      )}
      {!cached && typeof source === "string" && (
        <small>The browser could not store the model, so it will be downloaded again.</small>
      )}
      <small>
        Its context holds {contextLength.toLocaleString("en")} tokens.{" "}
        {speed.value !== undefined && `The last reply ran at ${formatSpeed(speed.value)}. `}
        <a href="./benchmark.html">Measure this device</a>
      </small>
      {kernels.length > 0 && <Kernels kernels={kernels} />}
    </section>
  );
}

function Kernels({ kernels }: Pick<EngineInfo, "kernels">) {
  return (
    <details class="hint">
      <summary>What this GPU measured</summary>
      <ul>
        {kernels.map(({ kernel, variant, times }) => (
          <li key={kernel}>
            <strong>{kernel}</strong> uses {variant}:{" "}
            {times.map((time) => `${time.variant} ${formatTime(time.milliseconds)}`).join(", ") || "not measured"}
          </li>
        ))}
      </ul>
    </details>
  );
}

function formatTime(milliseconds: number | null): string {
  return milliseconds === null ? "failed" : `${milliseconds.toFixed(2)} ms`;
}
