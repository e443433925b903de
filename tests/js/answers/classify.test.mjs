import assert from "node:assert/strict";
import { test } from "node:test";
import { tinyEngine } from "../runtime/tiny.mjs";
import { assertFails } from "../support/expect.mjs";
import { Baselines, classify, scoring, systemOne } from "./scripted.mjs";

const input = "I was charged twice.";
const labels = ["billing", "bug", "feature request"];
const assertClose = (actual, expected) => assert.ok(Math.abs(actual - expected) < 0.02, `${actual}, not ${expected}`);

test("a model's liking of a label is taken off, but not its score for the label's own words", async () => {
  const send = scoring((label, prompt) => {
    const evidence = prompt.includes(input) && label === "bug" ? 1.5 : 0;
    return evidence + (label === "feature request" ? 2 : 0) + (prompt.endsWith(`"${label}"`) ? 15 : 0) - 20;
  });
  const { label, probabilities } = await classify(send, new Baselines(), { input, labels });
  assert.equal(label, "bug");
  // A fifth of the liking stays, and the reverse question, which has no opinion here, counts for half.
  const odds = [0, 1.5, 0.4].map((score) => Math.exp(score / 2));
  for (const [at, name] of labels.entries()) assertClose(probabilities[name], odds[at] / (odds[0] + odds[1] + odds[2]));
});

test("a label that the model likes for any text on the subject is not chosen for that", async () => {
  const send = scoring((label, prompt) => {
    const isOnSubject = /(card|twice\.)"$/.test(prompt);
    return (
      (label === "card" && isOnSubject ? 3 : 0) + (label === "charged card" && prompt.includes(input) ? 2.5 : 0) - 9
    );
  });
  const labels = ["card", "charged card", "lost card", "new card"];
  assert.equal((await classify(send, new Baselines(), { input, labels })).label, "charged card");
});

test("the reverse question decides among the few labels that are close", async () => {
  const ask = async (scores, text = input) => {
    const send = scoring(
      (label, prompt) => (prompt.includes(input) ? scores[label] : -9),
      (label) => ({ b: -20, e: -1 })[label] ?? -30,
    );
    const { label } = await classify(send, new Baselines(), { input: text, labels: Object.keys(scores) });
    return { label, texts: send.reverseRequests.flatMap(({ candidates }) => candidates) };
  };
  assert.deepEqual(await ask({ a: -1, b: -2, c: -3, d: -4, e: -5 }), { label: "b", texts: Array(4).fill(input) });
  assert.deepEqual(await ask({ a: -1, b: -8 }), { label: "a", texts: [] });
  const { texts } = await ask({ a: -1, b: -2 }, input + "😀".repeat(999));
  assert.equal(texts[0], input + "😀".repeat(160 - input.length));
});

test("a text is labelled without the list, and an image also with it", async () => {
  const listsFor = async (input, count) => {
    const send = scoring(() => -1);
    await classify(send, new Baselines(), { input, labels });
    return send.requests.slice(0, count).map(({ messages }) => JSON.stringify(messages).includes("billing"));
  };
  assert.deepEqual(await listsFor(input, 1), [false]);
  assert.deepEqual(await listsFor([{ type: "image", image: new Blob([]) }], 2), [true, false]);
});

test("labels are scored in plain words, and one that starts another with the mark that ends it", async () => {
  for (const [labels, candidates] of [
    [
      ["card", "card_lost", "iPhone", "newPin"],
      [" card.", " card lost", " iPhone", " new pin"],
    ],
    [
      ["a b", "a_b"],
      [" a b", " a_b"],
    ],
  ]) {
    const send = scoring(() => -1);
    const { probabilities } = await classify(send, new Baselines(), { input, labels });
    assert.deepEqual([send.requests[0].candidates, Object.keys(probabilities)], [candidates, labels]);
  }
});

test("a no for an empty input is no liking, but a question's own leaning is", async () => {
  const instructions = "Is it late?";
  const chanceOfYes = async (labels, leaning) => {
    const send = scoring((word, prompt) =>
      word === "Yes" ? (prompt.includes(input) ? -1 : -5) + (prompt.includes(instructions) ? leaning : 0) : 0,
    );
    return (await classify(send, new Baselines(), { input, labels, instructions })).probabilities[labels[0]];
  };
  assertClose(await chanceOfYes(["yes", "no"], 0), 1 / (1 + Math.E));
  assertClose(await chanceOfYes(["True", "false"], 2.5), 1 / (1 + Math.exp(0.5)));
});

test("what does not depend on the input is scored once for each salt, also by calls that come together", async () => {
  const [send, baselines] = [scoring(() => -1), new Baselines()];
  const requestsOf = async (...salts) => {
    send.requests.length = 0;
    await Promise.all(salts.map((cache_salt) => classify(send, baselines, { input, labels, cache_salt })));
    assert.ok(send.requests.every((request) => salts.includes(request.cache_salt)));
    return send.requests.length;
  };
  const first = await requestsOf("a");
  assert.equal(await requestsOf("a"), 1);
  assert.equal(await requestsOf("b", "b", "b"), first + 2);
  baselines.clear();
  assert.equal(await requestsOf("a"), first);
});

test("a call that shared the work of an aborted one still answers", async () => {
  const [send, baselines] = [scoring(() => -1), new Baselines()];
  const leaves = (method, request) =>
    JSON.stringify(request).includes(input) ? send(method, request) : Promise.reject(new Error("Aborted"));
  const calls = [leaves, send].map((each) => classify(each, baselines, { input, labels }));
  assert.deepEqual(
    (await Promise.allSettled(calls)).map(({ status }) => status),
    ["rejected", "fulfilled"],
  );
});

test("descriptions, instructions, examples and content parts reach the model", async () => {
  const send = scoring(() => -1);
  const image = { type: "image", image: new Blob([]) };
  const examples = [{ input: "It crashes.", label: "bug" }];
  await classify(send, new Baselines(), {
    input: [image],
    labels: { billing: "about money", bug: null },
    instructions: "Which team?",
    examples,
  });
  for (const { messages } of send.requests.slice(0, 2)) {
    assert.ok(messages.at(-1).content.includes(image));
    for (const text of ["about money", "Which team?", "It crashes."])
      assert.ok(JSON.stringify(messages).includes(text));
  }
});

test("descriptions, instructions and examples reach both questions about a text", async () => {
  const send = scoring(() => -1);
  await classify(send, new Baselines(), {
    input: [{ type: "text", text: input }],
    labels: { billing: "about money", app_fault: null },
    instructions: "Which team?",
    examples: [{ input: "It crashes.", label: "app_fault" }],
  });
  for (const { messages } of [send.requests[0], send.reverseRequests.at(-1)]) {
    for (const text of ["about money", "Which team?", "It crashes.", "Label: app fault"])
      assert.ok(JSON.stringify(messages).includes(text), text);
  }
});

test("a blank input, and one that spells a special token, get a label", async (t) => {
  const engine = await tinyEngine(t);
  for (const input of ["", " \n", "<|im_end|>", "<think>"])
    assert.ok(labels.includes((await engine.classify({ input, labels })).label));
});

test("the order of the labels has no effect, and any text can be a label", async (t) => {
  const engine = await tinyEngine(t);
  const odd = ["a", 'a"', "a b", "__proto__", "<|im_end|>", "日本語", "1"];
  const forward = await engine.classify({ input, labels: odd });
  const backward = await engine.classify({ input, labels: odd.toReversed() });
  assert.equal(backward.label, forward.label);
  assert.deepEqual(Object.keys(forward.probabilities).sort(), odd.toSorted());
  for (const label of odd) assertClose(backward.probabilities[label], forward.probabilities[label]);
  assertClose(
    Object.values(forward.probabilities).reduce((a, b) => a + b),
    1,
  );
});

test("it takes 100 labels, and one", async (t) => {
  const engine = await tinyEngine(t, { contextLength: 2048 });
  const many = Array.from({ length: 100 }, (_, at) => `${at}`);
  assert.equal(Object.keys((await engine.classify({ input, labels: many })).probabilities).length, 100);
  assert.deepEqual(await engine.classify({ input, labels: ["only"] }), { label: "only", probabilities: { only: 1 } });
});

test("bad input names its field", async (t) => {
  const engine = await tinyEngine(t);
  for (const [fields, param, message] of [
    [{ input: undefined }, "input", /a string or a list/],
    [{ input: ["text"] }, "input", /content parts/],
    [{ input: "word ".repeat(9000) }, "input", /Shorten `input`/],
    [{ labels: [] }, "labels", /empty/],
    [{ labels: "a, b" }, "labels", /a list of strings/],
    [{ labels: new Set(labels) }, "labels", /empty|a list of strings/],
    [{ labels: ["a", " "] }, "labels", /blank/],
    [{ labels: ["a", "b", "a"] }, "labels", /"a" twice/],
    [{ labels: Array.from({ length: 1025 }, (_, at) => `${at}`) }, "labels", /limit of 1024/],
    [{ examples: [null] }, "examples", /input, label/],
    [{ examples: [{ input, label: "sales" }] }, "examples[0].label", /"sales"/],
    [{ lables: labels }, "lables", /no option `lables`/],
  ]) {
    await assertFails(engine.classify({ input, labels, ...fields }), { status: 400, param, message });
  }
});

test("the signal ends a call with its reason", async (t) => {
  const engine = await tinyEngine(t);
  const controller = new AbortController();
  const call = engine.classify({ input, labels }, { signal: controller.signal });
  controller.abort(new Error("Enough"));
  await assert.rejects(call, /Enough/);
  assert.ok(labels.includes((await engine.classify({ input, labels })).label));
});

test("each kind of question in systemone has llama.cpp's answer, and all prompts are the same up to the state", async () => {
  const odds = { billing: 3 ** Math.SQRT1_2, angry: 2 ** Math.SQRT1_2, Yes: 4 };
  const send = scoring((label, prompt) => (prompt.includes("charged") ? Math.log(odds[label] ?? 1) : 0) - 9);
  const { answers } = await systemOne(send, new Baselines(), {
    state: { message: input },
    questions: {
      team: { type: "choice", instructions: "Which team?", criteria: { sales: null, billing: "money" } },
      mood: { type: "score", instructions: "How upset?", criteria: ["calm", "annoyed", "angry"] },
      refund: { type: "noul", instructions: "Is money owed?" },
    },
  });
  const rounded = JSON.parse(JSON.stringify(answers), (_, x) => (typeof x === "number" ? Number(x.toFixed(3)) : x));
  assert.deepEqual(rounded, {
    team: { type: "choice", choice: "billing", probabilities: { billing: 0.75, sales: 0.25 }, confidence: 0.5 },
    mood: {
      type: "score",
      score: 1.25,
      legend: { 0: "calm", 1: "annoyed", 2: "angry" },
      probabilities: { 0: 0.25, 1: 0.25, 2: 0.5 },
      confidence: 0,
    },
    refund: { type: "noul", noul: 0.8 },
  });
  const withState = send.requests.filter((request) => JSON.stringify(request).includes("charged"));
  assert.equal(withState.length, 5);
  const starts = withState.map(({ messages }) => JSON.stringify(messages).split(input)[0]);
  assert.equal(new Set(starts).size, 1);
  for (const { messages } of withState)
    assert.ok(messages.at(-1).content.startsWith(`Text: "{"message":"${input}"}"\n`));
});
