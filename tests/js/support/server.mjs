import { script } from "./scripts.mjs";

/** `await serve({ "/mount/": folder }, { headers })` gives `{ url, close }`: a loopback server with range requests. */
export const { ISOLATION, serve } = await script("server");
