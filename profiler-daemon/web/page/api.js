// Asks the daemon, with the token if there is one, and shows on a panel how that is going.

import { $, fill, h } from "./dom.js";

const TOKEN = "profilerd token";
const dialog = $("#token-dialog", HTMLDialogElement);
const tokenInput = $("#token-dialog input", HTMLInputElement);
/** What was loaded before the last refresh is stale. */
let generation = 0;

export function refresh() {
  generation += 1;
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} problem */
export function askForToken(problem = "") {
  $("#token-dialog .problem").textContent = problem;
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("submit", ({ submitter }) => {
  const token = tokenInput.value.trim();
  tokenInput.value = "";
  if (submitter?.getAttribute("value") !== "save") return;
  sessionStorage.setItem(TOKEN, token);
  refresh();
});

/** @param {string} route @param {string[][]} parameters */
export const address = (route, parameters = []) => `api/v1/${route}?${new URLSearchParams(parameters)}`;

/** @param {string} url @param {AbortSignal} [signal] @returns {Promise<Response>} */
async function ask(url, signal, tries = 3) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(url, { signal, headers: token ? { authorization: `Bearer ${token}` } : {} }).catch(
    () => {
      throw new Error("The daemon does not answer.");
    },
  );
  if (response.ok) return response;
  if (response.status === 429 && tries > 1) {
    await new Promise((resume) => setTimeout(resume, 1000));
    return ask(url, signal, tries - 1);
  }
  if (response.status === 401) {
    if (token === sessionStorage.getItem(TOKEN)) askForToken(token ? "The daemon refused that token." : "");
    throw new Error("This needs the daemon's token.");
  }
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The daemon answered ${response.status}.`);
}

/** A link cannot carry the token, so the file is fetched and then saved. @param {string} url @param {string} name */
export async function download(url, name) {
  const file = new Blob([await (await ask(url)).blob()], { type: "application/octet-stream" });
  const link = h("a", { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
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
}

/**
 * One answer that follows the view. A newer question cancels an older one.
 * @template Answer
 */
export class Source {
  #key = "";
  #pending = new AbortController();
  /** It is null while another is loading. @type {Answer | null} */
  answer = null;

  /** @param {() => void} changed @param {Panel[]} panels */
  constructor(changed, ...panels) {
    this.changed = changed;
    this.panels = panels;
  }

  /** Loads `url`, unless it is loaded already. @param {string | null} url */
  async follow(url) {
    if (this.#key === `${generation} ${url}`) return;
    this.#key = `${generation} ${url}`;
    this.#pending.abort();
    const { signal } = (this.#pending = new AbortController());
    this.answer = null;
    if (url === null) return;
    for (const panel of this.panels) panel.set("loading", "Loading…");
    try {
      const answer = await (await ask(url, signal)).json();
      if (signal.aborted) return;
      this.answer = answer;
    } catch (error) {
      const reason = error instanceof Error ? error.message : String(error);
      for (const panel of signal.aborted ? [] : this.panels) {
        panel.set("error", "Could not load this", reason, h("button", { onclick: refresh }, "Try again"));
      }
      return;
    }
    for (const panel of this.panels) panel.set("ready");
    this.changed();
  }
}
