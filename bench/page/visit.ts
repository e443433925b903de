import { visit } from "../lib/visit.js";

Object.assign(globalThis, { visit });
