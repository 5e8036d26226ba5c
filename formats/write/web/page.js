// Puts the page together, and shows each part anew when what it depends on has changed.
import { Controls, titleElement } from "./controls.js";
import { data } from "./data.js";
import { el, setChildren } from "./dom.js";
import { endpointsView } from "./endpoints.js";
import { FILTER_KEYS, Filters } from "./filters.js";
import { FlameGraph } from "./flame.js";
import { functionsView, groupingChoice } from "./functions.js";
import { pageData, selectFiltered } from "./page_data.js";
import { change, followState, state } from "./state.js";
import { runElement, summaryView } from "./summary.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./state.js").StateKey} StateKey */

/** @type {StateKey[]} */
const SAMPLE_KEYS = [...FILTER_KEYS, "idle"];

/**
 * Returns a function that calls `show` if any of `keys` has changed since it last did.
 * @param {StateKey[]} keys
 * @param {() => void} show
 */
function whenChanged(keys, show) {
  let shown = "";
  return () => {
    const now = JSON.stringify(keys.map((key) => state[key]));
    if (now !== shown) show();
    shown = now;
  };
}

class Page {
  controls = new Controls();
  filters = new Filters();
  timeline = pageData.timeline && new Timeline(pageData.timeline);
  selection = selectFiltered();

  filterBar = el(
    "nav",
    { id: "filters", class: "sticky bar", "aria-label": "Filters" },
    ...this.filters.elements(),
    ...this.controls.switchElements("app", "native"),
    this.controls.searchElement,
  );
  summary = el("section", { id: "summary" });
  endpoints = el("section", { id: "endpoint-list", hidden: !data.facets.endpoint });

  tabs = [
    ["flame", "Flame graph"],
    ["table", data.main.isHeap ? "Paths and classes" : "Functions"],
  ].map(([view, title]) => ({
    view,
    button: el(
      "button",
      { id: `view-${view}`, class: "tab", click: () => change({ view }) },
      title,
    ),
  }));
  graphTools = el(
    "span",
    { class: "bar tools" },
    ...this.controls.switchElements("endpoints", "trunk", "inverted"),
    this.controls.zoomElement,
  );
  tableTools = el("span", { class: "bar tools" });
  viewBar = el(
    "div",
    { id: "views", class: "sticky" },
    el(
      "div",
      { class: "bar" },
      ...this.tabs.map(({ button }) => button),
      this.graphTools,
      this.tableTools,
    ),
    this.controls.legend,
  );
  flame = new FlameGraph(document.documentElement, this.viewBar);
  functions = el("section", { id: "function-list" });

  // In the order in which they must be shown.
  parts = [
    whenChanged(SAMPLE_KEYS, () => this.showSelection()),
    () => this.controls.update(this.selection),
    whenChanged([...SAMPLE_KEYS, "app", "native"], () =>
      setChildren(this.summary, summaryView(this.selection)),
    ),
    whenChanged([...SAMPLE_KEYS, "endpointRows"], () => this.showEndpoints()),
  ];

  constructor() {
    document.body.append(
      el("header", {}, titleElement(), runElement()),
      this.filterBar,
      this.filters.chosen,
      this.summary,
      this.timeline?.element ?? "",
      this.endpoints,
      el("main", {}, this.viewBar, this.flame.element, this.functions),
    );
    // The second bar sticks under the first, and the details under both.
    const observer = new ResizeObserver(() => this.measureBars());
    observer.observe(this.filterBar);
    observer.observe(this.viewBar);
    this.controls.listenToKeys(this.flame);
  }

  measureBars() {
    const { style } = document.documentElement;
    style.setProperty("--filters-height", `${this.filterBar.offsetHeight}px`);
    style.setProperty(
      "--bars-height",
      `${this.filterBar.offsetHeight + this.viewBar.offsetHeight}px`,
    );
  }

  showSelection() {
    this.selection = selectFiltered();
    this.filters.update(this.selection);
    this.timeline?.update(this.selection);
  }

  showEndpoints() {
    if (this.endpoints.hidden) return;
    setChildren(
      this.endpoints,
      endpointsView(state.endpoint ? selectFiltered("endpoint") : this.selection),
    );
  }

  showView() {
    const isTable = state.view === "table";
    for (const { view, button } of this.tabs)
      button.setAttribute("aria-pressed", String((view === "table") === isTable));
    for (const element of [this.graphTools, this.controls.legend, this.flame.element])
      element.hidden = isTable;
    for (const element of [this.tableTools, this.functions]) element.hidden = !isTable;
    this.measureBars();
    if (isTable) {
      setChildren(this.tableTools, [groupingChoice()]);
      setChildren(this.functions, functionsView(this.selection, this.controls.search));
    } else {
      this.flame.update(this.selection, this.controls.search);
      this.controls.showZoom(this.flame.zoomNames());
    }
  }

  revealDetails = whenChanged(["function", "view"], () => {
    const details = this.functions.hidden ? null : document.getElementById("details");
    details?.firstElementChild?.scrollIntoView({ block: "nearest" });
    if (details && details.getBoundingClientRect().top > innerHeight / 2) details.scrollIntoView();
  });

  show() {
    const focused = document.activeElement?.id;
    const place = () => this.viewBar.parentElement?.getBoundingClientRect().top ?? 0;
    const placeBefore = place();

    for (const part of this.parts) part();
    // Whoever has scrolled into the graph stays there, though the parts above change their height.
    if (placeBefore <= this.filterBar.offsetHeight) scrollBy(0, place() - placeBefore);
    this.showView();
    this.revealDetails();
    if (focused && document.activeElement === document.body) {
      document.getElementById(focused)?.focus({ preventScroll: true });
    }
  }
}

function startPage() {
  const page = new Page();
  followState(() => page.show());
  // For the tests, and for whoever opens the console.
  Object.assign(window, { lspy: { flame: page.flame } });
}

startPage();
