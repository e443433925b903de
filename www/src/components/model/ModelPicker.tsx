import { useSignalEffect } from "@preact/signals";
import { catalogue, refreshCatalogue } from "../../state/catalogue.js";
import { fromFiles } from "../../state/files.js";
import { inspectCatalogue } from "../../state/inspections.js";
import { isPickerOpen, load, loading, loadOptions, modelError } from "../../state/model.js";
import { Alert } from "../common/Alert.js";
import { Dialog } from "../common/Dialog.js";
import { DeviceFacts } from "./DeviceFacts.js";
import { LoadOptions } from "./LoadOptions.js";
import { LoadProgress } from "./LoadProgress.js";
import { ModelRow } from "./ModelRow.js";

export function ModelPicker() {
  return isPickerOpen.value ? <OpenPicker /> : null;
}

function OpenPicker() {
  useSignalEffect(() => {
    // A model that is loading gets the network and the memory to itself.
    if (loading.value) return;
    const options = loadOptions();
    const controller = new AbortController();
    void refreshCatalogue().then(() => inspectCatalogue(options, controller.signal));
    return () => controller.abort();
  });

  function loadNamed(event: SubmitEvent & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    void load(String(new FormData(event.currentTarget).get("model")).trim());
  }

  function loadChosen({ currentTarget: input }: { currentTarget: HTMLInputElement }) {
    if (input.files?.length) void load(fromFiles([...input.files]));
    // Or choosing the same file again would be no change.
    input.value = "";
  }

  return (
    <Dialog title="Model" onClose={() => (isPickerOpen.value = false)}>
      <div class="load-state">
        <LoadProgress />
        <Alert message={modelError.value} />
      </div>
      <DeviceFacts />
      <LoadOptions />
      <ul class="rows models">
        {catalogue.value.map((listing) => (
          <ModelRow key={listing.source} listing={listing} />
        ))}
      </ul>
      <form class="hub-name" onSubmit={loadNamed}>
        <label class="field">
          <span class="hint">A Hugging Face name, or a URL</span>
          <input
            name="model"
            type="text"
            placeholder="owner/repo:Q4_K_M"
            required
            spellcheck={false}
            autocapitalize="off"
            onInput={() => (modelError.value = undefined)}
          />
        </label>
        <button type="submit">Load</button>
      </form>
      <label class="file-chooser">
        Drop a GGUF file or a model’s folder here, or <u>choose files</u>
        <input type="file" class="visually-hidden" multiple onChange={loadChosen} />
      </label>
    </Dialog>
  );
}
