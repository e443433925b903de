import { type ConstraintKind, constraintKind, constraintSources, isPrefixExempt } from "./constraint.js";
import { newRanking, newReply, openingOf } from "./requests.js";
import { candidates, healing, stopString, temperature } from "./settings.js";
import { advance, type MakeAnswer, type Question, type Turn } from "./thread.js";

export interface Example extends Question {
  title: string;
  /** What it shows. */
  point: string;
  answers: MakeAnswer[];
  stop?: string;
  /** It runs with this kind's sample. */
  constraint?: ConstraintKind;
  candidates?: string[];
}

const healed = (heals: boolean) => (earlier: Turn[], question: Question) =>
  newReply(earlier, question, openingOf(question), heals);

export const EXAMPLES: Example[] = [
  {
    title: "Open a code fence",
    point: "Code, and no small talk around it.",
    message: "Please write quick sort code",
    prefix: "```python\n",
    answers: [newReply],
    stop: "```",
  },
  {
    title: "Resume cut-off JSON",
    point: "It picks up mid-string, held to a schema.",
    message: "Extract the person as JSON: Ada is 36 years old and lives in London.",
    prefix: '{"name": "Ada", "city": "Lon',
    answers: [newReply],
    constraint: "schema",
  },
  {
    title: "Cut a word in half",
    point: "With healing and without, side by side.",
    message: "Say that it is unbelievable.",
    prefix: "It is unbeli",
    answers: [healed(true), healed(false)],
  },
  {
    title: "Classify a review",
    point: "A probability for each label.",
    message: "What is the sentiment of this review? “The soup was cold and the waiter was rude.”",
    prefix: "The sentiment is ",
    answers: [newRanking],
    candidates: ["positive", "neutral", "negative"],
  },
];

/** Starts a new conversation with an example, and leaves its settings on show. */
export async function runExample(example: Example): Promise<void> {
  const { message, prefix, answers, stop = "", constraint } = example;
  temperature.value = 0;
  healing.value = true;
  isPrefixExempt.value = false;
  stopString.value = stop;
  constraintKind.value = constraint ?? "none";
  if (constraint) constraintSources.value = { ...constraintSources.value, [constraint]: undefined };
  if (example.candidates) candidates.value = example.candidates.join("\n");
  await advance([], { message, prefix }, ...answers);
}
