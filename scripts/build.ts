// npm run build [-- --quick]

import { parseArgs } from "node:util";
import { buildPackage } from "./lib/package.js";
import { main } from "./lib/shell.js";

await main(async () => {
  const { values } = parseArgs({ options: { quick: { type: "boolean" } } });
  await buildPackage(values.quick ? "quick" : "release");
});
