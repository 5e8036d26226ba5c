// The top of the page: the few rows that matter most, and how the time splits.
import { figureCells, figureHeads, linkButton, table } from "./cells.js";
import { data, frameList, stacksOf } from "./data.js";
import { cssColour, el, swatch } from "./dom.js";
import { percentText } from "./figures.js";
import { linkedNameCell } from "./functions.js";
import { pageData, sumBy, sumByFacet } from "./page_data.js";
import { colourOfPart, stackedBar } from "./parts.js";
import { isGarbage, noiseOfTable, rankFrames, sortRows } from "./ranking.js";
import { change, chosenVariant } from "./state.js";

/** @typedef {import("./selection.js").Selection} Selection */

const TOP_ROWS = 5;
const PARTS_NAMED = 6;
const HUE_STEP = 210;

// A smaller part would be printed as 0.0%.
const LEAST_PART = 0.0005;

/**
 * What to rank.  It is the application's code if there is any, since that is what the user can
 * change.  An edit moves lines, so a comparison takes functions.
 * @returns {{ variant: import("./data.js").Variant, by: "function" | "line", title: string }}
 */
function topQuestion() {
  if (data.main.isHeap) {
    return {
      variant: "paths",
      by: "function",
      title: data.base ? "Largest changes" : "Largest paths",
    };
  }

  const variant = data.stacks.app ? "app" : chosenVariant();
  const whose = data.stacks.app ? " of the application, with the libraries that they call" : "";
  if (data.base) return { variant, by: "function", title: `Most changed functions${whose}` };
  if (!frameList.some(({ line }) => line))
    return { variant, by: "function", title: `Costliest functions${whose}` };
  return { variant, by: "line", title: `Costliest lines${whose}` };
}

// A share and its amount need no heading, but the three figures of a comparison do.
function headsOfChanges() {
  return data.base ? [...figureHeads("Now"), el("th")] : [];
}

/** @param {Selection} selection */
function topElement(selection) {
  const { variant, by, title } = topQuestion();
  const all = rankFrames(selection, variant, by);
  const noise = noiseOfTable(selection, all.length);
  const matters = (/** @type {import("./ranking.js").Row} */ row) =>
    !isGarbage(row) && (noise ? noise.isExceeded(row.baseSelf, row.self) : row.self > 0);
  const rows = sortRows(all.filter(matters), false, noise).slice(0, TOP_ROWS);
  const line = (/** @type {import("./ranking.js").Row} */ row) =>
    el(
      "tr",
      {},
      ...figureCells(row.baseSelf, row.self, selection, noise),
      linkedNameCell(row, "top", variant === "app" ? { app: "1" } : {}),
    );
  const nothing = data.main.isHeap
    ? "Nothing has changed."
    : "None has changed by more than sampling noise.";
  return el(
    "div",
    {},
    el("h2", {}, title),
    table("top", rows.length ? headsOfChanges() : [], rows.map(line)),
    noise && !rows.length && el("p", {}, nothing),
  );
}

/**
 * A builtin has no package, and counts for its caller's.
 * @param {Selection} selection
 */
function sumByPackage(selection) {
  const { frames, starts } = stacksOf(chosenVariant());
  const groups = sumBy(selection, (sample) => {
    let place = starts[sample + 1] - 1;
    while (place > starts[sample] && !frameList[frames[place]].func.pack) place--;
    return frameList[frames[place]].func.pack;
  });
  return groups.filter(({ key }) => key);
}

/**
 * That of its frames.  In a comparison, where those show changes, it depends on the package's rank.
 * @param {string} name
 * @param {number} rank
 */
function colourOfPackage(name, rank) {
  if (data.base) return `hsl(${HUE_STEP * rank} 40% 70%)`;
  return cssColour(frameList.find(({ func }) => func.pack === name)?.colour ?? data.colours.root);
}

/**
 * @param {string} id
 * @param {string} title
 * @param {{ key: string, total: number, base: number }[]} groups
 * @param {Selection} selection
 * @param {(name: string, rank: number) => string} colourOf
 */
function splitElement(id, title, groups, selection, colourOf) {
  const parts = groups
    .filter(({ total }) => total > 0 && total >= LEAST_PART * selection.total)
    .slice(0, PARTS_NAMED);
  const segments = parts.map(({ key, total }, rank) => ({
    colour: colourOf(key, rank),
    total,
    title: key,
  }));
  const named = parts.map(({ key, total, base }, index) =>
    el(
      "span",
      {},
      swatch(segments[index].colour),
      `${key} `,
      el("b", {}, percentText(total, selection.total)),
      data.base && ` (was ${percentText(base, selection.base)})`,
    ),
  );
  return (
    parts.length > 0 &&
    el(
      "div",
      { id, class: "split" },
      el("h2", {}, title),
      el("div", {}, stackedBar(segments, selection.total), el("div", { class: "key" }, ...named)),
    )
  );
}

/** @param {Selection} selection */
function classesElement(selection) {
  const groups = sumByFacet(selection, "class");
  const noise = noiseOfTable(selection, groups.length);
  if (noise) groups.sort((a, b) => Math.abs(b.total - b.base) - Math.abs(a.total - a.base));

  const rows = groups.slice(0, TOP_ROWS).map(({ key, total, base }, index) =>
    el(
      "tr",
      {},
      ...figureCells(base, total, selection, noise),
      el(
        "td",
        { class: "name" },
        linkButton(`class-${index}`, () => change({ class: key }), key),
      ),
    ),
  );
  return el("div", {}, el("h2", {}, "Classes"), table("classes", headsOfChanges(), rows));
}

/** @param {Selection} selection */
export function summaryView(selection) {
  if (data.main.isHeap)
    return [topElement(selection), data.facets.class && classesElement(selection)];

  const splits = [
    data.facets.wait &&
      splitElement("waits", "Waiting", sumByFacet(selection, "wait"), selection, colourOfPart),
    data.facets.countedState &&
      splitElement(
        "states",
        "VM state",
        sumByFacet(selection, "countedState"),
        selection,
        colourOfPart,
      ),
    splitElement("packages", "Packages", sumByPackage(selection), selection, colourOfPackage),
  ];
  return [topElement(selection), el("div", {}, ...splits)];
}

// For a heap, these lines are half of the answer.
export function runElement() {
  const lines = pageData.run.split("\n").filter((line) => line.trim());
  return (
    lines.length > 0 &&
    el(
      "details",
      { id: "run", open: data.main.isHeap },
      el("summary", {}, data.main.isHeap ? "Memory of the process" : "About the recording"),
      ...lines.map((line) => el("div", {}, line)),
    )
  );
}
