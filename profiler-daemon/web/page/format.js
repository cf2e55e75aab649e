// Numbers and times for people. Times are Unix seconds, shown in the browser's time zone.

/** @param {number} seconds */
export function duration(seconds) {
  const size = Math.abs(seconds);
  if (size === 0) return "0";
  if (size < 0.9995) return `${(seconds * 1000).toFixed(0)} ms`;
  if (size < 120) return `${seconds.toFixed(size < 9.995 ? 2 : 1)} s`;
  return size < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** @param {number} seconds */
export const change = (seconds) => (seconds > 0 ? "+" : "") + duration(seconds).replace("-", "−");

/** It shows 100% only for the whole. @param {number} part @param {number} whole */
export function percent(part, whole = 1) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  if (share > 99.9999 || share === 0) return `${share.toFixed(0)}%`;
  return `${Math.min(share, 99.9).toFixed(share < 1 ? 2 : 1)}%`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** @param {number} bytes */
export const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

/** @param {string} text An RFC 3339 time. */
export const unix = (text) => Date.parse(text) / 1000;

/** The local time as `2026-03-01T03:12:00`. @param {number} time */
export function localTime(time) {
  const offset = new Date(time * 1000).getTimezoneOffset() * 60;
  return new Date((time - offset) * 1000).toISOString().slice(0, 19);
}

/** @param {number} time */
export const clock = (time) => localTime(time).slice(11);

/** The same, with tenths of a second if there are any. @param {number} time */
export function preciseClock(time) {
  const tenths = Math.round(time * 10);
  return clock(Math.floor(tenths / 10)) + (tenths % 10 ? `.${tenths % 10}` : "");
}

/** @param {number} time */
export const day = (time) => new Date(time * 1000).toLocaleDateString("en-US", { month: "short", day: "numeric" });

/** The time of day, after the date unless that is today. @param {number} time */
export const moment = (time, timeOfDay = clock) =>
  day(time) === day(Date.now() / 1000) ? timeOfDay(time) : `${day(time)} ${timeOfDay(time)}`;

/** A range. One of under a minute has tenths of a second. @param {number} from @param {number} to */
export function stretch(from, to) {
  const timeOfDay = to - from < 60 ? preciseClock : clock;
  return `${moment(from, timeOfDay)} – ${day(from) === day(to) ? timeOfDay(to) : moment(to, timeOfDay)}`;
}

/** @param {string} path */
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
