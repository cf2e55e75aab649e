// The header: views, filters, the theme and the keys that work anywhere.

import { address, askForToken, refresh, Source } from "./api.js";
import { isDark } from "./colours.js";
import { $, fill, h, press } from "./dom.js";
import { moment, unix } from "./format.js";
import { FIELDS, selectors, update, view } from "./state.js";
import { refill } from "./table.js";

const THEME = "profilerd theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export class Header {
  /** @type {Source<Status>} */
  #status;

  /** @param {() => void} render @param {(key: string) => string} nameOfProcess */
  constructor(render, nameOfProcess) {
    this.#status = new Source(render);
    this.nameOfProcess = nameOfProcess;
    $("#show-profile").onclick = () => update({ view: null });
    $("#show-crashes").onclick = () => update({ view: "crashes" });
    $("#token").onclick = () => askForToken();
    $("#refresh").onclick = refresh;
    $("#theme").onclick = () => {
      localStorage.setItem(THEME, isDark() ? "light" : "dark");
      render();
    };
    prefersDark.onchange = render;
    wireFilter();
    addEventListener("keydown", shortcut);
  }

  render() {
    const theme = localStorage.getItem(THEME) ?? (prefersDark.matches ? "dark" : "light");
    document.documentElement.classList.toggle("dark", theme === "dark");
    $("#theme").textContent = isDark() ? "Light" : "Dark";
    press("#show-profile", view().get("view") !== "crashes");
    press("#show-crashes", view().get("view") === "crashes");

    const chips = [...selectors(), ...selectors("base_")].map(([key, value]) => {
      const onclick = () =>
        update({
          [key]: view()
            .getAll(key)
            .filter((other) => other !== value),
        });
      const text = `${key}=${key === "process" ? this.nameOfProcess(value) : value}`;
      return h("button", { type: "button", title: "Remove this filter", onclick }, text);
    });
    refill($("#chips"), ...chips);

    this.#status.follow(address("status"));
    const status = this.#status.answer;
    if (!status) return;
    document.title = `${status.host} · profilerd`;
    $("#host").textContent = `${status.host} · ${status.frequency} Hz`;
    $("#host").title =
      `profilerd ${status.version}${status.oldest ? `, with history from ${moment(unix(status.oldest))}` : ""}`;
    $("#notice").hidden = !status.storage_error;
    $("#notice").textContent =
      `History is kept in memory only, because the disk cannot be written: ${status.storage_error}`;
  }
}

/** A filter is `field=pattern`, or a part of a program's name, or a PID. */
function wireFilter() {
  const input = $("#filter", HTMLInputElement);
  fill($("#fields"), ...FIELDS.map((field) => h("option", { value: `${field}=` })));
  input.oninput = () => input.setCustomValidity("");
  $("#filters").onsubmit = (event) => {
    event.preventDefault();
    const text = input.value.trim();
    if (!text) return;
    const bare = /^\d+$/.test(text) ? ["", "pid", text] : ["", "comm", text.includes("*") ? text : `*${text}*`];
    const [, key, value] = /^(\w+)\s*=\s*(.*)$/.exec(text) ?? bare;
    if (!FIELDS.includes(key.replace(/^base_/, ""))) {
      input.setCustomValidity(`Filter by ${FIELDS.join(", ")}.`);
      input.reportValidity();
      return;
    }
    input.value = "";
    update({ [key]: [...new Set([...view().getAll(key), value])] });
  };
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const isTyping =
    event.target instanceof Element && event.target.closest("input:not([type=checkbox]), select, dialog");
  /** @type {Record<string, () => void>} */
  const actions = {
    "/": () => $("#search").focus(),
    "?": () => $("#help").togglePopover(),
    f: () => $("#filter").focus(),
    i: () => $(view().has("inverted") ? "#top-down" : "#inverted").click(),
    c: () => $("#compare").click(),
    r: refresh,
  };
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
  event.preventDefault();
  actions[event.key]();
}
