import { availableParallelism, cpus } from "node:os";

export function machine(): string {
  return `\n${cpus()[0]?.model}, ${availableParallelism()} cores, Node ${process.version}`;
}

/** Prints a Markdown table whose first row is its head. Numbers get three significant digits. */
export function printTable(title: string, rows: (string | number)[][]): void {
  const format = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
  const cells = rows.map((row) => row.map((cell) => (typeof cell === "number" ? format.format(cell) : cell)));
  const widths = cells[0]?.map((_, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0))) ?? [];
  const [head, ...body] = cells.map(
    (row) => `| ${widths.map((width, at) => (row[at] ?? "").padEnd(width)).join(" | ")} |`,
  );
  const rule = `|${widths.map((width) => "-".repeat(width + 2)).join("|")}|`;
  console.log(["", `## ${title}`, "", head, rule, ...body].join("\n"));
}

export function share(part: number, whole: number): string {
  return `${part} of ${whole} (${((100 * part) / whole).toFixed(1)}%)`;
}
