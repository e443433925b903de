// Keeps the page in IndexedDB. Each turn is a record of its own, so that two tabs never overwrite each other's branches.

import { batch, computed, effect, signal } from "@preact/signals";
import { clear, createStore, promisifyRequest, values } from "idb-keyval";
import { Chat, Turn } from "./chat.js";
import { chat, chats, deleteChats, newChat, openChat, recentChats, view } from "./chats.js";
import { FIRST_PAGE, page } from "./page.js";
import { running } from "./run.js";
import { type StoredRecord, storedRecord } from "./schema.js";

interface Changes {
  written: unknown[];
  deleted: string[];
}

/** While a reply is being written, it is saved this often. */
const STREAMING_PAUSE_MS = 400;
const EDITOR_HASH = "#editor";

const store = createStore("incipit-demo", "records");
const otherTabs = new BroadcastChannel("incipit-demo");

export const isSaving = signal(true);
/** The records that are damaged or of a later version. They are left as they are. */
export const unreadableCount = signal(0);

const records = computed(() => {
  const ofChats = chats.value.flatMap(({ record, turns }) => [record, ...turns.value.map((turn) => turn.record)]);
  return new Map<string, StoredRecord>([page, ...ofChats].map(({ value }) => [value.id, value]));
});

/** What the database holds. A record is never changed in place, so identity tells what is new. */
const saved = new Map<string, StoredRecord>();
let timer: ReturnType<typeof setTimeout> | undefined;

/** Brings back what was stored, and stores every change from then on. */
export async function restore(): Promise<void> {
  try {
    adopt({ written: await values(store), deleted: [] });
  } catch {
    isSaving.value = false;
  }
  const last = chats.value.find(({ id }) => `#${id}` === location.hash) ?? recentChats.value[0];
  if (last) openChat(last);
  else newChat();
  if (location.hash === EDITOR_HASH) view.value = "editor";

  effect(() => history.replaceState(null, "", view.value === "editor" ? EDITOR_HASH : `#${chat.value.id}`));
  records.subscribe(saveSoon);
  running.subscribe(() => queueMicrotask(save));
  addEventListener("pagehide", save);
  otherTabs.onmessage = ({ data }) => adopt(data);
}

/** Deletes all that the page has stored, unreadable records included. The models stay. */
export async function deleteEverything(): Promise<void> {
  batch(() => {
    deleteChats(chats.value);
    page.value = { ...FIRST_PAGE };
    unreadableCount.value = 0;
  });
  await clear(store).catch(() => (isSaving.value = false));
  await write([...records.value.values()], []);
}

function saveSoon(): void {
  if (running.peek()) timer ??= setTimeout(save, STREAMING_PAUSE_MS);
  else queueMicrotask(save);
}

function save(): void {
  clearTimeout(timer);
  timer = undefined;
  const written = [...records.value.values()].filter((record) => saved.get(record.id) !== record);
  const deleted = [...saved.keys()].filter((id) => !records.value.has(id));
  if (written.length + deleted.length > 0) void write(written, deleted);
}

async function write(written: StoredRecord[], deleted: string[]): Promise<void> {
  for (const record of written) saved.set(record.id, record);
  for (const id of deleted) saved.delete(id);
  try {
    await store("readwrite", (table) => {
      for (const record of written) table.put(record, record.id);
      for (const id of deleted) table.delete(id);
      // At once, since a page that is closing would otherwise lose it.
      table.transaction.commit();
      return promisifyRequest(table.transaction);
    });
    isSaving.value = true;
    otherTabs.postMessage({ written, deleted } satisfies Changes);
  } catch {
    isSaving.value = false;
    // So that the next change tries these again.
    for (const record of written) saved.set(record.id, { ...record });
  }
}

/** Takes in records from the database or from another tab. */
function adopt({ written, deleted }: Changes): void {
  const readable = written.flatMap((value) => storedRecord.safeParse(value).data ?? []);
  const chatOf = (id: string) => chats.value.find((other) => other.id === id);
  batch(() => {
    unreadableCount.value += written.length - readable.length;
    for (const record of readable) {
      if (record.kind === "page") page.value = record;
      if (record.kind !== "chat") continue;
      const known = chatOf(record.id);
      if (known) known.record.value = record;
      else chats.value = [...chats.value, new Chat(record)];
    }
    for (const record of readable) if (record.kind === "turn") chatOf(record.chat)?.put(Turn.restore(record));
    if (deleted.length > 0) forget(deleted);
  });
  for (const { id } of readable) {
    const record = records.value.get(id);
    if (record) saved.set(id, record);
  }
}

function forget(ids: string[]): void {
  for (const id of ids) saved.delete(id);
  for (const { turns } of chats.value) turns.value = turns.value.filter(({ place }) => !ids.includes(place.id));
  deleteChats(chats.value.filter(({ id }) => ids.includes(id)));
}
