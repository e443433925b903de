import type { Profile } from "../../scripts/lib/wasm.js";

/** What the command line says to every benchmark. */
export interface Settings {
  profile: Profile;
  /** How many times a timing is taken. The median is reported. */
  rounds: number;
  /** The peer's threads. Incipit always has one. */
  threads: number;
  /** The files to compare on, in place of the usual ones. */
  ggufs: string[];
}
