// How the evidence for a value adds up. The weights are rounded from logistic regressions over two small models, on
// texts that are apart from those of the published benchmark.

import { clamp } from "./request.js";

/** What speaks for and against a value that the model proposed. */
export interface Evidence {
  /** From 0 to 1: how much of the value the text holds. It is undefined if the input is more than text. */
  support: number | undefined;
  /** The log-probability of the value, among the values that the model might have given. */
  logprob: number;
  /** The log-odds that the model gives a value at all, where it might decline. */
  willingness: number;
  /**
   * Whether the value is a string that the schema does not list. Any words of the text would do for one, so its support
   * says less, and the model's willingness must make up for that.
   */
  isFreeText: boolean;
  /** Whether every mention of the value belongs to a field that has a better claim on it. */
  isTaken: boolean;
  /** It comes once the record is whole, so it bears on the confidence alone. */
  crossCheck?: CrossCheck;
}

/** What a second look finds, in which the fields compete for the text's mentions. */
interface CrossCheck {
  /** The probability that the value's mention belongs to this field, if it has a mention. */
  ownShare: number | undefined;
  /** The greatest probability with which the model names this field for any mention. */
  greatestShare: number;
  /** The probability that the model calls the field not stated. */
  notStatedProbability: number;
  /** Whether a later field proposed some of the same words. */
  isWantedLater: boolean;
}

/** The log-odds that the input states a value for the field. */
export function statedLogOdds({ support, logprob, willingness, isFreeText, isTaken }: Evidence): number {
  // An image cannot be searched for the value, so the model's own judgment decides.
  if (support === undefined) return willingness + logprob;
  return -1 + 3 * support + 1.5 * logprob + (isFreeText ? 0.5 * willingness : 0) - (isTaken ? 2 : 0);
}

export const statedProbability = (evidence: Evidence): number => sigmoid(statedLogOdds(evidence));

/** The probability that a value which is kept is right. */
export function confidenceInValue(evidence: Evidence): number {
  const { support, logprob, willingness, isFreeText, isTaken, crossCheck } = evidence;
  // With an image there is only the probability that the model gave the value.
  if (support === undefined) return sigmoid(willingness) * Math.exp(logprob);
  // Right values lie very near a probability of 1, so it is the small doubt that is left which counts.
  const doubt = Math.log(0.05 - logprob);
  const logOdds = -4 + 4 * support - 1.5 * doubt + (isFreeText ? 0.7 * willingness - 1.2 : 0) - (isTaken ? 2 : 0);
  if (!crossCheck) return sigmoid(logOdds);

  const { ownShare = 0.5, isWantedLater } = crossCheck;
  const fit = clamp(Math.log(ownShare / (1 - ownShare)), 5);
  return sigmoid(0.6 + 0.6 * logOdds + 0.4 * fit - (isFreeText ? 0.75 : 0) - (isWantedLater ? 1 : 0));
}

/** The probability that it was right to leave a value out. The input may state another value than the one proposed. */
export function confidenceInOmission(evidence: Evidence): number {
  const { willingness, crossCheck } = evidence;
  if (!crossCheck) return 1 - statedProbability(evidence);
  const { greatestShare, notStatedProbability } = crossCheck;
  const firstLook = -0.2 * clamp(statedLogOdds(evidence), 9) - 0.25 * willingness;
  return sigmoid(0.7 + firstLook - 3.8 * greatestShare + 1.8 * notStatedProbability);
}

const sigmoid = (logOdds: number) => 1 / (1 + Math.exp(-logOdds));
