// What the user can do to the conversation.

import { signal } from "@preact/signals";
import { constraintKind } from "./constraint.js";
import type { Reply } from "./reply.js";
import { newRanking, newReply, openingOf, resumedReply } from "./requests.js";
import { stopString } from "./settings.js";
import { type Alternative, rewrite } from "./spans.js";
import { type Answer, advance, type Plan, type Question, replaceTurns, type Turn, turns } from "./thread.js";

type MakeAnswer = (earlier: Turn[], question: Question) => Answer;

const BLANK: Question = { message: "", prefix: "" };

export const draft = signal(BLANK);

export function newChat(): void {
  replaceTurns([]);
  constraintKind.value = "none";
  stopString.value = "";
}

export function send(): Promise<void> {
  return sendDraft(freshReply);
}

/** Scores the candidates as an answer to the draft, or without one, to the last message. */
export async function score(): Promise<void> {
  const last = turns.value.at(-1);
  if (draft.value.message.trim()) await sendDraft(newRanking);
  else if (last) await advance(() => withTurn(turns.value.slice(0, -1), last.question, [newRanking]));
}

export const freshReply: MakeAnswer = (earlier, question) => newReply(earlier, question, openingOf(question));

/** Answers again from the prefix alone, with the settings as they are now. */
export function retry(reply: Reply): Promise<boolean> {
  return advance(() => revised(reply, freshReply));
}

export function resume(reply: Reply): Promise<boolean> {
  return advance(() => revised(reply, (...context) => resumedReply(...context, reply.passage.value, reply.leadIn)));
}

export function goOnFrom(reply: Reply, text: string): Promise<boolean> {
  const { reasoning, answer } = reply.passage.value;
  const start = { reasoning, answer: rewrite(answer, text) };
  return advance(() => revised(reply, (...context) => newReply(...context, start)));
}

/** Puts an alternative in the place of the span at `index`, and goes on from there. */
export function choose(reply: Reply, index: number, { kind, text, probability }: Alternative): Promise<boolean> {
  const { reasoning, answer } = reply.passage.value;
  const odds = { probability, alternatives: answer[index]?.odds?.alternatives ?? [] };
  const start = { reasoning, answer: answer.slice(0, index) };
  if (kind !== "end") start.answer.push({ text, author: "user", odds });
  return advance(() => {
    const plan = revised(reply, (...context) => {
      const next = resumedReply(...context, start, reply.leadIn);
      if (kind === "end") next.ending.value = "chosen";
      return next;
    });
    return kind === "end" ? { ...plan, pending: [] } : plan;
  });
}

export function withTurn(earlier: Turn[], question: Question, makers: MakeAnswer[]): Plan {
  const answers = makers.map((make) => make(earlier, question));
  return { turns: [...earlier, { question, answers }], pending: answers };
}

async function sendDraft(make: MakeAnswer): Promise<void> {
  const question = draft.value;
  draft.value = BLANK;
  const accepted = await advance(() => withTurn(turns.value, question, [make]));
  if (!accepted && draft.value === BLANK) draft.value = question;
}

/** The conversation with another answer in the place of a reply, and nothing after it. */
function revised(reply: Reply, make: MakeAnswer): Plan {
  const index = turns.value.findIndex((turn) => turn.answers.includes(reply));
  const turn = turns.value[index];
  if (!turn) throw new Error("That reply is no longer in the conversation.");
  return withTurn(turns.value.slice(0, index), turn.question, [make]);
}
