// A model with random weights writes under regexes, choices, grammars and tags.

import { test } from "node:test";
import { checkReplies } from "./replies.mjs";

const patterns = [
  /\d{3}-\w{2,5}/u,
  /(yes|no), [^\s\d]{1,4}\./u,
  /\p{Lu}\W.\S\s/u,
  /(?=.*\d)(?!.*a)[a-c\d]{4}/u,
  /[🦀-🦃]+é|東京/u,
];

for (const { source } of patterns) {
  test(`replies match /${source}/`, () => {
    const whole = new RegExp(`^(?:${source})$`, "u");
    return checkReplies({ guided_regex: source }, (text) => whole.test(text), 12);
  });
}

test("a choice follows a lead-in", () => {
  const choices = ["Yes", "Yes, but", "東京"];
  return checkReplies({ guided_choice: choices, prefix: "Answer: " }, (text) => choices.includes(text));
});

/** Reduces a sum to its innermost term, which works only if it is well formed. */
function isSum(text) {
  const reduced = text.replace(/\(x\)|x\+x/, "x");
  return reduced === text ? text === "x" : isSum(reduced);
}

for (const [name, grammar] of Object.entries({
  GBNF: 'root ::= root "+" term | term\nterm ::= [a-c]{1,3} "s" | "(" root ")"',
  Lark: 'start: term ("+" term)*\nterm: /[a-c]{1,3}s/ | "(" start ")"',
})) {
  test(`replies are sentences of a recursive ${name} grammar`, () => {
    const validate = (text) => !text.includes("x") && isSum(text.replaceAll(/[a-c]{1,3}s/g, "x"));
    return checkReplies({ guided_grammar: grammar }, validate, 12);
  });
}

test("a structural tag holds its schema after a prefix that sets off its trigger", () => {
  const content = { type: "json_schema", json_schema: { type: "array", items: { type: "boolean" } } };
  const tags = [{ begin: "<flags>", content, end: "</flags>" }];
  const format = { type: "triggered_tags", triggers: ["<f"], tags, stop_after_first: true };
  const validate = (text) => JSON.parse(/^lags>(.*)<\/flags>$/s.exec(text)[1]).every((flag) => flag === !!flag);
  return checkReplies({ response_format: { type: "structural_tag", format }, prefix: "Any text <f" }, validate);
});
