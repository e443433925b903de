// llama.cpp's `/systemone`: several questions about one state, each answered with probabilities.

import { failure } from "../error.js";
import { check, type Rule } from "../options.js";
import type { Baselines } from "./baselines.js";
import { checkLabels, weigh } from "./classify.js";
import type { Question } from "./classify-prompt.js";
import { COMMON_RULES, indexOfGreatest, isRecord, type Send, sum } from "./request.js";

interface SystemOneRequest {
  state: unknown;
  questions: Record<string, unknown>;
  cache_salt?: string;
  model?: string;
}

/** A question as `classify` asks it, and how its probabilities make the answer. */
interface Asked {
  labels: Question["labels"];
  answer(probabilities: number[]): object;
}

const MAX_QUESTIONS = 256;

const RULES: Record<keyof SystemOneRequest, Rule> = {
  state: { expected: "text, or any JSON", accepts: () => true, required: true },
  questions: {
    expected: `an object with 1 to ${MAX_QUESTIONS} questions by their names`,
    accepts: (value) => isRecord(value) && Object.keys(value).length > 0 && Object.keys(value).length <= MAX_QUESTIONS,
    required: true,
  },
  cache_salt: COMMON_RULES.cache_salt,
  model: COMMON_RULES.model,
};

/** `text` is all that the caller wrote for the model to read. */
export async function systemOne(send: Send, baselines: Baselines, given: SystemOneRequest) {
  const { state, questions, cache_salt } = check(given, RULES);
  const parsed = Object.entries(questions).map(([name, question]) => ({
    name,
    ...parse(question, `questions.${name}`),
  }));
  const input = asText(state) ?? "";
  const answers: [string, object][] = [];
  // The questions take turns, so that they never fill the engine's queue. All but the first find the state cached.
  for (const { name, labels, instructions, answer } of parsed) {
    const question: Question = { labels, instructions, examples: [], layout: "state" };
    answers.push([name, answer(await weigh(send, baselines, { question, input, cache_salt }))]);
  }
  const text = [input, ...parsed.flatMap(({ instructions, labels }) => [instructions, ...labels.flat()])];
  return { answers: Object.fromEntries(answers), text: text.filter(Boolean).join("\n") };
}

function parse(question: unknown, param: string): Asked & { instructions: string } {
  const mustBe = (field: string, expected: string) =>
    failure(400, "invalid_request", `\`${param}${field}\` must be ${expected}.`, { param: param + field });
  if (!isRecord(question)) throw mustBe("", "an object with `type`, `instructions` and `criteria`");
  const { type, criteria } = question;
  const instructions = asText(question.instructions);
  if (!instructions) throw mustBe(".instructions", "the question, as text or any JSON");

  switch (type) {
    case "choice":
      if (!isRecord(criteria)) throw mustBe(".criteria", "an object with a description, or null, for each choice");
      checkLabels(Object.keys(criteria), `${param}.criteria`);
      return { instructions, ...choice(criteria) };
    case "score":
      if (!Array.isArray(criteria) || criteria.length < 2) throw mustBe(".criteria", "a list of two or more levels");
      checkLabels(Object.keys(criteria), `${param}.criteria`);
      return { instructions, ...score(criteria) };
    case "noul":
      if (criteria != null && !isRecord(criteria))
        throw mustBe(".criteria", "an object that describes `true` and `false`");
      return { instructions, ...noul(criteria ?? {}) };
    default:
      throw mustBe(".type", '"choice", "score" or "noul"');
  }
}

function choice(criteria: Record<string, unknown>): Asked {
  const names = Object.keys(criteria).sort();
  return {
    labels: names.map((name) => [name, asText(criteria[name])]),
    answer(probabilities) {
      const [best, even] = [Math.max(...probabilities), 1 / names.length];
      return {
        type: "choice",
        choice: names[indexOfGreatest(probabilities)],
        probabilities: Object.fromEntries(names.map((name, at) => [name, probabilities[at]])),
        // It tells how far the best choice stands above an even spread.
        confidence: names.length > 1 ? Math.max(0, (best - even) / (1 - even)) : 1,
      };
    },
  };
}

function score(levels: unknown[]): Asked {
  // A small model weighs the words of a level far better than its number, so the words are the label where they can be.
  const texts = levels.map(asText);
  const areDistinct = new Set(texts.filter(Boolean)).size === levels.length;
  return {
    labels: texts.map((text, level) => (text && areDistinct ? [text, null] : [`${level}`, text])),
    answer(probabilities) {
      const distanceFrom = (centre: number, chances: number[]) =>
        sum(chances.map((p, at) => p * Math.abs(at - centre)));
      const even = levels.map(() => 1 / levels.length);
      const spread = distanceFrom(indexOfGreatest(probabilities), probabilities);
      return {
        type: "score",
        score: distanceFrom(0, probabilities),
        legend: { ...levels },
        probabilities: { ...probabilities },
        // It compares the spread around the likeliest level with an even spread around the middle one.
        confidence: Math.max(0, 1 - spread / distanceFrom((levels.length - 1) / 2, even)),
      };
    },
  };
}

function noul(criteria: Record<string, unknown>): Asked {
  return {
    labels: [
      ["no", asText(criteria.false)],
      ["yes", asText(criteria.true)],
    ],
    answer: ([, yes]) => ({ type: "noul", noul: yes }),
  };
}

function asText(value: unknown): string | null {
  if (value === undefined || value === null) return null;
  return typeof value === "string" ? value : JSON.stringify(value);
}
