// What the user can do to the conversation.

import { signal } from "@preact/signals";
import { constraintKind } from "./constraint.js";
import type { Reply } from "./reply.js";
import { newRanking, newReply, resumedReply } from "./requests.js";
import { stopString } from "./settings.js";
import { type Alternative, rewrite } from "./spans.js";
import { advance, type MakeAnswer, type Question, replaceTurns, turns } from "./thread.js";

const BLANK: Question = { message: "", prefix: "" };

export const draft = signal(BLANK);

export function newChat(): void {
  replaceTurns([]);
  constraintKind.value = "none";
  stopString.value = "";
}

export function send(): Promise<void> {
  return sendDraft(newReply);
}

/** Scores the candidates as an answer to the draft, or without one, to the last message. */
export async function score(): Promise<void> {
  const last = turns.value.at(-1);
  if (draft.value.message.trim()) await sendDraft(newRanking);
  else if (last) await advance(turns.value.slice(0, -1), last.question, newRanking);
}

/** Answers again from the prefix alone, with the settings as they are now. */
export function retry(reply: Reply): Promise<boolean> {
  return revise(reply, newReply);
}

export function resume(reply: Reply): Promise<boolean> {
  return revise(reply, (earlier, question) => resumedReply(earlier, question, reply.passage.value, reply.leadIn));
}

export function goOnFrom(reply: Reply, text: string): Promise<boolean> {
  const { reasoning, answer } = reply.passage.value;
  const start = { reasoning, answer: rewrite(answer, text) };
  return revise(reply, (earlier, question) => newReply(earlier, question, start));
}

/** Puts an alternative in the place of the span at `index`, and goes on from there. */
export function choose(reply: Reply, index: number, { kind, text, probability }: Alternative): Promise<boolean> {
  const { reasoning, answer } = reply.passage.value;
  const odds = { probability, alternatives: answer[index]?.odds?.alternatives ?? [] };
  const start = { reasoning, answer: answer.slice(0, index) };
  if (kind !== "end") start.answer.push({ text, author: "user", odds });
  return revise(reply, (earlier, question) => {
    const next = resumedReply(earlier, question, start, reply.leadIn);
    if (kind === "end") next.ending.value = "chosen";
    return next;
  });
}

async function sendDraft(make: MakeAnswer): Promise<void> {
  const question = draft.value;
  draft.value = BLANK;
  const accepted = await advance(turns.value, question, make);
  if (!accepted && draft.value === BLANK) draft.value = question;
}

/** Puts another answer in the place of a reply, and drops the turns after it. */
async function revise(reply: Reply, make: MakeAnswer): Promise<boolean> {
  const index = turns.value.findIndex((turn) => turn.answers.includes(reply));
  const turn = turns.value[index];
  return turn !== undefined && advance(turns.value.slice(0, index), turn.question, make);
}
