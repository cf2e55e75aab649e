// The table of processes or groups, and what the daemon advises about them.

import { address } from "./api.js";
import { $, fill, h, span, swatch } from "./dom.js";
import { duration, percent } from "./format.js";
import { Panel, Source, whyEmpty } from "./source.js";
import { grouping, selection, SELECTORS, selectors, update, view } from "./state.js";
import { refill, table } from "./table.js";
import { measure, secondsOf, words } from "./types.js";

/** @typedef {Used & {key: string, name: string, note: string, hint: string}} Row */

export class Usage {
  #panel = new Panel("#usage");
  #group = $("#group", HTMLSelectElement);
  /** @type {Source<Ranking>} */
  #ranking = new Source(this.#panel);
  /** What all the filters select, for its total and its hints. @type {Source<Ranking>} */
  #processes = new Source();

  constructor() {
    this.#group.onchange = () => update({ group: this.#group.value });
  }

  /** What to call a group. A process's name in the timeline is its id. @param {string} key */
  nameOf(key) {
    const process = this.#ranking.answer?.processes?.find(({ id }) => id === key);
    const thread = this.#ranking.answer?.groups?.find(({ name }) => name === key)?.thread;
    return process ? `${process.comm} ${process.pid}` : thread ? `${thread} ${key}` : key || `no ${grouping()}`;
  }

  /** @param {(key: string) => string} colourOf */
  render(colourOf) {
    const field = (this.#group.value = grouping());
    // The table ignores its own field's filter, so that another row is one click away.
    const others = [...selection().filter(([key]) => key !== field), ...measure()];
    this.#ranking.follow(
      field === "process" ? address("processes", others) : address("groups", [...others, ["group_by", field]]),
    );
    this.#processes.follow(address("processes", [...selection(), ...measure(), ["limit", "50"]]));
    this.#renderHints();
    this.#renderTotal();

    const ranking = this.#ranking.answer;
    if (!ranking) return;
    if (!ranking.total.samples)
      this.#panel.set(
        "empty",
        ...whyEmpty(
          ranking,
          others.some(([key]) => SELECTORS.includes(key)),
        ),
      );
    const chosen = view().getAll(field);
    const element = table({
      rows: rows(ranking, field),
      columns: columns(secondsOf(ranking.total), field, colourOf),
      truncated: ranking.truncated,
      sort: view().get("sort") ?? words().label,
      onSort: (sort) => update({ sort }, { detail: true }),
      isChosen: (row) => chosen.includes(row.key),
      onChoose: ({ key }, event) => {
        const kept = event.ctrlKey || event.metaKey || event.shiftKey ? chosen.filter((other) => other !== key) : [];
        update({ [field]: chosen.includes(key) ? kept : [...kept, key] });
      },
    });
    refill($("#usage .scroll"), element);
  }

  #renderTotal() {
    const { total, recorded_seconds = 0 } = this.#processes.answer ?? {};
    const cores = (total ? secondsOf(total) : 0) / Math.max(recorded_seconds, 0.1);
    const whose = selectors().length ? "Filtered" : "All";
    $("#usage-total").textContent = total?.samples ? `${whose}: ${cores.toFixed(2)} ${words().unit} on average` : "";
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
    ...groups.map(({ name, thread, ...used }) => {
      const note = thread ? ` ${name}` : name ? "" : `no ${field}`;
      return { ...used, key: name, name: thread ?? name, note, hint: name };
    }),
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

/** Makes a row the baseline, under the same other filters, or ends that. @param {string} field @param {Row} row */
function baselineButton(field, { key, name, note }) {
  const isBaseline = view().getAll(`base_${field}`).includes(key);
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    event.stopPropagation();
    const filters = SELECTORS.map((each) => [
      `base_${each}`,
      isBaseline ? [] : each === field ? [key] : view().getAll(each),
    ]);
    update(Object.fromEntries(filters));
  };
  const title = `Make ${name}${note} the baseline`;
  return h("button", { className: "baseline", title, ariaLabel: title, ariaPressed: String(isBaseline), onclick });
}

/**
 * @param {number} total @param {string} field @param {(key: string) => string} colourOf
 * @returns {import("./table.js").Column<Row>[]}
 */
function columns(total, field, colourOf) {
  return [
    {
      title: "Name",
      value: (row) => row.name.toLowerCase(),
      cell: (row) => [baselineButton(field, row), swatch(colourOf(row.key)), row.name, span("dim", row.note)],
      meter: (row) => secondsOf(row) / total,
      hint: (row) => row.hint,
    },
    {
      title: words().label,
      width: 84,
      value: (row) => secondsOf(row),
      cell: (row) => [duration(secondsOf(row))],
      hint: (row) => `${percent(secondsOf(row), total)} of the table`,
    },
    ratio(
      "Complete",
      80,
      (row) => row.complete_ratio,
      "The share of its stacks that were unwound exactly to their root",
    ),
    ratio("Named", 66, (row) => row.named_ratio, "The share of its stacks in which every frame has a name"),
  ];
}

/**
 * A column of shares, in which a low one stands out.
 * @param {string} title @param {number} width @param {(row: Row) => number | null} shareOf @param {string} hint
 * @returns {import("./table.js").Column<Row>}
 */
function ratio(title, width, shareOf, hint) {
  /** @param {number | null} share */
  const text = (share) =>
    share === null ? span("dim", "?") : span(share < 0.5 ? "bad" : share < 0.95 ? "warn" : "dim", percent(share));
  return { title, width, value: (row) => shareOf(row) ?? 1, cell: (row) => [text(shareOf(row))], hint: () => hint };
}
