import { loaded } from "../state/model.js";
import { turns } from "../state/thread.js";
import { Composer } from "./Composer.js";
import { Header } from "./Header.js";
import { Margin } from "./margin/Margin.js";
import { DropTarget } from "./model/DropTarget.js";
import { ModelNotice } from "./model/ModelNotice.js";
import { ModelPicker } from "./model/ModelPicker.js";
import { Thread } from "./thread/Thread.js";
import { useFollowGrowth } from "./useFollowGrowth.js";
import { Welcome } from "./Welcome.js";

export function App() {
  const isEmpty = turns.value.length === 0;
  const main = useFollowGrowth(!isEmpty);
  return (
    <DropTarget>
      <Header />
      <div class="spread">
        <main ref={main} class={isEmpty ? "is-empty" : undefined}>
          {isEmpty ? <Welcome /> : <Thread />}
          <div class="desk">
            {!loaded.value && <ModelNotice />}
            <Composer />
          </div>
        </main>
        <Margin />
      </div>
      <ModelPicker />
    </DropTarget>
  );
}
