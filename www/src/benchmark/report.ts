// The results as tables, which the page shows and the button copies as Markdown.

import { version } from "../../../package.json";
import type { DeviceFacts } from "./device.js";
import type { Measurements } from "./measure.js";
import { weightBytes } from "./random-model.js";
import type { Shape } from "./shapes.js";

/** What came of one shape: its measurements, or why there are none. */
export type Outcome = { shape: Shape; measured: Measurements } | { shape: Shape; failure: string };

export interface Table {
  title: string;
  head: string[];
  rows: string[][];
}

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

export function tablesOf(device: DeviceFacts, outcomes: Outcome[]): Table[] {
  const done = outcomes.filter((outcome) => "measured" in outcome);
  const failed = outcomes.filter((outcome) => "failure" in outcome);
  const names = done.map(({ shape }) => shape.name);
  const row = (label: string, cell: (measured: Measurements, shape: Shape) => string) => [
    label,
    ...done.map(({ measured, shape }) => cell(measured, shape)),
  ];
  const kernelRows = (phase: "prefillKernels" | "decodeKernels") => {
    const roles = new Set(done.flatMap(({ measured }) => [...measured[phase].keys()]));
    return [...roles].map((role) => row(role, (measured) => figure(measured[phase].get(role) ?? 0)));
  };
  const kernels = new Set(done.flatMap(({ measured }) => measured.variants.map(({ kernel }) => kernel)));

  const facts = [
    ["Adapter", device.adapter],
    ["Features", device.features.join(", ") || "none"],
    ["Copy bandwidth", `${figure(device.copyBandwidth / 1e9)} GB/s`],
    ["Browser", device.browser],
    ["Incipit", version],
  ];
  const speeds = [
    row("Prefill, tokens a second", ({ prefill }) => figure(prefill)),
    row("Greedy decode, tokens a second", ({ greedy }) => figure(greedy)),
    row("Sampled decode, tokens a second", ({ sampled }) => figure(sampled)),
    row("Constrained decode, tokens a second", ({ constrained }) => figure(constrained)),
    row("Greedy decode's share of the copy bandwidth", ({ greedy }, shape) => {
      return `${figure((100 * greedy * weightBytes(shape).perToken) / device.copyBandwidth)}%`;
    }),
  ];
  const variants = [...kernels].map((kernel) => row(kernel, (measured) => describeChoice(measured, kernel)));
  const tables: Table[] = [
    { title: "Device", head: ["Fact", "Value"], rows: facts },
    { title: "Speed", head: ["Measure", ...names], rows: done.length > 0 ? speeds : [] },
    {
      title: "Did not run",
      head: ["Shape", "Reason"],
      rows: failed.map(({ shape, failure }) => [shape.name, failure]),
    },
    { title: "Kernels of one decode step, in ms", head: ["Kernel", ...names], rows: kernelRows("decodeKernels") },
    { title: "Kernels of one prompt, in ms", head: ["Kernel", ...names], rows: kernelRows("prefillKernels") },
    { title: "Variants in use", head: ["Kernel", ...names], rows: variants },
  ];
  return tables.filter(({ rows }) => rows.length > 0);
}

export function markdownOf(tables: Table[]): string {
  const line = (cells: string[]) =>
    `| ${cells.map((cell) => cell.replace(/\s+/g, " ").replaceAll("|", "\\|")).join(" | ")} |`;
  const section = ({ title, head, rows }: Table) =>
    [`### ${title}`, "", line(head), line(head.map(() => "---")), ...rows.map(line)].join("\n");
  return `${tables.map(section).join("\n\n")}\n`;
}

function describeChoice({ variants }: Measurements, name: string): string {
  const choice = variants.find(({ kernel }) => kernel === name);
  if (!choice) return "";
  const times = choice.times.map(
    ({ variant, milliseconds }) => `${variant}: ${milliseconds === null ? "failed" : `${figure(milliseconds)} ms`}`,
  );
  return `${choice.variant} (${times.join("; ") || "not timed"})`;
}
