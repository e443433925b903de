// WebCrypto hashes only what is in memory all at once, which weights never are.
import { createSHA1, createSHA256 } from "hash-wasm";

/** The Hub lists the SHA-256 of a file in large file storage, and Git's own hash of any other. */
export interface FileHash {
  kind: "sha256" | "git";
  hex: string;
}

/** Takes a file's bytes in order, and then says whether they have its hash. Without a hash, any bytes pass. */
export async function startHashCheck(hash: FileHash | undefined, size: number) {
  const hasher = hash && (hash.kind === "git" ? (await createSHA1()).update(`blob ${size}\0`) : await createSHA256());
  return {
    update: (bytes: Uint8Array) => void hasher?.update(bytes),
    passes: () => hasher?.digest() === hash?.hex,
  };
}
