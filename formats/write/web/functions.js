// The table of functions, and the callers, callees and lines of the one that is chosen.
import { figureCells, figureHeads, linkButton, nameCell, table } from "./cells.js";
import { data } from "./data.js";
import { el } from "./dom.js";
import { pageData } from "./page_data.js";
import { noiseOfTable, rankFacet, rankFrames, rankNeighbours, sortRows } from "./ranking.js";
import { change, chosenVariant, state } from "./state.js";

/** @typedef {import("./selection.js").Selection} Selection */
/** @typedef {import("./ranking.js").Row} Row */

const FIRST_ROWS = 50;
const MORE_ROWS = 500;
const NEIGHBOURS_SHOWN = 12;

/** @type {{ by: string, title: string, isOffered: unknown, rank: (selection: Selection) => Row[] }[]} */
const ALL_GROUPINGS = [
  {
    by: "label",
    title: pageData.label,
    isOffered: pageData.label,
    rank: (chosen) => rankFacet(chosen, "label"),
  },
  {
    by: "path",
    title: "Path",
    isOffered: data.main.isHeap,
    rank: (chosen) => rankFrames(chosen, "paths", "function"),
  },
  {
    by: "class",
    title: "Class",
    isOffered: data.facets.class,
    rank: (chosen) => rankFacet(chosen, "class"),
  },
  {
    by: "function",
    title: "Function",
    isOffered: !data.main.isHeap,
    rank: (chosen) => rankFrames(chosen, chosenVariant(), "function"),
  },
  {
    by: "line",
    title: "Line",
    isOffered: !data.main.isHeap,
    rank: (chosen) => rankFrames(chosen, chosenVariant(), "line"),
  },
];
const GROUPINGS = ALL_GROUPINGS.filter(({ isOffered }) => isOffered);

function chosenGrouping() {
  return GROUPINGS.find(({ by }) => by === state.by) ?? GROUPINGS[0];
}

/** @type {{ selection?: Selection, key?: string, rows: Row[] }} */
let lastRanked = { rows: [] };

/**
 * A search or a click on a row must not sum all stacks again.
 * @param {Selection} selection
 * @param {(typeof GROUPINGS)[number]} grouping
 */
function rankOnce(selection, grouping) {
  const key = `${grouping.by} ${chosenVariant()}`;
  if (lastRanked.selection !== selection || lastRanked.key !== key) {
    lastRanked = { selection, key, rows: grouping.rank(selection) };
  }
  return lastRanked.rows;
}

function sortsByTotal() {
  return state.sort ? state.sort === "total" : pageData.sortByTotal;
}

export function groupingChoice() {
  const choice = (/** @type {(typeof GROUPINGS)[number]} */ { by, title }) =>
    el(
      "button",
      {
        id: `by-${by}`,
        "aria-pressed": String(by === chosenGrouping().by),
        click: () => change({ by }),
      },
      title,
    );
  return el("span", { class: "choice" }, "A row for each", ...GROUPINGS.map(choice));
}

/**
 * A name that leads to the function's callers and lines.
 * @param {Row} row
 * @param {string} id
 * @param {Partial<import("./state.js").State>} also
 */
export function linkedNameCell(row, id, also = {}) {
  const { func } = row;
  if (!func || data.main.isHeap) return nameCell(row);

  const choose = () => change({ view: "table", function: func.key, ...also });
  return nameCell(row, (name) => linkButton(`${id}-${func.nameId}-${row.line}`, choose, name));
}

/**
 * @param {"self" | "total"} column
 * @param {string} title
 */
function sortingHeads(column, title) {
  const isSorted = sortsByTotal() === (column === "total");
  return figureHeads(
    linkButton(`sort-${column}`, () => change({ sort: column }), title, isSorted && " ▾"),
  );
}

/**
 * @param {Selection} selection
 * @param {import("./search.js").Search} search
 */
function rankingElement(selection, search) {
  const grouping = chosenGrouping();
  const all = rankOnce(selection, grouping);
  const noise = noiseOfTable(selection, all.length);
  const matches = (/** @type {Row} */ { func, name }) =>
    func ? search.functions.has(func) : search.matches(name);
  const rows = sortRows(search.pattern ? all.filter(matches) : all, sortsByTotal(), noise);
  const limit = Number(state.rows) || FIRST_ROWS;

  const line = (/** @type {Row} */ row) =>
    el(
      "tr",
      { class: row.func?.key === state.function && "chosen" },
      ...figureCells(row.baseSelf, row.self, selection, noise),
      ...figureCells(row.baseTotal, row.total, selection, noise),
      linkedNameCell(row, "row"),
    );
  const heads = [
    ...sortingHeads("self", "Self"),
    ...sortingHeads("total", "Total"),
    el("th", {}, grouping.title),
  ];
  const showMore = () => change({ rows: String(limit + MORE_ROWS) }, false);
  return el(
    "div",
    {},
    table("functions", heads, rows.slice(0, limit).map(line)),
    !rows.length && el("p", { class: "note" }, "No row matches."),
    rows.length > limit &&
      el(
        "p",
        {},
        linkButton("more-rows", showMore, `Show more of the other ${rows.length - limit}`),
      ),
  );
}

/** @param {Selection} selection */
function detailsElement(selection) {
  const { itself, callers, callees, lines } = rankNeighbours(
    selection,
    chosenVariant(),
    state.function,
  );
  const noise = noiseOfTable(
    selection,
    itself.length + callers.length + callees.length + lines.length,
  );
  const func = itself[0]?.func;

  /** @param {string} id @param {string} title @param {Row[]} rows */
  const list = (id, title, rows) => {
    const line = (/** @type {Row} */ row) =>
      el(
        "tr",
        {},
        ...figureCells(row.baseTotal, row.total, selection, noise),
        row.line
          ? el("td", { class: "name" }, `${row.func?.file}:${row.line}`)
          : linkedNameCell(row, id),
      );
    const shown = sortRows(rows, true, noise).slice(0, NEIGHBOURS_SHOWN);
    const rest = rows.length > shown.length ? `, the first ${shown.length} of ${rows.length}` : "";
    return (
      rows.length > 0 &&
      table(id, [...figureHeads("Total"), el("th", {}, title + rest)], shown.map(line))
    );
  };
  const showInGraph = () =>
    change({ view: "flame", search: exactPattern(func?.name ?? ""), zoom: "" });
  return el(
    "aside",
    { id: "details" },
    el(
      "h3",
      {},
      func?.name ?? state.function,
      func && el("span", { class: "place" }, func.file || func.binary),
    ),
    el(
      "p",
      { class: "bar" },
      func
        ? linkButton("show-in-graph", showInGraph, "Find it in the flame graph")
        : "No chosen sample has this frame.",
      linkButton("close-details", () => change({ function: "" }), "Close"),
    ),
    list("lines", "Hottest lines", lines),
    list("callers", "Called by", callers),
    list("callees", "Calls", callees),
  );
}

/** @param {string} name */
function exactPattern(name) {
  return `^${name.replace(/[\\^$.*+?()[{|]/g, "\\$&")}$`;
}

/**
 * @param {Selection} selection
 * @param {import("./search.js").Search} search
 */
export function functionsView(selection, search) {
  return [state.function && detailsElement(selection), rankingElement(selection, search)];
}
