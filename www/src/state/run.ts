// The one place where answers are added to a chat and run.

import { signal } from "@preact/signals";
import type { Answer, Chat, Turn } from "./chat.js";
import { explain, type Field } from "./failure.js";
import { withModel } from "./model.js";
import { Reply } from "./reply.js";
import type { Question, Settings } from "./schema.js";

/** What an answer is asked for. */
export interface Context {
  settings: Settings;
  earlier: Turn[];
  question: Question;
}

export interface Step extends Omit<Context, "settings"> {
  chat: Chat;
  make(context: Context): Answer[];
  /** The answer that this one revises, which shows a failure that no setting caused. */
  revises?: Answer;
}

export const running = signal<{ chat: Chat; answers: Answer[]; controller: AbortController }>();
export const failure = signal<{ at: Field | Answer; message: string }>();

export function stop(): void {
  running.value?.controller.abort();
}

/** Adds a turn after the `earlier` ones, and runs it. If it is refused, the chat is as it was, and the result is false. */
export async function advance({ chat, earlier, question, make, revises }: Step): Promise<boolean> {
  const controller = new AbortController();
  let fresh: Answer[] = [];
  let takeBack: (() => void) | undefined;
  failure.value = undefined;
  try {
    const answers = make({ settings: chat.settings, earlier, question });
    fresh = answers.filter((answer) => !answer.isSettled);
    stop();
    takeBack = chat.branch(earlier, question, answers);
    if (fresh.length === 0) return true;
    running.value = { chat, answers: fresh, controller };
    const { signal } = controller;
    await withModel(signal, (model) => Promise.all(fresh.map((answer) => answer.run(model, signal))));
    return true;
  } catch (error) {
    if (controller.signal.aborted) return true;
    controller.abort();
    const begun = fresh.find((answer) => answer.hasBegun);
    const { field, message } = explain(error);
    const isOfText = field === "message" || field === "prefix";
    failure.value = { at: begun ?? (isOfText && revises ? revises : field), message };
    if (begun instanceof Reply) begun.settle("failed");
    if (!begun) takeBack?.();
    return begun !== undefined;
  } finally {
    for (const answer of fresh) answer.settle();
    if (running.value?.controller === controller) running.value = undefined;
  }
}
