// Answers that follow the view and the clock, and the panels that say how loading them is going.

import { ask, TimedOut, Unauthorized } from "./api.js";
import { $, fill, h } from "./dom.js";
import { endsNow, render } from "./state.js";
import { hasWaits, words } from "./types.js";

/** A range that ends now is loaded again after this many milliseconds, which is one window of history. */
const PERIOD = 10_000;
/** A costly query is repeated less often, so that an open tab keeps the daemon busy for at most this share of the time. */
const MAX_LOAD = 0.1;

/** Counts the user's refreshes. Each makes every answer stale. */
let generation = 0;
/** The last automatic refresh, and the milliseconds that the slowest live answer has taken since. */
let round = { time: Date.now(), slowest: 0 };

export function refresh() {
  generation += 1;
  render();
}

/** Starts to refresh the live answers, while the tab can be seen. */
export function keepRefreshing() {
  const refreshIfDue = () => {
    if (document.hidden || Date.now() - round.time < Math.max(PERIOD, round.slowest / MAX_LOAD)) return;
    round = { time: Date.now(), slowest: 0 };
    render();
  };
  setInterval(refreshIfDue, 1000);
}

/** Says on a panel that it is loading, empty or failed. */
export class Panel {
  /** @param {string} selector */
  constructor(selector) {
    this.element = $(selector);
    this.message = $(`${selector} .content`).appendChild(h("div", { className: "message", role: "status" }));
  }

  /** @param {"loading" | "ready" | "empty" | "error"} state @param {...import("./dom.js").Child} rest */
  set(state, title = "", ...rest) {
    this.element.dataset.state = state;
    this.element.ariaBusy = String(state === "loading");
    fill(this.message, title && h("strong", {}, title), ...rest);
  }

  scrollToTop() {
    for (const scroller of this.element.querySelectorAll(".scroll")) scroller.scrollTo(0, 0);
  }
}

/**
 * One answer that follows the view. A newer question cancels an older one.
 * @template Answer
 */
export class Source {
  /** @type {string | null} */
  #url = null;
  #generation = generation;
  #round = round;
  /** @type {AbortController | null} */
  #pending = null;
  /** Why the last request failed. @type {unknown} */
  #failure = null;
  #timeouts = 0;
  /** It is null while that of another question is loading. @type {Answer | null} */
  answer = null;

  /** @param {Panel[]} panels */
  constructor(...panels) {
    this.panels = panels;
  }

  /** Why there is no answer. It is empty while one is loading. */
  get problem() {
    return !this.#pending && this.#failure instanceof Error ? this.#failure.message : "";
  }

  /**
   * Loads `url`, unless it is loaded and fresh.
   * @param {string | null} url
   * @param {boolean} isLive Whether the answer changes with the clock.
   */
  follow(url, isLive = endsNow(new URLSearchParams(url?.split("?")[1]).get("to"))) {
    const isNew = url !== this.#url;
    const isDue = isLive && this.#round !== round && !this.#pending && !(this.#failure instanceof Unauthorized);
    if (isNew || this.#generation !== generation) {
      this.#pending?.abort();
      this.answer = null;
      for (const panel of url ? this.panels : []) panel.set("loading", "Loading…");
    } else if (!isDue) {
      return;
    }
    if (isNew) this.#timeouts = 0;
    [this.#url, this.#generation, this.#round] = [url, generation, round];
    if (url) this.#load(url, isNew, isLive);
  }

  /** @param {string} url @param {boolean} isNew @param {boolean} isLive */
  async #load(url, isNew, isLive) {
    const { signal } = (this.#pending = new AbortController());
    const started = Date.now();
    try {
      const answer = JSON.parse(await (await ask(url, { signal, timeouts: this.#timeouts })).text());
      if (signal.aborted) return;
      [this.answer, this.#failure] = [answer, null];
      if (isLive) round.slowest = Math.max(round.slowest, Date.now() - started);
      for (const panel of this.panels) panel.set("ready");
      for (const panel of isNew ? this.panels : []) panel.scrollToTop();
    } catch (error) {
      if (signal.aborted) return;
      [this.answer, this.#failure] = [null, error];
      if (error instanceof TimedOut) this.#timeouts += 1;
    }
    [this.#pending, this.#round] = [null, round];
    for (const panel of this.#failure ? this.panels : []) {
      panel.set("error", "Could not load this", this.problem, h("button", { onclick: refresh }, "Try again"));
    }
    render();
  }
}

/**
 * The title and the text of a panel that has no samples.
 * @param {Covered} answer @param {boolean} isFiltered @returns {[string, string]}
 */
export function whyEmpty({ recorded_seconds, idle_threads }, isFiltered) {
  if (!recorded_seconds)
    return ["Not sampled", "The daemon was not sampling in this range, or it is past the retention."];
  if (idle_threads) return ["Only idle threads", "No thread ran in this range. “Show idle” shows where they wait."];
  if (isFiltered) return ["No match", `Nothing that matches the filters ${words().verb} in this range.`];
  return hasWaits()
    ? ["No threads", `The daemon was sampling, and nothing ${words().verb}.`]
    : ["Nothing ran", "The daemon was sampling, and the CPUs were idle."];
}
