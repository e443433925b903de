import { formatBytes } from "../../format.js";
import { type Listing, shortName } from "../../state/catalogue.js";
import { forget, load, loaded } from "../../state/model.js";

export function ModelRow({ listing }: { listing: Listing }) {
  const { model, cached } = listing;
  const name = shortName(model);
  const isInUse = loaded.value?.options.model === model;
  const verb = isInUse ? "Reload" : cached?.complete ? "Load" : cached ? "Resume" : "Download";
  return (
    <li>
      <p title={model}>
        <strong>
          {name} {isInUse && <span class="tag">in use</span>}
        </strong>
        <small>{describeStorage(listing)}</small>
      </p>
      {cached && (
        <button type="button" class="quiet" aria-label={`Delete ${name}`} onClick={() => forget(model)}>
          Delete
        </button>
      )}
      <button type="button" aria-label={`${verb} ${name}`} onClick={() => load(model)}>
        {verb}
      </button>
    </li>
  );
}

function describeStorage({ bytes = 0, cached }: Listing): string {
  if (!cached) return `${formatBytes(bytes)} to download`;
  return `${formatBytes(cached.bytes)} ${cached.complete ? "cached" : "downloaded so far"}`;
}
