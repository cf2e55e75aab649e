// Off-CPU and wall time, thread dumps and OOM reports.

import assert from "node:assert/strict";
import { at, download, names, scenario, sees, settled, TEST_HOSTILE, viewOf } from "./support.js";

const RANGE = { from: at(0), to: at(20) };

scenario("wall time hides the threads that never ran, and says so", RANGE, async (page) => {
  await sees(page, "#flame output", "2.00 s of CPU");
  await page.getByRole("button", { name: "Wall" }).click();
  await sees(page, "#flame output", "20.0 s of wall time");
  await sees(page, "#warnings", "2 idle threads are hidden");
  await sees(page, "#usage-total", "1.00 threads on average");
  assert.equal((await names(page, "#functions"))[0], "main");
  assert.match(
    String((await download(page, ".folded")).bytes),
    /^app;main;query;futex_wait_\[k\];\[sleeping\] 16000000\n/,
  );
  await page.getByLabel("Show idle").check();
  await sees(page, "#flame output", "60.0 s of wall time");
  assert.deepEqual([viewOf(page).get("type"), viewOf(page).get("idle")], ["wall", "show"]);
});

scenario("a selection of idle threads is not taken for none", { ...RANGE, type: "off-cpu", thread: "timer" }, (page) =>
  sees(page, "#flame .message", "Only idle threads"),
);

scenario("a thread dump groups equal stacks, rarest first", { view: "threads" }, async (page) => {
  await page.getByLabel("PID").fill(String(process.ppid));
  await page.getByRole("button", { name: "Take dump" }).click();
  await sees(page, "#dump-title", "3 threads");
  const titles = await page.locator("#dump summary").allTextContents();
  assert.deepEqual(titles, [`1 thread running ${TEST_HOSTILE} 1`, "2 threads sleeping pool 2, pool 3"]);
  await sees(page, "#dump details:last-child table", "futex_wait");
  await page.getByLabel("PID").fill("4194305");
  await page.keyboard.press("Enter");
  await settled(page);
  await sees(page, "#dump .message", "no process has PID 4194305");
});

scenario("an OOM report has the memory, the limit and the allocation", { view: "crashes" }, async (page) => {
  await sees(page, "#crash h2", "app was OOM-killed");
  await sees(page, "#crash dl", "64.0 MiB, of /pod");
  await sees(page, "#crash", "The allocation that set it off in sidecar, PID 9");
  await sees(page, "#crash table:last-child", "out_of_memory");
});
