// What the page asks of the engine. Every way of steering a reply comes down to one request with a prefix.

import type { ChatRequest } from "incipit";
import { isPrefixExempt, linesOf, responseFormat } from "./constraint.js";
import { Ranking } from "./ranking.js";
import { type Passage, Reply } from "./reply.js";
import { candidates, healing, sampling } from "./settings.js";
import { textOf, typed } from "./spans.js";
import type { Question, Turn } from "./thread.js";

type Messages = ChatRequest["messages"];

export function openingOf({ prefix }: Question): Passage {
  return { reasoning: [], answer: typed(prefix) };
}

/** A reply that goes on from text the user wrote, which may end anywhere. */
export function newReply(
  earlier: Turn[],
  question: Question,
  start = openingOf(question),
  heals = healing.value,
): Reply {
  const format = responseFormat();
  const request: ChatRequest = {
    messages: messagesOf(earlier, question, start),
    response_format: format,
    constraint_scope: format && isPrefixExempt.value ? "continuation" : undefined,
    token_healing: heals ? undefined : false,
    ...sampling(),
  };
  return new Reply(request, start, request.constraint_scope ? textOf(start.answer) : "");
}

/** A reply that goes on from the end of a token: there is nothing to heal, and a constraint is already under way. */
export function resumedReply(earlier: Turn[], question: Question, start: Passage, leadIn: string): Reply {
  const format = responseFormat(leadIn);
  const request: ChatRequest = {
    messages: messagesOf(earlier, question, start),
    response_format: format,
    constraint_scope: format && "answer",
    token_healing: false,
    ...sampling(),
  };
  return new Reply(request, start, leadIn);
}

export function newRanking(earlier: Turn[], question: Question): Ranking {
  const request = {
    messages: messagesOf(earlier, question, openingOf(question)),
    candidates: linesOf(candidates.value),
    token_healing: healing.value ? undefined : false,
    truncation: "auto" as const,
  };
  return new Ranking(request, question.prefix);
}

function messagesOf(earlier: Turn[], question: Question, start: Passage): Messages {
  const messages: Messages = earlier.flatMap((turn) => [
    { role: "user", content: turn.question.message },
    { role: "assistant", content: turn.answers[0]?.text ?? "" },
  ]);
  messages.push({ role: "user", content: question.message });
  const content = textOf(start.answer);
  const reasoning_content = textOf(start.reasoning) || undefined;
  if (content || reasoning_content) messages.push({ role: "assistant", reasoning_content, content, prefix: true });
  return messages;
}
