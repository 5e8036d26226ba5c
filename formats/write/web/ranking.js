// The rows of a table, summed as formats/view/ranking.c does.
import { data, frameList, remembered, stacksOf } from "./data.js";
import { Noise } from "./noise.js";
import { sumByFacet } from "./page_data.js";
import { isOfBase } from "./selection.js";

/** @typedef {import("./selection.js").Selection} Selection */
/** @typedef {import("./data.js").Variant} Variant */

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {import("./data.js").Func} [func]  which a label's row lacks
 * @property {number} line  0 unless the row is a line
 * @property {number} self
 * @property {number} total
 * @property {number} baseSelf
 * @property {number} baseTotal
 * @property {number} compiled  the part of `self` that ran as JIT code
 */

// For each frame, the first frame that has the same row.  That number stands for the row.
const rowsOfFrames = remembered((/** @type {"function" | "line"} */ by) => {
  const firsts = new Map();
  return Int32Array.from(frameList, ({ func, line }, frame) => {
    const key = by === "line" ? `${func.name}\n${func.file}\n${line}` : func.key;
    if (!firsts.has(key)) firsts.set(key, frame);
    return firsts.get(key);
  });
});

class Sums {
  /** @param {"function" | "line"} by */
  constructor(by) {
    this.by = by;
    this.rowOf = rowsOfFrames(by);
    // The first half of these is the profile's, and the second the base's.
    this.self = new Float64Array(2 * frameList.length);
    this.total = new Float64Array(2 * frameList.length);
    this.compiled = new Float64Array(frameList.length);
    // So that recursion counts once.
    this.lastSample = new Int32Array(frameList.length).fill(-1);
  }

  /**
   * @param {number} frame
   * @param {number} sample
   * @param {number} amount
   * @param {boolean} isSelf
   */
  add(frame, sample, amount, isSelf) {
    const row = this.rowOf[frame];
    const index = isOfBase(sample) ? frameList.length + row : row;
    if (isSelf) {
      this.self[index] += amount;
      if (index === row && frameList[frame].compiled) this.compiled[row] += amount;
    }
    if (this.lastSample[row] !== sample) this.total[index] += amount;
    this.lastSample[row] = sample;
  }

  /** @returns {Row[]} */
  rows() {
    return frameList.flatMap(({ func, line }, row) => {
      if (this.lastSample[row] < 0) return [];
      return {
        name: func.name,
        func,
        line: this.by === "line" ? line : 0,
        self: this.self[row],
        total: this.total[row],
        compiled: this.compiled[row],
        baseSelf: this.self[frameList.length + row],
        baseTotal: this.total[frameList.length + row],
      };
    });
  }
}

/**
 * @param {Selection} selection
 * @param {Variant} variant
 * @param {"function" | "line"} by
 */
export function rankFrames(selection, variant, by) {
  const { frames, starts } = stacksOf(variant);
  const sums = new Sums(by);
  for (const sample of selection.samples) {
    const leaf = starts[sample + 1] - 1;
    const amount = selection.amounts[sample];
    for (let place = starts[sample]; place <= leaf; place++) {
      sums.add(frames[place], sample, amount, place === leaf);
    }
  }
  return sums.rows();
}

/**
 * @param {Selection} selection
 * @param {import("./data.js").Facet} facet
 * @returns {Row[]}
 */
export function rankFacet(selection, facet) {
  return sumByFacet(selection, facet).map(({ key, total, base }) => ({
    name: key,
    line: 0,
    self: total,
    total,
    baseSelf: base,
    baseTotal: base,
    compiled: 0,
  }));
}

/**
 * The tables of --callers, for one function.
 * @param {Selection} selection
 * @param {Variant} variant
 * @param {string} key
 */
export function rankNeighbours(selection, variant, key) {
  const { frames, starts } = stacksOf(variant);
  const isAsked = Uint8Array.from(frameList, ({ func }) => Number(func.key === key));
  const [itself, callers, callees] = [
    new Sums("function"),
    new Sums("function"),
    new Sums("function"),
  ];
  const lines = new Sums("line");
  for (const sample of selection.samples) {
    const root = starts[sample];
    const leaf = starts[sample + 1] - 1;
    const amount = selection.amounts[sample];
    for (let place = root; place <= leaf; place++) {
      const frame = frames[place];
      if (!isAsked[frame]) continue;
      itself.add(frame, sample, amount, place === leaf);
      if (frameList[frame].line) lines.add(frame, sample, amount, place === leaf);
      if (place > root && !isAsked[frames[place - 1]])
        callers.add(frames[place - 1], sample, amount, place === leaf);
      if (place < leaf && !isAsked[frames[place + 1]])
        callees.add(frames[place + 1], sample, amount, place + 1 === leaf);
    }
  }
  return {
    itself: itself.rows(),
    callers: callers.rows(),
    callees: callees.rows(),
    lines: lines.rows(),
  };
}

/**
 * For a table of so many rows, each of which compares its self time and its total.
 * @param {Selection} selection
 * @param {number} rowCount
 */
export function noiseOfTable(selection, rowCount) {
  return data.base && new Noise(selection, 2 * rowCount);
}

/** @param {Row} row */
export function isGarbage(row) {
  return data.main.isHeap && row.name.startsWith("[garbage]");
}

/**
 * The largest first, or in a comparison the real changes by their size.  Garbage comes last.
 * @param {Row[]} rows
 * @param {boolean} byTotal
 * @param {Noise | null} noise
 */
export function sortRows(rows, byTotal, noise) {
  const scored = rows.map((row) => {
    const pairs = [
      [row.baseSelf, row.self],
      [row.baseTotal, row.total],
    ];
    if (byTotal) pairs.reverse();
    const sizes = pairs.map(([base, main]) => (noise ? Math.abs(noise.change(base, main)) : main));
    const isReal = noise?.isExceeded(pairs[0][0], pairs[0][1]);
    return { row, scores: [Number(!isGarbage(row)), Number(Boolean(isReal)), ...sizes] };
  });
  scored.sort((a, b) => {
    const first = a.scores.findIndex((score, index) => score !== b.scores[index]);
    return first < 0
      ? Number(a.row.name > b.row.name) - Number(a.row.name < b.row.name)
      : b.scores[first] - a.scores[first];
  });
  return scored.map(({ row }) => row);
}
