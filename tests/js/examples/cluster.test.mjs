// Two servers behind nginx, of which one is killed in mid-stream.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { freePort, serve } from "../http/command.mjs";
import { temporaryFolder } from "../support/folders.mjs";
import { inProject, realModel } from "../support/paths.mjs";
import { script } from "../support/scripts.mjs";

const nginx = await (await script("tools")).ensureNginx();
const KEY = "choose-a-key";
const QUESTION = "Why is the sky blue? Answer in one sentence.";

/** Runs the example's configuration, with other ports, until the test ends. */
async function startProxy(t, servers) {
  const ports = { 8000: await freePort(), 8001: new URL(servers[0].url).port, 8002: new URL(servers[1].url).port };
  const written = await readFile(inProject("examples", "cluster", "nginx.conf"), "utf8");
  const cwd = await temporaryFolder(t, { "nginx.conf": written.replace(/(?<=:)800[012]\b/g, (port) => ports[port]) });
  // Started by root, nginx would change to a user that a container may not have.
  const user = process.getuid?.() === 0 ? ["-g", "user root;"] : [];
  const proxy = spawn(nginx, ["-p", ".", "-e", "stderr", "-c", "nginx.conf", ...user], { cwd });
  t.after(() => proxy.kill("SIGTERM"));
  const complaints = text(proxy.stderr);
  const url = `http://127.0.0.1:${ports[8000]}/v1`;
  while (!(await fetch(`${url}/models`).catch(() => undefined))) {
    if (proxy.exitCode !== null) assert.fail(await complaints);
    await setTimeout(50);
  }
  return url;
}

test("a conversation stays on one server, and its answer is finished by the other", async (t) => {
  const args = ["serve", await realModel(), "--backend", "cpu", "--threads", "1", "--port", "0", "--api-key", KEY];
  const servers = await Promise.all([serve(t, args), serve(t, args)]);
  const url = await startProxy(t, servers);

  const serverOf = async (conversation) => {
    const headers = { authorization: `Bearer ${KEY}`, "x-conversation-id": conversation };
    const address = (await fetch(`${url}/models`, { headers })).headers.get("x-served-by");
    return servers.findIndex((server) => new URL(server.url).host === address);
  };
  const conversations = Array.from({ length: 40 }, (_, index) => `conversation-${index}`);
  const places = await Promise.all(conversations.map(serverOf));
  assert.deepEqual(new Set(places), new Set([0, 1]));
  assert.deepEqual(await Promise.all(conversations.map(serverOf)), places);

  const doomed = servers[places[0]];
  const request = { messages: [{ role: "user", content: QUESTION }], temperature: 0 };
  const uncut = await (await doomed.chat(request, { headers: { "x-api-key": KEY } })).json();

  const env = { ...process.env, INCIPIT_URL: url, INCIPIT_API_KEY: KEY };
  const program = ["--import", "tsx", inProject("examples", "cluster", "client.ts"), QUESTION, conversations[0]];
  const client = spawn(process.execPath, program, { cwd: inProject(), env });
  t.after(() => client.kill());
  let printed = "";
  client.stdout.on("data", (piece) => {
    printed += piece;
    if (printed.length > 20) doomed.child.kill("SIGKILL");
  });
  const [notes, [code]] = await Promise.all([text(client.stderr), once(client, "close")]);

  const answer = uncut.choices[0].message.content;
  assert.deepEqual([printed, code], [`${answer}\n`, 0], notes);
  const cutAt = Number(/resuming after (\d+)/.exec(notes)?.[1]);
  assert.ok(cutAt > 20 && cutAt < answer.length, notes);
  t.diagnostic(`resumed after ${cutAt} of ${answer.length} characters`);
});
