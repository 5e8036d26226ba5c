// The flame graph.  Its element is as high as the graph, but only the rows in sight are drawn.
import { data, hasSeveral, texts } from "./data.js";
import { el } from "./dom.js";
import { layOut, placePath } from "./layout.js";
import { Noise } from "./noise.js";
import { paint, ROW } from "./paint.js";
import { Search } from "./search.js";
import { select } from "./selection.js";
import { change, chosenVariant, isOn, state } from "./state.js";
import { describeBox, Tooltip } from "./tooltip.js";
import { Tree } from "./tree.js";
import { parseZoom, selectWithin, translateStep, zoomText } from "./zoom.js";

/** @typedef {import("./layout.js").Box} Box */
/** @typedef {import("./tree.js").TreeNode} TreeNode */

// So many rows are drawn beyond those in sight, so that scrolling seldom shows a gap.
const SPARE_ROWS = 8;

// Boxes that touch overlap by less than this, in pixels.
const ROUNDING = 0.01;

/**
 * How well a box answers an arrow key; 0 for not at all.
 * @type {Record<string, (from: Box, to: Box) => number>}
 */
const MOVES = {
  ArrowUp: (from, to) => (to.row === from.row - 1 ? overlapOf(from, to) : 0),
  ArrowDown: (from, to) => (to.row === from.row + 1 ? overlapOf(from, to) : 0),
  ArrowLeft: (from, to) => (to.row === from.row && to.x < from.x ? 1 / (from.x - to.x) : 0),
  ArrowRight: (from, to) => (to.row === from.row && to.x > from.x ? 1 / (to.x - from.x) : 0),
};

/**
 * @param {Box} one
 * @param {Box} other
 */
function overlapOf(one, other) {
  const overlap = Math.min(one.x + one.width, other.x + other.width) - Math.max(one.x, other.x);
  return overlap > ROUNDING ? overlap : 0;
}

/** @returns {import("./tree.js").Shape} */
function chosenShape() {
  const endpoints = isOn("endpoints") && hasSeveral("endpoint");
  return { variant: chosenVariant(), inverted: isOn("inverted"), endpoints };
}

export class FlameGraph {
  canvas = el("canvas");
  outline = el("div", { id: "cursor", hidden: true });
  tooltip = new Tooltip();
  element = el(
    "div",
    {
      id: "flame",
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. The arrow keys move, Enter zooms in and Escape zooms out.",
    },
    this.canvas,
    this.outline,
    this.tooltip.element,
  );

  selection = select(() => false);
  search = new Search("");
  /** @type {Noise | null} */
  noise = null;
  tree = new Tree(this.selection, chosenShape());
  treeKey = "";
  /** @type {import("./zoom.js").ZoomStep[]} the steps that choose the tree's samples */
  outerSteps = [];
  zoomed = this.tree.root;
  folds = true;
  /** @type {TreeNode | null} */
  cursor = null;

  // What has been drawn.
  /** @type {Box[]} */
  boxes = [];
  /** @type {string[]} */
  labels = [];
  firstRow = 0;
  lastRow = 0;
  width = 0;

  /**
   * @param {Element} scroller  what moves the graph
   * @param {Element} header  which stays above it
   */
  constructor(scroller, header) {
    this.scroller = scroller;
    this.header = header;
    this.element.addEventListener("click", (event) => this.activate(this.boxAt(event)));
    this.element.addEventListener("mousemove", (event) =>
      this.explain(this.boxAt(event), event.clientX, event.clientY),
    );
    this.element.addEventListener("mouseleave", () => this.tooltip.hide());
    this.element.addEventListener("blur", () => this.tooltip.hide());
    addEventListener("scroll", () => this.drawIfNeeded(), { capture: true });
    addEventListener("resize", () => this.drawIfNeeded());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  /**
   * Shows the state.  The chosen frame keeps its place in the window, whatever happens above it.
   * @param {import("./selection.js").Selection} selection
   * @param {Search} search
   */
  update(selection, search) {
    const before = { tree: this.tree, folds: this.folds, cursor: this.cursor, zoomed: this.zoomed };
    const rowBefore = { cursor: this.cursor?.row ?? 0, zoomed: this.zoomed.row };
    const isFirst = !this.treeKey;

    this.search = search;
    this.chooseTree(selection);
    this.folds = isOn("trunk") && !this.tree.shape.inverted;
    if (this.tree !== before.tree) this.cursor = null;

    const row = placePath(this.tree, this.cursor ?? this.zoomed, this.folds);
    if (isFirst ? this.zoomed.parent : this.tree.shape.inverted !== before.tree.shape.inverted) {
      this.reveal(row);
    } else if (this.tree !== before.tree || this.folds !== before.folds) {
      this.scrollBy((row - (this.cursor ? rowBefore.cursor : rowBefore.zoomed)) * ROW, row);
    } else if (this.zoomed !== before.zoomed && this.zoomed.parent) {
      this.reveal(placePath(this.tree, this.zoomed, this.folds));
    }
    this.tooltip.hide();
    this.draw();
  }

  /** @param {import("./selection.js").Selection} selection */
  chooseTree(selection) {
    const shape = chosenShape();
    const steps = parseZoom(state.zoom);
    const last = steps.at(-1)?.shape.inverted === shape.inverted ? steps.pop() : undefined;
    const treeKey = zoomText([...steps, { shape, names: [] }]);

    if (selection !== this.selection && data.base)
      this.noise = new Noise(selection, data.comparisons);
    if (selection !== this.selection || treeKey !== this.treeKey) {
      this.tree = new Tree(steps.reduce(selectWithin, selection), shape);
    }
    this.selection = selection;
    this.treeKey = treeKey;
    this.outerSteps = steps;
    this.zoomed = this.tree.find(last ? translateStep(this.tree.selection, last, shape) : []);
  }

  // The frames that the zoom has come through, for people.
  zoomNames() {
    const names = this.outerSteps.map((step) => texts[step.names[step.names.length - 1]]);
    return this.zoomed.parent ? [...names, this.zoomed.name] : names;
  }

  /**
   * @param {number} pixels
   * @param {number} row  the graph is made high enough for a window's height under this one
   */
  scrollBy(pixels, row) {
    if (!pixels) return;
    this.element.style.height = `${row * ROW + innerHeight}px`;
    this.scroller.scrollBy(0, pixels);
  }

  /** @param {number} row */
  reveal(row) {
    const top = this.element.getBoundingClientRect().top + row * ROW;
    const highest = this.header.getBoundingClientRect().bottom + Math.min(row, 1) * ROW;
    const lowest = innerHeight - 2 * ROW;
    if (top < highest) this.scrollBy(top - highest, row);
    else if (top > lowest)
      this.scrollBy(top - lowest > ROW ? top - innerHeight / 2 : top - lowest, row);
  }

  rowsInSight() {
    const { top } = this.element.getBoundingClientRect();
    return [Math.max(Math.floor(-top / ROW), 0), Math.max(Math.ceil((innerHeight - top) / ROW), 0)];
  }

  drawIfNeeded() {
    const [first, last] = this.rowsInSight();
    if (first < this.firstRow || last > this.lastRow || this.width !== this.element.clientWidth) {
      this.draw();
    }
  }

  draw() {
    if (!this.element.clientWidth) return;

    const [first, last] = this.rowsInSight();
    this.firstRow = Math.max(first - SPARE_ROWS, 0);
    this.lastRow = last + SPARE_ROWS;
    this.width = this.element.clientWidth;

    const { boxes, rows } = layOut(this.tree, this.zoomed, this);
    // A graph that ended above the window's end would make the browser scroll.
    const toWindowEnd = innerHeight - this.element.getBoundingClientRect().top;
    this.element.style.height = `${Math.max(rows * ROW, toWindowEnd)}px`;
    this.canvas.style.top = `${this.firstRow * ROW}px`;
    this.boxes = boxes;
    this.labels = paint(this.canvas, boxes, this);
    this.showCursor();
  }

  cursorBox() {
    const node = this.cursor?.trunk?.[0] ?? this.cursor;
    return this.boxes.find((box) => box.node === node && !box.narrowFrames);
  }

  showCursor() {
    const box = this.cursorBox();
    this.outline.hidden = !box;
    if (!box) return;
    this.outline.style.cssText = `left: ${box.x}px; top: ${box.row * ROW}px; width: ${box.width}px; height: ${ROW}px`;
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const { left, top } = this.element.getBoundingClientRect();
    const [x, row] = [event.clientX - left, Math.floor((event.clientY - top) / ROW)];
    return this.boxes.find((box) => box.row === row && box.x <= x && x < box.x + box.width);
  }

  /**
   * @param {Box | undefined} box
   * @param {number} x
   * @param {number} y
   */
  explain(box, x, y) {
    this.element.style.cursor = box ? "pointer" : "";
    if (box) this.tooltip.show(describeBox(box, this.tree, this.selection, this.noise), x, y);
    else this.tooltip.hide();
  }

  /** @param {Box | undefined} box */
  activate(box) {
    if (!box) return;

    const { node } = box;
    this.cursor = node;
    if (node.trunk && !box.narrowFrames) {
      change({ trunk: "0" });
    } else if (node.parent) {
      const names = node
        .path()
        .slice(1)
        .map((each) => each.nameId);
      change({ zoom: zoomText([...this.outerSteps, { shape: this.tree.shape, names }]) });
    } else {
      change({ zoom: node === this.zoomed ? "" : zoomText(this.outerSteps) });
    }
  }

  /** @param {string} key */
  moveCursor(key) {
    if (this.cursor) this.reveal(placePath(this.tree, this.cursor, this.folds));
    this.drawIfNeeded();

    const from = this.cursorBox();
    let [best, bestRank] = [from?.node ?? this.zoomed, 0];
    for (const box of this.boxes) {
      const rank = from && !box.narrowFrames ? MOVES[key](from, box) : 0;
      if (rank > bestRank) [best, bestRank] = [box.node, rank];
    }
    this.cursor = best;
    this.element.focus({ preventScroll: true });
    this.reveal(placePath(this.tree, best, this.folds));
    this.drawIfNeeded();
    this.showCursor();

    const { left, bottom } = this.outline.getBoundingClientRect();
    this.explain(this.cursorBox(), left, bottom);
  }

  /**
   * Returns whether the key meant anything.
   * @param {string} key
   */
  press(key) {
    if (Object.hasOwn(MOVES, key)) this.moveCursor(key);
    else if (key === "Enter") this.activate(this.cursorBox());
    else return false;
    return true;
  }
}
