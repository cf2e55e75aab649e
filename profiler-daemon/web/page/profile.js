// The profile of the selection: its flame graph, its table of functions and their controls.

import { address } from "./api.js";
import { changeColour, frameColour } from "./colours.js";
import { $, fill, h, press, span, swatch } from "./dom.js";
import { DIFF_FORMATS, offerDownloads, PROFILE_FORMATS } from "./downloads.js";
import { FlameGraph } from "./flame.js";
import { localTime, percent, stretch, unix } from "./format.js";
import { keyOf, renderFunctions } from "./functions.js";
import { Panel, Source, whyEmpty } from "./source.js";
import {
  baseline,
  exactness,
  hiddenFrames,
  IGNORE_CASE,
  isRelative,
  selection,
  selectors,
  toSeconds,
  update,
  view,
  WINDOW,
} from "./state.js";
import { Tree } from "./tree.js";
import { hasWaits, measure } from "./types.js";

/** The kinds of frame that a checkbox hides. @type {Kind[]} */
const HIDABLE = ["interpreter", "inlined"];

/** @type {[Kind, string][]} */
const LEGEND = [
  ["native", "Native"],
  ["inlined", "Inlined"],
  ["kernel", "Kernel"],
  ["python", "Python"],
  ["java", "Java"],
  ["javascript", "JavaScript"],
  ["dotnet", ".NET"],
  ["ruby", "Ruby"],
  ["php", "PHP"],
  ["perl", "Perl"],
  ["interpreter", "Interpreter"],
  ["jit", "JIT"],
  ["state", "State"],
  ["marker", "Incomplete"],
];

export class Profile {
  #panels = [new Panel("#flame"), new Panel("#functions")];
  #search = $("#search", HTMLInputElement);
  #thorough = $("#effort input", HTMLInputElement);
  #graph = new FlameGraph($("#flame .content"), (frame, tree) => {
    update({ zoom: tree.pathOf(frame), function: frame.parent && keyOf(tree.describe(frame)) });
  });
  /** @type {Source<FlameAnswer>} */
  #source = new Source(...this.#panels);
  /** @type {Tree | null} */
  #tree = null;

  constructor() {
    this.#search.oninput = () => {
      this.#panels[1].scrollToTop();
      update({ search: this.#search.value }, { detail: true });
    };
    for (const kind of HIDABLE) {
      const box = $(`#${kind} input`, HTMLInputElement);
      box.onchange = () => update({ [kind]: box.checked ? "hide" : null });
    }
    this.#thorough.onchange = () => update({ effort: this.#thorough.checked ? "thorough" : null });
    $("#top-down").onclick = () => update({ inverted: null, zoom: null });
    $("#inverted").onclick = () => update({ inverted: "1", zoom: null });
    $("#reset-zoom").onclick = () => update({ zoom: null });
  }

  render() {
    const state = view();
    this.#thorough.checked = state.get("effort") === "thorough";
    const effort = ["effort", this.#thorough.checked ? "thorough" : "quick"];
    this.#source.follow(
      address("flamegraph", [...selection(), ...baseline(), ...measure(), ...hiddenFrames(), effort]),
    );
    this.#search.value = state.get("search") ?? "";
    for (const kind of HIDABLE) $(`#${kind} input`, HTMLInputElement).checked = state.get(kind) === "hide";
    press("#top-down", !state.has("inverted"));
    press("#inverted", state.has("inverted"));

    const { answer } = this.#source;
    fill($("#warnings"), ...(answer ? [...widening(answer), ...answer.warnings] : []).map((text) => h("li", {}, text)));
    const isThinned = [answer, answer?.base].some((side) => side && side.detail !== "full");
    $("#effort").hidden = !isThinned && !this.#thorough.checked;
    if (!answer) return offerDownloads("#download");
    if (this.#tree?.answer !== answer) this.#tree = new Tree(answer);
    const tree = this.#tree;
    if (!answer.samples && !(answer.base?.samples && answer.recorded_seconds)) {
      const [title, why] = whyEmpty(answer, selectors().length > 0);
      this.#panels[0].set("empty", title, why);
      this.#panels[1].set("empty", title);
    }
    const zoom = tree.find(state.has("inverted") ? tree.inverted : tree.topDown, state.get("zoom") ?? "");
    const matches = this.#matches(tree);
    $("#reset-zoom").hidden = !zoom.parent;
    this.#graph.show(tree, zoom, matches);
    renderFunctions(tree, matches);
    this.#renderLegend(tree);
    offerDownloads("#download", ...downloads(tree, tree.pathOf(zoom)));
  }

  /** Which functions the search finds. @param {Tree} tree */
  #matches(tree) {
    const text = this.#search.value;
    $("#matched").textContent = "";
    if (!text) return null;
    let pattern;
    try {
      pattern = /^\/.+\/$/.test(text)
        ? new RegExp(text.slice(1, -1))
        : new RegExp(text.replace(/[^\w\s]/g, "\\$&"), "i");
    } catch {
      $("#matched").textContent = "Not a valid regular expression";
      return null;
    }
    const matches = tree.answer.functions.map((row) => row.kind !== "process" && pattern.test(row.name));
    $("#matched").textContent = matches.includes(true)
      ? `in ${percent(tree.timeIn(matches), tree.total[0])} of ${hasWaits() ? "the time" : "samples"}`
      : "No match";
    return matches;
  }

  /** @param {Tree} tree */
  #renderLegend({ isComparison, answer: { functions } }) {
    const kinds = new Set(functions.map(({ kind }) => kind));
    const entries = isComparison
      ? [
          [changeColour(0, 1), "Shrank"],
          [changeColour(1, 1), "Same"],
          [changeColour(1, 0), "Grew"],
        ]
      : LEGEND.filter(([kind]) => kinds.has(kind)).map(([kind, label]) => [frameColour(kind), label]);
    fill($("#legend"), ...entries.map(([colour, label]) => span("", swatch(colour), label)));
    for (const kind of HIDABLE) $(`#${kind}`).hidden = !kinds.has(kind) && view().get(kind) !== "hide";
  }
}

/** Says so if the range lies in rolled-up history, whose windows are wider than it. @param {Covered} answer */
function widening(answer) {
  const [from, to] = selection().map(([, time]) => (isRelative(time) ? NaN : toSeconds(time)));
  const covered = /** @type {const} */ ([unix(answer.from), unix(answer.to)]);
  const least = exactness().length ? Math.min(WINDOW, (to - from) / 2) : WINDOW;
  const isWider = from - covered[0] >= least || covered[1] - to >= least;
  return isWider ? [`Older history is kept in wider windows, so this shows ${stretch(...covered)}.`] : [];
}

/** What the screen shows, as files. @param {Tree} tree @param {string} zoom */
function downloads({ answer, isComparison }, zoom) {
  // The range is the one on the screen, not what `now` will mean at the time of the click.
  const range = [
    ["from", answer.from],
    ["to", answer.to],
  ];
  const focus = [
    ["zoom", zoom],
    ["inverted", String(view().has("inverted"))],
  ];
  const parameters = [...range, ...selectors(), ...exactness(), ...measure(), ...hiddenFrames(), ...focus];
  const filters = selectors().map(([, value]) =>
    value
      .replace(IGNORE_CASE, "")
      .replace(/[^\w.-]+/g, "")
      .slice(0, 40),
  );
  const name = [...filters.filter(Boolean).slice(0, 3), localTime(unix(answer.to)).replaceAll(/[-:]/g, "")].join("-");
  const profile = { route: "profile", parameters, formats: PROFILE_FORMATS, name: `profile-${name}` };
  if (!isComparison) return [profile];
  const difference = {
    route: "diff",
    parameters: [...parameters, ...baseline()],
    formats: DIFF_FORMATS,
    name: `diff-${name}`,
  };
  // A frame of a comparison may not exist in the profile alone.
  return zoom ? [difference] : [difference, profile];
}
