import { render } from "preact";
import { Benchmark } from "./Benchmark.js";
import { suggestShapes } from "./state.js";

const root = document.getElementById("app");
if (root) render(<Benchmark />, root);
void suggestShapes();
