// `classify` and `extract` over scripted models, whose every probability a test chooses.

import { tsImport } from "tsx/esm/api";

const source = (name) => tsImport(`../../../pkg/src/answers/${name}.ts`, import.meta.url);

export const { Baselines } = await source("baselines");
export const { classify } = await source("classify");
export const { Mentions } = await source("mentions");
export const { systemOne } = await source("system-one");

const { extract: extractWith } = await source("extract");
export const extract = (send, request, baselines = new Baselines()) => extractWith(send, baselines, request);

/**
 * A model that gives each label the score `scoreOf(label, prompt)`, and a text under a label the score
 * `reverseScoreOf(label)`. `requests` and `reverseRequests` have what it was sent.
 */
export function scoring(scoreOf, reverseScoreOf = () => -1) {
  const reverseRequests = [];
  const requests = [];
  const send = async (_, request) => {
    if (request.prefix === 'Text: "') {
      reverseRequests.push(request);
      return [{ logprob: reverseScoreOf(request.messages.at(-1).content.replace("Label: ", "")) }];
    }
    requests.push(request);
    const prompt = request.messages.map(({ content }) => content).join("\n");
    return request.candidates.map((text) => ({ text, logprob: scoreOf(text.replace(/^ |[".]$/g, ""), prompt) }));
  };
  return Object.assign(send, { requests, reverseRequests });
}

/**
 * A model that writes `values[key]` after each key, and seldom declines. Where that is a list, it writes the next item
 * each time. Held to a list of values, it writes the first. In the cross-check, whose requests go to `checks`, it
 * believes `truth`, which has a value for each field's name.
 */
export function writing(values, { probability = 0.9, decline = 0.05, withEmptyInput = values, truth = values } = {}) {
  const checks = [];
  const queues = new Map(Object.entries(values).map(([key, value]) => [key, [value].flat()]));
  const requests = [];
  const send = async (method, request) => {
    if (request.max_tokens === 0) return {};
    if (request.messages[0].content.startsWith("Say what")) {
      checks.push(request);
      return request.candidates.map((ending) => ({ logprob: isTrue(request.prefix + ending, truth) ? -0.1 : -8 }));
    }
    if (request.candidates?.[0] === ",") return [{ logprob: 0 }];
    const key = [...request.prefix.matchAll(/"(\w+)":/g)].at(-1)[1];
    const scoresFor = (value) =>
      request.candidates.map((text) => ({
        logprob:
          text.trim() === JSON.stringify(value).replace(/"$/, "")
            ? Math.log(probability)
            : text === " null"
              ? Math.log(decline)
              : -9,
      }));
    if (`${request.messages.at(-1).content}`.endsWith("N/A")) return scoresFor([withEmptyInput[key]].flat().at(-1));

    requests.push(request);
    const queue = queues.get(key);
    const value = queue.length > 1 ? queue.shift() : queue[0];
    if (method === "score") return scoresFor(value);
    const { json_schema } = request.response_format.format.elements.find(({ type }) => type === "json_schema");
    return chunksOf(`${JSON.stringify(json_schema.allOf?.[1].enum[0] ?? value)},`, probability, decline);
  };
  return Object.assign(send, { requests, checks });
}

/** Whether a line of the cross-check agrees with `truth`. */
function isTrue(line, truth) {
  const [, mention, named] = /^"(.*)" is the (.*?)\.?$/s.exec(line) ?? [];
  if (named) return mention.startsWith(truth[named]);
  const [name, word] = line.split(": ");
  return word === "not" ? truth[name] === undefined : word.startsWith(`${truth[name]}`.split(" ")[0]);
}

async function* chunksOf(text, probability, decline) {
  for (const [at, token] of [...text].entries()) {
    const bytes = [...new TextEncoder().encode(token)];
    const top_logprobs = [{ token: " null", logprob: Math.log(decline) }];
    const content = [{ token, bytes, logprob: at === 0 ? Math.log(probability) : 0, top_logprobs }];
    yield { choices: [{ delta: { content: token }, logprobs: { content } }] };
  }
}
