// The table of functions, and the callers and callees of the chosen one.

import { frameColour } from "./colours.js";
import { $, h, span, swatch } from "./dom.js";
import { change, duration, percent } from "./format.js";
import { update, view } from "./state.js";
import { refill, table } from "./table.js";

/** @typedef {import("./tree.js").Tree} Tree */

/** A function as the URL names it. @param {FunctionRow} row */
export const keyOf = ({ kind, name }) => `${kind}:${name}`;

/** @param {FunctionRow} row */
const choose = (row) => update({ function: keyOf(row) }, { detail: true });

/** @param {FunctionRow} row */
const nameCell = (row) => [swatch(frameColour(row.kind)), span("code", row.name)];

/** @param {number} seconds */
const changeCell = (seconds) => [span(seconds > 0 ? "grew" : seconds < 0 ? "shrank" : "dim", change(seconds))];

/** @param {Tree} tree @param {boolean[] | null} matches */
export function renderFunctions(tree, matches) {
  const { functions, base } = tree.answer;
  const chosen = functions.find((row) => keyOf(row) === view().get("function"));
  const element = table({
    rows: functions.filter(
      (row, i) => row.kind !== "process" && (row.total_seconds || row.base_total_seconds) && (matches?.[i] ?? true),
    ),
    columns: columns(tree.answer),
    sort: view().get("order") ?? (base ? "Change" : "Self"),
    onSort: (order) => update({ order }, { detail: true }),
    isChosen: (row) => row === chosen,
    onChoose: choose,
  });
  refill($("#functions .scroll"), element);
  if (!chosen)
    return refill($("#neighbours"), h("p", { className: "dim" }, "Choose a function to see its callers and callees."));
  const sides = /** @type {const} */ (["callers", "callees"]).map((side) =>
    neighbours(tree, functions.indexOf(chosen), side),
  );
  refill($("#neighbours"), h("p", { className: "code" }, chosen.name), ...sides);
}

/** @param {FlameAnswer} answer @returns {import("./table.js").Column<FunctionRow>[]} */
function columns({ base, cpu_seconds: whole }) {
  /** @param {string} title @param {(row: FunctionRow) => number} value */
  const time = (title, value) => ({
    title,
    width: base ? 88 : 140,
    value,
    /** @param {FunctionRow} row */
    cell: (row) => [duration(value(row)), !base && span("dim share", percent(value(row), whole))],
    /** @param {FunctionRow} row */
    meter: (row) => value(row) / Math.max(whole, base ? base.cpu_seconds * base.scale : 0),
  });
  /** @param {string} title @param {(row: FunctionRow) => number} difference */
  const changed = (title, difference) => ({
    title,
    width: 112,
    /** @param {FunctionRow} row */
    value: (row) => Math.abs(difference(row)),
    /** @param {FunctionRow} row */
    cell: (row) => changeCell(difference(row)),
  });
  /** @type {import("./table.js").Column<FunctionRow>} */
  const name = { title: "Function", value: (row) => row.name, cell: nameCell, hint: (row) => row.name };
  const own = time("Self", (row) => row.self_seconds);
  if (!base) return [name, own, time("Total", (row) => row.total_seconds)];
  return [
    name,
    changed("Change", (row) => row.self_seconds - (row.base_self_seconds ?? 0)),
    own,
    time("Baseline", (row) => row.base_self_seconds ?? 0),
    changed("Total change", (row) => row.total_seconds - (row.base_total_seconds ?? 0)),
  ];
}

/** @param {Tree} tree @param {number} subject @param {"callers" | "callees"} side */
function neighbours(tree, subject, side) {
  const { functions, base } = tree.answer;
  const rows = tree.neighbours(subject, side).map((found) => ({ ...found, ...functions[found.index] }));
  if (!rows.length) return h("p", { className: "dim" }, `No ${side}`);
  return table({
    rows,
    columns: [
      {
        title: side === "callers" ? "Callers" : "Callees",
        value: (row) => row.name,
        cell: nameCell,
        hint: (row) => row.name,
      },
      {
        title: base ? "Change" : "Time",
        width: 88,
        value: (row) => Math.abs(row.total - row.base),
        cell: (row) => (base ? changeCell(row.total - row.base) : [duration(row.total)]),
        meter: (row) => (base ? 0 : row.total / functions[subject].total_seconds),
      },
    ],
    sort: "",
    onChoose: choose,
  });
}
