// npm start [-- [--quick] [--port N]]

import { parseArgs } from "node:util";
import { ensureModel } from "./lib/model.js";
import { buildPackage } from "./lib/package.js";
import { localSite } from "./lib/page.js";
import { inProject } from "./lib/paths.js";
import { ISOLATION, serve } from "./lib/server.js";
import { main } from "./lib/shell.js";

/** The browser keeps a copy of the model for each origin, so the port had better be the same each time. */
const USUAL_PORT = 4455;

await main(async () => {
  const { values } = parseArgs({ options: { quick: { type: "boolean" }, port: { type: "string" } } });
  await Promise.all([ensureModel(), buildPackage(values.quick ? "quick" : "release")]);
  const site = await localSite(inProject("target", "page"));
  const serveAt = (port: number) => serve(site, { port, headers: ISOLATION });
  const { url } = await (values.port ? serveAt(Number(values.port)) : serveAt(USUAL_PORT).catch(() => serveAt(0)));
  console.log(`\nIncipit is running at ${url}/`);
});
