// A second look at a finished record, for its confidences. A model that writes JSON gives each key the best words that
// are left, so it is sure of "Ohio" as a city before it has come to the state. Here every field competes for every
// mention, under another prompt and with no earlier value in sight.

import type { ChatMessage, ScoreRequest } from "../wire.js";
import type { Baselines } from "./baselines.js";
import type { Draft } from "./draft.js";
import type { Span } from "./mentions.js";
import { exchange, inPlainWords, isContextFull, keptApart, logprobsOf, mean, type Send, softmax } from "./request.js";

/** The work grows with the square of the fields that are compared, so a long record is checked in parts. */
const MAX_FIELDS_COMPARED = 8;

/** A longer mention is a sentence more than the name of a thing, so it is not compared. */
const MAX_MENTION_LENGTH = 48;

/** The examples show both kinds of line that are scored: a field with its value, and a mention with its field. */
const OPENING: ChatMessage[] = [
  { role: "system", content: "Say what the text states." },
  ...exchange(
    'Text: "Selling my old Volvo, runs on batteries, see it in Turku."',
    'colour: not stated\n"Volvo" is the car make.\nfuel: electric\ntown: Turku',
  ),
  ...exchange(
    'Text: "ask Helen to water the ferns while we are in Peru"',
    '"Peru" is the country.\ncity: not stated\n"ferns" is the plant.\nurgent: not stated',
  ),
  ...exchange(
    'Text: "The Glass Key was lent to Omar by Leeds Library for 3 weeks."',
    'title: The Glass Key\n"Omar" is the borrower.\nauthor: not stated\n"3" is the loan length.',
  ),
  ...exchange(
    'Text: "The flat is tiny and you may not smoke there."',
    'smoking allowed: no\n"tiny" is the size.\nrent: not stated',
  ),
  ...exchange(
    'Text: "print two copies of Plans for Spring before ten, on both sides"',
    '"before ten" is the deadline.\ndouble sided: yes\nprinter: not stated\ncopies: two\n"Plans for Spring" is the document name.',
  ),
];

interface Context {
  send: Send;
  baselines: Baselines;
  text: string;
  instructions: string | null | undefined;
  cache_salt: string | null | undefined;
}

interface Field {
  /** The keys on the way to the field, in plain words. */
  name: string;
  draft: Draft;
}

/** Adds a cross-check to the evidence of each field that has others to be compared with. */
export async function crossCheck(record: Draft, context: Context): Promise<void> {
  const fields = fieldsOf(record, []);
  const parts = Math.ceil(fields.length / MAX_FIELDS_COMPARED);
  try {
    for (let part = 0; part < parts; part++) {
      const some = fields.filter((_, at) => Math.floor((at * parts) / fields.length) === part);
      if (some.length > 1 && some.some(({ draft }) => typeof draft.evidence === "object")) await compare(some, context);
    }
  } catch (error) {
    // The record is whole without the check.
    if (!isContextFull(error)) throw error;
  }
}

/** The fields in the order in which they were written. A name cannot tell a list's items apart, so lists are left out. */
function fieldsOf(draft: Draft, path: string[]): Field[] {
  if (draft.shape.kind === "array") return [];
  if (draft.shape.kind !== "object") return [{ name: path.join(" "), draft }];
  const names = inPlainWords(Array.from(draft.children.keys(), String));
  return [...draft.children.values()].flatMap((child, at) => fieldsOf(child, [...path, names[at] ?? ""]));
}

async function compare(fields: Field[], { send, baselines, text, instructions, cache_salt }: Context): Promise<void> {
  const names = fields.map(({ name }) => name);
  const legend = fields.map(({ name, draft: { shape } }) => shape.description && `${name} means: ${shape.description}`);
  const heading = [instructions, ...legend].filter(Boolean);
  const line = (about: string, prefix: string, endings: string[]): ScoreRequest => ({
    messages: [...OPENING, { role: "user", content: [...heading, `Text: "${about}"`].join("\n") }],
    prefix,
    token_healing: false,
    candidates: endings.map((ending) => ` ${ending}`),
  });
  const whichField = (about: string, mention: string) => line(about, `"${mention}" is the`, keptApart(names, "."));

  const spans = fields.map(({ draft: { source } }) =>
    source && source[1] - source[0] <= MAX_MENTION_LENGTH ? source : undefined,
  );
  const ownMentions = spans.map((span) => span && text.slice(...span));
  const mentions = [...new Set(ownMentions)].filter((mention) => mention !== undefined);
  const fieldsByMention = await logprobsOf(
    send,
    mentions.map((mention) => whichField(text, mention)),
  );
  // After its first word a mention is only copied, whatever the field.
  const firstWords = mentions.map((mention) => mention.trim().replace(/\s.*/s, ""));
  const valuesByField = await logprobsOf(
    send,
    names.map((name) => line(text, `${name}:`, ["not", ...firstWords])),
  );
  // A model likes some names whatever the mention. With each name as the mention once, only that liking is left.
  const likings = await baselines.get(JSON.stringify([cache_salt, heading, names]), async () => {
    const scores = await logprobsOf(
      send,
      names.map((name) => whichField(name, name)),
    );
    return names.map((_, at) => mean(scores.map((each) => each[at] ?? 0)));
  });

  const shares = fieldsByMention.map((scores, mention) => {
    // The model is too sure in either direction, so each counts half.
    const ofField = scores.map((score, at) => (score - (likings[at] ?? 0)) / 2);
    const ofValue = valuesByField.map((values) => (values[mention + 1] ?? 0) / 2);
    return { named: softmax(ofField), bothWays: softmax(ofField.map((score, at) => score + (ofValue[at] ?? 0))) };
  });
  for (const [at, { draft }] of fields.entries()) {
    if (typeof draft.evidence !== "object") continue;
    draft.evidence.crossCheck = {
      ownShare: shares[mentions.indexOf(ownMentions[at] ?? "")]?.bothWays[at],
      greatestShare: Math.max(0, ...shares.map(({ named }) => named[at] ?? 0)),
      notStatedProbability: Math.exp(valuesByField[at]?.[0] ?? -Infinity),
      isWantedLater: spans.slice(at + 1).some((later) => overlap(later, spans[at])),
    };
  }
}

const overlap = (a: Span | undefined, b: Span | undefined) => Boolean(a && b && a[0] < b[1] && b[0] < a[1]);
