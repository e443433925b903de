import { chat, view } from "../state/chats.js";
import { Composer } from "./Composer.js";
import { StorageNotice } from "./chats/StorageNotice.js";
import { GhostEditor } from "./editor/GhostEditor.js";
import { Header } from "./Header.js";
import { Margin } from "./margin/Margin.js";
import { DropTarget } from "./model/DropTarget.js";
import { ModelNotice } from "./model/ModelNotice.js";
import { ModelPicker } from "./model/ModelPicker.js";
import { Thread } from "./thread/Thread.js";
import { useFollowGrowth } from "./useFollowGrowth.js";
import { Views } from "./Views.js";
import { Welcome } from "./Welcome.js";

export function App() {
  const isChat = view.value === "chat";
  const isEmpty = chat.value.path.value.length === 0;
  const main = useFollowGrowth(isChat && !isEmpty);
  return (
    <DropTarget>
      <Header />
      <div class={isChat ? "spread" : "spread is-single"}>
        <main ref={main} tabIndex={-1}>
          <Views />
          {!isChat && <GhostEditor />}
          {isChat && (isEmpty ? <Welcome /> : <Thread key={chat.value.id} />)}
          <div class="desk">
            <StorageNotice />
            <ModelNotice />
            {isChat && <Composer />}
          </div>
        </main>
        {isChat && <Margin />}
      </div>
      <ModelPicker />
    </DropTarget>
  );
}
