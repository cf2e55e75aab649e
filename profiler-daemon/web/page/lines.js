// The hot lines of the chosen function.

import { address } from "./api.js";
import { h, span } from "./dom.js";
import { duration, fileName } from "./format.js";
import { Source } from "./source.js";
import { render, selection } from "./state.js";
import { table } from "./table.js";
import { measure } from "./types.js";

export class Lines {
  /** @type {Source<{total_seconds: number, truncated: boolean, lines: SourceLine[]}>} */
  #source = new Source();
  #sort = "Total";

  /** @param {FunctionRow} chosen */
  render({ name, kind, qualifier, file, total_seconds }) {
    if (!total_seconds || ["process", "marker", "state"].includes(kind)) return null;
    if (!file) return note("No lines: this code has no debug information");
    const which = [["function", name], ...(qualifier ? [["file", file]] : [])];
    this.#source.follow(address("lines", [...selection(), ...measure(), ...which]));
    const { answer, problem } = this.#source;
    if (!answer) return note(problem || "Loading its lines…");
    /** @param {string} title @param {(line: SourceLine) => number} value */
    const time = (title, value) => ({
      title,
      width: 72,
      value,
      cell: (/** @type {SourceLine} */ line) => [duration(value(line))],
    });
    const element = table({
      rows: answer.lines,
      truncated: answer.truncated,
      columns: [
        {
          title: "Lines",
          value: (row) => `${row.file}:${String(row.line).padStart(9)}`,
          cell: (row) => [row.file ? span("code", `${fileName(row.file)}:${row.line ?? "?"}`) : span("dim", "unknown")],
          meter: (row) => row.total_seconds / answer.total_seconds,
          hint: (row) => (row.file ? `${row.file}:${row.line ?? "?"}` : ""),
        },
        time("Self", (row) => row.self_seconds),
        time("Total", (row) => row.total_seconds),
      ],
      sort: this.#sort,
      onSort: (sort) => {
        this.#sort = sort;
        render();
      },
    });
    return Object.assign(element, { id: "lines" });
  }
}

/** @param {string} text */
const note = (text) => h("p", { className: "dim" }, text);
