// The conversation, and the one place where it changes.

import { batch, signal } from "@preact/signals";
import { engineWhenReady } from "./model.js";
import type { Ranking } from "./ranking.js";
import type { Reply } from "./reply.js";

export type Answer = Reply | Ranking;

/** What the user writes: a message, and the start of its answer. */
export interface Question {
  message: string;
  prefix: string;
}

export interface Turn {
  question: Question;
  /** One, or two side by side. Later turns follow from the first. */
  answers: Answer[];
}

export type MakeAnswer = (earlier: Turn[], question: Question) => Answer;

export const turns = signal<Turn[]>([]);
/** The conversation before its latest change, since a change may drop the turns after it. */
export const previousTurns = signal<Turn[]>([]);
export const running = signal<AbortController>();
export const failure = signal<unknown>();

export function stop(): void {
  running.value?.abort();
}

export function undo(): void {
  replaceTurns(previousTurns.value);
  previousTurns.value = [];
}

export function replaceTurns(next: Turn[]): void {
  stop();
  batch(() => {
    previousTurns.value = turns.value;
    turns.value = next;
    failure.value = undefined;
  });
}

/**
 * Makes the conversation the `earlier` turns and a new one, and runs its answers. If they are refused, it goes back to
 * how it was, and the result is false.
 */
export async function advance(earlier: Turn[], question: Question, ...makers: MakeAnswer[]): Promise<boolean> {
  const before = { turns: turns.value, previousTurns: previousTurns.value };
  const controller = new AbortController();
  let answers: Answer[] = [];
  try {
    answers = makers.map((make) => make(earlier, question));
    replaceTurns([...earlier, { question, answers }]);
    running.value = controller;
    const engine = await engineWhenReady(controller.signal);
    await Promise.all(answers.map((answer) => answer.run(engine, controller.signal)));
    return true;
  } catch (error) {
    if (controller.signal.aborted) return true;
    controller.abort();
    failure.value = error;
    if (answers.some((answer) => answer.hasBegun)) return true;
    turns.value = before.turns;
    previousTurns.value = before.previousTurns;
    return false;
  } finally {
    for (const answer of answers) answer.settle();
    if (running.value === controller) running.value = undefined;
  }
}
