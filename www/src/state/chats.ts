// All the chats, and which of them is open.

import { batch, computed, signal } from "@preact/signals";
import { Chat } from "./chat.js";
import { failure, running, stop } from "./run.js";
import type { Question, Settings } from "./schema.js";
import { DEFAULTS } from "./settings.js";

export const chats = signal<Chat[]>([]);
export const chat = signal(Chat.create(DEFAULTS));
export const view = signal<"chat" | "editor">("chat");

/** Whether a message that is written under an example goes on with it, and so takes its settings. */
export const staysInExample = signal(false);

export const recentChats = computed(() => chats.value.toSorted((a, b) => b.lastUsed - a.lastUsed));

/** Changing one of these says nothing about where the next message belongs. */
const SAMPLING = ["temperature", "seed", "maxTokens", "healing"];

export function openChat(next: Chat): void {
  batch(() => {
    if (!chats.value.includes(next)) chats.value = [...chats.value, next];
    chat.value = next;
    view.value = "chat";
    staysInExample.value = false;
    failure.value = undefined;
  });
}

/** Opens an empty chat with the user's latest settings, never an example's. Their rules are kept, but turned off. */
export function newChat(): void {
  const own = [chat.value, ...recentChats.value].filter((other) => chats.value.includes(other) && !other.example);
  const settings = own[0]?.settings ?? DEFAULTS;
  const blank = own.find((other) => !other.title);
  openChat(blank ?? Chat.create({ ...settings, constraint: "none", toolChoice: "none", stop: "" }));
}

export function deleteChats(doomed: Chat[]): void {
  if (running.value && doomed.includes(running.value.chat)) stop();
  batch(() => {
    chats.value = chats.value.filter((other) => !doomed.includes(other));
    if (doomed.includes(chat.value)) newChat();
  });
}

export function setSetting<Name extends keyof Settings>(name: Name, value: Settings[Name]): void {
  batch(() => {
    chat.value.update({ settings: { ...chat.value.settings, [name]: value } });
    if (!SAMPLING.includes(name)) staysInExample.value = true;
    failure.value = undefined;
  });
}

export function setDraft(changes: Partial<Question>): void {
  batch(() => {
    chat.value.update({ draft: { ...chat.value.draft, ...changes } });
    if (failure.value?.at === "message" || failure.value?.at === "prefix") failure.value = undefined;
  });
}
