import { formatSpeed } from "../../format.js";
import { shortName } from "../../state/catalogue.js";
import { isPickerOpen, loaded, loading, speed } from "../../state/model.js";

/** Shows what is running, where and how fast, and opens the picker. */
export function ModelButton() {
  const model = loading.value?.source ?? loaded.value?.source;
  const info = loaded.value?.engine.info;
  const state = loading.value ? "loading" : info ? "ready" : "absent";
  return (
    <button
      type="button"
      class={`model-button is-${state}`}
      aria-haspopup="dialog"
      onClick={() => (isPickerOpen.value = true)}
    >
      <span class="visually-hidden">Model: </span>
      <span class="name">{model ? shortName(model) : "Choose a model"}</span>
      {state === "loading" && <span class="detail">loading</span>}
      {state === "ready" && (
        <span class="detail" title={info?.adapter ?? info?.fallbackReason ?? undefined}>
          {info?.backend === "webgpu" ? "WebGPU" : "CPU"}
          {speed.value !== undefined && ` · ${formatSpeed(speed.value)}`}
        </span>
      )}
    </button>
  );
}
