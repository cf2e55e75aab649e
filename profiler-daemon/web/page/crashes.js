// Crashes by signature, one report, and what its process ran before.

import { address } from "./api.js";
import { stack } from "./crash-stack.js";
import { $, facts, h, span } from "./dom.js";
import { offerDownloads, PROFILE_FORMATS } from "./downloads.js";
import { FlameGraph } from "./flame.js";
import { count, mebibytes, moment, stretch, unix } from "./format.js";
import { Panel, Source } from "./source.js";
import { hiddenFrames, selectors, update, view } from "./state.js";
import { refill } from "./table.js";
import { Tree } from "./tree.js";

/** The timeline that opens from a report reaches this far to each side, in seconds. */
const AROUND = 300;

export class Crashes {
  #panels = { list: new Panel("#crash-list"), report: new Panel("#crash"), flame: new Panel("#crash-flame") };
  #graph = new FlameGraph($("#crash-flame .content"), (frame, tree) => update({ crash_zoom: tree.pathOf(frame) }));
  /** @type {Source<{crashes: CrashGroup[], truncated: boolean}>} */
  #list = new Source(this.#panels.list);
  /** @type {Source<CrashReport>} */
  #report = new Source(this.#panels.report);
  /** @type {Source<FlameAnswer>} */
  #flame = new Source(this.#panels.flame);
  /** @type {Tree | null} */
  #tree = null;
  #hideInterpreter = $("#crash-interpreter input", HTMLInputElement);
  /** The report that was the latest when the list was loaded. It stays open when a refresh brings newer ones. */
  #latest = "";
  /** What the report's panel was last drawn from. Drawing it anew would drop the text that the user has selected. */
  #drawn = "";
  /** The signature that the list was last scrolled to. @type {string | undefined} */
  #revealed;

  constructor() {
    this.#hideInterpreter.onchange = () => update({ interpreter: this.#hideInterpreter.checked ? "hide" : null });
  }

  /** The open report, for a link. @returns {Record<string, string>} */
  shown() {
    return { crash: view().get("crash") ?? this.#latest };
  }

  /** Loads the list, which the other view needs too, and returns the times of its reports. */
  follow() {
    this.#list.follow(address("crashes", [["to", "now"], ...selectors()]));
    const groups = this.#list.answer?.crashes ?? [];
    const total = groups.reduce((sum, group) => sum + group.count, 0);
    Object.assign($("#crash-count"), { hidden: !total, textContent: count(total) });
    return groups.flatMap(({ reports }) => reports.map(({ time }) => unix(time)));
  }

  render() {
    const groups = this.#list.answer?.crashes ?? [];
    this.#latest = groups.length ? this.#latest || groups[0].id : "";
    const id = this.shown().crash;
    const route = id ? `crashes/${encodeURIComponent(id)}` : null;
    this.#report.follow(route && address(route));
    this.#flame.follow(route && address(`${route}/flamegraph`, hiddenFrames(["interpreter"])));
    const parameters = [...hiddenFrames(["interpreter"]), ["zoom", view().get("crash_zoom") ?? ""]];
    offerDownloads(
      "#crash-download",
      ...(route ? [{ route: `${route}/profile`, parameters, formats: PROFILE_FORMATS, name: `crash-${id}` }] : []),
    );
    if (!id) for (const panel of [this.#panels.report, this.#panels.flame]) panel.set("empty");
    if (this.#list.answer && !groups.length) {
      const which = selectors().length ? "No process that matches the filters" : "No process";
      this.#panels.list.set(
        "empty",
        "No crashes",
        `${which} has died of a fault or of the OOM killer, as far back as history goes.`,
      );
    }

    const report = this.#report.answer;
    const group = groups.find(
      ({ signature, reports }) => signature === report?.signature || reports.some((it) => it.id === id),
    );
    const more =
      this.#list.answer?.truncated && h("p", { className: "dim report" }, "There are more. Filter to see them.");
    refill($("#crash-list .scroll"), ...groups.map((each) => entry(each, each === group)), more);
    const hides = (this.#hideInterpreter.checked = view().get("interpreter") === "hide");
    const kinds = [...(report?.frames ?? []), ...(this.#flame.answer?.functions ?? [])].map(({ kind }) => kind);
    $("#crash-interpreter").hidden = !hides && !kinds.includes("interpreter");
    if (!report) this.#drawn = "";
    const drawn = `${id} ${hides} ${group?.count}`;
    if (report && drawn !== this.#drawn) {
      refill($("#crash .scroll"), heading(report, group), stack(report.frames, hides), ...allocation(report, hides));
      this.#drawn = drawn;
    }
    if (group && group.signature !== this.#revealed) {
      $(".crash[aria-current=true]").scrollIntoView({ block: "nearest" });
    }
    this.#revealed = group?.signature;

    const { answer } = this.#flame;
    if (!answer) return;
    if (this.#tree?.answer !== answer) this.#tree = new Tree(answer);
    if (!answer.samples)
      this.#panels.flame.set("empty", "No samples", "The process used too little CPU to be sampled.");
    this.#graph.show(this.#tree, this.#tree.find(this.#tree.topDown, view().get("crash_zoom") ?? ""), null);
  }
}

/** @param {string} id */
const open = (id) => update({ crash: id, crash_zoom: null });

/** @param {CrashGroup} group @param {boolean} isOpen */
function entry(group, isOpen) {
  const [first, last] = [unix(group.first_time), unix(group.last_time)];
  return h(
    "button",
    { className: "crash", ariaCurrent: String(isOpen), onclick: () => open(group.id) },
    span(
      "",
      group.count > 1 && span("badge", `${count(group.count)}×`),
      h("strong", {}, group.comm),
      " ",
      span("bad", group.cause === "oom" ? "OOM kill" : group.signal),
    ),
    span("code", group.top_frames.join(" ← ")),
    span("dim", moment(first) !== moment(last) ? stretch(first, last) : moment(last)),
  );
}

/** @param {CrashReport} report @param {CrashGroup | undefined} group */
function heading(report, group) {
  const time = Math.floor(unix(report.time));
  const showTimeline = () =>
    update({ view: null, from: `${time - AROUND}`, to: `${time + AROUND}`, selection: null, baseline: null });
  const options =
    group?.reports.map(({ id, pid, time: when }) =>
      h("option", { value: id, defaultSelected: id === report.id }, `${moment(unix(when))}, PID ${pid}`),
    ) ?? [];
  const others = h("select", { ariaLabel: "Report", onchange: () => open(others.value) }, ...options);
  return h(
    "div",
    { className: "report" },
    report.oom
      ? h("h2", {}, `${report.comm} was `, span("bad", "OOM-killed"))
      : h("h2", {}, `${report.comm} died of `, span("bad", report.signal), span("dim", ` ${report.code}`)),
    facts([
      ["Time", moment(time)],
      ["Address", report.fault_address && span("code", report.fault_address)],
      ["Process", `${report.exe || report.comm}, PID ${report.pid}`],
      ["Thread", `${report.thread}, TID ${report.tid}`],
      ["Stack", report.outcome],
      ...(report.oom ? memory(report.oom) : []),
      ...Object.entries(report.labels),
    ]),
    h(
      "div",
      { className: "bar" },
      h("button", { onclick: showTimeline }, "Show the host at that time"),
      options.length > 1 && others,
      group &&
        group.count > options.length &&
        span("dim", `${options.length} reports are kept of ${count(group.count)} crashes`),
    ),
  );
}

/** @param {OomKill} kill @returns {[string, string][]} */
function memory({ anonymous_bytes, file_bytes, shared_bytes, cgroup, limit_cgroup, limit_bytes }) {
  const [anonymous, file, shared] = [anonymous_bytes, file_bytes, shared_bytes].map(mebibytes);
  return [
    ["Memory", `${anonymous} anonymous, ${file} of files, ${shared} shared`],
    ["Limit", limit_bytes === null ? "The host's memory" : `${mebibytes(limit_bytes)}, of ${limit_cgroup}`],
    ["Memory cgroup", cgroup],
  ];
}

/** @param {CrashReport} report @param {boolean} hidesInterpreter */
function allocation({ oom }, hidesInterpreter) {
  if (!oom) return [];
  const it = oom.allocation;
  const where = it ? `${it.comm}, PID ${it.pid}, thread ${it.thread}, TID ${it.tid}` : "a process that is not profiled";
  const title = h("div", { className: "report" }, h("strong", {}, "The allocation that set it off"), ` in ${where}`);
  return [title, it && stack(it.frames, hidesInterpreter)];
}
