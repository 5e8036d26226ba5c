// The table of endpoints: each one's share, what it waited for, and how long its requests took.
import { changeCell, figureCells, figureHeads, linkButton, numberCell, table } from "./cells.js";
import { data, texts, valuesOf } from "./data.js";
import { el } from "./dom.js";
import { DurationAxis } from "./durations.js";
import { percentText, signedText, timeText } from "./figures.js";
import { chosenStretch, FILTERS, pageData, sumByFacet } from "./page_data.js";
import { colourOfPart, PARTS, partsLegend, partsOfSamples, stackedBar } from "./parts.js";
import { noiseOfTable } from "./ranking.js";
import { isOfBase } from "./selection.js";
import { change, state } from "./state.js";

const NO_ENDPOINT = "[no endpoint]";
const FIRST_ENDPOINTS = 8;
const MORE_ENDPOINTS = 100;

/**
 * @template {{ name: string }} Named
 * @param {Named[]} list
 */
function byName(list) {
  return new Map(list.map((each) => [each.name, each]));
}

const latencies = byName(pageData.endpoints);
const baseLatencies = byName(pageData.baseEndpoints);
const latencyChanges = byName(pageData.changes?.endpoints ?? []);

/** @param {import("./selection.js").Selection} selection */
function partsByEndpoint(selection) {
  const [endpoints, parts] = [valuesOf("endpoint"), partsOfSamples()];
  /** @type {Map<string, number[]>} */
  const sums = new Map();
  for (const sample of selection.samples) {
    if (isOfBase(sample)) break;
    const name = texts[endpoints[sample]];
    const ofEndpoint = sums.get(name) ?? PARTS.map(() => 0);
    ofEndpoint[parts[sample]] += selection.amounts[sample];
    sums.set(name, ofEndpoint);
  }
  return sums;
}

/**
 * @param {number[]} sums  by part
 * @param {number} whole
 */
function partsCell(sums, whole) {
  const segments = sums.map((total, part) => ({
    total,
    colour: colourOfPart(PARTS[part]),
    title: `${PARTS[part]} ${percentText(total, whole)}`,
  }));
  return el("td", { class: "parts" }, stackedBar(segments, whole));
}

/**
 * A narrow window leaves out the optional columns.
 * @param {string} title
 */
function columnClass(title) {
  return title === "p90" || title === "Base" ? "number optional" : "number";
}

// The columns of figures per request.
function latencyColumns() {
  const meanText = (/** @type {number | null | undefined} */ ns) =>
    typeof ns === "number" ? timeText(ns) : "";
  if (pageData.changes) {
    const cells = (/** @type {string} */ name) => {
      const { base_mean, mean, change: difference, significant } = latencyChanges.get(name) ?? {};
      const last =
        typeof difference === "number"
          ? changeCell(signedText(difference, timeText), Boolean(significant))
          : el("td");
      return [
        el("td", { class: "number amount" }, meanText(base_mean)),
        numberCell(meanText(mean)),
        last,
      ];
    };
    return { heads: ["Base", "Mean", "Change"], cells };
  }

  const heads = ["Requests", "p50", "p90", "p99"];
  const cells = (/** @type {string} */ name) => {
    const endpoint = latencies.get(name);
    const figures = endpoint
      ? [endpoint.count, ...endpoint.percentiles.map(({ text }) => text)]
      : ["", "", "", ""];
    return figures.map((text, index) => el("td", { class: columnClass(heads[index]) }, text));
  };
  return latencies.size ? { heads, cells } : { heads: [], cells: () => [] };
}

/** @param {import("./page_data.js").Endpoint} endpoint */
function slowElement({ slow, slowFrom, slowLines, examined }) {
  const rows = slowLines.map(({ text, extra, requests }) =>
    el(
      "tr",
      {},
      numberCell(signedText(extra, timeText)),
      el("td", { class: "number amount" }, examined > 0 && `in ${requests} of ${examined}`),
      el("td", { class: "name" }, text),
    ),
  );
  const choose = () => change({ slower: String(slowFrom) });
  return (
    rows.length > 0 &&
    el(
      "div",
      { class: "why" },
      el(
        "p",
        {},
        `The slowest ${slow === 1 ? "request" : `${slow} requests`} took ${timeText(slowFrom)} or more. `,
        "These lines took longer there than in a typical request. ",
        linkButton("only-slow", choose, "Show only slow requests"),
      ),
      table("slow", [], rows),
    )
  );
}

/** @param {import("./page_data.js").EndpointChange} endpoint */
function changeElement({ where }) {
  const rows = where.map(({ name, file, line, change: difference }) =>
    el(
      "tr",
      {},
      changeCell(signedText(difference, timeText), true),
      el(
        "td",
        { class: "name" },
        name,
        file && el("span", { class: "place" }, line ? `${file}:${line}` : file),
      ),
    ),
  );
  return (
    rows.length > 0 &&
    el(
      "div",
      { class: "why" },
      el("p", {}, "Where the time of a request has changed:"),
      table("slow", [], rows),
    )
  );
}

function explanationElement() {
  const [latency, latencyChange] = [
    latencies.get(state.endpoint),
    latencyChanges.get(state.endpoint),
  ];
  return data.base
    ? latencyChange && changeElement(latencyChange)
    : latency && slowElement(latency);
}

/** @param {string[]} names  of those that are shown */
function remarks(names) {
  const hasSign = (/** @type {string} */ sign) =>
    !pageData.changes && names.some((name) => latencies.get(name)?.count.startsWith(sign));
  const isFiltered =
    chosenStretch() ||
    state.slower ||
    FILTERS.some(({ facet }) => facet !== "endpoint" && state[facet]);
  return [
    latencies.size > 0 &&
      isFiltered &&
      "Counts and durations are of all requests, whatever the filters.",
    hasSign("~") && "~ is an estimate, since short requests fall between samples.",
    hasSign(">=") && ">= leaves out the requests that fell between samples.",
    pageData.changes && "The base's durations are grey.",
    !latencies.size &&
      !data.base &&
      data.main.unit === "nanoseconds" &&
      "Record with --requests to see how long requests take.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {import("./selection.js").Selection} selection  without the filter by endpoint */
export function endpointsView(selection) {
  const all = sumByFacet(selection, "endpoint");
  all.sort((a, b) => Number(a.key === NO_ENDPOINT) - Number(b.key === NO_ENDPOINT));
  const limit = Number(state.endpointRows) || FIRST_ENDPOINTS;
  const shown = all.filter(({ key }, index) => index < limit || key === state.endpoint);
  const names = shown.map(({ key }) => key);
  const noise = noiseOfTable(selection, all.length);
  const parts = partsByEndpoint(selection);
  const hasParts = data.main.unit === "nanoseconds";
  const columns = latencyColumns();
  const axis =
    latencies.size > 0 &&
    new DurationAxis(
      names.flatMap((name) => [latencies.get(name) ?? [], baseLatencies.get(name) ?? []].flat()),
    );

  const rows = shown.map(({ key: name, total, base }, index) => {
    const isChosen = name === state.endpoint;
    const button = linkButton(
      `endpoint-${index}`,
      () => change({ endpoint: isChosen ? "" : name, slower: "" }),
      name,
    );
    button.setAttribute("aria-pressed", String(isChosen));
    return el(
      "tr",
      { class: isChosen && "chosen" },
      ...figureCells(base, total, selection, noise),
      el("td", { class: "name" }, button),
      hasParts && partsCell(parts.get(name) ?? [], total),
      ...columns.cells(name),
      axis &&
        el("td", { class: "durations" }, axis.plot(latencies.get(name), baseLatencies.get(name))),
    );
  });
  const heads = [
    ...figureHeads("Share"),
    el("th", {}, "Endpoint"),
    hasParts && el("th", { class: "parts" }, "Its time"),
    ...columns.heads.map((title) => el("th", { class: columnClass(title) }, title)),
    axis && el("th", { class: "durations", "aria-label": "Durations" }, axis.element()),
  ];
  const showMore = () => change({ endpointRows: String(limit + MORE_ENDPOINTS) }, false);
  const occurs = (/** @type {number} */ part) => names.some((name) => parts.get(name)?.[part]);
  return [
    table("endpoint-table", heads, rows),
    el(
      "div",
      { class: "note bar" },
      all.length > shown.length &&
        linkButton(
          "more-endpoints",
          showMore,
          `Show more of the other ${all.length - shown.length}`,
        ),
      hasParts && partsLegend(occurs),
      remarks(names),
    ),
    explanationElement(),
  ];
}
