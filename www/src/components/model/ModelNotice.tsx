import { formatBytes } from "../../format.js";
import { FIRST_MODEL, shortName } from "../../state/catalogue.js";
import { isPickerOpen, load, loading, modelError } from "../../state/model.js";
import { Alert } from "../common/Alert.js";
import { LoadProgress } from "./LoadProgress.js";

/** Stands in for the model until there is one: the offer to download it, then the progress. */
export function ModelNotice() {
  if (loading.value) return <LoadProgress />;
  return (
    <div class="notice">
      <p>
        <strong>{shortName(FIRST_MODEL.model)} will run on this device</strong>
        <small>It is downloaded once and kept. What you write never leaves the page.</small>
      </p>
      <button type="button" class="primary" onClick={() => load(FIRST_MODEL.model)}>
        Download {formatBytes(FIRST_MODEL.bytes)}
      </button>
      {!isPickerOpen.value && <Alert message={modelError.value} />}
    </div>
  );
}
