import { fieldsOf, IncipitError } from "../error.js";
import type { ModelSource } from "./source.js";

/**
 * Opens a model, and once more if its failure came of damage in the cache. Version 0.1.0 stored no checksums, so damage
 * to what it cached shows only in this way.
 */
export async function withRecheck<T>(source: ModelSource, open: () => Promise<T>): Promise<T> {
  try {
    return await open();
  } catch (error) {
    const fields = fieldsOf(error);
    if (fields.code !== "invalid_model" && fields.code !== "unsupported_model") throw error;
    const wasDamaged = await source.recheck().catch((cause) => {
      const advice = "The cached copy may be damaged, and the server could not confirm it. Try `deleteCachedModel`.";
      throw new IncipitError({ ...fields, message: `${fields.message} ${advice}` }, { cause });
    });
    if (!wasDamaged) throw error;
    return open();
  }
}
