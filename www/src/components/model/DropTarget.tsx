import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { fromDrop } from "../../state/files.js";
import { isPickerOpen, load, modelError } from "../../state/model.js";

/** Loads the model whose files are dropped anywhere on it. */
export function DropTarget({ children }: { children: ComponentChildren }) {
  const isOver = useSignal(false);

  function onDragOver(event: DragEvent) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    isOver.value = true;
  }

  function onDrop(event: DragEvent) {
    isOver.value = false;
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    isPickerOpen.value = true;
    fromDrop(event.dataTransfer).then(
      load,
      () => (modelError.value = "The folder could not be read. Choose its files."),
    );
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the picker's file input does the same from the keyboard.
    <div
      class={isOver.value ? "page is-drop-target" : "page"}
      onDragOver={onDragOver}
      onDragLeave={() => (isOver.value = false)}
      onDrop={onDrop}
    >
      {children}
    </div>
  );
}
