// The prompts of `classify`. Shown a list of labels, a small model copies from it by position more than by meaning.
// Without the list, it goes by meaning but does not know the alternatives. So a text is labelled without the list, and
// then checked by the reverse question. Any other input is labelled both with the list and without it.

import type { ChatMessage, ScoreRequest } from "../wire.js";
import { exchange, inPlainWords, keptApart, textOf, userMessage } from "./request.js";
import type { ClassifyRequest, Input } from "./types.js";

export interface Question {
  labels: [label: string, description: string | null][];
  instructions: string | null | undefined;
  examples: NonNullable<ClassifyRequest["examples"]>;
  /**
   * A `"text"` or an `"image"` follows the question, so that several inputs share that. A `"state"` comes first, so that
   * several questions share it.
   */
  layout: "text" | "image" | "state";
}

interface Wording {
  /** The messages before the caller's examples. */
  opening: ChatMessage[];
  /** The text on each side of the input. */
  around: [before: string, after: string];
  /** What the answer says before the label. */
  lead: string;
  spell(label: string): string;
  /** The mark after the label. */
  end: string;
}

const DEFAULT_QUESTION = "Which label fits the text best?";

const QUOTED = { lead: 'The best label is "', spell: (label: string) => JSON.stringify(label).slice(1, -1), end: '"' };
const BARE = { lead: "Label:", spell: (label: string) => ` ${label}`, end: "." };

/** They show that a label is a few plain words, which may name a subject, a wish, a fault or a mood. */
const LABELLED_TEXTS = [
  ["My sofa has a torn cushion.", "furniture repair"],
  ["how long until the ferry gets in", "arrival time"],
  ["the people next to me will not stop talking", "noise complaint"],
  ["I typed the code and the door stays shut", "entry code not working"],
  ["The keeper saved two penalties.", "sports"],
  ["make the letters bigger", "font size"],
  ["What a lovely surprise, you made my day!", "happy"],
  ["do you have these boots in a 42", "size availability"],
  ["why is there an extra line on my receipt", "unexpected charge"],
  ["who painted this", "artist name"],
  ["Glaciers shrank faster this decade.", "climate"],
  ["i no longer need the tent i reserved", "cancel rental"],
] as const;

/** Every kind of question that follows its input starts with these, so that the input runs once for all of them. */
const ANSWERED_QUESTIONS = [
  ["My sofa has a torn cushion.", "What is it about?", "Label: furniture repair."],
  ["The bus to the coast leaves at noon, so pack your swimsuit.", "Is this about a trip?", "Answer: Yes"],
  ["I hate this soup. It is cold again.", "The writer is pleased.", "Answer: No"],
  ["can I keep this book for another week", "What does the writer want?", "Label: renew loan."],
  ["Our cat had four kittens last night.", "Does the text mention a dog?", "Answer: No"],
  ["Sorry I missed your call, I was asleep.", "Does the writer apologize?", "Answer: Yes"],
].flatMap(([text, question, answer = ""]) => exchange(`Text: "${text}"\n\nQuestion: ${question}`, answer));

const system = (content: string): ChatMessage => ({ role: "system", content });

const isYes = (label: string) => /^(yes|true)$/i.test(label);
const isNo = (label: string) => /^(no|false)$/i.test(label);

export function isYesOrNo({ labels, instructions }: Question): boolean {
  const names = labels.map(([label]) => label);
  return Boolean(instructions) && names.length === 2 && names.some(isYes) && names.some(isNo);
}

export const plainLabelsOf = ({ labels }: Question): string[] => inPlainWords(labels.map(([label]) => label));

/** The question with its labels in plain words, in its examples too. */
function reworded(question: Question): Question {
  const plain = plainLabelsOf(question);
  const byLabel = new Map(question.labels.map(([label], at) => [label, plain[at]]));
  const reword = (label: string) => byLabel.get(label) ?? label;
  return {
    ...question,
    labels: question.labels.map(([label, about]) => [reword(label), about]),
    examples: question.examples.map(({ input, label }) => ({ input, label: reword(label) })),
  };
}

/** The requests that score a question's labels for an input, one for each wording. */
export function requestsFor(given: Question, input: Input): ScoreRequest[] {
  const question = reworded(given);
  return wordingsOf(question).map(({ opening, around: [before, after], lead, spell, end }) => {
    const examples = question.examples.flatMap((example): ChatMessage[] => [
      userMessage(before, example.input, after),
      { role: "assistant", content: lead + spell(example.label) + end },
    ]);
    const texts = question.labels.map(([label]) => spell(label));
    return {
      messages: [...opening, ...examples, userMessage(before, input, after)],
      prefix: lead,
      // A token always ends after a colon, but a quote may share its token with the label.
      token_healing: !lead.endsWith(":"),
      candidates: keptApart(texts, end),
    };
  });
}

/** The request that scores a text as what the model would write for the label at an index. */
export function reverseRequestFor(question: Question, at: number, text: string): ScoreRequest {
  const { labels, instructions, examples } = reworded(question);
  const descriptions = new Map(labels);
  const show = (label = "") => `Label: ${label}${descriptions.get(label) ? ` (${descriptions.get(label)})` : ""}`;
  return {
    messages: [
      system(`Write a text that fits the label.${instructions ? ` The label answers: ${instructions}` : ""}`),
      ...LABELLED_TEXTS.flatMap(([example, label]) => exchange(`Label: ${label}`, `Text: "${example}"`)),
      ...examples.flatMap(({ input, label }) => exchange(show(label), `Text: "${textOf(input)}"`)),
      { role: "user", content: show(labels[at]?.[0]) },
    ],
    prefix: 'Text: "',
    token_healing: false,
    candidates: [text],
  };
}

function wordingsOf(question: Question): Wording[] {
  const { labels, instructions, layout } = question;
  const list = labels.map(([label, about]) => JSON.stringify(label) + (about ? ` (${about})` : "")).join(", ");
  const legend = (nameOf = (label: string) => label) =>
    labels.map(([label, about]) => (about ? `\n${nameOf(label)}: ${about}` : "")).join("");
  const ask = instructions || DEFAULT_QUESTION;
  const afterInput = (text: string): Pick<Wording, "opening" | "around"> => ({
    opening: ANSWERED_QUESTIONS,
    around: ['Text: "', `"\n\n${text}`],
  });

  if (isYesOrNo(question)) {
    const word = (label: string) => (isYes(label) ? "Yes" : "No");
    const spell = (label: string) => ` ${word(label)}`;
    return [{ ...afterInput(`Question: ${ask}${legend(word)}`), lead: "Answer:", spell, end: "" }];
  }
  if (layout === "state") {
    return [
      { ...afterInput(`Labels: ${list}\n\nQuestion: ${ask}`), ...QUOTED },
      { ...afterInput(`Question: ${ask}${legend()}`), ...BARE },
    ];
  }
  const labelled = LABELLED_TEXTS.flatMap(([text, label]) => exchange(`Text: "${text}"`, `Label: ${label}.`));
  const withoutList: Wording = {
    opening: [system((instructions || "Label each text.") + legend()), ...labelled],
    around: ['Text: "', '"'],
    ...BARE,
  };
  if (layout === "text") return [withoutList];
  return [
    { opening: [system(`Label each text with one of: ${list}.`)], around: ["Text: ", `\n\n${ask}`], ...QUOTED },
    withoutList,
  ];
}
