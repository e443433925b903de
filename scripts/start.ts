// npm start [-- --port N]

import { parseArgs } from "node:util";
import { ensureModel, MODEL_NAME } from "./lib/model.js";
import { buildPackage } from "./lib/package.js";
import { inProject } from "./lib/paths.js";
import { serve } from "./lib/server.js";
import { main } from "./lib/shell.js";

await main(async () => {
  const { values } = parseArgs({ options: { port: { type: "string", default: "0" } } });
  const [model] = await Promise.all([ensureModel(), buildPackage("quick")]);
  const page = { "/incipit/": inProject("pkg", "dist"), "/": inProject("www") };
  const { url } = await serve({ [`/models/${MODEL_NAME}/`]: model, ...page }, { port: Number(values.port) });
  console.log(`\nIncipit is running at ${url}/`);
});
