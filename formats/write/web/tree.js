// Stacks merged by name.  A node is a range of samples, which is split among its callees only once
// they are to be drawn.  So the work depends on what can be seen, and not on the whole tree.
import { data, frameList, nameOfFrame, sampleCount, stacksOf, texts, valuesOf } from "./data.js";

/**
 * How stacks are arranged.
 * @typedef {object} Shape
 * @property {import("./data.js").Variant} variant
 * @property {boolean} inverted
 * @property {boolean} endpoints  whether they are roots
 */

// A step of a path is a frame or, from this number on, the text of a root.
const FIRST_ROOT_STEP = frameList.length;
const NO_STEP = -1;

// The paths that samples take through a tree of one shape.
export class Paths {
  /** @param {Shape} shape */
  constructor(shape) {
    const facets = data.roots.filter((facet) => facet !== "endpoint");
    /** @type {Int32Array[]} */
    this.roots = facets.map(valuesOf);
    if (shape.endpoints) this.roots.push(valuesOf("endpoint"));
    this.stacks = stacksOf(shape.variant);
    this.inverted = shape.inverted;
  }

  /** @param {number} sample */
  length(sample) {
    return this.roots.length + this.stacks.starts[sample + 1] - this.stacks.starts[sample];
  }

  /**
   * @param {number} sample
   * @param {number} depth
   */
  step(sample, depth) {
    if (depth < this.roots.length) return FIRST_ROOT_STEP + this.roots[depth][sample];
    const start = this.stacks.starts[sample];
    const end = this.stacks.starts[sample + 1];
    const level = depth - this.roots.length;
    if (start + level >= end) return NO_STEP;
    return this.stacks.frames[this.inverted ? end - 1 - level : start + level];
  }

  /**
   * The depth at which two samples part, from `depth` on.
   * @param {number} sample
   * @param {number} other
   * @param {number} depth
   */
  parting(sample, other, depth) {
    const limit = this.length(sample);
    let next = depth;
    while (next < limit && this.step(sample, next) === this.step(other, next)) next++;
    return next;
  }

  /**
   * @param {number} sample
   * @param {number} depth
   */
  name(sample, depth) {
    return nameOfStep(this.step(sample, depth));
  }
}

/** @param {number} step */
function nameOfStep(step) {
  if (step === NO_STEP) return NO_STEP;
  return step < FIRST_ROOT_STEP ? nameOfFrame[step] : step - FIRST_ROOT_STEP;
}

export class TreeNode {
  /**
   * @param {TreeNode | null} parent
   * @param {number} nameId
   */
  constructor(parent, nameId) {
    this.parent = parent;
    this.nameId = nameId;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.first = 0; // of its samples in the tree's order
    this.size = 0;
    this.total = 0;
    this.base = 0;
    this.count = 0;
    this.compiled = 0;

    // The heaviest of the frames that it stands for.  A root has none.
    /** @type {(typeof frameList)[number] | undefined} */
    this.frame = undefined;
    this.frameTotal = -1;

    /** @type {TreeNode[] | null} */
    this.callees = null;

    // These are set by layout.js.
    this.row = 0;
    /** @type {TreeNode[] | null} */
    this.trunk = null;
  }

  get name() {
    return this.parent ? texts[this.nameId] : "all";
  }

  // From the root down to this node.
  path() {
    const path = [];
    for (let node = /** @type {TreeNode | null} */ (this); node; node = node.parent)
      path.push(node);
    return path.reverse();
  }
}

// Room for the splitting of one node.  The first is by place in the tree's order, and the sums are
// by step, where they are 0 again afterwards.
const stepAt = new Int32Array(sampleCount);
const reordered = new Int32Array(sampleCount);
const stepCount = FIRST_ROOT_STEP + texts.length + 1;
const sums = {
  size: new Int32Array(stepCount),
  total: new Float64Array(stepCount),
  base: new Float64Array(stepCount),
  count: new Float64Array(stepCount),
};
const firstOfStep = new Int32Array(stepCount);
/** @type {TreeNode[]} */
const nodeOfStep = new Array(stepCount);

export class Tree {
  /**
   * @param {import("./selection.js").Selection} selection
   * @param {Shape} shape
   */
  constructor(selection, shape) {
    this.selection = selection;
    this.shape = shape;
    this.paths = new Paths(shape);
    this.order = selection.samples.slice();
    // Up to that depth, a sample takes the steps of its guide.  To follow each sample down a trunk
    // one row at a time would miss the CPU's cache at every step.
    this.guides = new Int32Array(sampleCount);
    this.guidedUntil = new Int32Array(sampleCount);
    this.root = new TreeNode(null, NO_STEP);
    this.root.size = this.order.length;
    this.root.total = selection.total;
    this.root.base = selection.base;
    this.root.count = selection.count;
  }

  /** @param {TreeNode} node */
  samplesOf(node) {
    return this.order.subarray(node.first, node.first + node.size);
  }

  /**
   * In the order of their names.
   * @param {TreeNode} node
   */
  calleesOf(node) {
    if (!node.callees) {
      const groups = this.groupByName(node, this.sumBySteps(node));
      if (groups.length > 1) this.reorder(node);
      node.callees = groups.filter((group) => group.nameId !== NO_STEP);
    }
    return node.callees;
  }

  /**
   * Returns the steps that the node's samples take next.  Each is 1 higher here, to be an index.
   * @param {TreeNode} node
   */
  sumBySteps({ first, size, depth }) {
    const { amounts, counts } = this.selection;
    const { paths, guides, guidedUntil } = this;
    const steps = [];
    for (let place = first; place < first + size; place++) {
      const sample = this.order[place];
      const isGuided = depth < guidedUntil[sample];
      const step = paths.step(isGuided ? guides[sample] : sample, depth) + 1;
      stepAt[place] = step;
      if (!sums.size[step]++) {
        steps.push(step);
        firstOfStep[step] = sample;
      } else if (!isGuided) {
        guides[sample] = firstOfStep[step];
        guidedUntil[sample] = paths.parting(sample, guides[sample], depth + 1);
      }
      if (sample < data.mainSamples) {
        sums.total[step] += amounts[sample];
        sums.count[step] += counts[sample];
      } else {
        sums.base[step] += amounts[sample];
      }
    }
    return steps;
  }

  /**
   * @param {TreeNode} node
   * @param {number[]} steps
   */
  groupByName(node, steps) {
    /** @type {TreeNode[]} */
    const groups = [];
    let first = node.first;
    steps.sort((a, b) => nameOfStep(a - 1) - nameOfStep(b - 1) || a - b);
    for (const step of steps) {
      const nameId = nameOfStep(step - 1);
      if (groups.at(-1)?.nameId !== nameId) {
        groups.push(Object.assign(new TreeNode(node, nameId), { first }));
      }

      const group = groups[groups.length - 1];
      const frame = step > 0 && step <= FIRST_ROOT_STEP ? frameList[step - 1] : undefined;
      const total = sums.total[step];
      first += sums.size[step];
      group.size += sums.size[step];
      group.total += total;
      group.base += sums.base[step];
      group.count += sums.count[step];
      if (frame?.compiled) group.compiled += total;
      if (total > group.frameTotal) {
        group.frame = frame;
        group.frameTotal = total;
      }
      nodeOfStep[step] = group;
      sums.size[step] = sums.total[step] = sums.base[step] = sums.count[step] = 0;
    }
    return groups;
  }

  /**
   * Moves each sample into the range of its callee.  Those are filled from their ends.
   * @param {TreeNode} node
   */
  reorder({ first, size }) {
    for (let place = first; place < first + size; place++) nodeOfStep[stepAt[place]].first++;
    for (let place = first + size - 1; place >= first; place--) {
      reordered[--nodeOfStep[stepAt[place]].first] = this.order[place];
    }
    this.order.set(reordered.subarray(first, first + size), first);
  }

  /**
   * The node at the end of a path of names, or the last that there is.
   * @param {number[]} names
   */
  find(names) {
    let node = this.root;
    for (const name of names) {
      const callee = this.calleesOf(node).find((each) => each.nameId === name);
      if (!callee?.total) break;
      node = callee;
    }
    return node;
  }

  /** @param {TreeNode} node */
  selfOf(node) {
    return this.calleesOf(node).reduce((rest, callee) => rest - callee.total, node.total);
  }
}
