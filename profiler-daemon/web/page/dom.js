// Building elements. Every string becomes a text node, so a stranger's name can never become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/**
 * An element that the page is known to have.
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} [type]
 * @returns {T}
 */
export function $(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (element);
}

/** @param {string} className @param {...Child} children */
export const span = (className, ...children) => h("span", { className }, ...children);

/** @param {string} colour */
export function swatch(colour) {
  const element = span("swatch");
  element.style.setProperty("--colour", colour);
  return element;
}

/** A list of names and values, without those whose value is empty. @param {[Child, Child][]} pairs */
export function facts(pairs) {
  return h("dl", {}, ...pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])));
}

/** @param {string} selector @param {boolean} pressed */
export function press(selector, pressed) {
  $(selector).ariaPressed = String(pressed);
}

/** Shows the tooltip beside the pointer, within the window. @param {MouseEvent} event @param {...Child} children */
export function showTooltip({ clientX, clientY }, ...children) {
  const tooltip = $("#tooltip");
  fill(tooltip, ...children);
  tooltip.hidden = false;
  const left = Math.max(4, Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 8));
  const fitsBelow = clientY + tooltip.offsetHeight + 24 < innerHeight;
  tooltip.style.translate = `${left}px ${fitsBelow ? clientY + 18 : clientY - tooltip.offsetHeight - 10}px`;
}

export function hideTooltip() {
  $("#tooltip").hidden = true;
}

/** Sizes a canvas for the screen's pixels, and clears it. @param {HTMLCanvasElement} canvas */
export function blankCanvas(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}
