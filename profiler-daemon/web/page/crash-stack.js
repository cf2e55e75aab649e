// One stack, of a crash report or a thread dump.

import { frameColour } from "./colours.js";
import { h, span, swatch } from "./dom.js";
import { count, fileName } from "./format.js";

/** A frame keeps its number when others are hidden. @param {CrashFrame[]} frames @param {boolean} hidesInterpreter */
export function stack(frames, hidesInterpreter) {
  const hidden = hidesInterpreter ? interpreterFrames(frames) : [];
  let number = 0;
  const rows = frames.flatMap((frame, i) => {
    const shown = hidden[i] ? [] : [frameRow(frame, number)];
    number += 1;
    if (!frame.repeat) return shown;
    const { frames: length, times } = frame.repeat;
    number += length * times;
    const left = length - hidden.slice(i + 1 - length, i + 1).filter(Boolean).length;
    const subject = left > 1 ? `${left} frames above repeat` : left ? "frame above repeats" : "hidden frames repeat";
    const text = `The ${subject} ${count(times)} more times`;
    return [...shown, h("tr", {}, h("td"), h("td", { className: "warn" }, text))];
  });
  return h("table", { className: "stack", ariaLabel: "Stack, innermost first" }, h("tbody", {}, ...rows));
}

/** Which are the interpreter's own, or inlined into those. The faulting one always shows. @param {CrashFrame[]} frames */
function interpreterFrames(frames) {
  const found = frames.map(({ kind }) => kind === "interpreter");
  for (let i = frames.length - 2; i > 0; i--) found[i] ||= frames[i].kind === "inlined" && found[i + 1];
  return found.map((isInterpreter, i) => isInterpreter && i > 0);
}

/** @param {CrashFrame} frame @param {number} number */
function frameRow({ name, kind, file, line, module, offset, build_id }, number) {
  const title = build_id ? `${module}\nBuild ID ${build_id}` : "";
  const parts = [
    span("", swatch(frameColour(kind)), name, kind === "inlined" && span("dim", " inlined")),
    file && span("dim", line ? `${file}:${line}` : file),
    module && h("span", { className: "dim module", title }, `${fileName(module)}+0x${offset?.toString(16)}`),
  ];
  return h(
    "tr",
    {},
    h("td", { className: "dim code" }, `#${number}`),
    h("td", {}, h("div", { className: "frame code" }, ...parts)),
  );
}
