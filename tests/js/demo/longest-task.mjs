import assert from "node:assert/strict";

const MARK = "watching";

/**
 * Runs `body`, and gives the time in ms of the page's longest task meanwhile. It is the main thread's own CPU time, from
 * a trace, so other processes on the machine cannot lengthen it.
 */
export async function longestTask(browser, page, body) {
  await browser.startTracing(page, { categories: ["toplevel", "blink.user_timing"] });
  await page.evaluate((name) => performance.mark(name), MARK);
  await body();
  // A task is in the trace only once it has ended.
  await page.evaluate(() => new Promise((resolve) => setTimeout(resolve, 50)));
  const { traceEvents } = JSON.parse(await browser.stopTracing());

  const { pid, tid } = traceEvents.find((event) => event.name === MARK);
  const tasks = traceEvents.filter((event) => event.pid === pid && event.tid === tid && /RunTask$/.test(event.name));
  const times = tasks.filter((task) => "tdur" in task).map((task) => task.tdur / 1000);
  assert.ok(times.length > 0, "the trace has the CPU time of the main thread's tasks");
  return times.reduce((a, b) => Math.max(a, b));
}
