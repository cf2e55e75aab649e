// A flame graph on a canvas. Only the rows in view are drawn, so a stack may be of any depth.

import { changeColour, frameColour, themed } from "./colours.js";
import { blankCanvas, facts, h, hideTooltip, showTooltip, swatch } from "./dom.js";
import { change, count, duration, fileName, percent } from "./format.js";
import { labelOf } from "./tree.js";
import { hasWaits, secondsOf, words } from "./types.js";

/** @typedef {import("./tree.js").Frame} Frame @typedef {import("./tree.js").Tree} Tree */
/** A frame's place, or with a null frame, that of several too narrow to draw. @typedef {{frame: Frame | null, left: number, width: number}} Box */

const ROW = 19;
const MARGIN = 6;
const NARROWEST = 0.75;
/** Text is dark in both themes, because frames are light in both. */
const INK = "#16181d";

export class FlameGraph {
  /** @type {{tree: Tree, zoom: Frame, matches: boolean[] | null} | null} */
  #shown = null;
  /** @type {Box[][]} */
  #rows = [];
  /** The frame under the pointer, or the one that the keys have reached. @type {Frame | null} */
  #cursor = null;
  #canvas = h("canvas", { tabIndex: 0, role: "application", ariaLabel: "Flame graph. Arrows move, and Enter zooms." });
  #sheet = h("div", {}, this.#canvas);
  #scroller = h("div", { className: "scroll" }, this.#sheet);
  #status = h("output");

  /** @param {HTMLElement} container @param {(frame: Frame, tree: Tree) => void} zoomTo */
  constructor(container, zoomTo) {
    this.zoomTo = zoomTo;
    container.prepend(h("div", { className: "graph" }, this.#scroller, this.#status));
    new ResizeObserver(() => this.#layOut()).observe(this.#scroller);
    this.#scroller.onscroll = () => this.#draw();
    this.#canvas.onpointermove = (event) => {
      // A finger never leaves, so its tooltip would stay. A tap zooms, and the line below describes the frame.
      if (event.pointerType === "touch") return;
      const frame = this.#frameAt(event);
      this.#point(frame);
      if (frame && this.#shown) showTooltip(event, ...details(this.#shown.tree, frame));
      else hideTooltip();
    };
    this.#canvas.onpointerleave = () => {
      this.#point(null);
      hideTooltip();
    };
    this.#canvas.onclick = (event) => {
      const frame = this.#frameAt(event);
      if (frame && this.#shown) zoomTo(frame, this.#shown.tree);
    };
    this.#canvas.onkeydown = (event) => this.#key(event);
  }

  /** @param {Tree} tree @param {Frame} zoom @param {boolean[] | null} matches By function, while there is a search. */
  show(tree, zoom, matches) {
    const [before, root] = [this.#shown, rootOf(zoom)];
    const isInverted = root === tree.inverted;
    const hasTurned = !before || isInverted !== (rootOf(before.zoom) === before.tree.inverted);
    const hasZoomed = hasTurned || tree.pathOf(zoom) !== before.tree.pathOf(before.zoom);
    // A refresh brings a new tree of the same view, in which the cursor and the scroll position hold.
    this.#cursor = !hasZoomed && this.#cursor ? tree.find(root, before.tree.pathOf(this.#cursor)) : null;
    this.#shown = { tree, zoom, matches };
    this.#layOut();
    if (hasTurned) this.#scroller.scrollTop = 0;
    if (hasZoomed || (tree !== before.tree && !this.#scroller.scrollTop)) this.#reveal(depthOf(zoom), 8);
    this.#report();
  }

  #layOut() {
    if (!this.#shown) return;
    const { tree, zoom } = this.#shown;
    const whole = this.#scroller.clientWidth - 2 * MARGIN;
    const scale = whole / zoom.width;
    /** @type {Box[][]} */
    const rows = [];
    for (let frame = /** @type {Frame | null} */ (zoom); frame; frame = frame.parent) {
      rows.push([{ frame, left: MARGIN, width: whole }]);
    }
    for (let row = rows.reverse()[rows.length - 1]; row.length && whole > 0; rows.push(row)) {
      row = row.flatMap(({ frame, left }) => {
        const boxes = [];
        let rest = 0;
        for (const child of frame ? tree.children(frame) : []) {
          const width = child.width * scale;
          if (width >= NARROWEST) boxes.push({ frame: child, left: (left += width) - width, width });
          else rest += width;
        }
        return rest >= NARROWEST ? [...boxes, { frame: null, left, width: rest }] : boxes;
      });
    }
    this.#rows = rows;
    this.#canvas.style.height = `${this.#scroller.clientHeight}px`;
    this.#sheet.style.height = `${Math.max(rows.length * ROW, this.#scroller.clientHeight)}px`;
    this.#draw();
  }

  #draw() {
    if (!this.#shown) return;
    const { tree, zoom, matches } = this.#shown;
    const context = blankCanvas(this.#canvas);
    context.font = `11px ${themed("mono")}`;
    const letter = context.measureText("m").width;
    const [text, faint, zoomDepth] = [themed("text"), themed("line"), depthOf(zoom)];
    const first = Math.max(0, Math.floor((this.#scroller.scrollTop - MARGIN) / ROW));
    this.#rows.slice(first, first + Math.ceil(this.#canvas.clientHeight / ROW) + 1).forEach((boxes, i) => {
      const top = MARGIN + (first + i) * ROW - this.#scroller.scrollTop;
      for (const { frame, left, width } of boxes) {
        const inner = width > 3 ? width - 1 : width;
        if (!frame) {
          context.globalAlpha = 1;
          context.fillStyle = faint;
          context.fillRect(left, top, inner, ROW - 1);
          continue;
        }
        const row = tree.describe(frame);
        const name = labelOf(row);
        const isFaded = matches ? !matches[tree.function[frame.node]] : first + i < zoomDepth;
        context.globalAlpha = isFaded ? 0.25 : 1;
        context.fillStyle = tree.isComparison ? changeColour(frame.total, frame.base) : frameColour(row.kind, row.name);
        context.fillRect(left, top, inner, ROW - 1);
        const room = Math.floor((width - 7) / letter);
        if (room >= 3) {
          context.globalAlpha = isFaded ? 0.7 : 1;
          context.fillStyle = isFaded ? text : INK;
          context.fillText(
            name.length > room ? `${name.slice(0, room - 1)}…` : name,
            left + 4,
            top + ROW / 2,
            width - 6,
          );
        }
        if (frame === this.#cursor) {
          context.globalAlpha = 1;
          context.strokeStyle = text;
          context.lineWidth = 1.5;
          context.strokeRect(left + 0.5, top + 0.5, inner - 1, ROW - 2);
        }
      }
    });
  }

  /** @param {MouseEvent} event */
  #frameAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop - MARGIN) / ROW)];
    return row?.find(({ left, width }) => offsetX >= left && offsetX < left + width)?.frame ?? null;
  }

  /** @param {Frame | null} frame */
  #point(frame) {
    if (frame === this.#cursor) return;
    this.#cursor = frame;
    this.#draw();
    this.#report();
  }

  /** The line under the graph, which is also what a screen reader says. */
  #report() {
    if (!this.#shown) return;
    const { tree, zoom } = this.#shown;
    const { answer } = tree;
    const frame = this.#cursor ?? zoom;
    const compared = tree.isComparison ? `, ${change(frame.total - frame.base)} against the baseline` : "";
    const parts = frame.parent
      ? [
          labelOf(tree.describe(frame)),
          `${duration(frame.total)} (${percent(frame.total, tree.total[0])})${compared}`,
          tree.sourceOf(frame),
        ]
      : [
          `${duration(secondsOf(answer))} of ${words().time}${compared}`,
          !hasWaits() && `${count(answer.samples)} samples`,
          `${percent(answer.complete_ratio)} complete stacks`,
          answer.named_ratio !== null && `${percent(answer.named_ratio)} named`,
          tree.isComparison && `baseline scaled ×${answer.base?.scale.toFixed(2)}`,
          answer.truncated && `the ${count(tree.parent.length)} widest frames; filter to see the rest`,
        ];
    this.#status.textContent = parts.filter(Boolean).join("  ·  ");
  }

  /** Scrolls so that a row is in view, with some rows below it. @param {number} depth @param {number} below */
  #reveal(depth, below) {
    const { scrollTop, clientHeight } = this.#scroller;
    if (depth * ROW < scrollTop || (depth + below) * ROW > scrollTop + clientHeight) {
      this.#scroller.scrollTop = (depth - 3) * ROW;
    }
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (!this.#shown) return;
    const { tree, zoom } = this.#shown;
    const from = this.#cursor ?? zoom;
    const depth = depthOf(from);
    /** @param {number} at */
    const framesAt = (at) => (this.#rows[at] ?? []).flatMap(({ frame }) => frame ?? []);
    const row = framesAt(depth);
    /** @type {Record<string, Frame | null | undefined>} */
    const moves = {
      ArrowUp: from.parent,
      ArrowDown: framesAt(depth + 1).find((frame) => frame.parent === from),
      ArrowLeft: row[row.indexOf(from) - 1],
      ArrowRight: row[row.indexOf(from) + 1],
    };
    if (event.key in moves) {
      const to = moves[event.key] ?? from;
      this.#reveal(depthOf(to), 2);
      this.#point(to);
    } else if (event.key === "Enter") {
      this.zoomTo(from, tree);
    } else if (event.key === "Escape") {
      this.zoomTo(tree.topDown, tree);
    } else {
      return;
    }
    event.preventDefault();
  }
}

/** @param {Frame} frame */
function rootOf(frame) {
  while (frame.parent) frame = frame.parent;
  return frame;
}

/** @param {Frame} frame */
function depthOf(frame) {
  let depth = 0;
  for (let at = frame.parent; at; at = at.parent) depth++;
  return depth;
}

/** @param {Tree} tree @param {Frame} frame */
function details(tree, frame) {
  const row = tree.describe(frame);
  const { kind } = row;
  const { nodes, paths } = tree.answer;
  const base = tree.isComparison;
  /** @param {number} time */
  const share = (time) => `${duration(time)}  ·  ${percent(time, tree.total[0])}`;
  const growth = frame.base ? `${percent(Math.abs(frame.total - frame.base), frame.base)} of it` : "new";
  const isPastBase = base && frame.total > 2 * frame.base && frame.base > 0;
  return [
    h("div", { className: "code" }, h("strong", {}, labelOf(row))),
    h(
      "div",
      { className: "dim" },
      swatch(frameColour(kind)),
      [kind, fileName(paths[nodes.module[frame.node]])].filter(Boolean).join(" in "),
    ),
    facts([
      ["Total", share(frame.total)],
      ["Self", !frame.paths.length && share(tree.own[frame.node])],
      ["Baseline", base && duration(frame.base)],
      [
        "Change",
        base &&
          `${change(frame.total - frame.base)}  ·  ${isPastBase ? `×${(frame.total / frame.base).toFixed(1)}` : growth}`,
      ],
      ["Hot line", tree.sourceOf(frame)],
    ]),
  ];
}
