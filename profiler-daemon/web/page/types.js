// The profile types, and how the page speaks of each.

import { view } from "./state.js";

/** `time` follows an amount, and `unit` is what a second for each second is. */
export const TYPES = {
  cpu: { label: "CPU", time: "CPU", unit: "cores", verb: "ran on a CPU" },
  "off-cpu": { label: "Off-CPU", time: "off-CPU time", unit: "threads", verb: "waited" },
  wall: { label: "Wall", time: "wall time", unit: "threads", verb: "ran or waited" },
};

/** The one that is shown. */
export const typeName = () =>
  /** @type {keyof typeof TYPES} */ (Object.keys(TYPES).find((name) => name === view().get("type")) ?? "cpu");

export const words = () => TYPES[typeName()];

export const hasWaits = () => typeName() !== "cpu";

/** The parameters that choose it. Threads that never ran are hidden unless they were asked for. */
export const measure = () =>
  hasWaits()
    ? [
        ["type", typeName()],
        ["idle", view().get("idle") === "show" ? "show" : "hide"],
      ]
    : [];

/** An answer's seconds, whose field is named after its type. @template T @param {Amount<T>} amount */
export const secondsOf = (amount) =>
  /** @type {T} */ (amount.cpu_seconds ?? amount.off_cpu_seconds ?? amount.wall_seconds);
