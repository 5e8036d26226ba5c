// Painting boxes on a canvas, with as much of each name as fits.
import { data, remembered } from "./data.js";
import { cssColour, el, freshContext, themeValue } from "./dom.js";

/** @typedef {import("./layout.js").Box} Box */
/** @typedef {import("./tree.js").TreeNode} TreeNode */
/** @typedef {import("./noise.js").Noise} Noise */

// In pixels.
export const ROW = 18;
const PADDING = 4;
const BASELINE = 13;
const LEAST_FOR_TEXT = 28;

const OPACITY = { caller: 0.55, unmatched: 0.55, noiseText: 0.7 };
const STRENGTH_OF_NOISE = 0.25;
const LEAST_CHARACTERS = 2;

/** @type {[RegExp, string][]} */
const SHORTENINGS = [
  [/(^| \(| {2})[^ ]*\//, "$1…"],
  [/^[^(]*::/, "…"],
];

const FONT = "12px system-ui, sans-serif";

const ruler = freshContext(el("canvas"), 1, 1);

// Measuring each label whole would take longer than all the rest.
const widthsIn = remembered((/** @type {string} */ font) =>
  remembered((/** @type {string} */ character) => {
    ruler.font = font;
    return ruler.measureText(character).width;
  }),
);

/**
 * How much of `text` fits into `room`, as an index.
 * @param {string} text
 * @param {number} room
 * @param {string} font
 */
function fittingLength(text, room, font) {
  const widthOf = widthsIn(font);
  let [length, rest] = [0, room];
  for (const character of text) {
    rest -= widthOf(character);
    if (rest < 0) break;
    length += character.length;
  }
  return length;
}

/**
 * A name loses its folders first, then its modules, and only then its end.
 * @param {string} name
 * @param {number} room
 * @param {string} font
 */
function fitLabel(name, room, font) {
  const fits = (/** @type {string} */ text) => fittingLength(text, room, font) === text.length;
  if (fits(name)) return name;

  let label = name;
  for (const [part, mark] of SHORTENINGS) {
    label = label.replace(part, mark);
    if (fits(label)) return label;
  }

  const rest = label.replace(/^…/, "");
  const start = rest.slice(0, fittingLength(rest, room - widthsIn(font)("…"), font));
  return start.length < LEAST_CHARACTERS ? "" : `${start}…`;
}

/**
 * @param {Box} box
 * @param {string} font
 */
function labelOf({ node, width }, font) {
  const room = width - 2 * PADDING;
  if (!node.trunk) return fitLabel(node.name, room, font);

  const count = `▸ ${node.trunk.length} frames`;
  const label = `${count} to ${node.trunk.at(-1)?.name}`;
  return fittingLength(label, room, font) === label.length ? label : fitLabel(count, room, font);
}

/**
 * The width shows a frame's size, so the colour shows by how much of itself it has changed.
 * @param {TreeNode} node
 * @param {Noise} noise
 */
function colourOfChange(node, noise) {
  const change = noise.change(node.base, node.total);
  const now = noise.change(0, node.total);
  const weight = isNoise(node, noise) ? STRENGTH_OF_NOISE : 1;
  const strength = change ? weight * Math.sqrt(Math.abs(change) / Math.max(now, now - change)) : 0;
  const { grew, shrank, same } = data.colours;
  const channel = (/** @type {number} */ shift) => {
    const [full, none] = [((change > 0 ? grew : shrank) >> shift) & 255, (same >> shift) & 255];
    return Math.round(full * strength + none * (1 - strength)) << shift;
  };
  return channel(16) | channel(8) | channel(0);
}

/**
 * @param {TreeNode} node
 * @param {Noise | null} noise
 */
export function isNoise(node, noise) {
  return Boolean(noise && node.parent && !noise.isExceeded(node.base, node.total));
}

/**
 * @param {Box} box
 * @param {import("./search.js").Search} search
 */
export function isMatch({ node, narrowFrames }, search) {
  const members = narrowFrames ? [] : (node.trunk ?? [node]);
  return members.some(({ frame }) => frame && search.functions.has(frame.func));
}

const cssColourOf = remembered(cssColour);

/**
 * Returns the label that each box got.
 * @param {HTMLCanvasElement} canvas
 * @param {Box[]} boxes
 * @param {object} options
 * @param {number} options.width
 * @param {number} options.firstRow
 * @param {number} options.lastRow
 * @param {Noise | null} options.noise
 * @param {import("./search.js").Search} options.search
 */
export function paint(canvas, boxes, { width, firstRow, lastRow, noise, search }) {
  const context = freshContext(canvas, width, (lastRow + 1 - firstRow) * ROW);
  const [text, trunk, match, narrow] = ["--text", "--trunk", "--match", "--line"].map(themeValue);
  const frameOpacity = Number(themeValue("--frame-opacity"));
  let font = "";

  return boxes.map((box) => {
    const { node, x, width: size } = box;
    const y = (box.row - firstRow) * ROW;
    const matches = search.pattern !== "" && isMatch(box, search);
    const faded =
      search.pattern && !matches ? OPACITY.unmatched : box.isCaller ? OPACITY.caller : 1;
    const special = box.narrowFrames ? narrow : matches ? match : node.trunk ? trunk : "";
    const colour = noise ? colourOfChange(node, noise) : (node.frame?.colour ?? data.colours.root);

    context.globalAlpha = special ? 1 : faded * frameOpacity;
    context.fillStyle = special || cssColourOf(colour);
    context.fillRect(Math.round(x), y, Math.round(x + size) - Math.round(x) - 1, ROW - 1);
    if (size < LEAST_FOR_TEXT || box.narrowFrames) return "";

    const isFaint = !node.trunk && isNoise(node, noise);
    const isBold = !node.trunk && (!node.frame || node.frame.func.own);
    const wanted = `${isFaint ? "italic " : isBold ? "600 " : ""}${FONT}`;
    const label = labelOf(box, wanted);
    if (wanted !== font) context.font = font = wanted;
    context.globalAlpha = isFaint ? OPACITY.noiseText : 1;
    context.fillStyle = special ? "#fff" : text;
    context.fillText(label, x + PADDING, y + BASELINE, size - 2 * PADDING);
    return label;
  });
}
