// The plots of how long each endpoint's requests took.  They share one logarithmic axis.
import { el } from "./dom.js";
import { timeText } from "./figures.js";

/** @typedef {import("./page_data.js").Endpoint} Endpoint */

// The axis reaches so many powers of ten beyond the shortest and the longest duration.
const AXIS_MARGIN = 0.1;
const MOST_TICKS = 7;

// In percent of a plot's height.  One slow request among thousands must still be seen.
const LOWEST_BAR = 8;

// A smaller part of a request is only what the fit has left over.
const LEAST_REQUESTS = 0.05;

/**
 * Sampling cannot place the requests under the floor, so those make one bar that ends there.
 * @param {Endpoint} endpoint
 */
function barsOf({ bars, floor }) {
  const unknown = bars
    .filter(([, to]) => to <= floor)
    .reduce((sum, [, , requests]) => sum + requests, 0);
  const known = bars
    .filter(([, to]) => to > floor)
    .map(([from, to, requests]) => ({ from, to, requests, isBound: false }));
  return [{ from: floor / 2, to: floor, requests: unknown, isBound: true }, ...known].filter(
    ({ requests }) => requests >= LEAST_REQUESTS,
  );
}

export class DurationAxis {
  /** @param {Endpoint[]} endpoints */
  constructor(endpoints) {
    const bars = endpoints.flatMap(barsOf);
    this.low =
      Math.log10(bars.reduce((least, { from }) => Math.min(least, from), Infinity)) - AXIS_MARGIN;
    this.high = Math.log10(bars.reduce((most, { to }) => Math.max(most, to), 0)) + AXIS_MARGIN;
  }

  /**
   * In percent of the plot's width.
   * @param {number} ns
   */
  place(ns) {
    return (100 * (Math.log10(ns) - this.low)) / (this.high - this.low);
  }

  // At 1, 2 and 5 times the powers of ten, or only at those powers if that would be crowded.
  element() {
    const ticksAt = (/** @type {number[]} */ factors) => {
      const ticks = [];
      for (let power = Math.floor(this.low); power <= this.high; power++) {
        ticks.push(...factors.map((factor) => factor * 10 ** power));
      }
      return ticks.filter((ns) => this.place(ns) > 0 && this.place(ns) < 100);
    };
    const fine = ticksAt([1, 2, 5]);
    const tick = (/** @type {number} */ ns) =>
      el("span", { style: `left: ${this.place(ns)}%` }, timeText(ns).replace(/\.0+ /, " "));
    return el(
      "div",
      { class: "axis" },
      ...(fine.length <= MOST_TICKS ? fine : ticksAt([1])).map(tick),
    );
  }

  /**
   * @param {Endpoint} endpoint
   * @param {string} kind  the class of its bars
   */
  bars(endpoint, kind) {
    const bars = barsOf(endpoint);
    const most = Math.max(...bars.map(({ requests }) => requests));
    return bars.map(({ from, to, requests, isBound }) => {
      const range = isBound ? `under ${timeText(to)}` : `${timeText(from)} to ${timeText(to)}`;
      const height = Math.max((100 * requests) / most, LOWEST_BAR);
      return el("i", {
        class: isBound ? `${kind} bound` : kind,
        title: `${range}: about ${requests.toFixed(requests < 10 ? 1 : 0)} requests`,
        style: `left: ${this.place(from)}%; width: ${this.place(to) - this.place(from)}%; height: ${height}%`,
      });
    });
  }

  /**
   * @param {Endpoint | undefined} endpoint
   * @param {Endpoint | undefined} base
   */
  plot(endpoint, base) {
    const bars = [
      ...(base ? this.bars(base, "base") : []),
      ...(endpoint ? this.bars(endpoint, "main") : []),
    ];
    return el(
      "div",
      { class: "plot", role: "img", "aria-label": "The durations of its requests" },
      ...bars,
    );
  }
}
