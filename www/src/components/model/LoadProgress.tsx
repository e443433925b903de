import { formatBytes } from "../../format.js";
import { shortName } from "../../state/catalogue.js";
import { cancelLoading, loading } from "../../state/model.js";

export function LoadProgress() {
  if (!loading.value) return null;
  const { source, progress } = loading.value;
  const task = `${progress?.phase === "download" ? "Downloading" : "Loading"} ${shortName(source)}`;
  return (
    <div class="notice">
      <p>
        <strong>{task}</strong>
        <small>
          {progress ? `${formatBytes(progress.loaded)} of ${formatBytes(progress.total)}` : "Finding its files"}
        </small>
      </p>
      <button type="button" onClick={cancelLoading}>
        Cancel
      </button>
      {progress ? (
        <progress aria-label={task} value={progress.loaded} max={progress.total} />
      ) : (
        <progress aria-label={task} />
      )}
    </div>
  );
}
