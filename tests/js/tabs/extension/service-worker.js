// Serves both as a page's service worker and as an extension's.

import * as incipit from "./incipit/index.js";

globalThis.incipit = incipit;

let engine;
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => {
  if (!new URL(event.request.url).pathname.startsWith("/v1/")) return;
  engine ??= incipit.createEngine({ model: "/fixtures/llama" });
  event.respondWith(engine.then(({ fetch }) => fetch(event.request)));
});
