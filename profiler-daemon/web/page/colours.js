// The theme, and the colours that canvases draw with.

/** Hue, saturation and lightness on a light page, and how far a name may move the hue. */
const FRAMES = {
  process: [220, 12, 84, 0],
  native: [22, 92, 70, 20],
  inlined: [42, 85, 83, 6],
  interpreter: [34, 24, 78, 6],
  kernel: [206, 80, 74, 12],
  python: [128, 48, 69, 26],
  java: [78, 52, 64, 18],
  javascript: [54, 74, 62, 6],
  dotnet: [308, 52, 78, 14],
  ruby: [330, 56, 72, 10],
  php: [230, 56, 76, 14],
  perl: [158, 52, 62, 10],
  jit: [262, 70, 80, 18],
  marker: [352, 85, 74, 0],
  state: [176, 48, 72, 14],
};
const GROUPS = ["#f0883e", "#4c8fe8", "#3fae72", "#a277e6", "#e5b93c", "#e3689b", "#35b3bd", "#9b8068"];

export const isDark = () => document.documentElement.classList.contains("dark");

/** @param {string} name One of the variables in base.css. */
export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** FNV-1a. @param {string} text */
function hash(text) {
  let state = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) state = Math.imul(state ^ text.charCodeAt(i), 0x01000193);
  return state >>> 0;
}

/** The kind gives the hue, and the name a shade of it. @param {Kind} kind @param {string} [name] */
export function frameColour(kind, name) {
  const [hue, saturation, lightness, spread] = FRAMES[kind];
  const shade = name === undefined ? 0.4 : (hash(name) % 97) / 96;
  return isDark()
    ? `hsl(${hue + shade * spread} ${saturation * 0.72}% ${lightness - 12}%)`
    : `hsl(${hue + shade * spread} ${saturation}% ${lightness}%)`;
}

/** Red for what grew and blue for what shrank, stronger as it nears all of its time. @param {number} now @param {number} before */
export function changeColour(now, before) {
  const change = (now - before) / Math.max(now, before, 1e-9);
  const strength = Math.abs(change) < 0.02 ? 0 : Math.abs(change) ** 0.7;
  return `hsl(${change > 0 ? 4 : 212} ${88 * Math.sqrt(strength)}% ${(isDark() ? 72 : 87) - (isDark() ? 9 : 19) * strength}%)`;
}

/** The colour of the group with this rank in the timeline, or of all the others for -1. @param {number} rank */
export const groupColour = (rank) => GROUPS[rank] ?? (isDark() ? "#4a5160" : "#c3c8d1");
