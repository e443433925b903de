/** How long a thread watches its pieces before it judges them. */
const WINDOW_MS = 60;
/** The share of its time that a thread may lose in the middle of pieces, while all the others wait for it. */
const MOST_LOST = 1 / 4;

/** Tells when another program keeps taking a thread's core, which shows as pieces that take far longer than usual. */
export class Crowding {
  #usual = 0;
  #lost = 0;
  #since = performance.now();

  /** Takes the times at which a piece began and ended, and says whether a crowded window has just closed. */
  note(began: number, ended: number): boolean {
    const [time, longest] = [ended - began, 1 + 8 * this.#usual];
    if (time > longest) this.#lost += time;
    this.#usual += (Math.min(time, longest) - this.#usual) / 16;

    const window = ended - this.#since;
    if (window < WINDOW_MS) return false;
    const isCrowded = this.#lost > MOST_LOST * window;
    [this.#lost, this.#since] = [0, ended];
    return isCrowded;
  }
}
