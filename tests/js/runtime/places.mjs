import { sharedChromium } from "../support/chromium.mjs";
import { fixture, realModel } from "../support/paths.mjs";
import { runInDeno, runInNode } from "../support/processes.mjs";

/** Each runtime's way to run a function, and where it finds the models. Chromium lasts as long as the test file. */
export async function places() {
  const newPage = sharedChromium();
  async function runInChromium(body, argument) {
    const page = await newPage();
    return page.run(body, argument).finally(page.close);
  }
  const onDisk = { tiny: fixture("llama"), real: await realModel() };
  return {
    Chromium: { run: runInChromium, tiny: "/fixtures/llama", real: "/model/" },
    Deno: { run: runInDeno, ...onDisk },
    Node: { run: runInNode, ...onDisk },
  };
}
