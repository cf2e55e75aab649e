// The header: views, the daemon's status, the theme and the keys.

import { address } from "./api.js";
import { isDark } from "./colours.js";
import { $, fill, h, press } from "./dom.js";
import { moment, unix } from "./format.js";
import { refresh, Source } from "./source.js";
import { render, shownView, update, view, VIEWS } from "./state.js";
import { showTokenFile, wireTokenDialog } from "./token.js";
import { hasWaits, typeName, TYPES, words } from "./types.js";

const THEME = "profilerd theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export class Header {
  /** @type {Source<Status>} */
  #status = new Source();
  #idle = $("#idle input", HTMLInputElement);

  constructor() {
    for (const name of VIEWS) $(`#show-${name}`).onclick = () => update({ view: name === "profile" ? null : name });
    const buttons = Object.entries(TYPES).map(([name, { label }]) => {
      const onclick = () => update({ type: name === "cpu" ? null : name, zoom: null });
      return h("button", { id: `type-${name}`, onclick }, label);
    });
    fill($("#types"), ...buttons);
    this.#idle.onchange = () => update({ idle: this.#idle.checked ? "show" : null });
    $("#refresh").onclick = refresh;
    $("#theme").onclick = () => {
      localStorage.setItem(THEME, isDark() ? "light" : "dark");
      render();
    };
    prefersDark.onchange = render;
    wireTokenDialog(refresh);
    addEventListener("keydown", shortcut);
  }

  /** The profile types that the daemon has. */
  get types() {
    return this.#status.answer?.types ?? [];
  }

  #renderTypes() {
    for (const name of Object.keys(TYPES)) {
      press(`#type-${name}`, name === typeName());
      $(`#type-${name}`).hidden = !this.types.includes(name) && name !== typeName();
    }
    $("#types").hidden = this.types.every((name) => name === typeName());
    $("#measure").textContent = !hasWaits() ? "CPU cores" : words() === TYPES.wall ? "All threads" : "Waiting threads";
    $("#idle").hidden = !hasWaits();
    this.#idle.checked = view().get("idle") === "show";
  }

  render() {
    const theme = localStorage.getItem(THEME) ?? (prefersDark.matches ? "dark" : "light");
    document.documentElement.classList.toggle("dark", theme === "dark");
    $("#theme").textContent = isDark() ? "Light" : "Dark";
    for (const name of VIEWS) press(`#show-${name}`, name === shownView());

    this.#status.follow(address("status"), true);
    this.#renderTypes();
    const status = this.#status.answer;
    if (!status) return;
    showTokenFile(status.token_file);
    const source = status.offline ? "Saved files" : status.host;
    document.title = `${source} · profilerd`;
    $("#host").textContent = `${source} · ${status.frequency} Hz`;
    $("#live").hidden = $("#show-threads").hidden = status.offline;
    if (!view().has("type") && !status.types.includes("cpu")) {
      queueMicrotask(() => update({ type: status.types[0] }, { detail: true }));
    }
    if (status.offline && status.oldest && !view().has("from") && !view().has("to")) {
      const [from, to] = [Math.floor(unix(status.oldest)), Math.ceil(unix(status.now))].map(String);
      queueMicrotask(() => update({ from, to }, { detail: true }));
    }
    $("#host").title =
      `profilerd ${status.version}${status.oldest ? `, with history from ${moment(unix(status.oldest))}` : ""}`;
    $("#notice").hidden = !status.storage_error;
    $("#notice").textContent =
      `History is kept in memory only, because the disk cannot be written: ${status.storage_error}`;
  }
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const isTyping =
    event.target instanceof Element && event.target.closest("input:not([type=checkbox]), select, dialog");
  const inProfile = {
    "/": () => $("#search").focus(),
    i: () => $(view().has("inverted") ? "#top-down" : "#inverted").click(),
    c: () => $("#compare").click(),
  };
  /** @type {Record<string, () => void>} */
  const actions = {
    "?": () => $("#help").togglePopover(),
    f: () => $("#filter").focus(),
    r: refresh,
    ...(shownView() === "profile" ? inProfile : {}),
  };
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
  event.preventDefault();
  actions[event.key]();
}
