// The view, all of which is in the URL's fragment. docs/web.md lists its keys.

export const FIELDS = ["comm", "exe", "pid", "process", "thread", "unit", "container", "pod", "workload", "namespace"];

/** @type {() => void} */
let render = () => {};

export const view = () => new URLSearchParams(location.hash.slice(1));

/** Calls `callback` now, and whenever the view changes. @param {() => void} callback */
export function watch(callback) {
  render = callback;
  addEventListener("hashchange", callback);
  callback();
}

/**
 * Sets keys, and removes those that are null or empty. The Back button undoes it, unless it is a `detail`.
 * @param {Record<string, string | string[] | null>} changes
 */
export function update(changes, { detail = false } = {}) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) {
    next.delete(key);
    for (const item of Array.isArray(value) ? value : value ? [value] : []) next.append(key, item);
  }
  history[detail ? "replaceState" : "pushState"](null, "", `#${next}`);
  render();
}

/** The selectors, as parameters. @param {string} prefix `base_` for those of the baseline. @returns {string[][]} */
export const selectors = (prefix = "") => [...view()].filter(([key]) => FIELDS.some((field) => key === prefix + field));

/** The range that the timeline shows, as parameters. */
export const extent = () => [
  ["from", view().get("from") ?? "-15m"],
  ["to", view().get("to") ?? "now"],
];

/** A range that was dragged, in Unix seconds. @param {"selection" | "baseline"} key @returns {[number, number] | null} */
export function dragged(key) {
  const match = /^(\d{1,10})-(\d{1,10})$/.exec(view().get(key) ?? "");
  return match && +match[1] < +match[2] ? [+match[1], +match[2]] : null;
}

/** @param {[number, number] | null} range @param {string} prefix */
const parameters = (range, prefix) => range?.map((time, i) => [prefix + (i ? "to" : "from"), String(time)]);

/** The range and the selectors that the profile is of. */
export const selection = () => [...(parameters(dragged("selection"), "") ?? extent()), ...selectors()];

/** What the profile is compared with. It is empty if nothing. */
export const baseline = () => [...(parameters(dragged("baseline"), "base_") ?? []), ...selectors("base_")];

export const grouping = () => FIELDS.find((field) => field === view().get("group")) ?? "comm";
