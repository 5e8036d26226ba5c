// Puts the live flame graph in the place of the SVG file's picture.
import { Controls, titleElement } from "./controls.js";
import { data } from "./data.js";
import { el } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { select } from "./selection.js";
import { followState } from "./state.js";

function startSvg() {
  const svg = document.documentElement;
  const controls = new Controls();
  const header = el(
    "header",
    { class: "sticky" },
    el("div", { class: "bar" }, titleElement(), controls.searchElement),
    el(
      "div",
      { class: "bar" },
      ...controls.switches.map(({ element }) => element),
      controls.zoomElement,
    ),
    controls.legend,
  );
  const scroller = el("div", { id: "scroller", class: "lspy" }, header);
  const flame = new FlameGraph(scroller, header);
  const frame = document.createElementNS(svg.namespaceURI, "foreignObject");

  scroller.append(flame.element);
  frame.append(scroller);
  svg.removeAttribute("viewBox");
  for (const element of [svg, frame]) {
    element.setAttribute("width", "100%");
    element.setAttribute("height", "100%");
  }
  document.getElementById("picture")?.replaceWith(frame);
  document.title = `${data.program} - lspy`;

  const selection = select(() => true);
  followState(() => {
    controls.update(selection);
    flame.update(selection, controls.search);
    controls.showZoom(flame.zoomNames());
  });
  controls.listenToKeys(flame);
  flame.element.focus({ preventScroll: true });
  // For the tests, and for whoever opens the console.
  Object.assign(window, { lspy: { flame } });
}

startSvg();
