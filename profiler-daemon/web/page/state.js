// The view. docs/web.md lists its keys.
//
// The URL's fragment holds the view as a link must have it, with what "now" and "the latest crash" stood for. The view
// as the user chose it is in the history entry's state, which a reload keeps and a copied link does not.

import { unix } from "./format.js";

export const FIELDS = "comm exe pid process thread tid user cgroup unit container pod workload namespace".split(" ");
/** The keys of the selectors. With `!`, one leaves out what it matches. */
export const SELECTORS = FIELDS.flatMap((field) => [field, `${field}!`]);
/** The narrowest window of history, in seconds. */
export const WINDOW = 10;
/** A range that is shorter than this many seconds is drawn from single samples, if they are still kept. */
const FINE = 600;
/** Before a selector's pattern, it makes the daemon ignore case. */
export const IGNORE_CASE = "(?i)";
/** Samples still arrive for this many seconds after their time. */
const LATE = 15;

/** Draws the page again. @type {() => void} */
export let render = () => {};

export const view = () => new URLSearchParams(history.state?.view ?? location.hash.slice(1));

export const VIEWS = ["profile", "threads", "crashes"];

export const shownView = () => VIEWS.find((name) => name === view().get("view")) ?? "profile";

/** Calls `callback` now, and whenever the view changes. @param {() => void} callback */
export function watch(callback) {
  render = callback;
  addEventListener("popstate", callback);
  callback();
}

/** @param {Record<string, string | string[] | null>} changes */
function changed(changes) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) {
    next.delete(key);
    for (const item of Array.isArray(value) ? value : value ? [value] : []) next.append(key, item);
  }
  return next;
}

/** Sets keys in the URL only, so that a link to it shows the same later. @param {Record<string, string>} shown */
export function pin(shown) {
  const link = `#${changed(shown)}`;
  if (link !== (location.hash || "#")) history.replaceState({ view: String(view()) }, "", link);
}

/**
 * Sets keys, and removes those that are null or empty. The Back button undoes it, unless it is a `detail`.
 * @param {Record<string, string | string[] | null>} changes
 */
export function update(changes, { detail = false } = {}) {
  history[detail ? "replaceState" : "pushState"](null, "", `#${changed(changes)}`);
  render();
}

/** The selectors, as parameters. @param {string} prefix `base_` for those of the baseline. @returns {string[][]} */
export const selectors = (prefix = "") =>
  [...view()].filter(([key]) => SELECTORS.some((name) => key === prefix + name));

/** The range that the timeline shows, as parameters. */
export const extent = () => [
  ["from", view().get("from") || "-15m"],
  ["to", view().get("to") || "now"],
];

/** Unix seconds, or NaN if it can't be told. @param {string} time A time of the API. */
export function toSeconds(time) {
  const [, amount, unit] = /^-(\d+)([sm])$/.exec(time) ?? [];
  if (!isRelative(time)) return Number(time) || unix(time);
  return Date.now() / 1000 - (time === "now" ? 0 : Number(amount) * (unit === "m" ? 60 : 1));
}

/** The parameter that has a range taken as it is, if it is short or its ends were dragged within windows. */
export function exactness() {
  const [from, to] = extent().map(([, time]) => toSeconds(time));
  const ends = [...(dragged("selection") ?? []), ...(dragged("baseline") ?? [])];
  return Math.round(to - from) < FINE || ends.some((time) => time % WINDOW) ? [["exact", "true"]] : [];
}

/** Whether a time of the API moves with the clock. @param {string} time */
export const isRelative = (time) => /^(now|-)/.test(time);

/** Whether a range with this end is still gaining samples. @param {string | null} to */
export const endsNow = (to) => to === "now" || (to !== null && (Number(to) || unix(to)) > Date.now() / 1000 - LATE);

/** A range that was dragged, in Unix seconds. @param {"selection" | "baseline"} key @returns {[number, number] | null} */
export function dragged(key) {
  const match = /^(\d{1,10}(?:\.\d+)?)-(\d{1,10}(?:\.\d+)?)$/.exec(view().get(key) ?? "");
  return match && +match[1] < +match[2] ? [+match[1], +match[2]] : null;
}

/** @param {[number, number] | null} range @param {string} prefix */
const parameters = (range, prefix) => range?.map((time, i) => [prefix + (i ? "to" : "from"), String(time)]);

/** The range and the selectors that the profile is of. */
export const selection = () => [...(parameters(dragged("selection"), "") ?? extent()), ...selectors(), ...exactness()];

/** What the profile is compared with. It is empty if nothing. */
export const baseline = () => [...(parameters(dragged("baseline"), "base_") ?? []), ...selectors("base_")];

/** As parameters. */
export const hiddenFrames = (kinds = ["interpreter", "inlined"]) =>
  kinds.map((kind) => [kind, view().get(kind) === "hide" ? "hide" : "show"]);

export const grouping = () => FIELDS.find((field) => field === view().get("group")) ?? "comm";
