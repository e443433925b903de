// npm run page
//
// Builds the demo into www/dist: static files for any host, which load their models from the Hub.

import { buildPackage } from "./lib/package.js";
import { buildPage } from "./lib/page.js";
import { inProject } from "./lib/paths.js";
import { main } from "./lib/shell.js";

await main(async () => {
  await buildPackage("release");
  await buildPage(inProject("www", "dist"));
  console.log("\nThe page is in www/dist.");
});
