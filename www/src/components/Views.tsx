import { view } from "../state/chats.js";

export function Views() {
  const tab = (name: typeof view.value, label: string) => (
    <button type="button" class="quiet" aria-current={view.value === name} onClick={() => (view.value = name)}>
      {label}
    </button>
  );
  return (
    <nav class="views" aria-label="Views">
      {tab("chat", "Chat")}
      {tab("editor", "Editor")}
      {view.value === "chat" && (
        <button type="button" class="quiet to-settings" onClick={() => document.getElementById("settings")?.focus()}>
          Settings
        </button>
      )}
      <a href="./benchmark.html">Benchmark</a>
    </nav>
  );
}
