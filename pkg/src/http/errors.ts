import { failure, IncipitError } from "../error.js";

/** OpenAI's error body. */
export function errorBody({ message, type, param, code }: IncipitError) {
  return { error: { message, type, param, code } };
}

export function asIncipitError(error: unknown): IncipitError {
  return error instanceof IncipitError ? error : failure(500, "internal", `The request failed: ${error}`);
}

/** Pairs of the start of a field's path in a chat request, and what another API calls it. */
export type FieldNames = [chat: RegExp, own: string][];

/** The failure of a chat request that an adapter made, with the fields named as the caller wrote them. */
export function renameFields(error: unknown, names: FieldNames): IncipitError {
  const { status, code, param, message } = asIncipitError(error);
  const rename = (path: string) => names.reduce((path, [chat, own]) => path.replace(chat, own), path);
  const renamed = message.replace(/`([\w.[\]]+)`/g, (_, path) => `\`${rename(path)}\``);
  return failure(status, code, renamed, { param: param && rename(param) });
}
