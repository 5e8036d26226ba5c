// Whether a difference from the base is more than chance.  This is formats/view/noise.c, which
// explains the test and its constants.  It must be made anew for each choice of samples.
import { data } from "./data.js";
import { amountText, MILLION, signedText } from "./figures.js";
import { isOfBase } from "./selection.js";

const FALSE_ALARM = 0.01;
const INDEPENDENT_NS = 1e7;
const FREE_SAMPLES = 200;
const LEAST_OF_WHOLE = 0.005;
const LEAST_OF_HEAVIEST = 2;
const LEAST_OF_VALUE = data.absolute ? 0.1 : 0.05;

/**
 * The sizes are parts of the whole.
 * @param {import("./selection.js").Selection} selection
 * @param {boolean} isBase
 */
function measureSide(selection, isBase) {
  const unit = (isBase ? data.base : data.main)?.unit;
  const total = isBase ? selection.base : selection.total;
  const whole = (data.absolute ? Math.max(selection.base, selection.total) : total) || Infinity;
  const scale = unit === "millionths" ? MILLION : 1;
  let [squares, heaviest] = [0, 0];
  for (const sample of selection.samples) {
    if (isOfBase(sample) !== isBase) continue;
    const amount = selection.amounts[sample];
    const weight = (amount * scale) / Math.max(selection.counts[sample], 1);
    squares += amount * weight;
    heaviest = Math.max(heaviest, Math.min(weight, amount));
  }

  const most = unit === "nanoseconds" ? FREE_SAMPLES + total / INDEPENDENT_NS : Infinity;
  const samples = Math.min((total * total) / squares, most);
  return { whole, heaviest: heaviest / whole, weight: total / whole / samples || 0 };
}

/**
 * @param {number} seen
 * @param {number} expected
 */
function surpriseAt(seen, expected) {
  const term = (/** @type {number} */ a, /** @type {number} */ b) =>
    a > 0 && b > 0 ? a * Math.log(a / b) : 0;
  return term(seen, expected) + (data.absolute ? 0 : term(1 - seen, 1 - expected));
}

export class Noise {
  /**
   * @param {import("./selection.js").Selection} selection
   * @param {number} comparisons
   */
  constructor(selection, comparisons) {
    this.base = measureSide(selection, true);
    this.main = measureSide(selection, false);
    this.leastSurprise = Math.log(Math.max(comparisons, 1) / FALSE_ALARM);
  }

  /**
   * As a part of the whole.
   * @param {number} base
   * @param {number} main
   */
  change(base, main) {
    return main / this.main.whole - base / this.base.whole;
  }

  /**
   * Such as "+3.1 points" or "-20.0 ms".
   * @param {number} base
   * @param {number} main
   */
  changeText(base, main, suffix = " points") {
    if (data.absolute) return signedText(main - base, amountText);
    return signedText(100 * this.change(base, main), (points) => points.toFixed(1) + suffix);
  }

  /**
   * @param {number} base
   * @param {number} main
   */
  isExceeded(base, main) {
    const [before, after] = [base / this.base.whole, main / this.main.whole];
    if (data.main.isHeap && data.base?.isHeap) return before !== after;

    const heaviest = Math.max(this.base.heaviest, this.main.heaviest);
    const least = Math.max(
      LEAST_OF_WHOLE,
      LEAST_OF_HEAVIEST * heaviest,
      LEAST_OF_VALUE * Math.max(before, after),
    );
    if (Math.abs(after - before) < least) return false;

    const baseWeight = this.base.weight || this.main.weight;
    const mainWeight = this.main.weight || this.base.weight;
    const common = (before * mainWeight + after * baseWeight) / (baseWeight + mainWeight);
    const surprise =
      surpriseAt(before, common) / baseWeight + surpriseAt(after, common) / mainWeight;
    return surprise > this.leastSurprise;
  }
}
