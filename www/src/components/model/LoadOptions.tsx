import { shortName } from "../../state/catalogue.js";
import { hasPendingOptions, load, loaded, loading } from "../../state/model.js";
import { page, updatePage } from "../../state/page.js";
import { Segmented } from "../common/Segmented.js";

export function LoadOptions() {
  const source = loaded.value?.source;
  return (
    <>
      <div class="load-options">
        <span class="hint">Run on</span>
        <Segmented
          label="Run on"
          names={{ auto: "Auto", webgpu: "WebGPU", cpu: "CPU" }}
          value={page.value.backend}
          onChange={(backend) => updatePage({ backend })}
        />
        <span class="hint">Weights</span>
        <Segmented
          label="Weights"
          names={{ q8_0: "8-bit", q4_0: "4-bit", stored: "As stored" }}
          value={page.value.weights}
          onChange={(weights) => updatePage({ weights })}
        />
      </div>
      <p class="hint">“Weights” shrinks 16-bit and 32-bit models as they load. A quantized GGUF stays as it is.</p>
      {source && hasPendingOptions.value && !loading.value && (
        <div class="notice" role="status">
          <p>Not applied yet. {shortName(source)} still runs as it was loaded.</p>
          <button type="button" class="primary" onClick={() => load(source)}>
            Apply
          </button>
        </div>
      )}
    </>
  );
}
