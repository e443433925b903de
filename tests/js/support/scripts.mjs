// The set-up code of `npm test`, so that a test file also runs by itself under `node --test`.

import { tsImport } from "tsx/esm/api";

/** Imports a module of `scripts/lib`. */
export const script = (name) => tsImport(`../../../scripts/lib/${name}.ts`, import.meta.url);
