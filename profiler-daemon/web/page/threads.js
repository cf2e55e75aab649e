// A thread dump: what one process's threads are doing now, with equal stacks grouped.

import { address } from "./api.js";
import { stack } from "./crash-stack.js";
import { $, fill, h, span } from "./dom.js";
import { count, moment, unix } from "./format.js";
import { Panel, refresh, Source } from "./source.js";
import { hiddenFrames, selectors, update, view } from "./state.js";
import { refill } from "./table.js";

/** A group lists so many of its threads, and counts the rest. */
const LISTED = 20;
/** So many groups are drawn open. The others are drawn when they are opened. */
const OPEN = 30;

export class Threads {
  #panel = new Panel("#dump");
  #pid = $("#dump-pid", HTMLInputElement);
  #hideInterpreter = $("#dump-interpreter", HTMLInputElement);
  /** @type {Source<ThreadDump>} */
  #dump = new Source(this.#panel);
  /** The processes that the filters select, to choose from. @type {Source<Ranking>} */
  #processes = new Source();
  /** Drawing a dump anew would close its groups. @type {ThreadDump | null} */
  #drawn = null;

  constructor() {
    $("#dump-form").onsubmit = (event) => {
      event.preventDefault();
      update({ dump: this.#pid.value.trim() });
      refresh();
    };
    this.#hideInterpreter.onchange = () => update({ interpreter: this.#hideInterpreter.checked ? "hide" : null });
  }

  /** @param {string[]} types Those that the daemon has. Wall time lists the processes that only wait, too. */
  render(types) {
    this.#processes.follow(types.length ? address("processes", [...selectors(), ["type", types.at(-1) ?? ""]]) : null);
    const processes = this.#processes.answer?.processes ?? [];
    fill($("#dump-pids"), ...processes.map(({ pid, comm }) => h("option", { value: String(pid) }, comm)));
    const pid = view().get("dump") ?? (selectors().length && processes.length === 1 ? String(processes[0].pid) : "");
    if (document.activeElement !== this.#pid) this.#pid.value = pid;
    this.#hideInterpreter.checked = view().get("interpreter") === "hide";
    this.#dump.follow(pid ? address("threads", [["pid", pid], ...hiddenFrames(["interpreter"])]) : null);
    if (!pid) this.#panel.set("empty", "Choose a process", "Its threads are read without stopping it.");

    const dump = this.#dump.answer;
    $("#dump-title").textContent = dump
      ? `${dump.comm} ${dump.pid} at ${moment(unix(dump.time))}: ${threads(dump.threads.length)}`
      : "";
    if (dump && dump !== this.#drawn) refill($("#dump .scroll"), ...groups(dump).map(group));
    this.#drawn = dump;
  }
}

/** @param {number} number */
const threads = (number) => `${count(number)} thread${number === 1 ? "" : "s"}`;

/** The rarest come first, since an idle pool is seldom what is looked for. @param {ThreadDump} dump */
function groups(dump) {
  /** @type {Map<string, DumpedThread[]>} */
  const found = new Map();
  for (const thread of dump.threads) {
    const key = JSON.stringify([thread.state, thread.frames]);
    if (!found.get(key)?.push(thread)) found.set(key, [thread]);
  }
  return [...found.values()].sort((a, b) => a.length - b.length);
}

/** @param {DumpedThread[]} members @param {number} position */
function group(members, position) {
  const names = members.slice(0, LISTED).map(({ name, tid }) => `${name} ${tid}`);
  const more = members.length > LISTED ? `, and ${count(members.length - LISTED)} more` : "";
  const title = h("strong", {}, `${threads(members.length)} ${members[0].state}`);
  const summary = h("summary", {}, title, span("dim", ` ${names.join(", ")}${more}`));
  const details = h("details", { open: position < OPEN }, summary);
  const draw = () => details.open && details.childElementCount === 1 && details.append(stack(members[0].frames, false));
  details.ontoggle = draw;
  draw();
  return details;
}
