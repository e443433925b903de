import { formatCount } from "../../format.js";
import { isSaving, unreadableCount } from "../../state/storage.js";

export function StorageNotice() {
  const unreadable = unreadableCount.value;
  if (isSaving.value && unreadable === 0) return null;
  return (
    <p class="alert" role="alert">
      {isSaving.value
        ? `This page left ${formatCount(unreadable, "stored record")} unopened: damaged, or saved by a newer version.`
        : "The browser’s storage is full or turned off, so a reload will lose your latest changes."}
    </p>
  );
}
