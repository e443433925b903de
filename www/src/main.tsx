import { render } from "preact";
import { App } from "./components/App.js";
import { ignoreSecondClicks, keepFocus, stopOnEscape } from "./input.js";
import { loadAtStart } from "./state/model.js";
import { restore } from "./state/storage.js";

await restore();
const root = document.getElementById("app");
if (root) render(<App />, root);
ignoreSecondClicks();
keepFocus();
stopOnEscape();
void loadAtStart();
