// The profile of the selection: its flame graph, its table of functions and their controls.

import { address, Panel, Source } from "./api.js";
import { changeColour, frameColour } from "./colours.js";
import { $, fill, press, span, swatch } from "./dom.js";
import { DIFF_FORMATS, offerDownloads, PROFILE_FORMATS } from "./downloads.js";
import { FlameGraph } from "./flame.js";
import { localTime, percent, unix } from "./format.js";
import { keyOf, renderFunctions } from "./functions.js";
import { baseline, selection, selectors, update, view } from "./state.js";
import { Tree } from "./tree.js";

/** @type {[Kind, string][]} */
const LEGEND = [
  ["native", "Native"],
  ["inlined", "Inlined"],
  ["kernel", "Kernel"],
  ["python", "Python"],
  ["interpreter", "Interpreter"],
  ["jit", "JIT"],
  ["marker", "Incomplete"],
];

export class Profile {
  #panels = [new Panel("#flame"), new Panel("#functions")];
  #search = $("#search", HTMLInputElement);
  #hideInterpreter = $("#interpreter input", HTMLInputElement);
  #graph = new FlameGraph($("#flame .content"), (frame, tree) => {
    update({ zoom: tree.pathOf(frame), function: frame.parent && keyOf(tree.describe(frame)) });
  });
  /** @type {Source<FlameAnswer>} */
  #source;
  /** @type {Tree | null} */
  #tree = null;

  /** @param {() => void} render */
  constructor(render) {
    this.#source = new Source(render, ...this.#panels);
    this.#search.oninput = () => update({ search: this.#search.value }, { detail: true });
    this.#hideInterpreter.onchange = () => update({ interpreter: this.#hideInterpreter.checked ? "hide" : null });
    $("#top-down").onclick = () => update({ inverted: null, zoom: null });
    $("#inverted").onclick = () => update({ inverted: "1", zoom: null });
    $("#reset-zoom").onclick = () => update({ zoom: null });
  }

  render() {
    const state = view();
    const interpreter = [["interpreter", state.get("interpreter") === "hide" ? "hide" : "show"]];
    this.#source.follow(address("flamegraph", [...selection(), ...baseline(), ...interpreter]));
    this.#search.value = state.get("search") ?? "";
    this.#hideInterpreter.checked = state.get("interpreter") === "hide";
    press("#top-down", !state.has("inverted"));
    press("#inverted", state.has("inverted"));

    const { answer } = this.#source;
    if (!answer) return offerDownloads("#download");
    if (this.#tree?.answer !== answer) this.#tree = new Tree(answer);
    const tree = this.#tree;
    if (!answer.samples && !answer.base?.samples) {
      const why = selectors().length ? "Nothing that matches the filters ran" : "Nothing ran";
      this.#panels[0].set("empty", "No samples", `${why} on a CPU in this range.`);
      this.#panels[1].set("empty");
    }
    const zoom = tree.find(state.has("inverted") ? tree.inverted : tree.topDown, state.get("zoom") ?? "");
    const matches = this.#matches(tree);
    $("#reset-zoom").hidden = !zoom.parent;
    this.#graph.show(tree, zoom, matches);
    renderFunctions(tree, matches);
    this.#renderLegend(answer);

    // The range is the one on the screen, not what `now` will mean at the time of the click.
    const parameters = [["from", answer.from], ["to", answer.to], ...selectors(), ...interpreter];
    const stamp = localTime(unix(answer.to)).replaceAll(/[-:]/g, "");
    const difference = {
      route: "diff",
      parameters: [...parameters, ...baseline()],
      formats: DIFF_FORMATS,
      name: `diff-${stamp}`,
    };
    const profile = { route: "profile", parameters, formats: PROFILE_FORMATS, name: `profile-${stamp}` };
    offerDownloads("#download", profile, ...(answer.base ? [difference] : []));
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
    const matches = tree.answer.functions.map(({ name }, i) => i > 0 && pattern.test(name));
    $("#matched").textContent = matches.includes(true)
      ? `in ${percent(tree.timeIn(matches), tree.total[0])} of samples`
      : "No match";
    return matches;
  }

  /** @param {FlameAnswer} answer */
  #renderLegend({ functions, base }) {
    const kinds = new Set(functions.map(({ kind }) => kind));
    const entries = base
      ? [
          [changeColour(0, 1), "Shrank"],
          [changeColour(1, 1), "Same"],
          [changeColour(1, 0), "Grew"],
        ]
      : LEGEND.filter(([kind]) => kinds.has(kind)).map(([kind, label]) => [frameColour(kind), label]);
    fill($("#legend"), ...entries.map(([colour, label]) => span("", swatch(colour), label)));
    $("#interpreter").hidden = !kinds.has("interpreter") && !this.#hideInterpreter.checked;
  }
}
