// A program written against the docs of version 0.1.0. If it fails, users' programs do: mend the product, not this file.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { createEngine, deleteCachedModel, IncipitError, listCachedModels, renderPrompt } from "incipit";
import { faultyServer, under } from "../source/faulty-server.mjs";
import { collect, contentOf } from "../support/expect.mjs";
import { temporaryFolder } from "../support/folders.mjs";
import { fixture, inProject } from "../support/paths.mjs";

const TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ eos_token }}";
const user = { role: "user", content: "Hello" };
const short = { messages: [user], temperature: 0, max_tokens: 3 };

const engine = await createEngine({ model: fixture("qwen3"), backend: "cpu" });
after(() => engine.dispose());
const chat = (fields) => engine.chat.completions.create({ ...short, ...fields });
const answer = async (fields) => (await chat({ max_tokens: 60, reasoning_effort: "none", ...fields })).choices[0];

const FILES = {};
for (const name of await readdir(fixture("llama"))) FILES[name] = await readFile(fixture("llama", name));

/** Checks the `typeof` of each field, given by its path. */
function assertShape(value, types) {
  const typeAt = (path) => typeof path.split(".").reduce((inner, key) => inner?.[key], value);
  assert.deepEqual(Object.fromEntries(Object.keys(types).map((path) => [path, typeAt(path)])), types);
}

test("the files that the docs name are in the package", async () => {
  for (const file of ["index.js", "index.d.ts", "worker.js", "incipit.wasm", "cli.js"]) {
    assert.ok((await stat(inProject("pkg", "dist", file))).size > 0, file);
  }
  const { default: manifest } = await import("incipit/package.json", { with: { type: "json" } });
  assert.equal(manifest.bin.incipit, "pkg/dist/cli.js");
});

test("createEngine takes every option, and the cache lists and deletes what it loaded", async (t) => {
  process.env.INCIPIT_CACHE = await temporaryFolder(t);
  const { url: hubUrl } = await faultyServer(t, under("/a/b/resolve/v2", FILES));
  const progress = [];
  const loaded = await createEngine({
    ...{ model: "a/b", revision: "v2", hubUrl: new URL(hubUrl), token: "hf_x" },
    ...{ backend: "cpu", contextLength: 64, quantize: "q8_0", chatTemplate: TEMPLATE, worker: false },
    ...{ onProgress: (event) => progress.push(event), signal: new AbortController().signal },
  });
  const { model, architecture, backend, adapter, contextLength } = loaded.info;
  assert.deepEqual([model, architecture, backend, adapter, contextLength], ["a/b", "llama", "cpu", null, 64]);
  assert.deepEqual([...new Set(progress.map(({ phase }) => phase))], ["download", "load"]);
  assert.equal(progress.at(-1).loaded, progress.at(-1).total);
  assert.match((await loaded.render({ messages: [user] })).text, /^user: Hello\n/);
  await loaded[Symbol.asyncDispose]();
  await assert.rejects(loaded.chat.completions.create(short), { code: "engine_disposed", status: 503 });

  const [cached] = await listCachedModels();
  assert.deepEqual([cached.model, cached.revision, cached.hubUrl, cached.complete], ["a/b", "v2", hubUrl, true]);
  assert.ok(cached.bytes > FILES["model.safetensors"].length);
  assert.equal(await deleteCachedModel("a/b", { revision: "v2", hubUrl }), true);
});

test("a model is a URL, a File or an array of Files", async (t) => {
  process.env.INCIPIT_CACHE = await temporaryFolder(t);
  const { url } = await faultyServer(t, under("/m", FILES));
  const gguf = new File([await readFile(fixture("gguf", "llama.gguf"))], "llama.gguf");
  const files = Object.entries(FILES).map(([name, bytes]) => new File([bytes], name));
  for (const model of [new URL(`${url}/m`), gguf, files]) {
    const loaded = await createEngine({ model, backend: "cpu" });
    assert.equal(loaded.info.architecture, "llama");
    await loaded.dispose();
  }
});

test("a request takes every field of sampling, and a reply has every count", async () => {
  const reply = await chat({
    ...{ model: "any", user: "me", metadata: {}, n: 2, seed: 1, ignore_eos: true, logit_bias: { 5: -100 } },
    ...{ temperature: 0.8, min_p: 0.01, top_k: 40, top_p: 0.9, extra_body: { repetition_penalty: 1.1 } },
    ...{ presence_penalty: 0.1, frequency_penalty: 0.1, logprobs: true, top_logprobs: 2 },
    ...{ max_tokens: null, max_completion_tokens: 3, stop: ["never said"], include_stop_str_in_output: true },
    ...{ chat_template_kwargs: { enable_thinking: false }, truncation: "auto", thinking_token_budget: 4 },
    messages: [{ role: "developer", content: [{ type: "text", text: "Be brief." }] }, user],
  });
  const { object, choices, usage, incipit } = reply;
  assert.deepEqual([object, choices.length, usage.completion_tokens], ["chat.completion", 2, 6]);
  assert.deepEqual([choices[1].index, choices[1].finish_reason, choices[1].message.role], [1, "length", "assistant"]);
  assert.deepEqual([incipit.stop_cause, incipit.dropped_messages, incipit.constraint_scope], ["max_tokens", 0, null]);
  assertShape(reply, {
    id: "string",
    created: "number",
    model: "string",
    "choices.0.logprobs.content.0.top_logprobs.1.logprob": "number",
    "usage.prompt_tokens": "number",
    "usage.total_tokens": "number",
    "usage.prompt_tokens_details.cached_tokens": "number",
    "usage.completion_tokens_details.reasoning_tokens": "number",
    "incipit.forward_passes": "number",
    "incipit.prefill_ms": "number",
    "incipit.decode_ms": "number",
  });
});

test("a stream has the text of the whole reply, and ends with its counts", async () => {
  const chunks = await collect(await chat({ stream: true, stream_options: { include_usage: true } }));
  assert.equal(contentOf(chunks), (await chat()).choices[0].message.content);
  assertShape(chunks.at(-1), { "usage.total_tokens": "number", "incipit.stop_cause": "string" });
});

test("every way to give a prefix gives the same prompt", async () => {
  const ending = (flags) => ({ messages: [user, { role: "assistant", content: "The sky", ...flags }] });
  const { text, tokens } = await engine.render(ending({ prefix: true }));
  assert.ok(text.endsWith("The sky") && tokens.every(Number.isInteger));
  for (const fields of [
    ending(),
    ending({ partial: true }),
    { ...ending(), continue_final_message: true, add_generation_prompt: false },
    { ...ending(), continue_final_message: "content" },
    { messages: [user], prefix: "The sky" },
    { messages: [user], response_prefix: "The sky" },
  ]) {
    assert.equal((await engine.render(fields)).text, text);
  }
  assert.match((await chat({ ...ending(), echo: true, token_healing: false })).choices[0].message.content, /^The sky/);
  assert.ok(!(await engine.render(ending({ prefix: false }))).text.endsWith("The sky"));
  const thought = await chat({ messages: [user, { role: "assistant", content: "<think>\nSo" }], ignore_eos: true });
  assertShape(thought, { "choices.0.message.reasoning_content": "string" });
});

test("every way to give a constraint holds", async () => {
  const schema = { const: 7 };
  const tag = { type: "structural_tag", format: { type: "const_string", value: "7" } };
  const kinds = { regex: "7", choice: ["7"], grammar: 'root ::= "7"' };
  for (const fields of [
    { response_format: { type: "json_schema", json_schema: { name: "n", schema } }, schema_in_prompt: true },
    { response_format: { type: "json_object", schema }, constraint_scope: "answer" },
    { structured_outputs: { json: schema }, constraint_scope: "continuation" },
    { guided_json: schema },
    { response_format: tag },
    { structured_outputs: { structural_tag: tag } },
    { structural_tag: tag },
    ...Object.entries(kinds).flatMap(([kind, value]) => [
      { response_format: { type: kind, [kind]: value } },
      { response_format: { type: `vllm_${kind}`, [kind]: value } },
      { structured_outputs: { [kind]: value } },
      { [`guided_${kind}`]: value },
    ]),
  ]) {
    assert.equal((await answer(fields)).message.content.trim(), "7", JSON.stringify(fields));
  }
});

test("a tool is called", async () => {
  const parameters = { type: "object", properties: { city: { const: "Oslo" } }, required: ["city"] };
  const tools = [{ type: "function", function: { name: "weather", parameters } }];
  const fields = { tools, tool_choice: "required", parallel_tool_calls: false, max_tokens: 150 };
  const { message, finish_reason } = await answer(fields);
  const [{ type, function: call }] = message.tool_calls;
  assert.deepEqual([finish_reason, type, call.name], ["tool_calls", "function", "weather"]);
  assert.deepEqual(JSON.parse(call.arguments), { city: "Oslo" });
});

test("candidates are scored, raw text is continued, and a template is rendered", async () => {
  const scores = await engine.chat.score({ messages: [user], candidates: ["Yes", "No"] });
  assertShape(scores, { "0.text": "string", "0.logprob": "number", "1.probability": "number" });
  for (const prompt of ["The sky", [5, 6, 7]]) {
    const reply = await engine.completions.create({ prompt, max_tokens: 2, ignore_eos: true });
    assertShape(reply, { "choices.0.text": "string", "usage.completion_tokens": "number" });
  }
  const options = { chatTemplate: TEMPLATE, bosToken: "<s>", eosToken: "</s>", now: new Date() };
  assert.equal(await renderPrompt({ messages: [user] }, options), "user: Hello\n</s>");
});

test("a failure is an IncipitError with its fields, and an abort has its reason", async () => {
  const type = "invalid_request_error";
  await assert.rejects(chat({ temperature: 3 }), IncipitError);
  await assert.rejects(chat({ temperature: 3 }), { status: 400, type, code: "invalid_request", param: "temperature" });
  await assert.rejects(chat({ temprature: 1 }), { code: "unknown_parameter" });
  await assert.rejects(chat({ guided_regex: "(" }), { code: "invalid_constraint" });
  await assert.rejects(chat({ guided_json: { type: "object" }, prefix: "no" }), { code: "prefix_mismatch" });
  await assert.rejects(chat({ prefix: "word ".repeat(5000) }), { code: "context_length_exceeded" });
  await assert.rejects(createEngine({ model: "./no such model" }), { status: 404, code: "model_not_found" });
  await assert.rejects(
    engine.chat.completions.create(short, { signal: AbortSignal.abort(new RangeError()) }),
    RangeError,
  );
});

test("engine.fetch has its routes, under any base path", async () => {
  const call = (path, body) =>
    engine.fetch(`http://incipit/any/v1${path}`, body && { method: "POST", body: JSON.stringify(body) });
  const json = async (...args) => (await call(...args)).json();
  assert.equal((await json("/chat/completions", short)).object, "chat.completion");
  assert.equal((await json("/completions", { prompt: "The", max_tokens: 1 })).object, "text_completion");
  assert.match(await (await call("/chat/completions", { ...short, stream: true })).text(), /data: \[DONE\]\n\n$/);
  const [{ id }] = (await json("/models")).data;
  assert.equal((await json(`/models/${encodeURIComponent(id)}`)).id, engine.info.model);
  assertShape(await json("/chat/completions", {}), { "error.message": "string", "error.code": "string" });
  assert.equal((await json("/nothing")).error.code, "not_found");
  assert.equal((await json("/chat/completions")).error.code, "method_not_allowed");
});

test("incipit serve takes every flag", async (t) => {
  const { url: hubUrl } = await faultyServer(t, under("/a/b/resolve/v2", FILES));
  const folder = await temporaryFolder(t, { "chat.jinja": TEMPLATE });
  const flags = {
    ...{ host: "127.0.0.1", port: 0, "api-key": "key", cors: "http://app.example", backend: "cpu" },
    ...{ "context-length": 64, quantize: "q4_0", "chat-template": join(folder, "chat.jinja") },
    ...{ revision: "v2", "hub-url": hubUrl, token: "hf_x" },
  };
  const args = ["serve", "a/b", ...Object.entries(flags).flatMap(([name, value]) => [`--${name}`, `${value}`])];
  const env = { ...process.env, INCIPIT_CACHE: folder };
  const server = spawn(process.execPath, [inProject("pkg", "dist", "cli.js"), ...args], { env });
  t.after(() => server.kill("SIGKILL"));
  const ended = once(server, "close");
  const [url] = /http:\S+\/v1/.exec(await Promise.race([once(server.stdout, "data"), ended]));

  const post = (headers) => fetch(`${url}/chat/completions`, { method: "POST", headers, body: JSON.stringify(short) });
  assert.equal((await post({})).status, 401);
  assert.equal((await post({ Authorization: "Bearer key", Origin: "http://other.example" })).status, 403);
  const reply = await post({ Authorization: "Bearer key", Origin: "http://app.example" });
  assert.equal((await reply.json()).model, "a/b");
  server.kill("SIGTERM");
  assert.deepEqual(await ended, [0, null]);
});
