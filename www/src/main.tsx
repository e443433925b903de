import { render } from "preact";
import { App } from "./components/App.js";
import { loadAtStart } from "./state/model.js";

const root = document.getElementById("app");
if (root) render(<App />, root);
void loadAtStart();
