import type * as Incipit from "incipit";

/**
 * The decode speed of each kind of reply on WebGPU, alone and beside a request that has to wait for every result. It
 * uses nothing from outside itself, so that a browser can be sent its source.
 */
export async function tokensASecond(incipit: typeof Incipit, model: string): Promise<(string | number)[][]> {
  const engine = await incipit.createEngine({ model, backend: "webgpu" });
  const kinds = {
    Greedy: { temperature: 0, ignore_eos: true },
    Sampled: { temperature: 1, ignore_eos: true },
    "Sampled, with penalties": { temperature: 1, ignore_eos: true, repetition_penalty: 1.2, presence_penalty: 0.5 },
    "Sampled, in a JSON string": { temperature: 1, guided_json: { type: "string" } },
  };
  const rows = [];
  for (const [name, fields] of Object.entries(kinds)) {
    const row: (string | number)[] = [name];
    for (const hasNeighbour of [false, true]) {
      const neighbour = new AbortController();
      if (hasNeighbour) {
        const request = { prompt: "Codes:", guided_regex: "([0-9][a-z]){400}", seed: 1 };
        engine.completions.create(request, { signal: neighbour.signal }).catch(() => {});
      }
      let [tokens, milliseconds] = [0, 0];
      for (let seed = 0; tokens < 150; seed++) {
        const messages = [{ role: "user" as const, content: `Tell story ${seed}, ${hasNeighbour}.` }];
        const request = { messages, seed, max_tokens: 100, reasoning_effort: "none" as const, ...fields };
        const reply = await engine.chat.completions.create(request);
        tokens += reply.usage.completion_tokens - 1;
        milliseconds += reply.incipit.decode_ms;
      }
      neighbour.abort();
      row.push((1000 * tokens) / milliseconds);
    }
    rows.push(row);
  }
  await engine.dispose();
  return rows;
}
