// Zoom, search and tooltips for the flame graph.  Only the frames that are wide enough to see
// become elements, so the size of the profile hardly matters.  flamegraph.c describes the data.
"use strict";

const svg = document.documentElement;
const frames = document.getElementById("frames");
const header = document.getElementById("header");
const data = JSON.parse(document.getElementById("data").textContent);
const { margin, top: firstRow, row, character, narrowest, unit, baseUnit } = data.settings;
const looks = data.looks.map(([name, kind, file, line, colour, compiled]) => (
  { name, kind, file, line, compiled, fill: "#" + colour.toString(16).padStart(6, "0") }));

// Nodes are in depth-first order, so the callees of n are those from n + 1 up to end[n].
const size = data.nodes.length / 4;
const parent = new Int32Array(size);
const end = new Int32Array(size);
const total = new Float64Array(size);
const other = new Float64Array(size);  // samples or, in a comparison, the total in the base
const lookOf = (node) => looks[data.nodes[4 * node]];
const depthOf = (node) => data.nodes[4 * node + 1];
const ownOf = (node) => data.nodes[4 * node + 2];

let zoomed = 0;

function linkNodes() {
  const path = [];
  for (let node = 0; node < size; node++) {
    parent[node] = node ? path[depthOf(node) - 1] : -1;
    path[depthOf(node)] = node;
  }
  for (let node = size - 1; node >= 0; node--) {
    total[node] += ownOf(node);
    other[node] += data.nodes[4 * node + 3];
    end[node] = end[node] || node + 1;
    if (node) {
      total[parent[node]] += total[node];
      other[parent[node]] += other[node];
      end[parent[node]] = end[parent[node]] || end[node];
    }
  }
}

function add(container, tag, attributes, text) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  if (text) element.textContent = text;
  return container.appendChild(element);
}

function amount(value, inUnit) {
  const scale = { nanoseconds: [1000, "ns", "us", "ms", "s"], bytes: [1024, "B", "KiB", "MiB", "GiB"] };
  if (!Array.isArray(scale[inUnit]) || !value) return String(value);
  const [step, ...names] = scale[inUnit];
  let index = 0;
  for (; value >= step && index < 3; index++) value /= step;
  return value.toFixed(!index || value >= 100 ? 0 : value >= 10 ? 1 : 2) + " " + names[index];
}

const percent = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(2) + "%";

function shorten(text, room) {
  if (text.length <= room) return text;
  return Array.from(text).slice(0, room - 1).join("") + "\u2026";
}

function drawFrame(container, node, x, width, classes) {
  const look = lookOf(node);
  const y = firstRow + depthOf(node) * row;
  const group = add(container, "g", { class: classes + (node && look.matches ? " match" : "") });
  const room = Math.floor((width - 8) / character);
  group.dataset.node = node;
  add(group, "rect",
    { x, y, width: width > 2 ? width - 1 : width, height: row - 1, rx: 2, fill: look.fill });
  if (room >= 3) add(group, "text", { x: x + 4, y: y + row - 5 }, shorten(look.name, room));
}

function draw() {
  const pageWidth = svg.getBoundingClientRect().width;
  const fullWidth = Math.max(pageWidth - 2 * margin, 1);
  const drawn = document.createDocumentFragment();
  const nextX = [];
  let deepest = 0;

  for (let node = parent[zoomed]; node >= 0; node = parent[node])
    drawFrame(drawn, node, margin, fullWidth, "caller");
  nextX[depthOf(zoomed)] = margin;
  for (let node = zoomed; node < end[zoomed];) {
    const depth = depthOf(node);
    const width = node === zoomed ? fullWidth : fullWidth * total[node] / total[zoomed];
    nextX[depth + 1] = nextX[depth];
    nextX[depth] += width;
    if (width >= narrowest) {
      drawFrame(drawn, node, nextX[depth + 1], width, "");
      deepest = Math.max(deepest, depth);
      node++;
    } else {
      node = end[node];
    }
  }
  frames.replaceChildren(drawn);
  svg.setAttribute("height", Math.max(firstRow + (deepest + 8) * row, innerHeight));
  searchBox.setAttribute("x", pageWidth - margin - searchBox.getAttribute("width"));
  for (const text of [matched, reset]) text.setAttribute("x", pageWidth - margin);
  reset.style.display = zoomed ? "" : "none";
  tooltip.replaceChildren();
}

function zoom(node) {
  zoomed = node;
  draw();
}

function search() {
  let pattern = null;
  try {
    pattern = new RegExp(input.value, "i");
  } catch {
    // Names such as "operator()(" are looked for as they stand, below.
  }
  const test = (text) => text.includes(input.value) || Boolean(pattern && pattern.test(text));
  for (const look of looks) look.matches = input.value !== "" && test(look.name);

  let sum = 0;
  for (let node = 1; node < size;) {
    const matches = lookOf(node).matches;
    if (matches) sum += total[node];
    node = matches ? end[node] : node + 1;
  }
  matched.textContent = input.value && `Matched: ${percent(sum, total[0])}`;
  draw();
}

function describe(node) {
  const { name, kind, file, line, compiled } = lookOf(node);
  const lines = [name];
  const samples = !baseUnit && unit === "nanoseconds" ? `, ${other[node]} samples` : "";
  if (file) lines.push(line ? `${file}:${line}` : file);
  if (kind) lines.push(compiled ? `${kind}, ${compiled}% JIT-compiled` : kind);
  lines.push(`total ${percent(total[node], total[0])} (${amount(total[node], unit)}${samples})`);
  lines.push(`self ${percent(ownOf(node), total[0])} (${amount(ownOf(node), unit)})`);
  if (baseUnit) lines.push(`base ${percent(other[node], other[0])} (${amount(other[node], baseUnit)})`);
  return lines;
}

function showTooltip(node, event) {
  const room = Math.max(Math.floor((innerWidth - 4 * margin) / character), 10);
  const lines = describe(node).map((line) => shorten(line, room));
  const width = Math.max(...lines.map((line) => line.length)) * character + 16;
  const height = lines.length * row + 10;
  const x = Math.max(Math.min(event.pageX + 14, innerWidth - width - 2 * margin), 0);
  const below = event.clientY + height + 20 < innerHeight;
  tooltip.replaceChildren();
  tooltip.setAttribute("transform", `translate(${x} ${event.pageY + (below ? 20 : -height - 8)})`);
  add(tooltip, "rect", { width, height, rx: 4 });
  lines.forEach((line, index) => add(tooltip, "text", { x: 8, y: (index + 1) * row }, line));
}

function nodeAt(event) {
  const group = event.target.closest("[data-node]");
  return group ? Number(group.dataset.node) : 0;
}

const searchBox = add(header, "foreignObject", { y: 9, width: 260, height: 26 });
const input = searchBox.appendChild(document.createElementNS("http://www.w3.org/1999/xhtml", "input"));
const matched = add(header, "text", { id: "matched", y: 52, "text-anchor": "end" });
const reset = add(header, "text", { id: "reset", y: 72, "text-anchor": "end" }, "Reset zoom (Esc)");
const tooltip = add(svg, "g", { id: "tooltip" });

Object.assign(input, { id: "search", placeholder: "Search ( / )", spellcheck: false });
input.addEventListener("input", search);
reset.addEventListener("click", () => zoom(0));
frames.addEventListener("click", (event) => zoom(nodeAt(event)));
frames.addEventListener("mousemove", (event) => showTooltip(nodeAt(event), event));
frames.addEventListener("mouseleave", () => tooltip.replaceChildren());
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  const typing = document.activeElement === input;
  if (event.key === "Escape") {
    if (typing || !zoomed) input.value = "";
    else zoomed = 0;
    input.blur();
    search();
  } else if ((event.key === "/" && !typing) || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
    event.preventDefault();
    input.focus();
    input.select();
  }
});

document.title = document.getElementById("title").textContent + " - lspy";
svg.removeAttribute("viewBox");
svg.setAttribute("width", "100%");
linkNodes();
draw();
draw();  // the first may have brought a scroll bar, which takes some of the width
