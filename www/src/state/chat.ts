// A conversation is a tree of turns. Nothing replaces a turn: another answer becomes its sibling.

import { batch, computed, signal } from "@preact/signals";
import { Ranking } from "./ranking.js";
import { Reply } from "./reply.js";
import { type ChatRecord, type Question, type Settings, type TurnRecord, VERSION } from "./schema.js";

export type Answer = Reply | Ranking;

export const BLANK: Question = { message: "", prefix: "" };

export function newId(): string {
  // `crypto.randomUUID` is missing on a page that is served over plain HTTP.
  return crypto.getRandomValues(new BigUint64Array(1)).join("");
}

export class Turn {
  readonly record = computed<TurnRecord>(() => ({
    ...this.place,
    version: VERSION,
    kind: "turn",
    question: this.question,
    answers: this.answers.map((answer) => answer.state.value),
  }));

  constructor(
    readonly place: Pick<TurnRecord, "id" | "chat" | "parent" | "created">,
    readonly question: Question,
    /** One, or two side by side. Later turns follow from the first. */
    readonly answers: Answer[],
  ) {}

  /** An answer that was stored while it ran comes back as stopped. */
  static restore({ id, chat, parent, created, question, answers: states }: TurnRecord): Turn {
    const answers = states.map((state) => (state.kind === "reply" ? new Reply(state) : new Ranking(state)));
    for (const answer of answers) answer.settle();
    return new Turn({ id, chat, parent, created }, question, answers);
  }
}

export class Chat {
  readonly id;
  readonly record;
  /** Of every branch, oldest first. */
  readonly turns = signal<Turn[]>([]);

  /** The branch on show. */
  readonly path = computed(() => {
    const path: Turn[] = [];
    for (let turn = this.#shownAfter(this.id); turn; turn = this.#shownAfter(turn.place.id)) path.push(turn);
    return path;
  });

  constructor(record: ChatRecord) {
    this.id = record.id;
    this.record = signal(record);
  }

  static create(settings: Settings, example?: string): Chat {
    const record = { id: newId(), created: Date.now(), example, draft: BLANK, settings, shown: {} };
    return new Chat({ version: VERSION, kind: "chat", ...record });
  }

  get settings(): Settings {
    return this.record.value.settings;
  }

  get draft(): Question {
    return this.record.value.draft;
  }

  get example(): string | undefined {
    return this.record.value.example;
  }

  /** Empty for a chat in which nothing has been written. */
  get title(): string {
    return this.example ?? (this.path.value[0]?.question.message || this.draft.message || this.draft.prefix);
  }

  get lastUsed(): number {
    return this.turns.value.at(-1)?.place.created ?? this.record.value.created;
  }

  update(changes: Partial<ChatRecord>): void {
    this.record.value = { ...this.record.value, ...changes };
  }

  childrenOf(parent: string): Turn[] {
    return this.turns.value.filter((turn) => turn.place.parent === parent);
  }

  show({ place }: Turn): void {
    this.update({ shown: { ...this.record.value.shown, [place.parent]: place.id } });
  }

  /** Adds a turn, or takes a newer copy of one. */
  put(turn: Turn): void {
    const others = this.turns.value.filter(({ place }) => place.id !== turn.place.id);
    this.turns.value = [...others, turn].sort((a, b) => a.place.created - b.place.created);
  }

  /** Adds a turn after `earlier`, and shows it. The result takes that back. */
  branch(earlier: Turn[], question: Question, answers: Answer[]): () => void {
    const parent = earlier.at(-1)?.place.id ?? this.id;
    const turn = new Turn({ id: newId(), chat: this.id, parent, created: Date.now() }, question, answers);
    const previous = this.#shownAfter(parent);
    batch(() => {
      this.put(turn);
      this.show(turn);
    });
    return () =>
      batch(() => {
        this.turns.value = this.turns.value.filter((other) => other !== turn);
        if (previous) this.show(previous);
      });
  }

  #shownAfter(parent: string): Turn | undefined {
    const children = this.childrenOf(parent);
    return children.find(({ place }) => place.id === this.record.value.shown[parent]) ?? children.at(-1);
  }
}
