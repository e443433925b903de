// Gathers the evidence for the values that the model proposes, and shares out the text's mentions among them.

import { type Draft, isStated, mustHaveValue } from "./draft.js";
import { type Evidence, statedLogOdds } from "./evidence.js";
import { Mentions, type Span } from "./mentions.js";
import { clamp, indexOfGreatest, isAllText, sum, textOf } from "./request.js";
import { optionsOf, type Shape } from "./shape.js";
import type { Input } from "./types.js";
import { logprobAmongValues, type Proposal } from "./values.js";

/** A long value has many equally good wordings, so its log-probability is scaled as if it had this many tokens. */
const TOKENS_COMPARED = 4;

/** A model is never taken to be surer than this about whether to decline. */
const MAX_WILLINGNESS = 4;

/**
 * A value that the text does not spell out, such as "card" for "Visa", counts as implied if the model gives it even odds
 * or better, and either would hardly ever decline, or finds it many times likelier than with an empty input.
 */
const IMPLIED = { minLogprob: Math.log(0.5), maxDecline: 0.01, minGain: Math.log(30), support: 0.7 };

/** A model that has to write a string declines with one of these. */
const PLACEHOLDER = /^\s*(null|none|unknown|n\/a)?\s*$/i;

/** The log-probability of a value for a key, among the values that the model might give for an empty input. */
export type Baseline = (key: string, value: unknown) => Promise<number>;

export class Judge {
  readonly #mentions: Mentions;
  readonly #canSearchAll: boolean;
  readonly #baseline: Baseline;
  /** The drafts that hold a mention. Each mention has one holder at most. */
  readonly #holders = new Set<Draft>();

  constructor(input: Input, baseline: Baseline) {
    this.#mentions = new Mentions(textOf(input));
    this.#canSearchAll = isAllText(input);
    this.#baseline = baseline;
  }

  /** Gives a draft the proposal with the best evidence. */
  async choose(draft: Draft, key: string, proposals: Proposal[]): Promise<void> {
    const evidences = await Promise.all(proposals.map((proposal) => this.#evidenceFor(proposal, key, draft.shape)));
    const odds = evidences.map((evidence, at) => {
      const spans = this.#mentions.find(proposals[at]?.value);
      return statedLogOdds({ ...evidence, isTaken: spans.length > 0 && spans.every((span) => this.#holderOf(span)) });
    });
    const best = indexOfGreatest(odds);
    Object.assign(draft, { value: proposals[best]?.value, evidence: evidences[best] });
    this.claim(draft);
  }

  /** Gives a draft a free mention of its value. If there is none, the weaker of two claims loses its mention. */
  claim(draft: Draft): void {
    const spans = this.#mentions.find(draft.value);
    draft.source = spans.find((span) => !this.#holderOf(span)) ?? spans[0];
    if (!draft.source || !(isStated(draft) || mustHaveValue(draft))) return;
    const rival = this.#holderOf(draft.source);
    this.#holders.add(draft);
    if (!rival) return;
    const loser = strengthOf(draft) > strengthOf(rival) ? rival : draft;
    this.#holders.delete(loser);
    if (typeof loser.evidence === "object") loser.evidence.isTaken = true;
  }

  /** Whether any value in a draft has a mention to itself. */
  hasOwnSource(draft: Draft): boolean {
    return this.#holders.has(draft) || [...draft.children.values()].some((child) => this.hasOwnSource(child));
  }

  /**
   * What the model may have meant, where it began to copy a value that JSON or the schema spells in another way. Its
   * 1,230 ends at the comma, and its 15/08/2025 is bent into a day of the year 1508.
   */
  meaningsOf(proposal: Proposal, { schema }: Shape): unknown[] {
    const { value, declineProbability } = proposal;
    if (this.#mentions.find(value).length > 0) return [];
    if (typeof value === "number") return this.#mentions.numbersCutTo(value);
    const wasBent = declineProbability < 0.5 && logprobAmongValues(proposal) < IMPLIED.minLogprob;
    if (schema.format !== "date" || !wasBent) return [];
    return this.#mentions.dates().flatMap(({ date, span }) => (this.#holderOf(span) ? [] : [date]));
  }

  #holderOf(span: Span): Draft | undefined {
    return [...this.#holders].find(({ source }) => source && mostlyOverlap(source, span));
  }

  async #evidenceFor(proposal: Proposal, key: string, { schema }: Shape): Promise<Evidence> {
    const { value, declineProbability, tokens } = proposal;
    const isFreeText = typeof value === "string" && !optionsOf(schema) && !/^(date|time|dur)/.test(`${schema.format}`);
    const odds = isFreeText && PLACEHOLDER.test(value) ? 0 : Math.max(0, 1 - declineProbability) / declineProbability;
    let support = this.#canSearchAll ? this.#supportFor(value, key) : undefined;
    // A value that the schema made the model end early shows it in its last token. That token is also unlikely where
    // the model wanted other punctuation, so it counts only against a value that the text is known to lack.
    const isLacking = support !== undefined && support < 1;
    const logprob = logprobAmongValues(proposal) + (isLacking ? proposal.endLogprob : 0);

    if (support !== undefined && support < IMPLIED.support && !isFreeText && logprob >= IMPLIED.minLogprob) {
      if (await this.#isImplied(proposal, key)) support = IMPLIED.support;
    }
    return {
      support,
      logprob: logprob / Math.max(1, tokens / TOKENS_COMPARED),
      willingness: clamp(Math.log(odds), MAX_WILLINGNESS),
      isFreeText,
      isTaken: false,
    };
  }

  async #isImplied(proposal: Proposal, key: string): Promise<boolean> {
    if (proposal.declineProbability <= IMPLIED.maxDecline) return true;
    // True and false are both likely for any input, so neither can gain much.
    if (typeof proposal.value === "boolean") return false;
    return logprobAmongValues(proposal) - (await this.#baseline(key, proposal.value)) >= IMPLIED.minGain;
  }

  #supportFor(value: unknown, key: string): number {
    // A text does not say "true". It speaks of the matter that the key names.
    if (typeof value === "boolean") return Number(this.#mentions.namesKey(key));
    if (this.#mentions.find(value).length > 0) return 1;
    if (typeof value === "string") return this.#mentions.overlap(value);
    if (typeof value !== "object" || value === null) return 0;
    const supports = Object.entries(value).map(([innerKey, part]) => this.#supportFor(part, innerKey));
    return sum(supports) / Math.max(1, supports.length);
  }
}

/** A known value has the best claim on a mention, and then one that cannot be left out. */
function strengthOf(draft: Draft): number {
  if (typeof draft.evidence !== "object") return Infinity;
  return mustHaveValue(draft) ? Number.MAX_VALUE : statedLogOdds(draft.evidence);
}

/** A short mention inside a long one, such as a number in a summary, is no rival to it. */
function mostlyOverlap([start, end]: Span, [otherStart, otherEnd]: Span): boolean {
  const shared = Math.min(end, otherEnd) - Math.max(start, otherStart);
  return 2 * shared > Math.max(end - start, otherEnd - otherStart);
}
