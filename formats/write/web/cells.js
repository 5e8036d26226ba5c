// The parts that the page's tables are made of.
import { data } from "./data.js";
import { el } from "./dom.js";
import { amountText, percentText } from "./figures.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} id  by which it gets the focus back, once the page has been made anew
 * @param {() => void} click
 * @param {...Child} children
 */
export function linkButton(id, click, ...children) {
  return el("button", { id, class: "link", click }, ...children);
}

/** @param {...Child} children */
export function numberCell(...children) {
  return el("td", { class: "number" }, ...children);
}

/** @param {...Child} children */
export function numberHead(...children) {
  return el("th", { class: "number" }, ...children);
}

/**
 * @param {number} value
 * @param {number} whole
 */
function shareCells(value, whole) {
  const share = percentText(value, whole);
  return [
    el("td", { class: "number share", style: `--share: ${share}` }, share),
    el("td", { class: "number amount" }, amountText(value)),
  ];
}

/**
 * Two cells for a value, or three for how it has changed.
 * @param {number} base
 * @param {number} main
 * @param {import("./selection.js").Selection} whole
 * @param {import("./noise.js").Noise | null} noise
 */
export function figureCells(base, main, whole, noise) {
  if (!noise) return shareCells(main, whole.total);

  const sides = data.absolute
    ? [amountText(base), amountText(main)]
    : [percentText(base, whole.base), percentText(main, whole.total)];
  return [
    el("td", { class: "number amount" }, sides[0]),
    numberCell(sides[1]),
    changeCell(noise.changeText(base, main, ""), noise.isExceeded(base, main)),
  ];
}

/**
 * @param {string} text  with its sign
 * @param {boolean} isReal
 */
export function changeCell(text, isReal) {
  if (isReal) return el("td", { class: `number ${text[0] === "+" ? "grew" : "shrank"}` }, text);
  return el("td", { class: "number noise" }, data.main.isHeap ? text : `${text} ~`);
}

/**
 * The headings of figureCells().
 * @param {Child} title
 */
export function figureHeads(title) {
  if (data.base)
    return [el("th", { class: "number amount" }, "Base"), numberHead(title), numberHead("Change")];
  return [numberHead(title), el("th", { class: "amount" })];
}

/**
 * A row's name, and its place where the name does not tell that.
 * @param {import("./ranking.js").Row} row
 * @param {(name: HTMLElement) => HTMLElement} wrap
 */
export function nameCell({ name, func, line, compiled, self }, wrap = (element) => element) {
  const file = func && !name.includes(func.file) ? func.file : "";
  const place = line ? `${file}${file ? ":" : "line "}${line}` : file;
  return el(
    "td",
    { class: "name" },
    wrap(el("span", { class: func?.own ? "own" : false }, name)),
    place && el("span", { class: "place" }, place),
    compiled > 0 && el("span", { class: "remark" }, `jit ${percentText(compiled, self, 0)}`),
  );
}

/**
 * @param {string} id
 * @param {Child[]} heads  none for a table without headings
 * @param {HTMLElement[]} rows
 */
export function table(id, heads, rows) {
  return el(
    "table",
    { id },
    heads.length > 0 && el("thead", {}, el("tr", {}, ...heads)),
    el("tbody", {}, ...rows),
  );
}
