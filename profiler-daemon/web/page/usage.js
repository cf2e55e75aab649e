// The table of processes or groups, and what the daemon advises about them.

import { address, Panel, Source } from "./api.js";
import { $, fill, h, span, swatch } from "./dom.js";
import { duration, percent } from "./format.js";
import { grouping, selection, update, view } from "./state.js";
import { refill, table } from "./table.js";

/** @typedef {Used & {key: string, name: string, note: string, hint: string}} Row */

export class Usage {
  #panel = new Panel("#usage");
  #group = $("#group", HTMLSelectElement);
  /** @type {Source<Ranking>} */
  #ranking;
  /** The hottest processes, for their hints. @type {Source<Ranking>} */
  #processes;

  /** @param {() => void} render */
  constructor(render) {
    this.#ranking = new Source(render, this.#panel);
    this.#processes = new Source(render);
    this.#group.onchange = () => update({ group: this.#group.value });
  }

  /** What to call a group. A process's name in the timeline is its id. @param {string} key */
  nameOf(key) {
    const process = this.#ranking.answer?.processes?.find(({ id }) => id === key);
    return process ? `${process.comm} ${process.pid}` : key || `no ${grouping()}`;
  }

  /** @param {(key: string) => string} colourOf */
  render(colourOf) {
    const field = (this.#group.value = grouping());
    // The table ignores its own field's filter, so that another row is one click away.
    const others = selection().filter(([key]) => key !== field);
    this.#ranking.follow(
      field === "process" ? address("processes", others) : address("groups", [...others, ["group_by", field]]),
    );
    this.#processes.follow(address("processes", [...selection(), ["limit", "50"]]));
    this.#renderHints();

    const ranking = this.#ranking.answer;
    if (!ranking) return;
    const cores = ranking.total.cpu_seconds / Math.max(ranking.recorded_seconds, 1);
    $("#usage-total").textContent = ranking.total.samples ? `${cores.toFixed(2)} cores on average` : "";
    if (!ranking.total.samples) this.#panel.set("empty", "Nothing ran");
    const chosen = view().getAll(field);
    const element = table({
      rows: rows(ranking, field),
      columns: columns(ranking.total.cpu_seconds, colourOf),
      truncated: ranking.truncated,
      sort: view().get("sort") ?? "CPU",
      onSort: (sort) => update({ sort }, { detail: true }),
      isChosen: (row) => chosen.includes(row.key),
      onChoose: ({ key }, event) => {
        const kept = event.ctrlKey || event.metaKey || event.shiftKey ? chosen.filter((other) => other !== key) : [];
        update({ [field]: chosen.includes(key) ? kept : [...kept, key] });
      },
    });
    refill($("#usage .scroll"), element);
  }

  #renderHints() {
    const hinted = this.#processes.answer?.processes?.filter((process) => process.hint) ?? [];
    const hints = new Map(hinted.map(({ comm, hint }) => [comm, hint]));
    fill($("#hints"), ...[...hints].map(([comm, hint]) => h("li", {}, h("strong", {}, `${comm}: `), hint)));
    $("#hints").hidden = !hints.size;
  }
}

/** @param {Ranking} ranking @param {string} field @returns {Row[]} */
function rows({ processes = [], groups = [] }, field) {
  return [
    ...groups.map((group) => ({ ...group, key: group.name, note: group.name ? "" : `no ${field}`, hint: group.name })),
    ...processes.map((process) => {
      const labels = Object.entries(process.labels).map((label) => label.join("="));
      return {
        ...process,
        key: process.id,
        name: process.comm,
        note: ` ${process.pid}`,
        hint: [process.exe, ...labels].join("\n"),
      };
    }),
  ];
}

/** @param {number} total @param {(key: string) => string} colourOf @returns {import("./table.js").Column<Row>[]} */
function columns(total, colourOf) {
  return [
    {
      title: "Name",
      value: (row) => row.name.toLowerCase(),
      cell: (row) => [swatch(colourOf(row.key)), row.name, span("dim", row.note)],
      meter: (row) => row.cpu_seconds / total,
      hint: (row) => row.hint,
    },
    {
      title: "CPU",
      width: 84,
      value: (row) => row.cpu_seconds,
      cell: (row) => [duration(row.cpu_seconds)],
      hint: (row) => `${percent(row.cpu_seconds, total)} of the table`,
    },
    {
      title: "Complete",
      width: 92,
      value: (row) => row.complete_ratio,
      cell: ({ complete_ratio: share }) => [span(share < 0.5 ? "bad" : share < 0.95 ? "warn" : "dim", percent(share))],
      hint: () => "The share of its stacks that were unwound exactly to their root",
    },
  ];
}
