// The tree of values that `extract` has weighed so far, and the object that follows from it.

import { confidenceInOmission, confidenceInValue, type Evidence, statedProbability } from "./evidence.js";
import type { Span } from "./mentions.js";
import { isRecord } from "./request.js";
import type { Shape } from "./shape.js";
import type { ExtractedField } from "./types.js";

export interface Draft {
  shape: Shape;
  /** Whether the key must be there. An item of a list must be there if the list would be too short without it. */
  required: boolean;
  /** The drafts of an object's properties, or of a list's items. */
  children: Map<string | number, Draft>;
  /** The whole value, where the draft has no children. It is undefined until the model has proposed one. */
  value?: unknown;
  /**
   * `"given"` marks a value that is known, or that is still being written. `"unread"` marks one that is past the limit,
   * or that a validator refused.
   */
  evidence?: Evidence | "given" | "unread";
  source?: Span | undefined;
}

export const newDraft = (shape: Shape, required: boolean): Draft => ({ shape, required, children: new Map() });

export const mustHaveValue = ({ required, shape }: Draft) => required && !shape.nullable;

export const pointerTo = (parent: string, key: PropertyKey) =>
  `${parent}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;

/** The probability that the input states a value. An object or a list is stated if any part of it is. */
export function probabilityOf({ evidence, children }: Draft): number {
  if (typeof evidence === "object") return statedProbability(evidence);
  return evidence === "given" ? 1 : Math.max(0, ...Array.from(children.values(), probabilityOf));
}

export const isStated = (draft: Draft) => probabilityOf(draft) > 0.5;

function confidenceInAbsence({ evidence, children }: Draft): number {
  if (typeof evidence === "object") return confidenceInOmission(evidence);
  return evidence ? 0 : Math.min(1, ...Array.from(children.values(), confidenceInAbsence));
}

/** The draft's value, less what the input does not state. Each value and each key that is left out goes to `fields`. */
export function assemble(draft: Draft, pointer = "", fields: Record<string, ExtractedField> = {}): unknown {
  const { shape, evidence, value, source } = draft;
  if (!isStated(draft) && !mustHaveValue(draft)) {
    addLeftOut(draft, pointer, fields);
    return draft.required ? null : undefined;
  }
  if (value !== undefined || (shape.kind !== "object" && shape.kind !== "array")) {
    addFields(
      fields,
      pointer,
      value,
      typeof evidence === "object" ? confidenceInValue(evidence) : Number(evidence !== "unread"),
    );
    if (source) Object.assign(fields[pointer] ?? {}, { source });
    return value;
  }

  const children: [string | number, Draft][] =
    shape.kind === "array"
      ? [...keptItems(draft, shape.uniqueItems).entries()]
      : shape.properties.flatMap(({ key }) => {
          const child = draft.children.get(key);
          return child ? [[key, child]] : [];
        });
  const entries = children.map(([key, child]) => [key, assemble(child, pointerTo(pointer, key), fields)] as const);
  const confidences = children.map(([key]) => fields[pointerTo(pointer, key)]?.confidence ?? 1);
  if (children.length === 0) confidences.push(confidenceInAbsence(draft));
  addFields(fields, pointer, undefined, Math.min(...confidences));
  const present = entries.filter(([, item]) => item !== undefined);
  return shape.kind === "array" ? present.map(([, item]) => item) : Object.fromEntries(present);
}

/** Leaves out the innermost value on a path that may be left out, and tells whether there was one. */
export function withdraw(draft: Draft, [step, ...rest]: PropertyKey[]): boolean {
  const { shape, children } = draft;
  const child =
    shape.kind === "array" ? keptItems(draft, shape.uniqueItems)[Number(step)] : children.get(step as string);
  if (child && withdraw(child, rest)) return true;
  if (mustHaveValue(draft) || !isStated(draft) || draft.evidence === "given") return false;
  Object.assign(draft, { evidence: "unread", children: new Map() });
  return true;
}

function keptItems({ children }: Draft, mustDiffer: boolean): Draft[] {
  const items = [...children.values()].filter((item) => item.required || isStated(item));
  if (!mustDiffer) return items;
  const texts = items.map((item) => JSON.stringify(assemble(item)));
  return items.filter((_, at) => texts.indexOf(texts[at] ?? "") === at);
}

/** The keys inside an object that was left out are left out too. */
function addLeftOut(draft: Draft, pointer: string, fields: Record<string, ExtractedField>): void {
  fields[pointer] = { confidence: confidenceInAbsence(draft) };
  if (draft.shape.kind !== "object") return;
  for (const [key, child] of draft.children) addLeftOut(child, pointerTo(pointer, key), fields);
}

/** The parts of a value that was written whole share its confidence. */
function addFields(fields: Record<string, ExtractedField>, pointer: string, value: unknown, confidence: number): void {
  fields[pointer] = { confidence };
  if (!isRecord(value) && !Array.isArray(value)) return;
  for (const [key, part] of Object.entries(value)) addFields(fields, pointerTo(pointer, key), part, confidence);
}
