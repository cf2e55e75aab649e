// The table of functions, and the hot lines, callers and callees of the chosen one.

import { frameColour } from "./colours.js";
import { $, h, span, swatch } from "./dom.js";
import { change, duration, percent } from "./format.js";
import { Lines } from "./lines.js";
import { update, view } from "./state.js";
import { refill, table } from "./table.js";
import { labelOf } from "./tree.js";
import { hasWaits, secondsOf } from "./types.js";

/** @typedef {import("./tree.js").Tree} Tree */

const lines = new Lines();

/** A function as the URL names it. @param {FunctionRow} row */
export const keyOf = (row) => `${row.kind}:${labelOf(row)}`;

/** @param {FunctionRow} row */
const choose = (row) => update({ function: keyOf(row) }, { detail: true });

/** @param {FunctionRow} row */
const nameCell = (row) => [
  swatch(frameColour(row.kind)),
  span("code", row.name, row.qualifier && span("dim", ` (${row.qualifier})`)),
];

/** @param {FunctionRow} row */
const nameHint = ({ name, file }) => (file ? `${name}\n${file}` : name);

/** @param {number} seconds */
const changeCell = (seconds) => [span(seconds > 0 ? "grew" : seconds < 0 ? "shrank" : "dim", change(seconds))];

/** @param {Tree} tree @param {boolean[] | null} matches */
export function renderFunctions(tree, matches) {
  const { functions } = tree.answer;
  const chosen = functions.find((row) => keyOf(row) === view().get("function"));
  const element = table({
    rows: functions.filter(
      (row, i) => row.kind !== "process" && (row.total_seconds || row.base_total_seconds) && (matches?.[i] ?? true),
    ),
    columns: columns(tree),
    sort: view().get("order") ?? (hasWaits() ? "Total" : "Self"),
    onSort: (order) => update({ order }, { detail: true }),
    isChosen: (row) => row === chosen,
    onChoose: choose,
  });
  refill($("#functions .scroll"), element);
  $("#neighbours").hidden = !chosen;
  if (!chosen) return;
  const onclick = () => update({ function: null }, { detail: true });
  const close = h("button", { className: "quiet", ariaLabel: "Close this function", onclick }, "×");
  const sides = /** @type {const} */ (["callers", "callees"]).map((side) =>
    neighbours(tree, functions.indexOf(chosen), side),
  );
  const isNew = $("#neighbours").dataset.key !== keyOf(chosen);
  const title = h("h3", { title: nameHint(chosen) }, span("code", labelOf(chosen)), close);
  refill($("#neighbours"), title, lines.render(chosen), ...sides);
  if (isNew) $("#neighbours").scrollTo(0, 0);
  $("#neighbours").dataset.key = keyOf(chosen);
}

/** @param {Tree} tree @returns {import("./table.js").Column<FunctionRow>[]} */
function columns({ isComparison: base, answer }) {
  const whole = secondsOf(answer);
  /**
   * @param {string} title @param {(row: FunctionRow) => number} now @param {(row: FunctionRow) => number} before
   * @returns {import("./table.js").Column<FunctionRow>}
   */
  const time = (title, now, before) => ({
    title,
    width: base ? 88 : 72,
    value: (row) => Math.abs(now(row) - before(row)),
    cell: (row) => (base ? changeCell(now(row) - before(row)) : [percent(now(row), whole)]),
    hint: (row) => duration(now(row)) + (base ? `, against ${duration(before(row))} in the baseline` : ""),
  });
  return [
    {
      title: "Function",
      value: (row) => row.name,
      cell: nameCell,
      meter: (row) => (base ? 0 : row.total_seconds / whole),
      hint: nameHint,
    },
    time(
      "Self",
      (row) => row.self_seconds,
      (row) => row.base_self_seconds ?? 0,
    ),
    time(
      "Total",
      (row) => row.total_seconds,
      (row) => row.base_total_seconds ?? 0,
    ),
  ];
}

/** @param {Tree} tree @param {number} subject @param {"callers" | "callees"} side */
function neighbours(tree, subject, side) {
  const {
    isComparison: base,
    answer: { functions },
  } = tree;
  const rows = tree.neighbours(subject, side).map((found) => ({ ...found, ...functions[found.index] }));
  if (!rows.length) return h("p", { className: "dim" }, `No ${side}`);
  return table({
    rows,
    columns: [
      {
        title: side === "callers" ? "Callers" : "Callees",
        value: (row) => row.name,
        cell: nameCell,
        meter: (row) => (base ? 0 : row.total / functions[subject].total_seconds),
        hint: nameHint,
      },
      {
        title: base ? "Change" : "Time",
        width: 88,
        value: (row) => Math.abs(row.total - row.base),
        cell: (row) => (base ? changeCell(row.total - row.base) : [duration(row.total)]),
      },
    ],
    sort: "",
    onChoose: choose,
  });
}
