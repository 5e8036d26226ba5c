// Where frames are drawn.  flame_picture.c has the same rule for trunks, and explains it.

/** @typedef {import("./tree.js").Tree} Tree */
/** @typedef {import("./tree.js").TreeNode} TreeNode */

const TRUNK = {
  keeps: 0.85,
  leastShare: 0.1,
  sharedByAll: 0.98,
  leastFrames: 8,
  lastRow: 8,
  shownFrames: 2,
};

// In pixels.  Narrower frames are drawn as one box with their narrow neighbours.
const NARROWEST = 2;

/**
 * @typedef {object} Box
 * @property {TreeNode} node  for a box of narrow frames, their caller
 * @property {number} row
 * @property {number} x
 * @property {number} width
 * @property {number} narrowFrames  how many it stands for; 0 if it is the node's own
 * @property {boolean} isCaller  of the zoomed frame
 */

/**
 * @param {Tree} tree
 * @param {TreeNode} start
 */
function trunkFrom(tree, start) {
  const run = [];
  /** @type {TreeNode | undefined} */
  let node = start;
  while (node && (!node.frame?.func.own || node.total >= TRUNK.sharedByAll * tree.root.total)) {
    run.push(node);
    node = tree.calleesOf(node).find((callee) => callee.total >= TRUNK.keeps * start.total);
  }
  return run.length >= TRUNK.leastFrames + TRUNK.shownFrames
    ? run.slice(0, -TRUNK.shownFrames)
    : null;
}

/** @param {TreeNode} node */
function isWideUnderRoot(node) {
  let root = node;
  while (root.frame && root.parent) root = root.parent;
  return node.total >= TRUNK.leastShare * root.total;
}

/**
 * Sets the node's row, and the trunk that it is a part of.  Its caller must have been placed.
 * @param {Tree} tree
 * @param {TreeNode} node
 * @param {boolean} folds
 */
function placeNode(tree, node, folds) {
  const caller = node.parent;
  if (!caller) return;

  const above = caller.trunk;
  const continues = above?.[node.depth - above[0].depth] === node;
  node.row = caller.row + (continues ? 0 : 1);
  node.trunk = continues ? above : null;
  if (folds && !above && node.frame && node.row <= TRUNK.lastRow && isWideUnderRoot(node)) {
    node.trunk = trunkFrom(tree, node);
  }
}

/**
 * Places a node and its callers, and returns its row.
 * @param {Tree} tree
 * @param {TreeNode} node
 * @param {boolean} folds
 */
export function placePath(tree, node, folds) {
  for (const each of node.path()) placeNode(tree, each, folds);
  return node.row;
}

/** @param {TreeNode} node */
function hasOwnBox(node) {
  return !node.trunk || node.trunk[0] === node;
}

/**
 * How many rows there are at most, under a node whose callees have not been looked at.
 * @param {Tree} tree
 * @param {TreeNode} node
 */
function rowsUnder(tree, node) {
  let longest = 0;
  for (const sample of tree.samplesOf(node)) longest = Math.max(longest, tree.paths.length(sample));
  return longest - node.depth;
}

/**
 * The boxes from `firstRow` to `lastRow`, and how many rows the graph may have.
 * @param {Tree} tree
 * @param {TreeNode} zoomed
 * @param {{ width: number, folds: boolean, firstRow: number, lastRow: number }} options
 */
export function layOut(tree, zoomed, { width, folds, firstRow, lastRow }) {
  const scale = width / zoomed.total;
  /** @type {Box[]} */
  const boxes = [];
  let rows = placePath(tree, zoomed, folds) + 1;

  /** @param {Box} box */
  const add = (box) => {
    rows = Math.max(rows, box.row + 1);
    if (box.row >= firstRow && box.row <= lastRow) boxes.push(box);
  };
  for (const node of zoomed.path().filter(hasOwnBox)) {
    add({ node, row: node.row, x: 0, width, narrowFrames: 0, isCaller: node !== zoomed });
  }

  const waiting = zoomed.total ? [{ caller: zoomed, left: 0 }] : [];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { caller, left } = next;
    if (caller.row > lastRow) {
      rows = Math.max(rows, caller.row + 1 + rowsUnder(tree, caller));
      continue;
    }

    let x = left;
    const narrow = {
      node: caller,
      row: caller.row + 1,
      x,
      width: 0,
      narrowFrames: 0,
      isCaller: false,
    };
    const endNarrow = () => {
      if (narrow.width >= NARROWEST) add({ ...narrow, x: x - narrow.width });
      narrow.width = narrow.narrowFrames = 0;
    };
    for (const node of tree.calleesOf(caller)) {
      const size = node.total * scale;
      if (size >= NARROWEST) {
        endNarrow();
        placeNode(tree, node, folds);
        if (hasOwnBox(node))
          add({ node, row: node.row, x, width: size, narrowFrames: 0, isCaller: false });
        waiting.push({ caller: node, left: x });
      } else if (size) {
        narrow.width += size;
        narrow.narrowFrames++;
      }
      x += size;
    }
    endNarrow();
  }
  return { boxes, rows };
}
