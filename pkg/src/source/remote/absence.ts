import { failure } from "../../error.js";
import type { Address } from "../address.js";
import { ggufModels } from "../names.js";
import { notFound } from "../source.js";
import { type Client, shown } from "./client.js";
import type { Absence } from "./probe.js";

const MOST_SUGGESTIONS = 30;
const LONGEST_LISTING = 4 * 2 ** 20;

/** The error for a file that the model cannot do without. */
export function explainAbsence({ hub }: Address, url: URL, absence: Absence): Error {
  if (absence === "html") {
    const advice = "Check the address: many servers send their front page for a file that they lack.";
    return notFound(`${shown(url)} is an HTML page, not a file of a model. ${advice}`);
  }
  if (absence === "denied") {
    const message = hub
      ? `The Hub refused ${hub.repo}: it is misspelt, private or gated. Check the name, accept its terms, and pass a valid token.`
      : `The server refused ${shown(url)}. Check the address, and that the file is public or its signature still valid.`;
    return failure(403, "access_denied", message, { param: hub ? "token" : "model" });
  }
  const advice = hub
    ? `Check the name and the revision. A relative address starts with "./".`
    : "Give the URL of the folder that holds config.json, or of a GGUF file.";
  return notFound(`There is no ${shown(url)}. ${advice}`);
}

/** The error that offers a repository's GGUF files, if it has any. */
export async function suggestGguf({ hub }: Address, client: Client): Promise<Error | undefined> {
  if (!hub) return undefined;
  const listing = new URL(`${hub.url}/api/models/${hub.repo}/revision/${encodeURIComponent(hub.revision)}`);
  const models = await listFiles(client, listing).then(ggufModels, () => []);
  client.signal?.throwIfAborted();
  if (models.length === 0) return undefined;
  const example = models.find((file) => /q4_k_m/i.test(file)) ?? models[0];
  const all = models.slice(0, MOST_SUGGESTIONS).join(", ") + (models.length > MOST_SUGGESTIONS ? ", …" : "");
  return notFound(`Name one of the GGUF files in ${hub.repo}, as in "${hub.repo}/${example}". It has ${all}.`);
}

async function listFiles(client: Client, url: URL): Promise<string[]> {
  const reply = await client.get(url);
  try {
    const decoder = new TextDecoder();
    let text = "";
    for await (const chunk of reply.body) {
      text += decoder.decode(chunk, { stream: true });
      if (text.length > LONGEST_LISTING) return [];
    }
    const { siblings } = JSON.parse(text) as { siblings: { rfilename: string }[] };
    return siblings.map(({ rfilename }) => String(rfilename));
  } finally {
    reply.close();
  }
}
