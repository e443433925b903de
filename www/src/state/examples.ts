import { Chat } from "./chat.js";
import { chats, openChat } from "./chats.js";
import { newRanking, newReply } from "./requests.js";
import { advance, type Step } from "./run.js";
import type { Question, Settings } from "./schema.js";
import { DEFAULTS } from "./settings.js";

export interface Example {
  title: string;
  /** What it shows. */
  point: string;
  question: Question;
  settings?: Partial<Settings>;
  /** By default, one reply. */
  make?: Step["make"];
}

export const EXAMPLES: Example[] = [
  {
    title: "Open a code fence",
    point: "Code, and no small talk around it.",
    question: { message: "Please write quick sort code", prefix: "```python\n" },
    settings: { stop: "```" },
  },
  {
    title: "Resume cut-off JSON",
    point: "It picks up mid-string, held to a schema.",
    question: {
      message: "Extract the person as JSON: Ada is 36 years old and lives in London.",
      prefix: '{"name": "Ada", "city": "Lon',
    },
    settings: { constraint: "schema" },
  },
  {
    title: "Cut a word in half",
    point: "With healing and without, side by side.",
    question: { message: "Say that it is unbelievable.", prefix: "It is unbeli" },
    make: (context) => [true, false].map((healing) => newReply(context, { healing })),
  },
  {
    title: "Classify a review",
    point: "A probability for each label.",
    question: {
      message: "What is the sentiment of this review? “The soup was cold and the waiter was rude.”",
      prefix: "The sentiment is ",
    },
    make: (context) => [newRanking(context)],
  },
  {
    title: "Resume a call",
    point: "It finishes a call that was cut off.",
    question: {
      message: "What is the weather in Lisbon, in Celsius?",
      prefix: "",
      call: { id: "example01", name: "weather", arguments: '{"city": "Lis' },
    },
    settings: { toolChoice: "required" },
  },
  {
    title: "Start a thought",
    point: "For a model that reasons.",
    question: { message: "Is 91 a prime number?", prefix: "<think>\nFirst, try 7:" },
    settings: { reasoningBudget: "96", maxTokens: "160" },
  },
];

/** Opens an example in a chat of its own, with its own settings. It runs only the first time. */
export async function openExample({ title, question, settings, make }: Example): Promise<void> {
  const chat = chats.value.find(({ example }) => example === title) ?? Chat.create({ ...DEFAULTS, ...settings }, title);
  openChat(chat);
  if (chat.turns.value.length > 0) return;
  await advance({ chat, earlier: [], question, make: make ?? ((context) => [newReply(context)]) });
}
