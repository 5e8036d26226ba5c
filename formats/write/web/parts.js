// What a sample was doing, and the bars that split time by such things.
import { remembered, sampleCount, texts, valuesOf } from "./data.js";
import { el, swatch } from "./dom.js";

const OTHER_COLOUR = "#a3abb5";

// In the order in which they are stacked.
export const PART_COLOURS = new Map([
  ["running", "#3b82d6"],
  ["gc", "#a274e8"],
  ["run queue", "#d9604c"],
  ["GVL wait", "#e8a33d"],
  ["lock wait", "#d4569b"],
  ["sleep or I/O", "#4fb3a0"],
  ["unknown", OTHER_COLOUR],
]);

const STATE_COLOURS = new Map([
  ["interpreter", "#3b82d6"],
  ["jit", "#3fae6a"],
  ["native", "#d9b44a"],
]);

export const PARTS = [...PART_COLOURS.keys()];

/** @param {string} name  of a part, or of a state of the VM */
export function colourOfPart(name) {
  return PART_COLOURS.get(name) ?? STATE_COLOURS.get(name) ?? OTHER_COLOUR;
}

// Each sample's index in PARTS.  These are the columns of the summary's table of endpoints.
export const partsOfSamples = remembered((/** @type {void} */ _) => {
  const [waits, states] = [valuesOf("wait"), valuesOf("countedState")];
  return new Uint8Array(sampleCount).map((_, sample) => {
    const wait = texts[waits[sample]] ?? "running";
    const isCollecting =
      texts[states[sample]] === "gc" && (wait === "running" || wait === "unknown");
    return PARTS.indexOf(isCollecting ? "gc" : PART_COLOURS.has(wait) ? wait : "unknown");
  });
});

/**
 * @param {{ colour: string, total: number, title: string }[]} segments
 * @param {number} whole
 */
export function stackedBar(segments, whole) {
  const segment = (/** @type {(typeof segments)[number]} */ { colour, total, title }) =>
    el("i", { title, style: `width: ${(100 * total) / whole}%; background: ${colour}` });
  return el(
    "span",
    { class: "stacked" },
    ...segments.filter(({ total }) => total > 0).map(segment),
  );
}

/** @param {(part: number) => boolean} occurs */
export function partsLegend(occurs) {
  const names = PARTS.filter((_, part) => occurs(part));
  return el(
    "span",
    { class: "key" },
    ...names.map((name) => el("span", {}, swatch(colourOfPart(name)), name)),
  );
}
