// Crashes by signature, one report, and what its process ran before.

import { address, Panel, Source } from "./api.js";
import { frameColour } from "./colours.js";
import { $, facts, h, span, swatch } from "./dom.js";
import { offerDownloads, PROFILE_FORMATS } from "./downloads.js";
import { FlameGraph } from "./flame.js";
import { count, fileName, moment, stretch, unix } from "./format.js";
import { selectors, update, view } from "./state.js";
import { refill } from "./table.js";
import { Tree } from "./tree.js";

/** The timeline that opens from a report reaches this far to each side, in seconds. */
const AROUND = 300;

export class Crashes {
  #panels = { list: new Panel("#crash-list"), report: new Panel("#crash"), flame: new Panel("#crash-flame") };
  #graph = new FlameGraph($("#crash-flame .content"), (frame, tree) => update({ crash_zoom: tree.pathOf(frame) }));
  /** @type {Source<{crashes: CrashGroup[], truncated: boolean}>} */
  #list;
  /** @type {Source<CrashReport>} */
  #report;
  /** @type {Source<FlameAnswer>} */
  #flame;
  /** @type {Tree | null} */
  #tree = null;

  /** @param {() => void} render */
  constructor(render) {
    this.#list = new Source(render, this.#panels.list);
    this.#report = new Source(render, this.#panels.report);
    this.#flame = new Source(render, this.#panels.flame);
  }

  /** Loads the list, which the other view needs too, and returns the times of its reports. */
  follow() {
    this.#list.follow(address("crashes", selectors()));
    const groups = this.#list.answer?.crashes ?? [];
    const total = groups.reduce((sum, group) => sum + group.count, 0);
    Object.assign($("#crash-count"), { hidden: !total, textContent: count(total) });
    return groups.flatMap(({ reports }) => reports.map(({ time }) => unix(time)));
  }

  render() {
    const groups = this.#list.answer?.crashes ?? [];
    const id = view().get("crash") ?? groups[0]?.id;
    const route = id ? `crashes/${encodeURIComponent(id)}` : null;
    this.#report.follow(route && address(route));
    this.#flame.follow(route && address(`${route}/flamegraph`));
    offerDownloads(
      "#crash-download",
      ...(route ? [{ route: `${route}/profile`, parameters: [], formats: PROFILE_FORMATS, name: `crash-${id}` }] : []),
    );
    if (!id) for (const panel of [this.#panels.report, this.#panels.flame]) panel.set("empty");
    if (this.#list.answer && !groups.length) {
      const which = selectors().length ? "No process that matches the filters" : "No process";
      this.#panels.list.set("empty", "No crashes", `${which} has died of a fault, as far back as history goes.`);
    }

    const group = groups.find(({ reports }) => reports.some((report) => report.id === id));
    const more =
      this.#list.answer?.truncated && h("p", { className: "dim report" }, "There are more. Filter to see them.");
    refill($("#crash-list .scroll"), ...groups.map((each) => entry(each, each === group)), more);
    if (this.#report.answer)
      refill($("#crash .scroll"), heading(this.#report.answer, group), stack(this.#report.answer.frames));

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
      span("bad", group.signal),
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
      h("option", { value: id, selected: id === report.id }, `${moment(unix(when))}, PID ${pid}`),
    ) ?? [];
  const others = h("select", { ariaLabel: "Report", onchange: () => open(others.value) }, ...options);
  return h(
    "div",
    { className: "report" },
    h("h2", {}, `${report.comm} died of `, span("bad", report.signal), span("dim", ` ${report.code}`)),
    facts([
      ["Time", moment(time)],
      ["Address", report.fault_address && span("code", report.fault_address)],
      ["Process", `${report.exe || report.comm}, PID ${report.pid}`],
      ["Thread", `${report.thread}, TID ${report.tid}`],
      ["Stack", report.outcome],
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

/** @param {CrashFrame[]} frames */
function stack(frames) {
  let number = 0;
  const lines = frames.flatMap((frame) => {
    const source = frame.file && frame.file + (frame.line ? `:${frame.line}` : "");
    const module = frame.module && `${fileName(frame.module)}+0x${frame.offset?.toString(16)}`;
    const line = h(
      "tr",
      {},
      h("td", { className: "dim code" }, `#${number++}`),
      h(
        "td",
        { className: "code" },
        swatch(frameColour(frame.kind)),
        frame.name,
        frame.kind === "inlined" && span("dim", " inlined"),
      ),
      h("td", { className: "dim code" }, source),
      h(
        "td",
        { className: "dim code", title: frame.build_id ? `${frame.module}\nBuild ID ${frame.build_id}` : "" },
        module,
      ),
    );
    if (!frame.repeat) return [line];
    const { frames: length, times } = frame.repeat;
    number += length * times;
    const text = `The ${length > 1 ? `${length} frames above repeat` : "frame above repeats"} ${count(times)} more times`;
    return [line, h("tr", {}, h("td"), h("td", { className: "warn", colSpan: 3 }, text))];
  });
  return h("table", { ariaLabel: "Stack, innermost first" }, h("tbody", {}, ...lines));
}
