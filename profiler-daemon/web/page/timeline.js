// The timeline's panel: its range, and the selection and baseline that are dragged on it.

import { address } from "./api.js";
import { Chart } from "./chart.js";
import { groupColour, themed } from "./colours.js";
import { $, facts, fill, h, hideTooltip, press, showTooltip, span, swatch } from "./dom.js";
import { localTime, stretch, unix } from "./format.js";
import { Panel, Source } from "./source.js";
import { baseline, dragged, exactness, extent, grouping, isRelative, selectors, update, view } from "./state.js";
import { measure, secondsOf, words } from "./types.js";

const PRESETS = ["1m", "5m", "15m", "1h", "6h", "24h", "7d"];

/** A time to the millisecond, without the dust of floating point. @param {number} time */
const rounded = (time) => Math.round(time * 1000) / 1000;

export class Timeline {
  #canvas = $("#timeline canvas", HTMLCanvasElement);
  #inputs = [$("#from", HTMLInputElement), $("#to", HTMLInputElement)];
  #panel = new Panel("#timeline");
  /** @type {Source<TimelineAnswer>} */
  #source = new Source(this.#panel);
  /** @type {Chart | null} */
  #chart = null;
  /** What a drag sets. @type {"selection" | "baseline"} */
  #target = "selection";
  /** The points at the ends of a drag that is under way. @type {[number, number] | null} */
  #drag = null;
  /** @type {number[]} */
  #crashes = [];

  /** @param {(name: string) => string} nameOfGroup */
  constructor(nameOfGroup) {
    this.nameOfGroup = nameOfGroup;
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    this.#wireControls();
    this.#wireCanvas();
  }

  /** A group's colour in the timeline. @param {string} name */
  colourOf(name) {
    return groupColour(this.#chart?.answer.groups.findIndex((group) => group.name === name) ?? -1);
  }

  /** The times that a range such as "the last 15 minutes" stands for. @returns {Record<string, string>} */
  shown() {
    const { answer } = this.#source;
    if (!answer || !extent().some(([, time]) => isRelative(time))) return {};
    return { from: String(Math.floor(unix(answer.from))), to: String(Math.ceil(unix(answer.to))) };
  }

  /** @param {number[]} crashes Their times. */
  render(crashes) {
    this.#crashes = crashes;
    this.#source.follow(
      address("timeline", [...extent(), ...selectors(), ...exactness(), ...measure(), ["group_by", grouping()]]),
    );
    const { answer } = this.#source;
    // An automatic refresh must not move the chart under a drag, or overwrite a time that is being typed.
    if (!answer) $("#apply-range").hidden = true;
    if (answer && answer !== this.#chart?.answer && !this.#drag) {
      this.#chart = new Chart(this.#canvas, answer);
      if ($("#apply-range").hidden) {
        [answer.from, answer.to].forEach((time, i) => (this.#inputs[i].value = localTime(unix(time))));
      }
      if (answer.points.every((point) => !point.recorded_seconds)) {
        this.#panel.set(
          "empty",
          "No history in this range",
          "The daemon was not running, or this time is past its retention.",
        );
      }
    }
    const selection = dragged("selection");
    if (!dragged("baseline")) this.#target = "selection";
    for (const preset of PRESETS) press(`#last-${preset}`, extent()[0][1] === `-${preset}` && !view().has("to"));
    press("#live", extent()[1][1] === "now");
    $("#selection").textContent = selection ? stretch(...selection) : "Drag to select a range";
    $("#zoom-selection").hidden = $("#clear-selection").hidden = !selection || Boolean(dragged("baseline"));
    $("#drag-target").hidden = !dragged("baseline");
    press("#drag-base", this.#target === "baseline");
    press("#drag-selection", this.#target === "selection");
    press("#compare", baseline().length > 0);
    this.#draw();
  }

  #draw() {
    const isComparing = Boolean(dragged("baseline"));
    const ranges = /** @type {const} */ (["baseline", "selection"]).flatMap((key) => {
      const range = key === this.#target && this.#drag ? this.#rangeOf(this.#drag) : dragged(key);
      return range
        ? { range, label: isComparing ? key : "", colour: themed(key === "baseline" ? "dim" : "accent") }
        : [];
    });
    this.#chart?.draw(ranges, this.#crashes);
  }

  /** @param {number[]} points @returns {[number, number]} */
  #rangeOf(points) {
    const { from = 0, step = 0 } = this.#chart ?? {};
    return [rounded(from + Math.min(...points) * step), rounded(from + (Math.max(...points) + 1) * step)];
  }

  /** Compares the selection with the time before it, or the second half of the sampled time with the first. */
  #toggleComparison() {
    if (baseline().length)
      return update({ baseline: null, ...Object.fromEntries(selectors("base_").map(([key]) => [key, null])) });
    const sampled = this.#chart?.answer.points.flatMap((point, i) => (point.recorded_seconds ? i : [])) ?? [];
    if (!sampled.length) return;
    const [from, to] = dragged("selection") ?? this.#rangeOf(sampled.slice(sampled.length >> 1));
    this.#target = "baseline";
    update({ selection: `${from}-${to}`, baseline: `${rounded(Math.max(0, 2 * from - to))}-${from}` });
  }

  #wireControls() {
    /** @param {string | null} from @param {string | null} to */
    const showRange = (from, to) => update({ from, to, selection: null, baseline: null });
    fill(
      $("#presets"),
      ...PRESETS.map((preset) =>
        h("button", { id: `last-${preset}`, onclick: () => showRange(`-${preset}`, null) }, preset),
      ),
    );
    $("#live").onclick = () => {
      const { answer } = this.#source;
      if (extent()[1][1] === "now") return update(this.shown());
      const seconds = answer ? Math.round(unix(answer.to) - unix(answer.from)) : 0;
      showRange(seconds ? `-${seconds}s` : null, null);
    };
    $("#range").oninput = () => ($("#apply-range").hidden = false);
    $("#range").onsubmit = (event) => {
      event.preventDefault();
      const [from, to] = this.#inputs.map((input) => String(unix(input.value)));
      showRange(from, to);
    };
    $("#zoom-selection").onclick = () => {
      const range = dragged("selection");
      if (range) showRange(String(range[0]), String(range[1]));
    };
    $("#clear-selection").onclick = () => update({ selection: null });
    $("#compare").onclick = () => this.#toggleComparison();
    for (const [id, target] of /** @type {const} */ ([
      ["#drag-base", "baseline"],
      ["#drag-selection", "selection"],
    ])) {
      $(id).onclick = () => {
        this.#target = target;
        this.render(this.#crashes);
      };
    }
  }

  #wireCanvas() {
    const canvas = this.#canvas;
    canvas.onpointerdown = (event) => {
      if (!this.#chart || event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#drag = [this.#chart.pointAt(event.offsetX), this.#chart.pointAt(event.offsetX)];
      this.#draw();
    };
    canvas.onpointermove = (event) => {
      if (!this.#chart) return;
      const point = this.#chart.pointAt(event.offsetX);
      if (!this.#drag) return showTooltip(event, ...this.#details(this.#chart, point));
      this.#drag[1] = point;
      showTooltip(event, stretch(...this.#rangeOf(this.#drag)));
      this.#draw();
    };
    canvas.onpointerup = () => {
      const range = this.#drag && this.#rangeOf(this.#drag);
      this.#drag = null;
      if (range) update({ [this.#target]: range.join("-") });
    };
    canvas.onpointercancel = () => (this.#drag = null);
    canvas.onpointerleave = hideTooltip;
    canvas.onkeydown = (event) => {
      if (event.key === "Escape") return update({ selection: null, baseline: null });
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction || !this.#chart) return;
      event.preventDefault();
      const { step, to: end } = this.#chart;
      const [from, to] = dragged(this.#target) ?? [end, end + step];
      const moved = [from + direction * step, event.shiftKey ? to : to + direction * step].map(rounded);
      if (moved[0] < moved[1] && moved[0] < end) update({ [this.#target]: moved.join("-") }, { detail: true });
    };
  }

  /** @param {Chart} chart @param {number} point */
  #details(chart, point) {
    const { points, groups } = chart.answer;
    const [from, to] = this.#rangeOf([point]);
    const title = h("strong", {}, stretch(from, to));
    if (!points[point].recorded_seconds) return [title, h("div", { className: "dim" }, "The daemon was not sampling")];
    /** @type {[Node, string][]} */
    const lines = groups.map((group, rank) => [
      span("", swatch(groupColour(rank)), this.nameOfGroup(group.name)),
      secondsOf(group)[point] ? chart.cores(point, secondsOf(group)[point]).toFixed(2) : "",
    ]);
    const crashed = this.#crashes.some((time) => time >= from && time < to);
    return [
      title,
      facts([...lines, ["All", `${chart.cores(point, secondsOf(points[point])).toFixed(2)} ${words().unit}`]]),
      crashed && h("div", { className: "bad" }, "A process crashed"),
    ];
  }
}
