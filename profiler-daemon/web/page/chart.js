// Draws the timeline: stacked bars of time, its axes, dragged ranges and crashes.

import { groupColour, themed } from "./colours.js";
import { blankCanvas } from "./dom.js";
import { clock, day, localTime, preciseClock, unix } from "./format.js";
import { secondsOf } from "./types.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [42, 12, 12, 22];
const TICKS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800, 2592000, 31536000,
];

export class Chart {
  /** @param {HTMLCanvasElement} canvas @param {TimelineAnswer} answer */
  constructor(canvas, answer) {
    this.canvas = canvas;
    this.answer = answer;
    this.step = answer.step_seconds;
    this.from = unix(answer.points[0].time);
    this.to = this.from + answer.points.length * this.step;
  }

  /** @param {number} time */
  x(time) {
    const share = Math.min(Math.max((time - this.from) / (this.to - this.from), 0), 1);
    return Math.round(LEFT + share * (this.canvas.clientWidth - LEFT - RIGHT));
  }

  /** The number of the point at `x`, or of the nearest. @param {number} x */
  pointAt(x) {
    const { length } = this.answer.points;
    return Math.min(
      Math.max(Math.floor(((x - LEFT) / (this.canvas.clientWidth - LEFT - RIGHT)) * length), 0),
      length - 1,
    );
  }

  /** Cores or threads, over the part of a point's time that was sampled. @param {number} point @param {number} seconds */
  cores(point, seconds) {
    // A sliver of a step holds too few samples to give a rate.
    return seconds / Math.max(this.answer.points[point].recorded_seconds, Math.min(this.step, 1));
  }

  /**
   * @param {{range: [number, number], label: string, colour: string}[]} ranges
   * @param {number[]} crashes Their times.
   */
  draw(ranges, crashes) {
    const context = blankCanvas(this.canvas);
    const floor = this.canvas.clientHeight - BOTTOM;
    const peak = Math.max(0.01, ...this.answer.points.map((point, i) => this.cores(i, secondsOf(point))));
    const unit = 10 ** Math.floor(Math.log10(peak));
    const ceiling = unit * ([1, 1.5, 2, 3, 4, 6, 8].find((multiple) => multiple * unit >= peak * 0.98) ?? 10);
    context.font = `11px ${themed("sans")}`;
    this.#axes(context, floor, ceiling);
    this.#bars(
      context,
      floor,
      (floor - TOP) / ceiling,
      ranges.map(({ range }) => range),
    );

    context.textAlign = "left";
    for (const { range, label, colour } of ranges) {
      const [left, right] = range.map((time) => this.x(time));
      if (left === right) continue;
      context.fillStyle = context.strokeStyle = colour;
      context.globalAlpha = 0.09;
      context.fillRect(left, 0, right - left, floor);
      context.globalAlpha = 1;
      context.strokeRect(left + 0.5, -1, right - left - 1, floor + 1.5);
      if (context.measureText(label).width + 10 < right - left) context.fillText(label, left + 5, 7);
    }
    context.fillStyle = themed("bad");
    for (const time of crashes.filter((when) => when >= this.from && when <= this.to)) {
      context.fill(new Path2D(`M${this.x(time)} ${floor} l4 7 h-8 z`));
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {number} ceiling */
  #axes(context, floor, ceiling) {
    const [line, dim, width] = [themed("line"), themed("dim"), this.x(this.to) - LEFT];
    context.textAlign = "right";
    for (const share of [0, 0.5, 1]) {
      const y = Math.round(floor - share * (floor - TOP));
      context.fillStyle = line;
      context.fillRect(LEFT, y, width, 1);
      context.fillStyle = dim;
      context.fillText(String(+(share * ceiling).toPrecision(3)), LEFT - 7, y);
    }
    context.textAlign = "center";
    const least = ((this.to - this.from) * 90) / Math.max(width, 90);
    const tick = TICKS.find((seconds) => seconds >= least) ?? least;
    const zone = unix(`${localTime(this.from)}Z`) - Math.floor(this.from);
    for (let time = Math.ceil((this.from + zone) / tick) * tick - zone; time < this.to; time += tick) {
      const text = tick < 60 ? preciseClock(time) : clock(time).slice(0, 5);
      const label = tick >= 86400 || preciseClock(time) === "00:00:00" ? day(time) : text;
      context.fillText(label, this.x(time), floor + 14);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {number} scale @param {[number, number][]} ranges */
  #bars(context, floor, scale, ranges) {
    const unsampled = themed("line");
    this.answer.points.forEach((point, i) => {
      const time = this.from + i * this.step;
      const [left, right] = [this.x(time), this.x(time + this.step)];
      if (!point.recorded_seconds) {
        context.globalAlpha = 0.35;
        context.fillStyle = unsampled;
        context.fillRect(left, TOP, right - left, floor - TOP);
        return;
      }
      context.globalAlpha =
        !ranges.length || ranges.some(([from, to]) => time < to && time + this.step > from) ? 1 : 0.4;
      const parts = this.answer.groups.map((group) => secondsOf(group)[i]);
      const others = secondsOf(point) - parts.reduce((sum, part) => sum + part, 0);
      let top = floor;
      [...parts, others].forEach((part, rank) => {
        const height = this.cores(i, part) * scale;
        context.fillStyle = groupColour(rank < parts.length ? rank : -1);
        context.fillRect(left, (top -= height), right - left - (right - left > 4 ? 1 : 0), height);
      });
    });
    context.globalAlpha = 1;
  }
}
