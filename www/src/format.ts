// Values as the page shows them.

const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export function formatBytes(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}

export function formatProbability(probability: number): string {
  if (probability < 0.001) return "<0.1%";
  return probability > 0.99 && probability < 1 ? ">99%" : `${twoDigits.format(probability * 100)}%`;
}

export function formatSpeed(tokensPerSecond: number): string {
  return `${tokensPerSecond.toFixed(tokensPerSecond < 10 ? 1 : 0)} tokens/s`;
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** A token with its whitespace made visible, since that is often all that tells two apart. */
export function showWhitespace(text: string): string {
  return text.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "→");
}

/** Code and JSON are easier to read at a fixed width. */
export function looksLikeCode(text: string): boolean {
  return /^\s*[{[]|```/.test(text);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
