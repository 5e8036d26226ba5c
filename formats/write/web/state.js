// All that the user has chosen.  It is kept in the URL's fragment, so that Back, a reload and a
// shared link show the same.  Controls only change the state, and are then set from it.
import { data } from "./data.js";

const DEFAULTS = {
  // Which samples.
  endpoint: "",
  thread: "",
  pid: "",
  state: "",
  wait: "",
  class: "",
  slower: "",
  from: "",
  to: "",
  idle: "0",
  // Which frames.
  native: "1",
  app: "0",
  search: "",
  // The flame graph.
  inverted: data.inverted ? "1" : "0",
  endpoints: data.roots.includes("endpoint") ? "1" : "0",
  trunk: "1",
  zoom: "",
  // The page.
  view: "flame",
  by: "",
  sort: "",
  function: "",
  rows: "",
  endpointRows: "",
};

/** @typedef {typeof DEFAULTS} State */
/** @typedef {keyof State} StateKey */

const STATE_KEYS = /** @type {StateKey[]} */ (Object.keys(DEFAULTS));

export const state = { ...DEFAULTS };

let showState = () => {};

function readFragment() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  for (const key of STATE_KEYS) state[key] = fragment.get(key) ?? DEFAULTS[key];
  showState();
}

/**
 * Calls `show` now, and after each change.
 * @param {() => void} show
 */
export function followState(show) {
  showState = show;
  addEventListener("popstate", readFragment);
  readFragment();
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} isStep  whether Back should undo it apart from the change before
 */
export function change(changes, isStep = true) {
  const before = JSON.stringify(state);
  Object.assign(state, changes);
  if (JSON.stringify(state) !== before) {
    const chosen = STATE_KEYS.filter((key) => state[key] !== DEFAULTS[key]);
    const url = `#${new URLSearchParams(chosen.map((key) => [key, state[key]]))}`;
    try {
      if (isStep) history.pushState(null, "", url);
      else history.replaceState(null, "", url);
    } catch {
      // A sandboxed frame has no history.  All else must still work there.
    }
  }
  showState();
}

/** @param {StateKey} key */
export function isOn(key) {
  return state[key] === "1";
}

/** @returns {import("./data.js").Variant} */
export function chosenVariant() {
  if (isOn("app") && data.stacks.app) return "app";
  return !isOn("native") && data.stacks.scripts ? "scripts" : "all";
}
