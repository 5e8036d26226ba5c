// Zoom, search, switches and tooltips for the flame graph.  Only the frames that are wide enough
// to see become elements, so the size of the profile hardly matters.  flamegraph.c describes the data.
"use strict";

const XHTML = "http://www.w3.org/1999/xhtml";
const svg = document.documentElement;
const frames = document.getElementById("frames");
const header = document.getElementById("header");
const data = JSON.parse(document.getElementById("data").textContent);
const { margin, top: firstRow, row, character, narrowest, unit, comparison } = data.settings;
const looks = data.looks.map(([name, kind, file, line, colour, compiled, pack, own]) => (
  { name, kind, file, line, colour, compiled, pack, own }));

// A trunk is a run of at least `frames` frames that `keeps` of their samples pass through whole.
// It begins in the first `rows` rows and is at least `width` of the graph.  Its last frames stay
// in sight, and so do the application's, unless nearly `all` samples share them.
const TRUNK = { frames: 8, keeps: 0.85, rows: 8, width: 0.1, shownFrames: 2, all: 0.98 };

const switches = { native: true, inverted: data.settings.inverted, trunk: true };
const fileTree = linkTree(data.nodes);
let tree = fileTree;
let zoomed = 0;
let cursor = -1;  // the node that the keyboard is on
let places = new Map();  // of the nodes that are drawn

const lookOf = (node, of = tree) => looks[of.nodes[4 * node]];
const depthOf = (node, of = tree) => of.nodes[4 * node + 1];
const ownOf = (node, of = tree) => of.nodes[4 * node + 2];

// Nodes are in depth-first order, so the callees of n are those from n + 1 up to end[n].
// `other` is the number of samples or, in a comparison, the total in the base.
function linkTree(nodes) {
  const size = nodes.length / 4;
  const [parent, end] = [new Int32Array(size), new Int32Array(size)];
  const [total, other] = [new Float64Array(size), new Float64Array(size)];
  const path = [];
  for (let node = 0; node < size; node++) {
    const depth = nodes[4 * node + 1];
    parent[node] = node ? path[depth - 1] : -1;
    path[depth] = node;
  }
  for (let node = size - 1; node >= 0; node--) {
    total[node] += nodes[4 * node + 2];
    other[node] += nodes[4 * node + 3];
    end[node] = end[node] || node + 1;
    if (node) {
      total[parent[node]] += total[node];
      other[parent[node]] += other[node];
      end[parent[node]] = end[parent[node]] || end[node];
    }
  }
  return { nodes, size, parent, end, total, other };
}

// The stack that ends at a node of the file's tree, as the switches show it.  The frames of
// threads and labels stay at the root.
function switchedStack(node) {
  const path = [];
  for (; node > 0; node = fileTree.parent[node]) path.push(node);
  path.reverse();

  const firstCall = path.findIndex((frame) => lookOf(frame, fileTree).kind);
  let calls = firstCall < 0 ? [] : path.splice(firstCall + data.settings.labelRoots);
  if (!switches.native) {
    const scripts = calls.filter((frame) => lookOf(frame, fileTree).kind !== "native");
    const leaf = data.settings.inverted ? calls.slice(0, 1) : calls.slice(-1);
    calls = scripts.length ? scripts : leaf;
  }
  if (switches.inverted !== data.settings.inverted) calls.reverse();
  return path.concat(calls);
}

function buildSwitchedTree() {
  const newBranch = (depth) => ({ look: 0, weight: -1, depth, own: 0, other: 0, callees: null });
  const root = newBranch(0);
  for (let node = 1; node < fileTree.size; node++) {
    const [own, other] = [ownOf(node, fileTree), fileTree.nodes[4 * node + 3]];
    if (!own && !other) continue;
    let branch = root;
    for (const frame of switchedStack(node)) {
      const name = lookOf(frame, fileTree).name;
      branch.callees ??= new Map();
      if (!branch.callees.has(name)) branch.callees.set(name, newBranch(branch.depth + 1));
      branch = branch.callees.get(name);
      if (own > branch.weight) Object.assign(branch, { weight: own, look: fileTree.nodes[4 * frame] });
    }
    branch.own += own;
    branch.other += other;
  }

  const nodes = [];
  for (const waiting = [root]; waiting.length;) {
    const { look, depth, own, other, callees } = waiting.pop();
    nodes.push(look, depth, own, other);
    for (const name of [...callees?.keys() ?? []].sort().reverse()) waiting.push(callees.get(name));
  }
  return linkTree(nodes);
}

function heaviestCallee(node) {
  let heaviest = -1;
  for (let callee = node + 1; callee < tree.end[node]; callee = tree.end[callee])
    if (heaviest < 0 || tree.total[callee] > tree.total[heaviest]) heaviest = callee;
  return heaviest;
}

function trunkFrom(start) {
  const { total } = tree;
  const run = [];
  for (let node = start; node >= 0; node = heaviestCallee(node)) {
    const isPrivate = lookOf(node).own && total[node] < TRUNK.all * total[0];
    if (total[node] < TRUNK.keeps * total[start] || isPrivate) break;
    run.push(node);
  }
  const trunk = run.slice(0, -TRUNK.shownFrames);
  return trunk.length >= TRUNK.frames ? trunk : [];
}

// Gives each node its row.  The nodes of a trunk share one, and have the trunk in `trunkOf`.
function assignRows() {
  const { size, parent, total } = tree;
  const mayFold = !switches.inverted;
  Object.assign(tree, { rowOf: new Int32Array(size), trunkOf: new Map(), hasTrunk: false });
  for (let node = 1; node < size; node++) {
    const inTrunk = tree.trunkOf.has(node);
    tree.rowOf[node] = tree.rowOf[parent[node]] + (inTrunk ? 0 : 1);

    const { kind } = lookOf(node);
    const isRoot = !kind || (kind === "marker" && !lookOf(parent[node]).kind);
    if (!mayFold || inTrunk || isRoot || tree.trunkOf.has(parent[node])) continue;
    if (tree.rowOf[node] > TRUNK.rows || total[node] < TRUNK.width * total[0]) continue;
    const trunk = trunkFrom(node);
    tree.hasTrunk ||= trunk.length > 0;
    if (switches.trunk) for (const member of trunk) tree.trunkOf.set(member, trunk);
  }
}

// How a node has changed, as a part of the whole; and whether that is more than chance, by the
// test in noise.c.
function changeOf(node) {
  const { absolute, samples, baseSamples, leastSurprise, leastOfValue, leastOfWhole } = comparison;
  const larger = Math.max(tree.total[0], tree.other[0]);
  const after = (value) => value / (absolute ? larger : tree.total[0]) || 0;
  const before = (value) => value / (absolute ? larger : tree.other[0]) || 0;
  const [now, then] = [after(tree.total[node]), before(tree.other[node])];
  const weight = after(tree.total[0]) / samples || before(tree.other[0]) / baseSamples;
  const baseWeight = before(tree.other[0]) / baseSamples || weight;
  const common = (then * weight + now * baseWeight) / (weight + baseWeight);
  const term = (seen, expected) => seen > 0 && expected > 0 ? seen * Math.log(seen / expected) : 0;
  const surpriseAt = (seen) => term(seen, common) + (absolute ? 0 : term(1 - seen, 1 - common));
  const surprise = surpriseAt(then) / baseWeight + surpriseAt(now) / weight;
  const least = Math.max(leastOfWhole, leastOfValue * Math.max(now, then));
  return { change: now - then, significant: Math.abs(now - then) >= least && surprise > leastSurprise };
}

function findLargestChange() {
  tree.largestChange = 0;
  for (let node = 0; node < tree.size; node++)
    if (tree.total[node]) tree.largestChange = Math.max(tree.largestChange, Math.abs(changeOf(node).change));
}

function fillOf(node) {
  let { colour } = lookOf(node);
  if (comparison) {
    const { change } = changeOf(node);
    const strength = Math.abs(change) / tree.largestChange || 0;
    const full = change > 0 ? comparison.grew : comparison.shrank;
    const channel = (shift) =>
      Math.round((full >> shift & 255) * strength + (comparison.same >> shift & 255) * (1 - strength)) << shift;
    colour = channel(16) | channel(8) | channel(0);
  }
  return "#" + colour.toString(16).padStart(6, "0");
}

function add(container, tag, attributes, text) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  if (text) element.textContent = text;
  return container.appendChild(element);
}

function addHtml(container, tag, properties) {
  return container.appendChild(Object.assign(document.createElementNS(XHTML, tag), properties));
}

function amount(value, inUnit) {
  if (inUnit === "millionths") return String(value / 1e6);
  const scale = { nanoseconds: [1000, "ns", "us", "ms", "s"], bytes: [1024, "B", "KiB", "MiB", "GiB"] };
  if (!Array.isArray(scale[inUnit]) || !value) return String(value);
  const [step, ...names] = scale[inUnit];
  let index = 0;
  for (; Math.round(value) >= step && index < 3; index++) value /= step;
  return value.toFixed(!index || value >= 100 ? 0 : value >= 10 ? 1 : 2) + " " + names[index];
}

const percent = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(2) + "%";

// These four are view_fit() of view.c.
const keepStart = (text, room) => Array.from(text).slice(0, room - 1).join("") + "\u2026";
const keepEnd = (text, room) => "\u2026" + (room > 1 ? Array.from(text).slice(1 - room).join("") : "");

function fitName(name, room) {
  if (name.length <= room) return name;
  const last = name.split("::").pop();
  if (last === name) return keepStart(name, room);
  return last.length < room ? keepEnd(name, room) : "\u2026" + keepStart(last, room - 1);
}

function fit(label, room) {
  if (label.length <= room) return label;
  const parts = /^(.*?)( {2})(.*)$/.exec(label) ?? /^(.*)( \()(.*[:./].*\))$/.exec(label);
  if (!parts) return label.includes("/") && !/[ #]/.test(label) ? keepEnd(label, room) : fitName(label, room);
  const [, name, separator, path] = parts;
  const file = separator + path.split("/").pop();
  if (name.length + file.length < room) return name + separator + keepEnd(path, room - name.length - 2);
  if (file.length + Math.min(name.length, 12) > room) return fitName(name, room);
  return fitName(name, room - file.length) + file;
}

function trunkLabel(trunk, room) {
  const title = `\u25b8 ${trunk.length} frames`;
  const half = Math.floor((room - title.length - 5) / 2);
  if (half < 12) return fitName(title, room);
  return `${title}: ${fit(lookOf(trunk[0]).name, half)} \u2026 ${fit(lookOf(trunk.at(-1)).name, half)}`;
}

function drawFrame(container, node, x, width, isCaller) {
  const trunk = tree.trunkOf.get(node);
  if (trunk && trunk[0] !== node) return;
  const look = lookOf(node);
  const isNoise = comparison && node && !changeOf(node).significant;
  const classes = {
    caller: isCaller, trunk, own: look.own && !trunk, noise: isNoise, cursor: node === cursor,
    match: node && (trunk ?? [node]).some((member) => lookOf(member).matches),
  };
  const group = add(container, "g", { class: Object.keys(classes).filter((name) => classes[name]).join(" ") });
  const y = firstRow + tree.rowOf[node] * row;
  const room = Math.floor((width - 8) / character);
  group.dataset.node = node;
  places.set(node, { x, y, width });
  add(group, "rect",
    { x, y, width: width > 2 ? width - 1 : width, height: row - 1, rx: 2, fill: fillOf(node) });
  if (room < 3) return;

  const label = trunk ? trunkLabel(trunk, room) : fit(look.name, room);
  add(group, "text", { x: x + 4, y: y + row - 5 }, label);
}

// The new height may bring a scroll bar or take it away, which changes the width.
function draw() {
  const pageWidth = svg.getBoundingClientRect().width;
  drawAt(pageWidth);
  const widthNow = svg.getBoundingClientRect().width;
  if (widthNow !== pageWidth) drawAt(widthNow);
}

function drawAt(pageWidth) {
  const { parent, end, total } = tree;
  const fullWidth = Math.max(pageWidth - 2 * margin, 1);
  const drawn = document.createDocumentFragment();
  const nextX = [];
  let lastRow = 0;

  places = new Map();
  for (let node = parent[zoomed]; node >= 0; node = parent[node])
    drawFrame(drawn, node, margin, fullWidth, true);
  nextX[depthOf(zoomed)] = margin;
  for (let node = zoomed; node < end[zoomed];) {
    const depth = depthOf(node);
    const width = node === zoomed ? fullWidth : fullWidth * total[node] / total[zoomed];
    nextX[depth + 1] = nextX[depth];
    nextX[depth] += width;
    if (width >= narrowest) {
      drawFrame(drawn, node, nextX[depth + 1], width, false);
      lastRow = Math.max(lastRow, tree.rowOf[node]);
      node++;
    } else {
      node = end[node];
    }
  }
  frames.replaceChildren(drawn);
  svg.setAttribute("height", Math.max(firstRow + (lastRow + 8) * row, innerHeight));
  controls.setAttribute("x", pageWidth - margin - controls.getAttribute("width"));
  for (const text of [matched, reset]) text.setAttribute("x", pageWidth - margin);
  reset.style.display = zoomed ? "" : "none";
  keyHelp.setAttribute("y", svg.getAttribute("height") - margin);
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
  for (let node = 1; node < tree.size;) {
    const matches = lookOf(node).matches;
    if (matches) sum += tree.total[node];
    node = matches ? tree.end[node] : node + 1;
  }
  matched.textContent = input.value && `Matched: ${percent(sum, tree.total[0])}`;
  draw();
}

function showTree() {
  assignRows();
  if (comparison) findLargestChange();
  if (tree.trunkOf.has(zoomed)) zoomed = 0;
  if (tree.trunkOf.has(cursor)) cursor = tree.trunkOf.get(cursor)[0];
  for (const name in switches) document.getElementById(name).checked = switches[name];
  document.getElementById("trunk").disabled = !tree.hasTrunk;
  search();
}

function flip(name) {
  switches[name] = !switches[name];
  if (name !== "trunk") {
    const isAsInFile = switches.native && switches.inverted === data.settings.inverted;
    tree = isAsInFile ? fileTree : buildSwitchedTree();
    [zoomed, cursor] = [0, -1];
  }
  showTree();
}

function activate(node) {
  if (tree.trunkOf.has(node)) flip("trunk");
  else zoom(node);
}

function describe(node) {
  const { total, other } = tree;
  const { name, kind, file, line, compiled, pack } = lookOf(node);
  const trunk = tree.trunkOf.get(node);
  const samples = !comparison && unit === "nanoseconds" ? `, ${other[node]} samples` : "";
  const totalLine = `total ${percent(total[node], total[0])} (${amount(total[node], unit)}${samples})`;
  if (trunk) return [`${trunk.length} frames, from ${name}`, totalLine, "click to open"];

  // The busiest line and the compiled share belong to a node of the file's tree.
  const isExact = tree === fileTree;
  const lines = [name];
  if (file) lines.push(line && isExact ? `${file}:${line}` : file);
  if (kind) lines.push(compiled && isExact ? `${kind}, ${compiled}% JIT-compiled` : kind);
  lines.push(totalLine);
  if (!switches.inverted) lines.push(`self ${percent(ownOf(node), total[0])} (${amount(ownOf(node), unit)})`);
  if (comparison) lines.push(`base ${percent(other[node], other[0])} (${amount(other[node], comparison.unit)})`);
  if (comparison && !changeOf(node).significant) lines.push("the change is within sampling noise");
  if (pack && kind !== "marker") lines.push(`package ${pack}`);
  return lines;
}

function showTooltip(node, pageX, pageY) {
  const room = Math.max(Math.floor((innerWidth - 4 * margin) / character), 10);
  const lines = describe(node).map((line) => fit(line, room));
  const width = Math.max(...lines.map((line) => line.length)) * character + 16;
  const height = lines.length * row + 10;
  const x = Math.max(Math.min(pageX + 14, innerWidth - width - 2 * margin), 0);
  const below = pageY - scrollY + height + 20 < innerHeight;
  tooltip.replaceChildren();
  tooltip.setAttribute("transform", `translate(${x} ${pageY + (below ? 20 : -height - 8)})`);
  add(tooltip, "rect", { width, height, rx: 4 });
  lines.forEach((line, index) => add(tooltip, "text", { x: 8, y: (index + 1) * row }, line));
}

// The drawn frame that an arrow key leads to: the caller, the widest callee, or the next in the row.
function neighbour(key) {
  const from = places.get(cursor);
  if (!from) return zoomed;
  const overlaps = (place) => place.x < from.x + from.width - 0.01 && place.x + place.width > from.x + 0.01;
  const rank = {
    ArrowUp: (place) => place.y === from.y - row && overlaps(place) && place.width,
    ArrowDown: (place) => place.y === from.y + row && overlaps(place) && place.width,
    ArrowLeft: (place) => place.y === from.y && place.x < from.x && 1 / (from.x - place.x),
    ArrowRight: (place) => place.y === from.y && place.x > from.x && 1 / (place.x - from.x),
  }[key];
  let [best, bestRank] = [cursor, 0];
  for (const [node, place] of places)
    if (rank(place) > bestRank) [best, bestRank] = [node, rank(place)];
  return best;
}

function moveCursor(key) {
  cursor = neighbour(key);
  draw();
  const { x, y } = places.get(cursor);
  frames.querySelector(".cursor").scrollIntoView({ block: "nearest" });
  showTooltip(cursor, x, y + row / 2);
}

// Returns whether the key meant anything.
function press({ key, ctrlKey, metaKey, altKey }) {
  const typing = document.activeElement === input;
  const switchName = Object.keys(switches).find((name) => name[0] === key);
  if (key === "Escape") {
    if (typing || !zoomed) input.value = "";
    else zoomed = 0;
    input.blur();
    search();
  } else if ((key === "/" && !typing) || (key === "f" && (ctrlKey || metaKey))) {
    input.focus();
    input.select();
  } else if (key === "Enter" && typing) {
    input.blur();
  } else if (typing || ctrlKey || metaKey || altKey) {
    return false;
  } else if (switchName) {
    flip(switchName);
  } else if (key.startsWith("Arrow")) {
    moveCursor(key);
  } else if (key === "Enter" && places.has(cursor)) {
    activate(cursor);
  } else {
    return false;
  }
  return true;
}

function nodeAt(event) {
  const group = event.target.closest("[data-node]");
  return group ? Number(group.dataset.node) : 0;
}

const controls = add(header, "foreignObject", { y: 9, width: 660, height: 26 });
const panel = addHtml(controls, "div", { id: "controls" });
const switchTitles = { trunk: "Fold trunk (t)", native: "Native frames (n)", inverted: "Inverted (i)" };
for (const [name, title] of Object.entries(switchTitles)) {
  const label = addHtml(panel, "label");
  addHtml(label, "input", { id: name, type: "checkbox", onchange: () => flip(name) });
  label.append(title);
}
const input = addHtml(panel, "input", { id: "search", placeholder: "Search ( / )", spellcheck: false });
const matched = add(header, "text", { id: "matched", y: 52, "text-anchor": "end" });
const reset = add(header, "text", { id: "reset", y: 72, "text-anchor": "end" }, "Reset zoom (Esc)");
const keyHelp = add(header, "text", { x: margin }, "The arrow keys move, Enter zooms in and Esc zooms out.");
const tooltip = add(svg, "g", { id: "tooltip" });

input.addEventListener("input", search);
reset.addEventListener("click", () => zoom(0));
frames.addEventListener("click", (event) => activate(nodeAt(event)));
frames.addEventListener("mousemove", (event) => showTooltip(nodeAt(event), event.pageX, event.pageY));
frames.addEventListener("mouseleave", () => tooltip.replaceChildren());
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  if (press(event)) event.preventDefault();
});

document.title = document.getElementById("title").textContent + " - lspy";
svg.removeAttribute("viewBox");
svg.setAttribute("width", "100%");
showTree();
