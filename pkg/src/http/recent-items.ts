/** How much JSON is kept, in characters. */
const CAPACITY = 4 * 2 ** 20;

/**
 * The output items of the latest replies of the Responses API, as JSON by their id. By default the AI SDK sends back
 * only the id of an earlier item, so it could not hold a conversation without them.
 */
export class RecentItems {
  readonly #items = new Map<string, string>();
  #size = 0;

  add(item: { id: string }): void {
    const json = JSON.stringify(item);
    this.#items.set(item.id, json);
    this.#size += json.length;
    for (const [id, oldest] of this.#items) {
      if (this.#size <= CAPACITY) break;
      this.#items.delete(id);
      this.#size -= oldest.length;
    }
  }

  /** Those of the items that are still kept, as a JSON object. They then count as the latest. */
  find(ids: string[]): string {
    const fields = [];
    for (const id of new Set(ids)) {
      const json = this.#items.get(id);
      if (json === undefined) continue;
      this.#items.delete(id);
      this.#items.set(id, json);
      fields.push(`"${id}":${json}`);
    }
    return `{${fields.join(",")}}`;
  }
}
