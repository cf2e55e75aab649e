// The menus of formats to download.

import { address, download } from "./api.js";
import { $, fill, h, span } from "./dom.js";

/** @type {Record<string, [label: string, extension: string]>} */
const FORMATS = {
  pprof: ["pprof", "pb.gz"],
  svg: ["Flame graph", "svg"],
  folded: ["Folded stacks", "folded"],
  speedscope: ["speedscope", "speedscope.json"],
  text: ["Table of functions", "txt"],
  json: ["Table of functions", "json"],
};
export const PROFILE_FORMATS = ["pprof", "svg", "folded", "speedscope", "text"];
export const DIFF_FORMATS = ["svg", "folded", "text", "json"];

/**
 * Fills the menu that a button opens.
 * @param {string} selector The button.
 * @param {{route: string, parameters: string[][], formats: string[], name: string}[]} offers
 */
export function offerDownloads(selector, ...offers) {
  const button = $(selector, HTMLButtonElement);
  const menu = /** @type {HTMLElement} */ (button.popoverTargetElement);
  button.disabled = !offers.length;
  button.onclick = () => {
    const { bottom, right } = button.getBoundingClientRect();
    const isLow = bottom > innerHeight / 2;
    menu.style.inset = `${isLow ? "auto" : `${bottom + 4}px`} ${innerWidth - right}px ${isLow ? `${innerHeight - bottom + 30}px` : "auto"} auto`;
  };
  const items = offers.flatMap(({ route, parameters, formats, name }) =>
    formats.map((format) => {
      const [label, extension] = FORMATS[format];
      const onclick = () => {
        menu.hidePopover();
        download(address(route, [...parameters, ["format", format]]), `${name}.${extension}`).catch((error) => {
          Object.assign($("#notice"), { hidden: false, textContent: `The download failed. ${error.message}` });
        });
      };
      return h(
        "button",
        { onclick },
        route === "diff" ? `Difference: ${label.toLowerCase()}` : label,
        span("dim", `.${extension}`),
      );
    }),
  );
  if (!menu.matches(":popover-open")) fill(menu, ...items);
}
