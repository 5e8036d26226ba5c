// The strip that shows what went on when, and in which a stretch of time is chosen.
import { el, freshContext, setChildren } from "./dom.js";
import {
  activityTest,
  chosenStretch,
  forEachMoment,
  labelTest,
  NS_PER_SECOND,
} from "./page_data.js";
import { colourOfPart, PARTS, partsLegend, partsOfSamples } from "./parts.js";
import { change, state } from "./state.js";

// In pixels.
const STRIP_HEIGHT = 40;
const COLUMN_WIDTH = 6;
const LEAST_DRAG = 3;

/** @param {number} ns */
function secondsText(ns) {
  return String(Number((ns / NS_PER_SECOND).toFixed(3)));
}

export class Timeline {
  canvas = el("canvas");
  shade = el("div", { id: "stretch" });
  strip = el(
    "div",
    { id: "strip", role: "img", "aria-label": "Samples over time" },
    this.canvas,
    this.shade,
  );
  legend = el("span");
  skipsIdle = false;
  /** @type {number | null} where a drag began, in the window */
  dragStart = null;

  /** @param {NonNullable<import("./page_data.js").PageData["timeline"]>} timeline */
  constructor({ start, length, lasts, isWhole }) {
    this.start = start;
    this.length = Math.max(length, 1);
    this.lasts = lasts;
    this.inputs = { from: this.timeInput("from", start), to: this.timeInput("to", start + length) };
    this.element = el(
      "section",
      { id: "timeline" },
      this.strip,
      el(
        "div",
        { class: "note bar" },
        el("label", {}, "From", this.inputs.from),
        el("label", {}, "to", this.inputs.to, "s"),
        "Drag across the strip to choose a stretch.",
        !isWhole && " Only a part of the profile is on its timeline.",
        this.legend,
      ),
    );

    this.strip.addEventListener("pointerdown", (event) => {
      this.dragStart = event.clientX;
      this.strip.setPointerCapture(event.pointerId);
    });
    this.strip.addEventListener("pointermove", (event) => {
      if (this.dragStart !== null) this.showStretch(this.draggedTo(event.clientX));
    });
    this.strip.addEventListener("pointerup", (event) =>
      this.endDrag(this.draggedTo(event.clientX)),
    );
    this.strip.addEventListener("pointercancel", () => this.endDrag(chosenStretch()));
    addEventListener("resize", () => this.draw());
  }

  /**
   * @param {"from" | "to"} key
   * @param {number} ns  what it is when it is empty
   */
  timeInput(key, ns) {
    /** @type {HTMLInputElement} */
    const input = el("input", {
      id: key,
      type: "number",
      min: 0,
      step: "any",
      placeholder: secondsText(ns),
      autocomplete: "off",
      change: () => change({ [key]: input.value }),
    });
    return input;
  }

  /**
   * Null for a mere click.
   * @param {number} x
   */
  draggedTo(x) {
    if (this.dragStart === null || Math.abs(x - this.dragStart) < LEAST_DRAG) return null;

    const { left, width } = this.strip.getBoundingClientRect();
    const [low, high] = [Math.min(x, this.dragStart), Math.max(x, this.dragStart)].map(
      (end) => (end - left) / width,
    );
    return {
      from: low > 0 ? this.start + low * this.length : 0,
      to: high < 1 ? this.start + high * this.length : Infinity,
    };
  }

  /** @param {{ from: number, to: number } | null} stretch */
  endDrag(stretch) {
    const { from, to } = stretch ?? { from: 0, to: Infinity };
    if (this.dragStart === null) return;
    this.dragStart = null;
    change({ from: from ? secondsText(from) : "", to: to < Infinity ? secondsText(to) : "" });
  }

  /** @param {{ from: number, to: number } | null} stretch */
  showStretch(stretch) {
    const percent = (/** @type {number} */ ns) =>
      Math.min(Math.max((100 * (ns - this.start)) / this.length, 0), 100);
    this.shade.hidden = !stretch;
    if (stretch)
      this.shade.style.inset = `0 ${100 - percent(stretch.to)}% 0 ${percent(stretch.from)}%`;
  }

  /**
   * The amount of each part in each column.  A moment of wall time may last through many.
   * @param {number} columns
   */
  sumColumns(columns) {
    const sums = PARTS.map(() => new Float64Array(columns));
    const [isKept, isIdle, parts] = [labelTest(), activityTest("idle"), partsOfSamples()];
    const columnLength = this.length / columns;
    forEachMoment((sample, time, _count, amount) => {
      if (!isKept(sample) || (this.skipsIdle && isIdle(sample))) return;
      const from = time - this.start;
      const first = Math.min(Math.max(Math.floor(from / columnLength), 0), columns - 1);
      if (!this.lasts) sums[parts[sample]][first] += amount;
      for (let column = first; this.lasts && column < columns; column++) {
        const overlap =
          Math.min(from + amount, (column + 1) * columnLength) -
          Math.max(from, column * columnLength);
        if (overlap <= 0) break;
        sums[parts[sample]][column] += overlap;
      }
    });
    return sums;
  }

  draw() {
    const width = this.strip.clientWidth;
    const columns = Math.max(Math.floor(width / COLUMN_WIDTH), 1);
    const sums = this.sumColumns(columns);
    const totals = sums[0].map((_, column) =>
      sums.reduce((total, part) => total + part[column], 0),
    );
    const scale = STRIP_HEIGHT / Math.max(...totals);
    const context = freshContext(this.canvas, width, STRIP_HEIGHT);
    const edge = (/** @type {number} */ column) => Math.round((column * width) / columns);

    const tops = new Float64Array(columns).fill(STRIP_HEIGHT);
    sums.forEach((ofPart, part) => {
      context.fillStyle = colourOfPart(PARTS[part]);
      ofPart.forEach((amount, column) => {
        tops[column] -= amount * scale;
        context.fillRect(
          edge(column),
          tops[column],
          edge(column + 1) - edge(column) - 1,
          amount * scale,
        );
      });
    });
    setChildren(this.legend, [partsLegend((part) => sums[part].some(Boolean))]);
  }

  /** @param {import("./page_data.js").Filtered} selection */
  update(selection) {
    this.skipsIdle = selection.idle > 0;
    this.inputs.from.value = state.from;
    this.inputs.to.value = state.to;
    this.showStretch(chosenStretch());
    this.draw();
  }
}
