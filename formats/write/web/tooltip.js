// What is said of the frame under the pointer or the keyboard's cursor.
import { data } from "./data.js";
import { el, setChildren } from "./dom.js";
import { amountText, countText, percentText } from "./figures.js";

// In pixels.
const TOOLTIP_GAP = 14;

/** @param {import("./tree.js").TreeNode} node */
function describeCode({ frame, compiled, total }) {
  if (!frame) return [];

  const { file, binary, kind, pack } = frame.func;
  const facts = [
    kind,
    compiled && `${percentText(compiled, total, 0)} JIT-compiled`,
    pack && kind !== "marker" && `package ${pack}`,
  ];
  const place = file && frame.line ? `${file}:${frame.line}` : file || binary;
  return data.main.isHeap ? [] : [place, facts.filter(Boolean).join(", ")];
}

/**
 * @param {import("./tree.js").TreeNode} node
 * @param {import("./selection.js").Selection} whole
 * @param {import("./noise.js").Noise} noise
 */
function describeChange({ base, total }, whole, noise) {
  const remark = noise.isExceeded(base, total) || data.main.isHeap ? "" : ", within sampling noise";
  return [
    `base ${percentText(base, whole.base, 2)} (${amountText(base, data.base?.unit)})`,
    `change ${noise.changeText(base, total)}${remark}`,
  ];
}

/**
 * @param {import("./layout.js").Box} box
 * @param {import("./tree.js").Tree} tree
 * @param {import("./selection.js").Selection} whole
 * @param {import("./noise.js").Noise | null} noise
 */
export function describeBox({ node, narrowFrames }, tree, whole, noise) {
  if (narrowFrames) return [`${narrowFrames} narrow frames`, "click to zoom into their caller"];

  const share = (/** @type {number} */ value, more = "") =>
    `${percentText(value, whole.total, 2)} (${amountText(value)}${more && `, ${more}`})`;
  const total = `total ${share(node.total, countText(node.count))}`;
  const changes = noise ? describeChange(node, whole, noise) : [];
  if (node.trunk) {
    const ends = [`from ${node.name}`, `to ${node.trunk.at(-1)?.name}`];
    return [`${node.trunk.length} frames`, ...ends, total, ...changes, "click to open"];
  }

  const self = !tree.shape.inverted && node.frame ? `self ${share(tree.selfOf(node))}` : "";
  return [node.name, ...describeCode(node), total, self, ...changes].filter(Boolean);
}

export class Tooltip {
  element = el("div", { id: "tooltip", role: "status" });

  /**
   * @param {string[]} lines
   * @param {number} x  in the window
   * @param {number} y
   */
  show(lines, x, y) {
    const { style } = this.element;
    setChildren(
      this.element,
      lines.map((line) => el("div", {}, line)),
    );
    style.left = "0";

    const { width, height } = this.element.getBoundingClientRect();
    const fitsBelow = y + TOOLTIP_GAP + height < innerHeight;
    style.left = `${Math.max(Math.min(x + TOOLTIP_GAP, innerWidth - width - 2 * TOOLTIP_GAP), 0)}px`;
    style.top = `${Math.max(fitsBelow ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - height, 0)}px`;
  }

  hide() {
    this.element.replaceChildren();
  }
}
