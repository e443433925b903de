import { formatCount } from "../../format.js";
import { OPENING_TAG } from "../../state/passage.js";
import type { Ending, Reply } from "../../state/reply.js";

const ENDINGS: Record<Ending, string | undefined> = {
  eos: undefined,
  stop: undefined,
  max_tokens: "Cut off at the limit",
  context: "The context is full",
  interrupted: "Stopped",
  chosen: "You ended it here",
  failed: "Ended by an error",
};

export function ReplyFacts({ reply }: { reply: Reply }) {
  const { ending, tokens, request } = reply.state.value;
  const facts = [
    ending && ENDINGS[ending],
    tokens && formatCount(tokens.written, "new token"),
    tokens?.cached && `${tokens.cached} of ${tokens.prompt} from the cache`,
    request.temperature && `seed ${request.seed}`,
  ];
  return <p class="hint facts">{facts.filter(Boolean).join(" · ")}</p>;
}

/** Says where the answer's start was not read as the user may have meant it. */
export function ReplyNotes({ reply }: { reply: Reply }) {
  const { leadIn, request, tokens } = reply.state.value;
  const wasTakenAsLeadIn = leadIn && request.response_format && request.constraint_scope !== "continuation";
  const isTagPlainText =
    tokens && tokens.written > 1 && OPENING_TAG.test(reply.text) && !reply.text.includes("</think>");
  return (
    <>
      {wasTakenAsLeadIn && (
        <p class="note">“{leadIn}” was taken as a lead-in. Only the text after it is held to the constraint.</p>
      )}
      {isTagPlainText && <p class="note">This model does not reason in that tag, so it read the tag as plain text.</p>}
    </>
  );
}
