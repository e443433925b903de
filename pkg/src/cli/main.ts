#!/usr/bin/env node
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import process from "node:process";
import { abortable } from "../abort.js";
import { connect } from "../engine.js";
import { type Command, parseCommand, USAGE, UsageError } from "./arguments.js";
import { isLoopback } from "./guard.js";
import { ProgressBar } from "./progress.js";
import { listen } from "./server.js";
import { Service } from "./service.js";

/** How long replies in flight may go on after Ctrl-C. Docker kills a container ten seconds after asking it to stop. */
const GRACE_MS = 5000;

/** How long a reply that was cut off then has to send its last event. */
const LAST_EVENT_MS = 1000;

async function serve(command: Command, signal: AbortSignal): Promise<void> {
  const { host, apiKeys, alias, log } = command.server;
  // The port is taken first, so that a clash shows before a long download.
  const server = await listen((request, closed) => service.handle(request, closed), command.server);
  const loading = load(command, signal);
  const service = new Service(loading, { ...command.server, log: log ? console.error : undefined });
  const drain = (ms: number) => abortable(service.stop(), AbortSignal.timeout(ms)).catch(() => {});
  try {
    const engine = await loading;
    const isOpen = !isLoopback(host) && apiKeys.length === 0;
    if (isOpen) console.error("Anyone who can reach this machine can use it: set --api-key.");
    console.log(`Serving ${alias ?? engine.info.model} (${engine.info.backend}) at ${server.url}`);
    if (!signal.aborted) await once(signal, "abort");
    await drain(GRACE_MS);
    await engine.dispose();
  } finally {
    await drain(LAST_EVENT_MS);
    await server.close();
  }
}

async function load({ engine, templateFile }: Command, signal: AbortSignal) {
  const chatTemplate = templateFile && (await readFile(templateFile, "utf8").catch(unreadableTemplate));
  const bar = new ProgressBar(process.stderr);
  try {
    return await connect({ ...engine, chatTemplate, signal, onProgress: (progress) => bar.update(progress) });
  } finally {
    bar.finish();
  }
}

function unreadableTemplate({ message }: Error): never {
  throw new UsageError(`--chat-template takes a file that can be read (${message}).`);
}

/** Fires at the first SIGINT or SIGTERM. A second one ends the process at once, as it would by default. */
function shutdownSignal(): AbortSignal {
  const shutdown = new AbortController();
  const stop = () => {
    process.off("SIGINT", stop).off("SIGTERM", stop);
    shutdown.abort();
  };
  process.on("SIGINT", stop).on("SIGTERM", stop);
  return shutdown.signal;
}

const signal = shutdownSignal();
try {
  const command = parseCommand(process.argv.slice(2), process.env);
  if (command) await serve(command, signal);
  else console.log(USAGE);
} catch (error) {
  if (error !== signal.reason) {
    const isUsage = error instanceof UsageError;
    console.error(`incipit: ${(error as Error).message}${isUsage ? '\nSee "incipit --help".' : ""}`);
    process.exitCode = isUsage ? 2 : 1;
  }
}
