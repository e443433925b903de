// `classify` scores each whole label as the model's answer. A model likes some labels, and some places in a list,
// whatever the input says. So the labels' scores for other inputs are taken off. Where a few labels are still close, the
// question is turned round: under which of them would the model write this text?

import { failure } from "../error.js";
import { check, type Rule } from "../options.js";
import type { Baselines } from "./baselines.js";
import { isYesOrNo, plainLabelsOf, type Question, requestsFor, reverseRequestFor } from "./classify-prompt.js";
import {
  COMMON_RULES,
  indexOfGreatest,
  isAllText,
  isInput,
  isRecord,
  logprobsOf,
  mean,
  type Send,
  softmax,
  textOf,
  withDefaults,
} from "./request.js";
import type { Classification, ClassifyRequest, Input } from "./types.js";

/** `CANDIDATES` in src/limits.rs. */
const MAX_LABELS = 1024;
const EMPTY_INPUTS = ["N/A", "Some text.", "", "..."];

/** An empty input is not quite neutral: it suits a label such as "other". So a part of its score is left in. */
const BASELINE_SHARE = 0.8;

/** So many of the labels serve as inputs too. They show what the model likes in texts on the question's own subject. */
const MAX_LABELS_AS_INPUTS = 8;

/** The labels that go on to the reverse question: so many at most, and no further than this below the best score. */
const FINALISTS = { most: 4, margin: 6 };

/** The reverse question runs the text once for each finalist, so it takes only the start of a long one. */
const TEXT_START = /^.{0,160}/su;

/** Questions of yes or no on all sorts of matters. They show how a model answers any such question about an empty input. */
const ORDINARY_QUESTIONS = [
  "Is this about music?",
  "Is the writer tired?",
  "Does the text mention a number?",
  "Is it a request?",
  "The problem is solved.",
  "Is there a deadline?",
];

const isLabel = (label: unknown) => typeof label === "string" && label.trim() !== "";
const isDescribed = ([label, about]: [string, unknown]) =>
  isLabel(label) && (about === null || typeof about === "string");

const RULES: Record<keyof ClassifyRequest, Rule> = {
  ...COMMON_RULES,
  labels: {
    expected: "a list of strings, or an object with a description for each label. No label may be blank",
    accepts: (labels) =>
      Array.isArray(labels) ? labels.every(isLabel) : isRecord(labels) && Object.entries(labels).every(isDescribed),
    required: true,
  },
  examples: {
    expected: "a list of `{ input, label }`",
    accepts: (list) => Array.isArray(list) && list.every((each) => isInput(each?.input) && isLabel(each.label)),
  },
};

export async function classify(send: Send, baselines: Baselines, given: ClassifyRequest): Promise<Classification> {
  const { input, labels, instructions, examples, cache_salt } = check(given, RULES);
  const entries: Question["labels"] = Array.isArray(labels)
    ? labels.map((label) => [label, null])
    : Object.entries(labels);
  const names = entries.map(([label]) => label);
  checkLabels(names, "labels");
  for (const [at, { label }] of (examples ?? []).entries()) {
    if (names.includes(label)) continue;
    const param = `examples[${at}].label`;
    throw failure(400, "invalid_request", `\`${param}\` is ${JSON.stringify(label)}, which is not in \`labels\`.`, {
      param,
    });
  }

  // Sorted, the labels make the same prompt in whatever order they came.
  const sorted = entries.toSorted(([a], [b]) => (a < b ? -1 : 1));
  const isText = [input, ...(examples ?? []).map((example) => example.input)].every(isAllText);
  const question: Question = {
    labels: sorted,
    instructions,
    examples: examples ?? [],
    layout: isText ? "text" : "image",
  };
  const probabilities = await weigh(send, baselines, { question, input, cache_salt });
  const byLabel = new Map(sorted.map(([label], at) => [label, probabilities[at] ?? 0]));
  return {
    label: sorted[indexOfGreatest(probabilities)]?.[0] ?? "",
    probabilities: Object.fromEntries(names.map((label) => [label, byLabel.get(label) ?? 0])),
  };
}

export function checkLabels(labels: string[], param: string): void {
  if (labels.length === 0)
    throw failure(400, "invalid_request", `\`${param}\` is empty. Give at least one.`, { param });
  if (labels.length > MAX_LABELS) {
    const message = `\`${param}\` is past the limit of ${MAX_LABELS} labels, at ${labels.length}. Classify in two steps.`;
    throw failure(400, "limit_exceeded", message, { param });
  }
  const repeated = labels.find((label, at) => labels.indexOf(label) < at);
  if (repeated === undefined) return;
  throw failure(400, "invalid_request", `\`${param}\` has ${JSON.stringify(repeated)} twice.`, { param });
}

/** The probability of each of a question's labels. */
export async function weigh(
  sendToEngine: Send,
  baselines: Baselines,
  { question, input, cache_salt }: { question: Question; input: Input; cache_salt: string | null | undefined },
): Promise<number[]> {
  const send = withDefaults(sendToEngine, cache_salt);
  const baselineOf: BaselineOf = (questions, inputs) => {
    const find = () => meanScores(send, plainLabelsOf(question), questions, inputs);
    // JSON cannot tell one image from another.
    const hasKey = questions.every(({ examples }) => examples.every((example) => isAllText(example.input)));
    return hasKey ? baselines.get(JSON.stringify([cache_salt, questions]), find) : find();
  };

  const byWording = await logprobsOf(send, requestsFor(question, input));
  const likings = await (isYesOrNo(question) ? likingsOfYesAndNo : likingsOfLabels)(question, baselineOf);
  const scores = likings.map((liking, at) => mean(byWording.map((each) => each[at] ?? 0)) - BASELINE_SHARE * liking);
  if (question.layout === "text" && !isYesOrNo(question)) {
    const reverseScores = await scoreInReverse(send, question, textOf(input), scores);
    return softmax(scores.map((score, at) => mean([score, reverseScores[at] ?? 0])));
  }
  // The wordings are only partly independent, so together they count for more than one and for less than their number.
  return softmax(scores.map((score) => Math.sqrt(byWording.length) * score));
}

async function meanScores(send: Send, labels: string[], questions: Question[], inputs: string[]): Promise<number[]> {
  const trials = questions.flatMap((question) =>
    inputs.flatMap((text) => requestsFor(question, text).map((request) => ({ text, request }))),
  );
  const requests = trials.map(({ request }) => request);
  const scores = await logprobsOf(send, requests);
  // A label's score for its own words is no liking.
  return labels.map((label, at) =>
    mean(scores.filter((_, trial) => trials[trial]?.text !== label).map((each) => each[at] ?? 0)),
  );
}

/** The log-probability of the text under each finalist. The other labels get the lowest of these, and so stay behind. */
async function scoreInReverse(send: Send, question: Question, text: string, scores: number[]): Promise<number[]> {
  const start = TEXT_START.exec(text.trim())?.[0];
  const least = Math.max(...scores) - FINALISTS.margin;
  const finalists = [...scores.entries()]
    .filter(([, score]) => score >= least)
    .sort(([, a], [, b]) => b - a)
    .slice(0, FINALISTS.most)
    .map(([at]) => at);
  if (!start || finalists.length < 2) return scores.map(() => 0);

  const requests = finalists.map((at) => reverseRequestFor(question, at, start));
  const logprobs = (await logprobsOf(send, requests)).flat();
  return scores.map((_, at) => logprobs[finalists.indexOf(at)] ?? Math.min(...logprobs));
}

/** The labels' mean scores over some questions and inputs. */
type BaselineOf = (questions: Question[], inputs: string[]) => Promise<number[]>;

function likingsOfLabels(question: Question, baselineOf: BaselineOf): Promise<number[]> {
  const labels = question.layout === "text" ? plainLabelsOf(question) : [];
  const step = Math.ceil(labels.length / MAX_LABELS_AS_INPUTS);
  return baselineOf([question], [...EMPTY_INPUTS, ...labels.filter((_, at) => at % step === 0)]);
}

/** An empty input rightly gets a no. So only what sets this question apart from ordinary ones is a liking. */
async function likingsOfYesAndNo(question: Question, baselineOf: BaselineOf): Promise<number[]> {
  const labels: Question["labels"] = question.labels.map(([label]) => [label, null]);
  const ordinary = ORDINARY_QUESTIONS.map(
    (instructions): Question => ({ labels, instructions, examples: [], layout: "state" }),
  );
  const inputs = EMPTY_INPUTS.slice(0, 2);
  const [own, usual] = [await baselineOf([question], inputs), await baselineOf(ordinary, inputs)];
  return own.map((score, at) => score - (usual[at] ?? 0));
}
