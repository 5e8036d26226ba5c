// The zoom, in a form that outlasts the switches.
//
// It is a list of steps, each a path of names in a tree of some shape.  If the last one was taken in
// the present direction, it is a frame of the graph.  Any other step has no frame there, and chooses
// the samples instead: to invert a zoomed graph is to ask for the leaves under that frame.
import { data, texts } from "./data.js";
import { select } from "./selection.js";
import { Paths } from "./tree.js";

/** @typedef {import("./tree.js").Shape} Shape */
/** @typedef {import("./selection.js").Selection} Selection */
/** @typedef {{ shape: Shape, names: number[] }} ZoomStep */

/**
 * A step is written as "app-up-endpoints.12.7", and "_" stands between steps.
 * @param {ZoomStep[]} steps
 */
export function zoomText(steps) {
  const shapeText = (/** @type {Shape} */ { variant, inverted, endpoints }) =>
    `${variant}-${inverted ? "up" : "down"}${endpoints ? "-endpoints" : ""}`;
  return steps.map(({ shape, names }) => [shapeText(shape), ...names].join(".")).join("_");
}

/**
 * A link may be damaged, or made for another file.  Its steps are then left out.
 * @param {string} text
 * @returns {ZoomStep[]}
 */
export function parseZoom(text) {
  return text.split("_").flatMap((step) => {
    const parts = /^(all|scripts|app)-(up|down)(-endpoints)?\.([\d.]+)$/.exec(step);
    if (!parts) return [];

    const variant = /** @type {import("./data.js").Variant} */ (parts[1]);
    const shape = { variant, inverted: parts[2] === "up", endpoints: Boolean(parts[3]) };
    const names = parts[4].split(".").map(Number);
    const fits = data.stacks[variant] && (data.facets.endpoint || !shape.endpoints);
    return fits && names.every((name) => name < texts.length) ? [{ shape, names }] : [];
  });
}

/**
 * The samples that pass through the step's frame.
 * @param {Selection} selection
 * @param {ZoomStep} step
 */
export function selectWithin(selection, { shape, names }) {
  const paths = new Paths(shape);
  const isChosen = new Uint8Array(selection.amounts.length);
  for (const sample of selection.samples) {
    let depth = names.length;
    while (depth && paths.name(sample, depth - 1) === names[depth - 1]) depth--;
    isChosen[sample] = Number(!depth);
  }
  return select((sample) => isChosen[sample] > 0, selection.amounts, selection.counts);
}

/**
 * Where the names of `part` stand in `whole`, for as long as they are found there in their order.
 * @param {number[]} part
 * @param {number[]} whole
 */
function placesIn(part, whole) {
  const places = [];
  for (let place = 0; place < whole.length && places.length < part.length; place++) {
    if (whole[place] === part[places.length]) places.push(place);
  }
  return places;
}

/**
 * The path to the step's frame in a tree that has other frames or roots; if it has lost that frame,
 * to the nearest caller.  The heaviest sample through the frame shows the way.
 * @param {Selection} selection
 * @param {ZoomStep} step
 * @param {Shape} shape
 */
export function translateStep(selection, step, shape) {
  if (zoomText([step]) === zoomText([{ ...step, shape }])) return step.names;

  const { samples, amounts } = selectWithin(selection, step);
  if (!samples.length) return [];
  const guide = samples.reduce((one, other) => (amounts[other] > amounts[one] ? other : one));

  // Every variant's stack is a part of the whole one, so depths there can be compared.
  const pathIn = (/** @type {Shape} */ inShape) => {
    const paths = new Paths(inShape);
    return Array.from({ length: paths.length(guide) }, (_, depth) => paths.name(guide, depth));
  };
  const endpoints = shape.endpoints || step.shape.endpoints;
  const whole = pathIn({ variant: "all", inverted: shape.inverted, endpoints });
  const depth = placesIn(step.names, whole).at(-1) ?? -1;
  const path = pathIn(shape);
  return path.slice(0, placesIn(path, whole).filter((place) => place <= depth).length);
}
