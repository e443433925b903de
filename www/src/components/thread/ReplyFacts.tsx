import type { ChatChunk } from "incipit";
import { formatCount } from "../../format.js";
import type { Ending } from "../../state/reply.js";

const ENDINGS: Record<Ending, string | undefined> = {
  eos: undefined,
  stop: undefined,
  max_tokens: "Cut off at the limit",
  context: "The context is full",
  interrupted: "Stopped",
  chosen: "You ended it here",
};

export function ReplyFacts({ ending, usage }: { ending: Ending; usage: ChatChunk["usage"] }) {
  const cached = usage?.prompt_tokens_details.cached_tokens;
  const facts = [
    ENDINGS[ending],
    usage && formatCount(usage.completion_tokens, "new token"),
    cached && `${cached} of ${usage.prompt_tokens} from the cache`,
  ];
  return <p class="hint facts">{facts.filter(Boolean).join(" · ")}</p>;
}
