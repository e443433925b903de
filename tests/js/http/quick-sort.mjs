export const QUICK_SORT = {
  model: "any",
  messages: [
    { role: "user", content: "Please write quick sort code" },
    { role: "assistant", content: "```python\n", prefix: true },
  ],
  stop: ["```"],
  temperature: 0,
  max_tokens: 12,
};

/** How transformers continues it, with SmolLM2-135M-Instruct. */
export const QUICK_SORT_START = /^def quick_sort\(arr\):/;
