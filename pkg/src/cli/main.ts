#!/usr/bin/env node
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import process from "node:process";
import { createEngine } from "../index.js";
import { type Command, parseCommand, USAGE, UsageError } from "./arguments.js";
import { isLoopback } from "./guard.js";
import { ProgressBar } from "./progress.js";
import { listen } from "./server.js";

/** How long replies in flight may go on after Ctrl-C. Docker kills a container ten seconds after asking it to stop. */
const GRACE_MS = 5000;

async function serve(command: Command, signal: AbortSignal): Promise<void> {
  // The port is taken first, so that a clash shows before a long download. Early requests wait for the model.
  const server = await listen(async (request) => (await loading).fetch(request), command.server);
  const loading = load(command, signal);
  const engine = await loading.catch(async (error) => {
    await server.close(0);
    throw error;
  });

  const { host, apiKey } = command.server;
  if (!isLoopback(host) && !apiKey) console.error("Anyone who can reach this machine can use it: set --api-key.");
  console.log(`Serving ${engine.info.model} (${engine.info.backend}) at ${server.url}`);
  if (!signal.aborted) await once(signal, "abort");
  await server.close(GRACE_MS);
  await engine.dispose();
}

async function load({ engine, templateFile }: Command, signal: AbortSignal) {
  const chatTemplate = templateFile && (await readFile(templateFile, "utf8").catch(unreadableTemplate));
  const bar = new ProgressBar(process.stderr);
  try {
    return await createEngine({ ...engine, chatTemplate, signal, onProgress: (progress) => bar.update(progress) });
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
