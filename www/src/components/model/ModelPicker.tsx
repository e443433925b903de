import { catalogue } from "../../state/catalogue.js";
import { backend, isPickerOpen, load, modelError, weights } from "../../state/model.js";
import { Alert } from "../common/Alert.js";
import { Dialog } from "../common/Dialog.js";
import { Segmented } from "../common/Segmented.js";
import { LoadProgress } from "./LoadProgress.js";
import { ModelRow } from "./ModelRow.js";

export function ModelPicker() {
  if (!isPickerOpen.value) return null;

  function loadNamed(event: SubmitEvent & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    void load(String(new FormData(event.currentTarget).get("model")).trim());
  }

  function loadChosen({ currentTarget: input }: { currentTarget: HTMLInputElement }) {
    if (input.files?.length) void load([...input.files]);
    // Or choosing the same file again would be no change.
    input.value = "";
  }

  return (
    <Dialog title="Model" onClose={() => (isPickerOpen.value = false)}>
      <LoadProgress />
      <Alert message={modelError.value} />
      <ul class="models">
        {catalogue.value.map((listing) => (
          <ModelRow key={listing.model} listing={listing} />
        ))}
      </ul>
      <form class="hub-name" onSubmit={loadNamed}>
        <label class="field">
          <span class="hint">A Hugging Face name, or a URL</span>
          <input
            name="model"
            type="text"
            placeholder="owner/repo/file.gguf"
            required
            spellcheck={false}
            autocapitalize="off"
          />
        </label>
        <button type="submit">Load</button>
      </form>
      <label class="file-chooser">
        Drop a GGUF file here, or <u>choose one</u>
        <input type="file" class="visually-hidden" multiple onChange={loadChosen} />
      </label>
      <div class="load-options">
        <span class="hint">Run on</span>
        <Segmented label="Run on" choice={backend} names={{ auto: "Auto", webgpu: "WebGPU", cpu: "CPU" }} />
        <span class="hint">Weights</span>
        <Segmented label="Weights" choice={weights} names={{ q8_0: "8-bit", q4_0: "4-bit", stored: "As stored" }} />
      </div>
    </Dialog>
  );
}
